"""The ``review`` command, which finds likely wrong labels."""

from collections.abc import Callable

import typer

import margrave as mg
from margrave.cli import output
from margrave.cli.mistakes import described, mistakes_grid
from margrave.cli.options import AS_JSON, QUIET, Fitting, Reading, flatten_groups
from margrave.cli.tasks.base import Task
from margrave.formats.text import display_name
from margrave.formats.wording import count_of


def command_for(task: Task) -> Callable[..., None]:
    """Return ``margrave review NAME`` for one task."""

    @flatten_groups
    def review(
        *,
        file: str = typer.Argument(metavar="FILE", help="The labelled data; - for standard input."),
        top: int = typer.Option(100, "-n", metavar="N", min=1, help="How many to list."),
        cv: int = typer.Option(5, metavar="N", min=2, help="The number of folds."),
        as_json: bool = AS_JSON,
        options: task.options,  # type: ignore[name-defined]
        reading: Reading,
        fitting: Fitting,
        quiet: bool = QUIET,
    ) -> None:
        task.require("judge", "review")
        task.check_options(reading)
        [examples], report = (
            task.read_training(options, reading, file, None),
            output.reporter(quiet),
        )
        report(f"Read {display_name(file)}: {examples.description}")
        found = mg.review(task.build(options, fitting, True), examples.X, examples.y, cv=cv)
        listed = [described(mistake, examples) for mistake in found[:top]]
        if as_json:
            output.write_json({"n_disagreements": len(found), "suspects": listed})
        else:
            output.write_grids([mistakes_grid(listed)])
        report(f"Listed {len(listed):,} of {count_of(len(found), 'disagreement')} in {cv} folds")

    return review
