"""Store only the attributes that have a weight, in an order that says nothing of the training text.

Training numbers attributes by frequency and then by first sight, which spells out the text. Here
their order follows from their weights and names alone. Large weights come first, or in a table with
pairs the most weights, as they belong to frequent attributes, which scoring wants close together.
A stream never has pairs, so its memory is cut as whole rows.
"""

import copy
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core.weights import Weights
from margrave._jit.arrays import Int32s, Int64s
from margrave.features.encoder import Encoder
from margrave.features.tables import Cells, Layout

_STREAM_VECTORS = "vector", "correction", "precision"  # of an online solver's memory


class Pruning:
    """What to store of a model, which stays as it is.

    ``tables`` names the layout's table for each vocabulary of each encoder. With ``by_name``, the
    attributes come in alphabetical order, which compresses better.
    """

    def __init__(
        self, model: Any, encoders: Sequence[Encoder], tables: Sequence[str], by_name: bool = False
    ) -> None:
        self._encoders, self._tables, self._layout = encoders, tables, model.layout
        self._weights, self._memory = model.weights, model.memory
        self._summary = model.summary
        running = {name: (self._memory or {}).get(name, ()) for name in _STREAM_VECTORS}
        self._running = {name: vector for name, vector in running.items() if len(vector)}
        keys = _keys(encoders, tables)
        self._kept = {table: self._choose(table, own) for table, own in keys.items()}
        sources = dict(zip(tables, (x for own in encoders for x in own.sources()), strict=False))
        for table in self._kept if by_name else ():
            encoder, k = sources[table]
            names = np.array(encoder.names(k, self._kept[table].tolist()), object)
            self._kept[table] = self._kept[table][names.argsort(kind="stable")]
        self._kept |= _for_twins(self._layout, self._kept)
        paired = (table for table, shape in self._layout.shapes.items() if shape.pairs)
        self._cells = {table: self._kept_cells(table) for table in paired}

    def encoders(self) -> list[Encoder]:
        kept: Any = map(self._kept.get, self._tables)
        return [own.subset([*islice(kept, len(own.n_attributes()))]) for own in self._encoders]

    def weights(self) -> NDArray[Any]:
        """Return those of the kept attributes; in a table with pairs, only the nonzero ones."""
        return self._cut(self._weights.values)

    def pairs(self) -> dict[str, list[Int32s]]:
        """For each table with pairs, count those weights in each row, and list their columns."""
        found = {}
        for table, (rows, columns, _) in self._cells.items():
            n_rows = len(self._kept.get(table, ())) + self._layout.shapes[table].intercept
            found[table] = [
                own.astype(np.int32) for own in (np.bincount(rows, None, n_rows), columns)
            ]
        return found

    def memory(self) -> Any:
        """Return the solver's memory, with what a stream keeps for each attribute cut alike."""
        if not self._running:
            return self._memory
        return self._memory | {name: self._cut(own) for name, own in self._running.items()}

    def summary(self) -> dict[str, Any]:
        """Return the state that holds the model's summary of its data, if any, cut alike."""
        summary = copy.deepcopy(self._summary)
        for table, moments in summary["tables"].items() if summary else ():
            if table in self._kept and len(moments["nonzero"]):
                moments["nonzero"] = moments["nonzero"].reshape(-1, 3)[self._kept[table]].ravel()
        return {"summary": summary}

    def _choose(self, table: str, keys: Int64s) -> Int64s:
        if self._layout.shapes[table].pairs:  # the first rows will be the full ones
            counts = np.bincount(self._layout.nonzero(self._weights, table).rows, None, len(keys))
            return np.lexsort((keys, -counts))[: np.count_nonzero(counts)]
        sizes, is_used = np.zeros(len(keys), self._weights.dtype), np.zeros(len(keys), bool)
        for own in (k for k, shape in self._layout.shapes.items() if table in (k, shape.twin)):
            rows = _rows(self._layout, self._weights.values, own)[: len(keys)]
            sizes = np.max([sizes, rows.max(axis=1), -rows.min(axis=1)], axis=0)
            for vector in self._running.values():
                is_used |= _rows(self._layout, vector, own)[: len(keys)].any(axis=1)
        is_used |= sizes > 0
        used = np.flatnonzero(is_used)
        return used[np.lexsort((keys[used], -np.frexp(sizes[used])[1]))]

    def _kept_cells(self, table: str) -> Cells:
        kept, shape = self._kept.get(table, np.arange(0)), self._layout.shapes[table]
        numbers = np.full(shape.n_rows, len(kept))  # which an intercept keeps
        numbers[kept] = np.arange(len(kept))
        rows, columns, slots = self._layout.nonzero(self._weights, table, intercept=True)
        order = np.argsort(numbers[rows], kind="stable")
        return Cells(numbers[rows[order]], columns[order], slots[order])

    def _cut(self, values: NDArray[Any]) -> NDArray[Any]:
        if not self._kept:
            return values
        pieces = []
        for table, shape in self._layout.shapes.items():
            if table in self._cells:
                pieces.append(values[self._cells[table].slots])
                continue
            rows = _rows(self._layout, values, table)
            pieces += [rows[self._kept.get(table, slice(shape.n_attributes))]]
            pieces += [rows[shape.n_attributes :]]
        return np.concatenate(pieces, axis=None)


def aligned(
    model: Any, earlier: Any, encoders: Callable[[Any], Sequence[Encoder]], tables: Sequence[str]
) -> Any:
    """Undo an earlier model's pruning for a warm start, if this one has all its attributes."""
    old, new = _keys(encoders(earlier), tables), _keys(encoders(model), tables)
    old, new = old | _for_twins(earlier.layout, old), new | _for_twins(model.layout, new)
    shapes, wanted = (
        {
            k: own._replace(n_attributes=len(new.get(k, ())) or own.n_attributes, pairs=None)
            for k, own in x.layout.shapes.items()
        }
        for x in (earlier, model)
    )
    if not old or old.keys() != new.keys() or shapes != wanted:
        return earlier
    weights = Weights.zeros(model.layout.size, earlier.weights.dtype)
    for table, shape in shapes.items():
        places = np.arange(shape.n_rows)
        if table in old:
            _, found, order = np.intersect1d(new[table], old[table], return_indices=True)
            if len(found) < len(old[table]):
                return earlier
            places = np.append(found[order.argsort()], places[shape.n_attributes :])
        rows, columns, sources = earlier.layout.nonzero(earlier.weights, table, intercept=True)
        if ((slots := model.layout.slots(table, places[rows], columns)) < 0).any():
            return earlier
        weights.values[slots] = earlier.weights.values[sources]
    return earlier.but(layout=model.layout, weights=weights)


def _keys(encoders: Sequence[Encoder], tables: Sequence[str]) -> dict[str, Int64s]:
    keys = [own for encoder in encoders for own in encoder.keys()]  # noqa: SIM118 (no dict)
    return {table: own for table, own in zip(tables, keys, strict=False) if own is not None}


def _for_twins(layout: Layout, by_table: dict[str, Int64s]) -> dict[str, Int64s]:
    twins = ((name, shape.twin) for name, shape in layout.shapes.items())
    return {name: by_table[twin] for name, twin in twins if twin in by_table}


def _rows(layout: Layout, values: NDArray[Any], table: str) -> NDArray[Any]:
    shape = layout.shapes[table]
    return values[layout.offsets[table] :][: shape.size].reshape(shape.n_rows, shape.width)
