"""The commands that use a saved model: ``predict``, ``evaluate`` and ``inspect``."""

import json
import os
from typing import Annotated, Any

import typer

import margrave as mg
from margrave.cli import output
from margrave.cli.options import Inferring, Reading, option
from margrave.cli.output import Grid, Number
from margrave.cli.tasks import task_of
from margrave.cli.tasks.base import Task

ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")]
DataPath = Annotated[str, typer.Argument(metavar="FILE", help="The data; - for standard input.")]
AsJson = Annotated[bool, option("--json", help="Print one JSON object in place of tables.")]
EndToEnd = Annotated[
    bool, option("--end-to-end", help="For relations: propose mentions, ignoring the file's.")
]


def predict(
    *,
    model_path: ModelPath,
    file: DataPath,
    output_path: Annotated[
        str, option("-o", "--output", metavar="FILE", help="Write here, not to standard output.")
    ] = "-",
    confidence: Annotated[
        bool, option("--confidence", help="For a tagger: add each predicted label's probability.")
    ] = False,
    end_to_end: EndToEnd = False,
    reading: Reading,
    inferring: Inferring,
) -> None:
    """Write a file back with a model's predictions.

    The file may have its labels or not.
    """
    output.check_output(output_path, [model_path, file, inferring.constraints])
    model = _load(model_path, inferring)
    task = _task(model, end_to_end)
    annotate = task.predict_confidence if confidence else task.predict
    output.write(annotate(model, file, reading), output_path)


def evaluate(
    *,
    model_path: ModelPath,
    file: DataPath,
    as_json: AsJson = False,
    end_to_end: EndToEnd = False,
    reading: Reading,
    inferring: Inferring,
) -> None:
    """Score a model on a labelled file."""
    model = _load(model_path, inferring)
    task = _task(model, end_to_end)
    scores = task.evaluate(model, file, reading)
    if as_json:
        output.write_json(scores)
    else:
        output.write_grids(task.tabulate(scores))


def inspect(
    model_path: ModelPath,
    top: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many of the strongest weights to show.")
    ] = 20,
    as_json: AsJson = False,
) -> None:
    """Show a model's settings, sizes, rules and strongest weights."""
    estimator = mg.load(model_path)
    model = estimator._model
    task = task_of(model)
    facts = {
        "task": task.name,
        "file_bytes": os.path.getsize(model_path),
        "n_labels": len(model.classes_),
        "labels": list(model.classes_),
        "n_iter": model.n_iter_,
        "objective": model.objective_,
        "duality_gap": model.duality_gap_,
        "file_layout": getattr(model, "file_layout_", None),
    } | task.describe(model)
    if hasattr(model, "temperature_"):
        facts["temperature"] = model.temperature_
    facts, settings, weights = _plain(
        [facts, estimator.get_params(deep=False), task.strongest_weights(model, top)]
    )
    settings.pop("constraints", None)
    rules = model.rules.describe(model.penalties_) if hasattr(model, "rules") else []
    if as_json:
        keys = ("feature", "label", "weight")
        strongest = [dict(zip(keys, row, strict=True)) for row in weights]
        details = {"settings": settings, "rules": rules, "strongest_weights": strongest}
        output.write_json(facts | details)
        return
    rows = [[feature, label, Number(f"{weight:+.4f}")] for feature, label, weight in weights]
    output.write_grids(
        [
            Grid(["Model", ""], [[name, _show(value)] for name, value in facts.items()]),
            Grid(["Setting", ""], [[name, _show(value)] for name, value in settings.items()]),
            *([_rule_grid(rules)] if rules else []),
            *([Grid(["Feature", "Label", "Weight"], rows)] if rows else []),
        ]
    )


def _task(model: Any, end_to_end: bool) -> Task:
    return task_of(model).end_to_end() if end_to_end else task_of(model)


def _load(path: str, inferring: Inferring) -> Any:
    model = mg.load_predictor(path)
    given = task_of(model).shared_parameters(inferring, vars(model.settings))
    if "constraints" in given:
        model.rules.added = given.pop("constraints")
    vars(model.settings).update(given)
    return model


def _rule_grid(rules: list[dict[str, Any]]) -> Grid:
    rows = [
        [row["rule"], row["kind"], Number("" if row["kind"] == "hard" else f"{row['penalty']:.4f}")]
        for row in rules
    ]
    return Grid(["Rule", "Kind", "Penalty"], rows)


def _plain(value: Any) -> Any:
    """Return `value` in JSON's types: arrays as lists, and other objects as their repr."""

    def convert(item: Any) -> Any:
        return item.tolist() if hasattr(item, "tolist") else repr(item)

    return json.loads(json.dumps(value, default=convert), parse_constant=str)


def _show(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {item!r}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:.6g}" if isinstance(value, float) else str(value)
