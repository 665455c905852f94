"""The commands that take a saved model, and ``import``, which makes one of CRFsuite's."""

import itertools
import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any

import typer

import margrave as mg
from margrave._core.spelling import match
from margrave.cli import output
from margrave.cli.options import AS_JSON, NEW_MODEL, QUIET, Inferring, Reading, option
from margrave.cli.output import Grid, Number
from margrave.cli.pages import page_head
from margrave.cli.targets import check_model_target, check_result_target
from margrave.cli.tasks import task_of
from margrave.cli.tasks.base import NamedWeights, Tally, Task
from margrave.formats.streaming import map_pieces
from margrave.formats.text import display_name
from margrave.formats.tokens.parsed_file import restore
from margrave.formats.wording import count_of

ModelPath = Annotated[str, typer.Argument(metavar="MODEL", help="A saved model.")]
DataPath = Annotated[str, typer.Argument(metavar="FILE", help="The data; - for standard input.")]
END_TO_END = option("--end-to-end", "For relations: propose mentions, ignoring the file's.", False)


def predict(
    *,
    model_path: ModelPath,
    file: DataPath,
    output_path: str = option("-o --output FILE", "Write here, not to standard output.", "-"),
    confidence: bool = option(
        "--confidence", "Add each label's or entity's probability.", default=False
    ),
    as_html: bool = option("--html", "For entities: show them in the text, as a web page.", False),
    end_to_end: bool = END_TO_END,
    reading: Reading,
    inferring: Inferring,
) -> None:
    """Write a file back with a model's predictions.

    The file may have its labels or not. For entities, each line of plain text gives a JSON line.
    """
    check_result_target(output_path, [model_path, file, inferring.constraints, reading.label_names])
    model, task = load_with_task(model_path, inferring, end_to_end)
    if as_html:
        shown = _stream(task.require("predict_html", "--html"), lambda _: "", model, reading, file)
        first = [page_head("margrave predict") + next(shown, "")]  # so that an error comes first
        return output.write_all(itertools.chain(first, shown), output_path)
    if (annotate := task.predict_confidence if confidence else task.predict) is None:
        raise ValueError(f"--confidence is for taggers, not for this {task.name} model")
    output.write_all(_stream(annotate, str, model, reading, file), output_path)


def evaluate(
    *,
    model_path: ModelPath,
    file: DataPath,
    as_json: bool = AS_JSON,
    errors: bool = option("--errors", "List the mistakes in their context, by kind.", False),
    end_to_end: bool = END_TO_END,
    reading: Reading,
    inferring: Inferring,
) -> None:
    """Score a model on a labelled file."""
    model, task = load_with_task(model_path, inferring, end_to_end)
    total: Tally = Counter()
    mistakes: list[dict[str, Any]] = []
    if errors:
        from margrave.cli.mistakes import counts_grid, described, mistakes_grid

        n_before = 0
        for judged in _stream(
            task.require("judge", "--errors"), lambda _: None, model, reading, file
        ):
            if judged:
                total.update(judged.tally)
                mistakes += [described(m, judged.examples, n_before) for m in judged.mistakes()]
                n_before += len(judged.examples.y)
    else:
        for tally in _stream(task.tally, lambda _: Counter(), model, reading, file):
            total.update(tally)
    scores, grids = task.report(model, total, display_name(file))
    if errors:
        scores["errors"], by_kind = mistakes, sorted(mistakes, key=lambda own: own["kind"])
        grids += [counts_grid(mistakes), *[mistakes_grid(by_kind)] * bool(mistakes)]
    if as_json:
        output.write_json(scores)
    else:
        output.write_grids(grids)


def inspect(
    model_path: ModelPath,
    top: int = typer.Option(
        20, metavar="N", min=0, help="How many of the strongest weights to show."
    ),
    label: str | None = option("LABEL", "Show only this label's weights."),
    as_json: bool = AS_JSON,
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
    if hasattr(model, "C_path_"):
        facts |= {"C": model.C_, "C_path": model.C_path_}
    if hasattr(model, "temperature_"):
        facts["temperature"] = model.temperature_
    facts, settings, weights = _plain(
        [facts, estimator.get_params(deep=False), _strongest(task, model, top, label)]
    )
    settings.pop("constraints", None)
    rules = model.rules.describe(model.penalties_) if hasattr(model, "rules") else []
    if as_json:
        keys = ("feature", "label", "weight")
        strongest = [dict(zip(keys, row, strict=True)) for row in weights]
        details = {"settings": settings, "rules": rules, "strongest_weights": strongest}
        output.write_json(facts | details)
        return
    grids = [
        Grid(["Model", ""], [[name, _show(value)] for name, value in facts.items()]),
        Grid(["Setting", ""], [[name, _show(value)] for name, value in settings.items()]),
        Grid(["Rule", "Kind", "Penalty"], list(map(_rule_row, rules))),
        Grid(["Feature", "Label", "Weight"], [[*row, Number(f"{w:+.4f}")] for *row, w in weights]),
    ]
    output.write_grids(grid for grid in grids if grid.rows)


def explain(
    *,
    model_path: ModelPath,
    file: DataPath,
    sequence: int = typer.Option(
        0, metavar="N", min=0, help="The file's sequence, counted from 0."
    ),
    token: int | None = option("N", "Its token, counted from 0; by default, each."),
    against: str | None = option("LABEL", "Compare with this label, not the runner-up."),
    top: int = typer.Option(10, metavar="N", min=0, help="How many contributions a table lists."),
    as_json: bool = AS_JSON,
    as_html: bool = option("--html", "Print the tables as a web page.", default=False),
    reading: Reading,
    inferring: Inferring,
) -> None:
    """Show why a tagger gave a token its label rather than the runner-up."""
    from margrave._models.tagger import alternatives
    from margrave.features.sequences import as_batch

    if as_json and as_html:
        raise ValueError("choose --json or --html, not both")
    model, task = load_with_task(model_path, inferring)
    if task.name not in ("tagger", "entities"):
        raise ValueError(f"explain takes a tagger or an entity model, not a {task.name} model")
    if not (X := task.require("unlabelled", "explain")(model, reading, file).X):
        raise ValueError(f"{display_name(file)} holds no tokens")
    if sequence >= len(X):
        raise ValueError(
            f"{display_name(file)} has {count_of(len(X), 'sequence')}, counted from 0, "
            f"so there is no --sequence {sequence}"
        )
    model, batch = (
        (model.tagger, model.cut(X).batch()) if task.name == "entities" else (model, as_batch(X))
    )
    # A model trained in Python may have integer labels, which an option spells as text.
    labels = model.classes_.tolist()
    other = against if (k := match([against], labels)[against]) < 0 else labels[k]
    explained: Any = alternatives.explain(model, batch, sequence, token, other, None)
    if as_json:
        tokens = explained if token is None else [explained]
        output.write_json({"sequence": sequence, "tokens": list(map(_as_json, tokens))})
    else:
        output.write(
            (
                page_head("margrave explain") + explained.to_html(top)
                if as_html
                else explained.to_text(top)
            )
            + "\n"
        )


def import_model(
    source: str = typer.Argument(metavar="FILE", help="A model that CRFsuite trained."),
    output_path: str = NEW_MODEL,
    encoding: str = option("NAME", "The encoding of its names, if not UTF-8.", default="utf-8"),
    quiet: bool = QUIET,
) -> None:
    """Turn a CRFsuite model into a Margrave tagger with the same weights."""
    check_model_target(output_path, [source])
    model = mg.compat.import_model(source, encoding=encoding)
    model.save(output_path)
    sizes = output.sizes({"label": len(model.classes_), "attribute": model.n_features_})
    output.reporter(quiet)(f"Saved {output_path}: {sizes}")


def load_with_task(path: str, inferring: Inferring, end_to_end: bool = False) -> tuple[Any, Task]:
    model = mg.load_predictor(path)
    task = task_of(model)
    given = task.shared_parameters(inferring, vars(model.settings))
    if "constraints" in given:
        model.rules.added = given.pop("constraints")
    vars(model.settings).update(given)
    if not end_to_end:
        return model, task
    if task.name != "relations":
        raise ValueError(f"a {task.name} model takes no --end-to-end")
    from margrave.cli.tasks import relations

    return model, relations.END_TO_END


def _stream(
    job: Callable[[Any, Reading, str], Any],
    without_examples: Callable[[str], Any],
    model: Any,
    reading: Reading,
    path: str,
) -> Iterator[Any]:
    (task := task_of(model)).check_options(reading)
    if task.is_whole(path):
        return iter([job(model, reading, path)])
    layout = getattr(model, "file_layout_", None) or {}
    inputs = restore(dict[str, Any], layout.get("inputs", layout))
    fallback = restore(str, inputs.get("encoding") or "") or None
    job_here = partial(job, model, reading)
    return map_pieces(job_here, without_examples, path, reading.encoding, fallback)


def _strongest(task: Task, model: Any, n: int, label: str | None) -> NamedWeights:
    if label is None:
        return task.strongest(model, n)
    if task.weights_of:
        return task.weights_of(model, n, label)
    every = task.strongest(model, sys.maxsize)
    names = sorted({str(own) for _, own, _ in every})
    if (place := match([label], names)[label]) < 0:
        raise ValueError(f"no weight has the label {label!r}; the labels are {names!r:.200}")
    return [row for row in every if str(row[1]) == names[place]][:n]


def _rule_row(rule: dict[str, Any]) -> list[str]:
    penalty = "" if rule["kind"] == "hard" else f"{rule['penalty']:.4f}"
    return [rule["rule"], rule["kind"], Number(penalty)]


def _as_json(explanation: Any) -> dict[str, Any]:
    return {
        **vars(explanation),
        "margin": explanation.margin if explanation.margin < math.inf else None,
        "contributions": [each._asdict() for each in explanation.contributions],
    }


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
