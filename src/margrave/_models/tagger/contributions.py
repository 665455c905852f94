"""Split the difference between two outputs' scores into the terms that make it up."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from margrave._core.blocks import LABELS
from margrave._models.tagger.explanation import Contribution
from margrave.features.encoder import Batch
from margrave.features.sequences import encode
from margrave.structures.chain.structure import FIRST, LAST, TRANSITIONS
from margrave.structures.outputs import Output
from margrave.structures.rules.rulebook import Rulebook

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel
    from margrave._models.tagger.richer import Part

_INTERCEPTS = {LABELS: "intercept", FIRST: "start", LAST: "end", TRANSITIONS: "transition"}
_FEATURES = {LABELS: "feature", TRANSITIONS: "edge feature"}


class Contributions:
    """The terms of a model's scores on one sequence."""

    def __init__(self, model: "TaggerModel", batch: Batch, book: Rulebook | None) -> None:
        self._model, self._labels = model, model.classes_.tolist()
        self._rules = book.rules if book else []
        self._temperatures = dict(zip([LABELS], model.rules.temperatures, strict=False))
        self._rows, self._names = [], []
        encoder, sentences = model.encoder, batch.by_sentence()
        for kind, rows in enumerate(encode(encoder, batch, learn=False)):
            rows = rows.compressed()
            self._rows.append((rows.indptr, rows.indices, rows.amounts()))
            is_used = np.zeros(encoder.n_attributes()[kind], bool)  # as sorting would take seconds
            is_used[rows.indices] = True
            self._names.append(_name(model, kind, np.flatnonzero(is_used).tolist(), sentences))

    def between(self, chosen: Output, other: Output) -> list[Contribution]:
        """Return the terms that differ, the largest in magnitude first."""
        both, differs = np.stack([chosen.labels, other.labels]), chosen.labels != other.labels
        found: list[Contribution] = []
        for token in np.flatnonzero(differs).tolist():
            tables = [LABELS] + [FIRST] * (token == 0) + [LAST] * (token == len(differs) - 1)
            for table in tables:
                found += self._terms(table, token, both[:, token : token + 1])
        for edge in np.flatnonzero(differs[:-1] | differs[1:]).tolist():
            found += self._terms(TRANSITIONS, edge, both[:, edge : edge + 2])
        if richer := self._model.richer:
            own, rival = (set(richer.parts_of(labels, self._labels)) for labels in both)
            for part in sorted(own ^ rival, key=lambda part: part[:4]):
                found += self._higher_terms(part, part in own)
        for rule, amount in zip(self._rules, (chosen.worths - other.worths).tolist(), strict=True):
            found.append(Contribution(amount, "rule", None, str(rule)))
        return sorted((each for each in found if each.amount), key=lambda each: -abs(each.amount))

    def _terms(self, table: str, row: int, both: Any) -> Iterator[Contribution]:
        """Compare two labels on a token, or two pairs of them on an edge, in one table."""
        layout, weights, width = self._model.layout, self._model.weights, both.shape[1]
        columns = np.ravel_multi_index(tuple(both.T), (len(self._labels),) * width)
        named = [tuple(self._labels[label] for label in labels) for labels in both]
        sides, position = [each if width > 1 else each[0] for each in named], row + width - 1
        signs = np.array([1, -1]) / self._temperatures.get(table, 1)

        amount = float((layout.intercept(weights, table)[columns] * signs).sum())
        yield Contribution(amount, _INTERCEPTS[table], position, None, 1.0, *sides)
        for name in self._model.tables_of(table):
            for amount, *feature in self._features(name, row, columns, signs):
                yield Contribution(amount, _FEATURES[table], position, *feature, *sides)

    def _higher_terms(self, part: "Part", is_chosen: bool) -> Iterator[Contribution]:
        """List the terms of a part that only one of the two outputs has."""
        layout, kind = self._model.layout, part.block.removesuffix("s")
        sign, sides = (1, (part.name, None)) if is_chosen else (-1, (None, part.name))
        amount = sign * float(layout.intercept(self._model.weights, part.block)[part.column])
        yield Contribution(amount, kind, part.position, None, 1.0, *sides)
        for name in (k for k, shape in layout.shapes.items() if shape.block == part.block):
            for amount, *feature in self._features(name, part.row, [part.column], sign):
                yield Contribution(amount, kind, part.position, *feature, *sides)

    def _features(self, table: str, row: int, columns: Any, signs: Any) -> Iterator[Any]:
        """Yield what each feature in a row adds to a signed sum of columns, its name and value."""
        layout = self._model.layout
        source = self._model.tables.index(layout.shapes[table].twin or table)
        (indptr, indices, amounts), names = self._rows[source], self._names[source]
        own = slice(*indptr[row : row + 2])
        attributes, places = np.unique(indices[own], return_inverse=True)
        values = np.bincount(places, amounts[own], len(attributes))
        gaps = (layout.at(self._model.weights, table, attributes[:, None], columns) * signs).sum(1)
        for k, value, gap in zip(attributes.tolist(), values.tolist(), gaps.tolist(), strict=True):
            yield value * gap, names[k], value


def _name(model: "TaggerModel", kind: int, attributes: list[int], batch: Batch) -> dict[int, str]:
    names = dict(zip(attributes, model.names(kind, attributes), strict=True))
    buckets = defaultdict(list)  # a stored model has no names for them
    found = model.encoder.bucket_names(kind, batch)
    for (attribute, _), name in zip(
        found, model.titled(kind, [name for _, name in found]), strict=True
    ):
        buckets[attribute].append(name)
    return names | {attribute: " | ".join(shared) for attribute, shared in buckets.items()}
