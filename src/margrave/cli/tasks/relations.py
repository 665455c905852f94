"""Entities and relations, on JSON and JSON Lines."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from margrave.cli.options import Reading, option
from margrave.cli.output import percent, score_grid, sizes, totals_grid
from margrave.cli.tasks.base import Examples, NamedWeights, Report, Tally, Task
from margrave.formats.spans.annotations import as_trained_types
from margrave.formats.spans.brat import is_brat
from margrave.formats.spans.relations import RawRelationFile, RelationFile, open_relations


@dataclass(frozen=True)
class Options:
    """Train an extractor of entities and relations on JSON or JSON Lines.

    Each sentence has "tokens", "entities" (type, start, exclusive end) and "relations" (type, and
    a head and a tail that index the entities). SciERC's and TACRED's layouts are read too,
    and the raw texts of doccano, Prodigy, Label Studio and brat.
    """

    entity_cost: float | None = option("X", "A wrong entity type's loss; by default 4.")
    miss_cost: float | None = option("X", "A missed relation's loss; a false one's is 1.")
    learn_arguments: bool | None = option(
        "--learn-arguments/--no-learn-arguments",
        "Allow a relation only the entity types that it has in the data (the default).",
    )
    propose_mentions: bool | None = option(
        "--propose-mentions/--no-propose-mentions",
        "Also train a tagger that finds mentions (the default).",
    )
    max_mentions: int | None = option("N", "The most mentions that are all paired; by default 100.")
    min_count: int | None = option("N", "Drop features seen fewer times than this.")


def read_training(options: Options, reading: Reading, path: str, dev: str | None) -> list[Examples]:
    file = _read(reading, path)
    files = [file] if dev is None else [file, _read(reading, dev, file.encoding)]
    return [_examples(each, {"encoding": file.encoding} if file.encoding else {}) for each in files]


def predict(model: Any, reading: Reading, path: str, uses_mentions: bool = True) -> str:
    file = _read(reading, path, _encoding(model), may_be_plain=True)
    return file.with_predictions(model.predict(file.inputs(uses_mentions)), uses_mentions)


def tally(model: Any, reading: Reading, path: str, uses_mentions: bool = True) -> Tally:
    from margrave.metrics.relations import tally_relations

    file = _read(reading, path, _encoding(model))
    X, y = file.labelled()
    y = as_trained_types(y, model.classes_.tolist(), [*model.arguments_], file.name)
    X = X if uses_mentions else [{key: x[key] for key in x.keys() - {"mentions"}} for x in X]
    return tally_relations(y, model.predict(X)) + Counter(sentences=len(y))


def report(model: Any, tally: Tally, name: str, uses_mentions: bool = True) -> Report:
    from margrave.metrics.relations import relation_scores

    scores = relation_scores(tally)
    totals = {
        "Sentences": tally["sentences"],
        "Mentions": "given" if uses_mentions else "proposed",
        "Entity F1 %": percent(scores["entity_f1"]),
        "Relation F1 %": percent(scores["relation_f1"]),
        "With entity types %": percent(scores["strict_relation_f1"]),
    }
    grids = [totals_grid(totals)]
    for key in ("entities", "relations"):
        named = [*scores[key]["types"].items(), ("(all)", scores[key])]
        grids.append(score_grid(key.capitalize(), named))
    return scores | {"n_sentences": tally["sentences"], "end_to_end": not uses_mentions}, grids


def describe(model: Any) -> dict[str, Any]:
    return {
        "n_features": model.n_features_,
        "relation_types": list(model.arguments_),
        "proposes_mentions": model.tagger_ is not None,
    }


def strongest(model: Any, n: int) -> NamedWeights:
    return [(name, _spell(label), weight) for name, label, weight in model.strongest_weights(n)]


def _encoding(model: Any) -> str | None:
    """Return the training file's encoding, if that was not Unicode."""
    encoding = getattr(model, "file_layout_", {}).get("encoding")
    return encoding and str(encoding)


def _read(
    reading: Reading, path: str, fallback: str | None = None, may_be_plain: bool = False
) -> RelationFile | RawRelationFile:
    if reading.names_columns:
        raise ValueError("a file of relations has no columns for --label-column or --columns")
    return open_relations(path, reading.format, reading.encoding, fallback, may_be_plain)


def _examples(file: RelationFile | RawRelationFile, layout: dict[str, Any]) -> Examples:
    X, y = file.labelled()
    counts = {
        "sentence": len(y),
        "mention": sum(len(entities) for entities, _ in y),
        "relation": sum(len(relations) for _, relations in y),
    }
    return Examples(X, y, layout, sizes(counts), format=file.format, places=file.places())


def _spell(label: Any) -> Any:
    return " + ".join(map(str, label)) or "(no relation)" if isinstance(label, tuple) else label


TASK = Task(
    "relations",
    "EntityRelationExtractor",
    Options,
    read_training,
    predict,
    tally,
    report,
    describe,
    strongest,
    findings="in_relations",
    is_whole=is_brat,
    reads_many=True,
)
END_TO_END = replace(  # ignores the mentions in files, and proposes its own
    TASK,
    predict=partial(predict, uses_mentions=False),
    tally=partial(tally, uses_mentions=False),
    report=partial(report, uses_mentions=False),
)
