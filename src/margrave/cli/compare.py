"""The ``compare`` command, which is the same for every task."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import typer

import margrave as mg
from margrave.cli import output
from margrave.cli.options import QUIET, Fitting, Reading, flatten_groups, option
from margrave.cli.output import Grid, Number
from margrave.cli.targets import check_result_target
from margrave.cli.tasks.base import Task
from margrave.formats.files import atomic_write
from margrave.formats.text import display_name

_PICTURES = ("png", "svg", "pdf")
_FIGURES: dict[str, Callable[[float], str]] = {
    "seconds": "{:.3f}".format,
    "objective": "{:.6g}".format,
    "duality_gap": output.percent,
    "dev_score": output.percent,
}


def command_for(task: Task) -> Callable[..., None]:
    """Return ``margrave compare NAME`` for one task."""

    @flatten_groups
    def compare(
        *,
        file: str = typer.Argument(metavar="FILE", help="The labelled data; - for standard input."),
        solvers: str = option("LIST", "Such as dcd,bcfw,sgd,perceptron.", default=...),
        picture: str = option("-o --output FILE", "The plot: .png, .svg or .pdf.", default=...),
        dev: str | None = option("FILE", "Held-out data, whose accuracy is plotted."),
        options: task.options,  # type: ignore[name-defined]
        reading: Reading,
        fitting: Fitting,
        quiet: bool = QUIET,
    ) -> None:
        task.check_options(reading)
        kind = Path(picture).suffix[1:].lower()
        if kind not in _PICTURES:
            raise ValueError(f"the plot's name must end in .{', .'.join(_PICTURES)}: {picture}")
        check_result_target(picture, [file, dev, fitting.constraints, *task.sources(options)])
        mg.plots.new_figure()  # without Matplotlib, fail before training
        report = output.reporter(quiet)

        training, *held_out = task.read_training(options, reading, file, dev)
        if training.sample_weight:
            raise ValueError(f"{display_name(file)} weights its examples, which compare cannot do")
        model = task.build(options, fitting, quiet)
        report(f"Read {display_name(file)}: {training.description}")
        data = [part for examples in (training, *held_out) for part in (examples.X, examples.y)]
        names = [name.strip() for name in solvers.split(",") if name.strip()]
        histories = mg.plots.compare_solvers(model, names, *data)
        with atomic_write(picture) as stream:
            mg.plots.plot_convergence(histories).savefig(stream, format=kind)
        headings = ["Solver", "Passes", "Seconds", "Objective", "Gap %", "Dev accuracy %"]
        rows = [[name, *_figures(history[-1])] for name, history in histories.items()]
        output.write_grids([Grid(headings, rows)])
        report(f"Saved {picture}")

    return compare


def _figures(last: dict[str, Any]) -> list[object]:
    cells = ("-" if last[key] is None else show(last[key]) for key, show in _FIGURES.items())
    return [last["pass"], *map(Number, cells)]
