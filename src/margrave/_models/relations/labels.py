"""What the variables of an entity-relation model stand for."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.spelling import match
from margrave._jit.arrays import Float64s, Int32s
from margrave._models.base import Data
from margrave._models.labels import checked_classes, learn_classes
from margrave._models.relations.groups import Grouped
from margrave.features.mentions.sentences import Sentence, as_labelled
from margrave.formats.spans.annotations import Annotation

Types = tuple[list[Any], list[Any]]  # of entities, and of relations


class _Checked(list[Sentence]):
    """Marks the X of data that `checked` has returned."""

    def with_rows(self, take: Callable[[Any], Any]) -> "_Checked":
        return _Checked(take(list(self)))


def checked(data: Data) -> Data:
    """Return data as sentences and annotations. It is read once, as it may hold iterators."""
    if isinstance(data.X, _Checked):
        return data
    X, y = as_labelled(data.X, data.y, data.suffix)
    return data._replace(X=_Checked(X), y=y)


class RelationLabels(NamedTuple):
    """A mention's label is an entity type, and a pair's is a tuple of relation types."""

    entities: list[Any]
    relations: list[tuple[Any, ...]]  # the empty one first
    arguments: dict[Any, tuple[list[Any], list[Any]]]  # the types of each one's heads and tails

    @classmethod
    def learn(cls, y: Sequence[Annotation], known: "RelationLabels") -> "RelationLabels":
        """Return the labels of these sentences together with those that are known."""
        entities, relations = set(known.entities), {(), *known.relations}
        seen = {kind: tuple(map(set, types)) for kind, types in known.arguments.items()}
        for annotation in y:
            entities.update(kind for *_, kind in annotation.entities)
            relations.update(_labels_of_pairs(annotation).values())
            for *ends, kind in annotation.relations:
                for types, end in zip(seen.setdefault(kind, (set(), set())), ends, strict=True):
                    types.add(annotation.entities[end][2])
        if not entities:
            raise ValueError("the training data holds no entities")
        kinds = _sorted(seen)
        return cls(
            _sorted(entities),
            sorted(relations, key=lambda label: (len(label), list(map(kinds.index, label)))),
            {kind: (_sorted(seen[kind][0]), _sorted(seen[kind][1])) for kind in kinds},
        )

    @property
    def types(self) -> Types:
        return self.entities, list(self.arguments)

    def number(self, grouped: Sequence[Grouped], y: Sequence[Annotation]) -> Int32s:
        """Return the label of every variable, or -1 for one that is not known."""
        entities = {label: k for k, label in enumerate(self.entities)}
        relations = {label: k for k, label in enumerate(self.relations)}
        numbers = []
        for each, annotation in zip(grouped, y, strict=True):
            labels = _labels_of_pairs(annotation)
            numbers += [entities.get(kind, -1) for *_, kind in annotation.entities]
            numbers += [relations.get(labels.get(pair, ()), -1) for pair in each.pairs]
        return np.array(numbers, np.int32)

    def spell(self, grouped: Sequence[Grouped], numbers: Int32s) -> list[Annotation]:
        """Undo `number`."""
        labels = iter(numbers.tolist())
        return [
            Annotation(
                [(*span, self.entities[next(labels)]) for span in each.sentence.mentions],
                [(*pair, kind) for pair in each.pairs for kind in self.relations[next(labels)]],
            )
            for each in grouped
        ]

    def costs(self, entity_cost: float, miss_cost: float) -> list[Float64s]:
        """Return the [true, predicted] costs of mentions and of pairs."""
        checks.positive("entity_cost", entity_cost)
        checks.positive("miss_cost", miss_cost)
        sets = list(map(set, self.relations))
        on_pairs = [[miss_cost * len(a - b) + len(b - a) for b in sets] for a in sets]
        return [entity_cost * (1 - np.eye(len(self.entities))), np.array(on_pairs, np.float64)]

    def columns_in(self, later: "RelationLabels") -> list[Any]:
        """Return where the columns of mentions, pairs, heads and tails lie among more labels."""
        entities = np.array(list(map(later.entities.index, self.entities)))
        relations = np.array(list(map(later.relations.index, self.relations)))
        edges = np.add.outer(relations * len(later.entities), entities).ravel()
        return [entities, relations, edges, edges]

    def state(self) -> list[Any]:
        return [self.entities, self.relations, list(self.arguments.items())]

    @classmethod
    def from_state(cls, state: list[Any]) -> "RelationLabels":
        entities, relations, arguments = state
        labels = cls(
            checked_classes(entities).tolist(),
            list(map(tuple, relations)),
            {kind: (heads, tails) for kind, (heads, tails) in arguments},
        )
        kinds = {kind for label in labels.relations for kind in label}
        if labels.relations[0] or kinds != set(labels.arguments):
            raise ValueError("its relation types do not fit together")
        return labels


def unified(y: Sequence[Annotation], known: Types | None = None) -> list[Annotation]:
    """Return training annotations, with one spelling for the types that make one class."""
    entities, relations = (
        learn_classes(given, str, some, may_be_unknown=bool(given)).tolist()
        for given, some in zip(types_in(y), known or ([], []), strict=True)
    )
    return respelled(y, (entities, relations))


def respelled(y: Sequence[Annotation], types: Types) -> list[Annotation]:
    """Replace each type by the one of these that it stands for, if there is any."""
    sides = []
    for side, (given, known) in enumerate(zip(types_in(y), types, strict=True)):
        spelled = {kind: known[k] if k >= 0 else kind for kind, k in match(given, known).items()}
        sides.append([[(a, b, spelled[kind]) for a, b, kind in one[side]] for one in y])
    return list(map(Annotation, *sides))


def types_in(y: Sequence[Annotation]) -> Types:
    entities, relations = ([kind for one in y for *_, kind in one[side]] for side in (0, 1))
    return entities, relations


def witnesses(y: Sequence[Annotation]) -> list[Annotation]:
    """Return a few sentences that show all the labels, and the one with most mentions."""
    found: dict[Any, Annotation] = {}
    for one in y:
        types = [kind for *_, kind in one.entities]
        facts: list[Any] = [("entity", kind) for kind in types]
        facts += [("pair", label) for label in _labels_of_pairs(one).values()]
        facts += [(kind, types[head], types[tail]) for head, tail, kind in one.relations]
        found.update(dict.fromkeys(facts, one))
    return [*found.values(), max(y, key=lambda one: len(one.entities))]


def _sorted(labels: Iterable[Any]) -> list[Any]:
    return list(learn_classes(list(labels), str).tolist())


def _labels_of_pairs(annotation: Annotation) -> dict[tuple[int, int], tuple[Any, ...]]:
    kinds: dict[tuple[int, int], set[Any]] = {}
    for head, tail, kind in annotation.relations:
        kinds.setdefault((head, tail), set()).add(kind)
    return {pair: tuple(_sorted(some)) for pair, some in kinds.items()}
