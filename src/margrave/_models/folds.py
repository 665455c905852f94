"""Hold out some of the examples, in whatever form they came."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._jit.arrays import Int64s
from margrave._models.arguments import as_importance, rereadable
from margrave._models.base import Data

_RUNS = 100  # of adjacent examples, which stay together, as a document's sentences share names


def folds_of(data: Data, cv: Any) -> Iterator[tuple[Data, Data, Int64s]]:
    """Yield the data to train on and that to test on, with the latter's indices.

    ``cv`` is a number of folds, one of scikit-learn's splitters, or what such a splitter yields.
    """
    is_given = hasattr(cv, "get_n_splits") or isinstance(cv, list | tuple)
    data, order = _shuffled(data, 2 if is_given else checks.integer("cv", cv, 2))
    if not is_given:
        cv = [(np.setdiff1d(order, own), np.sort(own)) for own in np.array_split(order, cv)]
    for training, held_out in cv.split(order, data.y) if hasattr(cv, "split") else cv:
        yield (
            _some(data, np.asarray(training)),
            _some(data, held_out := np.asarray(held_out)),
            held_out,
        )


def hold_out(data: Data, share: float) -> tuple[Data, Data]:
    """Return the data to train on, and this share of it for development."""
    if not 0 < share < 1:
        raise ValueError(f"the share to hold out must lie between 0 and 1, not {share}")
    data, order = _shuffled(data, 2)
    size = min(max(round(share * len(order)), 1), len(order) - 1)
    return _some(data, np.sort(order[size:])), _some(data, np.sort(order[:size]))


def _shuffled(data: Data, n_parts: int) -> tuple[Data, Int64s]:
    data = data._replace(X=rereadable(data.X), y=rereadable(data.y))
    size = size_of(data.X)
    if not hasattr(data.y, "with_rows") and size != size_of(data.y):
        raise ValueError(f"X has {size} examples, but y has {size_of(data.y)}")
    if data.sample_weight is not None:
        data = data._replace(sample_weight=as_importance(data.sample_weight, size))
    if size < n_parts:
        raise ValueError(f"{size} example(s) cannot be divided into {n_parts} parts (see cv)")
    runs = np.array_split(np.arange(size), min(size, _RUNS))
    return data, np.concatenate([runs[k] for k in np.random.RandomState(0).permutation(len(runs))])


def _some(data: Data, rows: Int64s) -> Data:
    return Data(*(_taken(own, rows) for own in data[:3]))


def size_of(items: Any) -> int:
    if hasattr(items, "shape"):
        return int(items.shape[0])
    return size_of(next(iter(items.values()))) if isinstance(items, Mapping) else len(items)


def _taken(items: Any, rows: Int64s) -> Any:
    if items is None:
        return None
    if hasattr(items, "with_rows"):  # one of our own containers
        return items.with_rows(lambda field: _taken(field, rows))
    if hasattr(items, "shape"):
        return (items.tocsr() if hasattr(items, "tocsr") else getattr(items, "iloc", items))[rows]
    if isinstance(items, Mapping):  # of columns
        return {name: _taken(column, rows) for name, column in items.items()}
    return [items[row] for row in rows.tolist()]
