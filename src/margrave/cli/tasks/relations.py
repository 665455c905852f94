"""Entities and relations, on JSON and JSON Lines."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from margrave.cli.options import Reading, option
from margrave.cli.output import Grid, percent, score_grid
from margrave.cli.tasks.base import Examples, Task
from margrave.formats.spans.relations import RelationFile
from margrave.formats.wording import count_of


@dataclass(frozen=True)
class RelationsTask(Task):
    """Train an extractor of entities and relations on JSON or JSON Lines.

    Each sentence has "tokens", "entities" (type, start, exclusive end) and "relations" (type, and
    a head and a tail that index the entities).
    """

    name = "relations"
    estimator = "EntityRelationExtractor"
    reads_many = True
    uses_mentions = True  # those in the file

    entity_cost: Annotated[
        float | None, option(metavar="X", help="A wrong entity type's loss; by default 4.")
    ] = None
    miss_cost: Annotated[
        float | None, option(metavar="X", help="A missed relation's loss; a false one's is 1.")
    ] = None
    learn_arguments: Annotated[
        bool | None,
        option(
            "--learn-arguments/--no-learn-arguments",
            help="Allow a relation only the entity types that it has in the data (the default).",
        ),
    ] = None
    propose_mentions: Annotated[
        bool | None,
        option(
            "--propose-mentions/--no-propose-mentions",
            help="Also train a tagger that finds mentions (the default).",
        ),
    ] = None
    max_mentions: Annotated[
        int | None, option(metavar="N", help="The most mentions in a sentence; by default 100.")
    ] = None
    min_count: Annotated[
        int | None, option(metavar="N", help="Drop features seen fewer times than this.")
    ] = None

    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def end_to_end(self) -> Task:
        return _EndToEnd()

    def read_training(self, path: str, reading: Reading, dev: str | None) -> list[Examples]:
        return [_examples(_read(name, reading)) for name in (path, dev) if name is not None]

    def predict(self, model: Any, path: str, reading: Reading) -> str:
        file = _read(path, reading)
        predicted = model.predict(file.inputs(self.uses_mentions))
        return file.with_predictions(predicted, self.uses_mentions)

    def evaluate(self, model: Any, path: str, reading: Reading) -> dict[str, Any]:
        from margrave.metrics import relation_report

        file = _read(path, reading)
        _, y = file.labelled()
        report = relation_report(y, model.predict(file.inputs(self.uses_mentions)))
        return report | {"n_sentences": len(y), "end_to_end": not self.uses_mentions}

    def tabulate(self, scores: dict[str, Any]) -> list[Grid]:
        totals = [scores["n_sentences"], "proposed" if scores["end_to_end"] else "given"]
        totals += [percent(scores["entity_f1"]), percent(scores["relation_f1"])]
        grids = [Grid(["Sentences", "Mentions", "Entity F1 %", "Relation F1 %"], [totals])]
        for key in ("entities", "relations"):
            named = [*scores[key]["types"].items(), ("(all)", scores[key])]
            grids.append(score_grid(key.capitalize(), named))
        return grids

    def describe(self, model: Any) -> dict[str, Any]:
        return {
            "n_features": model.n_features_,
            "relation_types": list(model.arguments_),
            "proposes_mentions": model.tagger_ is not None,
        }

    def strongest_weights(self, model: Any, n: int) -> list[tuple[str, Any, float]]:
        return [(name, _spell(label), weight) for name, label, weight in model.strongest_weights(n)]


class _EndToEnd(RelationsTask):
    uses_mentions = False


def _read(path: str, reading: Reading) -> RelationFile:
    if reading.label is not None or reading.inputs is not None:
        raise ValueError("a file of relations has no columns for --label-column or --columns")
    return RelationFile.read(path, reading.format, reading.encoding)


def _examples(file: RelationFile) -> Examples:
    X, y = file.labelled()
    sizes = {
        "sentence": len(y),
        "mention": sum(len(entities) for entities, _ in y),
        "relation": sum(len(relations) for _, relations in y),
    }
    return Examples(X, y, {}, ", ".join(count_of(size, noun) for noun, size in sizes.items()))


def _spell(label: Any) -> Any:
    return " + ".join(map(str, label)) or "(no relation)" if isinstance(label, tuple) else label
