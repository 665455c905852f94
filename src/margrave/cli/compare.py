"""The ``compare`` command, which is the same for every task."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import margrave as mg
from margrave.cli import output
from margrave.cli.options import Fitting, Quiet, Reading, TrainingPath, option
from margrave.cli.output import Grid, Number, percent
from margrave.cli.tasks.base import Task
from margrave.formats.files import atomic_write
from margrave.formats.text import display_name

_PICTURES = ("png", "svg", "pdf")


def command_for(task_type: type[Task]) -> Callable[..., None]:
    """Return ``margrave compare NAME`` for one task."""

    def compare(
        *,
        file: TrainingPath,
        solvers: Annotated[str, option(metavar="LIST", help="Such as dcd,bcfw,sgd,perceptron.")],
        picture: Annotated[
            str, option("-o", "--output", metavar="FILE", help="The plot: .png, .svg or .pdf.")
        ],
        dev: Annotated[
            str | None, option(metavar="FILE", help="Held-out data, whose accuracy is plotted.")
        ] = None,
        task: Task,
        reading: Reading,
        fitting: Fitting,
        quiet: Quiet = False,
    ) -> None:
        kind = Path(picture).suffix[1:].lower()
        if kind not in _PICTURES:
            raise ValueError(f"the plot's name must end in .{', .'.join(_PICTURES)}: {picture}")
        output.check_output(picture, [file, dev, fitting.constraints, *task.sources()])
        mg.plots.new_figure()  # without Matplotlib, fail before training
        report = output.reporter(quiet)

        training, *held_out = task.read_training(file, reading, dev)
        if training.sample_weight:
            raise ValueError(f"{display_name(file)} weights its examples, which compare cannot do")
        model = task.build(fitting, quiet)
        report(f"Read {display_name(file)}: {training.summary}")
        data = [part for examples in (training, *held_out) for part in (examples.X, examples.y)]
        names = [name.strip() for name in solvers.split(",") if name.strip()]
        histories = mg.plots.compare_solvers(model, names, *data)
        with atomic_write(picture) as stream:
            mg.plots.plot_convergence(histories).savefig(stream, format=kind)
        headings = ["Solver", "Passes", "Seconds", "Objective", "Gap %", "Dev accuracy %"]
        rows = [[name, *_figures(history[-1])] for name, history in histories.items()]
        output.write_grids([Grid(headings, rows)])
        report(f"Saved {picture}")

    compare.__annotations__["task"] = task_type  # its fields become this command's own options
    return compare


def _figures(last: dict[str, Any]) -> list[object]:
    shows: dict[str, Callable[[float], str]] = {
        "seconds": "{:.3f}".format,
        "objective": "{:.6g}".format,
        "duality_gap": percent,
        "dev_score": percent,
    }
    cells = ("-" if last[key] is None else show(last[key]) for key, show in shows.items())
    return [last["pass"], *map(Number, cells)]
