"""The command that makes a tagger smaller."""

import os
from typing import Annotated, Any

import typer

import margrave as mg
from margrave.cli import output
from margrave.cli.options import Reading, option
from margrave.cli.output import Grid, Number
from margrave.cli.targets import check_model_target


def shrink(
    *,
    model_path: Annotated[str, typer.Argument(metavar="MODEL", help="A saved tagger.")],
    output_path: str = option("-o --output SMALLER", "Where to save the new model.", ...),
    keep: float | None = option("SHARE", "Keep this share of the features, such as 0.1."),
    dev: str | None = option("FILE", "A labelled file on which to score both models."),
    reading: Reading,
) -> None:
    """Drop a tagger's weakest features, and round its weights."""
    from margrave.cli.tasks import tagger

    check_model_target(output_path, [model_path, dev])
    model = mg.load_predictor(model_path)
    if model.kind != tagger.TASK.estimator:
        raise ValueError(f"shrink takes a tagger, but the kind of {model_path} is {model.kind}")
    models = model, model.shrink(keep)
    scores: list[dict[str, Any]] = []
    if dev is not None:  # before saving, so that a faulty file leaves any earlier output as it was
        file = tagger.read_later(model, reading, dev, labelled=True)  # once, as it may be a pipe
        tallies = [tagger.tally(own, reading, dev, lambda *_, **__: file) for own in models]
        scores = [tagger.report(model, tally, dev)[0] for tally in tallies]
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
