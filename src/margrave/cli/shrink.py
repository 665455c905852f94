"""The command that makes a tagger smaller."""

import os
from typing import Annotated, Any

import typer

import margrave as mg
from margrave.cli import output
from margrave.cli.options import Reading, option
from margrave.cli.output import Grid, Number
from margrave.cli.targets import check_model_target
from margrave.cli.tasks import task_of
from margrave.formats.text import display_name, read_text, reopened


def shrink(
    *,
    model_path: Annotated[str, typer.Argument(metavar="MODEL", help="A saved tagger.")],
    output_path: str = option("-o --output SMALLER", "Where to save the new model.", ...),
    keep: float | None = option("SHARE", "Keep this share of the features, such as 0.1."),
    dev: str | None = option("FILE", "A labelled file on which to score both models."),
    reading: Reading,
) -> None:
    """Drop a tagger's weakest features, and round its weights."""
    check_model_target(output_path, [model_path, dev])
    model = mg.load_predictor(model_path)
    if not hasattr(model, "shrink"):
        raise ValueError(
            f"shrink takes a tagger or an entity model, but the "
            f"kind of {model_path} is {model.kind}"
        )
    models = model, model.shrink(keep)
    scores: list[dict[str, Any]] = []
    if dev is not None:  # before saving, so that a faulty file leaves any earlier output as it was
        task, path = task_of(model), dev
        if not (os.path.isfile(dev) or task.is_whole(dev)):  # a pipe can be read only once
            path = reopened(read_text(dev, reading.encoding), display_name(dev))
        scores = [task.report(own, task.tally(own, reading, path), dev)[0] for own in models]
    models[1].save(output_path)
    rows = [
        _counts("Bytes", os.path.getsize(model_path), os.path.getsize(output_path)),
        _counts("Features", *(own.n_features_ for own in models)),
    ]
    for key, name in ("accuracy", "Accuracy %"), ("f1", "F1 %"):
        if scores and key in scores[0]:
            before, after = (own[key] for own in scores)
            change = Number(f"{100 * (after - before):+.2f}")
            rows.append([name, output.percent(before), output.percent(after), change])
    output.write_grids([Grid(["", "Before", "After", "Change"], rows)])


def _counts(name: str, before: int, after: int) -> list[str]:
    change = f"{after / before - 1:+.1%}" if before else ""
    return [name, *map(Number, (f"{before:,}", f"{after:,}", change))]
