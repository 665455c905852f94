"""Losses that split into a cost for each variable."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from margrave._core.blocks import LABELS, first_parts
from margrave._core.contract import Loss, Structure, Workspace
from margrave._core.enums import plain
from margrave._core.spelling import match
from margrave._jit import EMPTY, compiled, resize
from margrave._jit.arrays import Float64s, Int32s, Int64s, offsets
from margrave._jit.simd import LANES, load, prefetch, store


def cost_matrix(loss: Any, labels: Sequence[Any]) -> Float64s:
    """Check a user's ``loss``, and return it as a matrix [true, predicted]."""
    n_labels = len(labels)
    if hasattr(loss, "iloc") and loss.ndim == 2:
        loss = loss.iloc[_places(labels, loss.index), _places(labels, loss.columns)]
    if loss is None or (isinstance(loss, str) and loss == "hamming"):
        return _hamming(n_labels)
    try:
        costs = np.array(loss, dtype=np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"loss must be 'hamming' or a matrix of costs, not {loss!r}") from None
    if costs.shape != (n_labels, n_labels):
        raise ValueError(
            f"loss has shape {costs.shape}, but there are {n_labels} labels: it needs a row "
            "(true) and a column (predicted) for each, in sorted order"
        )
    for wrong, rule in [
        (~np.isfinite(costs) | (costs < 0), "costs must be finite and not negative"),
        (np.diag(np.diag(costs) != 0), "a right label must cost 0"),
    ]:
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise ValueError(f"loss[{row}, {column}] is {costs[row, column]}: {rule}")
    return costs


def _places(labels: Sequence[Any], axis: Any) -> list[int] | slice:
    """Find labels on a data frame's axis, in any order, unless it does not name them."""
    names = list(map(plain, axis))
    found = match(labels := list(map(plain, labels)), names)
    if not (lost := [label for label in labels if found[label] < 0]):
        return [found[label] for label in labels]
    if len(lost) < len(labels) and names != list(range(len(names))):
        raise ValueError(f"loss names some of the labels, but not {lost[0]!r}")
    return slice(None)


def _hamming(n_labels: int) -> Float64s:
    """Return a read-only view whose rows overlap: each starts one number before the last."""
    line = np.ones(2 * n_labels + 1)
    line[n_labels] = 0
    return sliding_window_view(line, n_labels)[n_labels:0:-1]


def _rows_of(costs: Float64s) -> tuple[Float64s, int, int]:
    """Return a matrix's numbers, where its first row starts, and the step to each next row."""
    if costs.strides == (-costs.itemsize, costs.itemsize):  # rows overlap, as in `_hamming`
        return np.append(costs[::-1, :1], costs[:1, 1:]), len(costs) - 1, -1
    return costs.ravel(), 0, len(costs)


def first_labels(structure: Structure, n_labels: int) -> Int64s:
    """Return where the block of labels begins in each example, whose rows must be this wide."""
    blocks = structure.blocks()
    if blocks[LABELS].shape != (n_labels,):
        raise ValueError(f"the structure's variables do not each have {n_labels} labels")
    return first_parts(blocks, np.arange(len(structure.starts) - 1))[LABELS]


class LabelLoss(Loss):
    """Prices a structure's block of labels by one matrix [true, predicted]."""

    n_labels: int
    costs: Float64s
    first_row: int  # where in ``costs`` it starts
    row_step: int
    firsts: Int64s = EMPTY  # of that block in each example; empty if it leads

    @classmethod
    def of(cls, costs: Float64s) -> "LabelLoss":
        flat, first_row, row_step = _rows_of(costs)
        padded = np.append(flat, np.zeros(LANES))
        return cls(n_labels=len(costs), costs=padded, first_row=first_row, row_step=row_step)

    def on(self, structure: Structure) -> Loss:
        return self.but(firsts=first_labels(structure, self.n_labels))

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        n_labels, matrix, truth = self.n_labels, self.costs, work.labels.data
        first_row, row_step = self.first_row, self.row_step
        first = self.firsts[example] if len(self.firsts) else 0
        prefetch(self.firsts, work.far_ahead)
        costs = resize(work.costs, first + work.labels.size * n_labels)
        costs[:first] = 0.0
        for variable in range(work.labels.size):
            source, target = first_row + truth[variable] * row_step, first + variable * n_labels
            for label in range(0, n_labels, LANES):
                store(costs, target + label, load(matrix, source + label))


class VariableLoss(Loss):
    """For variables of several kinds, each with its own matrix, whose blocks come first."""

    starts: Int64s  # of each example's variables
    sizes: Int64s
    matrices: Int64s  # where in ``costs`` each variable's first row starts
    row_steps: Int32s
    costs: Float64s

    @classmethod
    def of(
        cls, starts: Int64s, sizes: Int64s, kinds: Int64s, costs: Sequence[Float64s]
    ) -> "VariableLoss":
        flats, first_rows, row_steps = zip(*map(_rows_of, costs), strict=True)
        matrices = offsets(list(map(len, flats)))[:-1] + first_rows
        return cls(
            starts=starts,
            sizes=sizes,
            matrices=matrices[kinds],
            row_steps=np.array(row_steps, np.int32)[kinds],
            costs=np.concatenate(flats),
        )

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        first, work.costs.size = self.starts[example], 0
        for variable in range(work.labels.size):
            at, size = work.costs.size, self.sizes[first + variable]
            step = self.row_steps[first + variable]
            row = self.matrices[first + variable] + work.labels.data[variable] * step
            costs = resize(work.costs, at + size)
            for label in range(size):
                costs[at + label] = self.costs[row + label]
