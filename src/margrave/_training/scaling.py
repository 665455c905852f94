"""Train on standardised numbers, and give the weights back in the units of the input.

So a model predicts from its input as it is, and knows nothing of scaling.

- An attribute that is mostly nonzero gets mean 0 and variance 1, if an intercept can take up the
  shift.
- Any other keeps its zeros, and its nonzero values get a mean square of 1. So sparse input stays
  sparse, rare attributes are not blown up, and those that are 0 or 1 stay as they are.
- Attributes that evidently share a unit are all divided by the length of the average row.
- Many numbers share a fixed squared norm, and those that bear on the labels get more of it. With
  their units gone, nothing else tells a few useful columns from hundreds of noise.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse

from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave._models.base import Model, TrainingSet
from margrave._training.summary import Moments, Summary
from margrave._training.whole import Whole
from margrave.features.rows import Rows
from margrave.features.tables.dense import DenseTable
from margrave.features.tables.table import Table

_ROUNDING = 1e-13  # values that differ by this share are one value
_WIDE = 10  # the most that the squared norm of numbers comes to, unless the user gave a C
_CHANCE, _CERTAIN = 2, 30  # F statistics, beyond which columns count alike
_TINY = 1e-150  # a smaller scale could make a weight overflow


class Units(NamedTuple):
    """A solver sees (value − shift) / scale for each of a table's attributes."""

    shift: Float64s
    scale: Float64s

    @classmethod
    def of(cls, moments: Moments, has_intercept: bool) -> Self:
        count, mean, deviations = moments.by_attribute.T
        variance, varies = deviations / np.where(count > 0, count, 1), _varies(moments)
        if moments.share_a_unit and varies.any():
            length = np.sqrt(np.sum(deviations + count * mean**2) / moments.n_rows)
            length = 1.0 if 0.5 < length < 2 or length < _TINY else length
            return cls(np.zeros(len(count)), np.full(len(count), length))
        share = (count / moments.n_rows).clip(0, 1)
        is_centred = varies & (share > 0.5 + 1e-9) & has_intercept
        scale = np.sqrt(np.where(is_centred, share * (variance + (1 - share) * mean**2), variance))
        scale = np.where(is_centred, scale, np.hypot(scale * varies, mean))
        return cls(share * mean * is_centred, np.where(scale > _TINY, scale, 1.0))

    def squares(self, moments: Moments) -> Float64s:
        """Return each attribute's mean square, once it is scaled."""
        count, mean, deviations = moments.by_attribute.T
        nonzero = deviations + count * (mean - self.shift) ** 2
        zeros = (moments.n_rows - count).clip(0) * self.shift**2
        return np.asarray((nonzero + zeros) / self.scale**2 / moments.n_rows)

    def suits_float32(self) -> bool:
        """In float32, an intercept cannot cancel a large shift, and a weight may overflow."""
        is_near = np.abs(self.shift) < 100 * self.scale
        return bool((is_near & (np.abs(np.log10(self.scale)) < 12)).all())

    def apply(self, table: Table) -> float:
        """Scale a table's rows, and return their largest value."""
        if isinstance(table, DenseTable):
            values = table.values.reshape(-1, table.n_attributes)  # the encoder's own copy
            np.subtract(values, self.shift, out=values, casting="same_kind")
            np.divide(values, self.scale, out=values, casting="same_kind")
            return float(max(values.max(initial=1), -values.min(initial=0)))
        matrix, centred = table.rows.matrix(len(self.scale)).copy(), np.flatnonzero(self.shift)
        if len(centred):
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        has_zeros = np.bincount(matrix.indices, minlength=len(self.scale))[centred] < len(
            table.rows
        )
        gapped = centred[has_zeros]
        rows, places = np.nonzero(matrix[:, gapped].toarray() == 0)
        matrix.data -= self.shift[matrix.indices]
        if len(rows):
            zeros = -self.shift[gapped[places]], (rows, gapped[places])
            matrix = matrix + scipy.sparse.csr_array(zeros, matrix.shape)
        matrix.data /= self.scale[matrix.indices]
        table.take(Rows.of(matrix))
        return table.rows.largest_value()


class Scaling(NamedTuple):
    units: dict[str, Units]  # of the tables that change

    @classmethod
    def of(cls, model: Model, summary: Summary) -> Self:
        found = {
            name: Units.of(moments, model.layout.shapes[name].intercept)
            for name, moments in summary.tables.items()
            if len(moments.nonzero) and moments.n_rows
        }
        numbers = cls(found).squared_norms(model, summary)[1]
        if model.settings.C is None and numbers > _WIDE:
            # A C that suits so many numbers would leave intercepts and label pairs no freedom.
            for name, own in found.items():
                moments = summary.tables[name]
                varies = _varies(moments)
                own.scale[varies] *= np.sqrt(numbers / _WIDE / _relevance(moments)[varies])
        changed = {k: own for k, own in found.items() if own.shift.any() or (own.scale != 1).any()}
        return cls(changed)

    def squared_norms(self, model: Model, summary: Summary) -> tuple[float, float]:
        """Return the mean of a variable's flags, and of its numbers, as a solver sees them."""
        flags = numbers = 0.0
        for name, moments in summary.tables.items():
            if model.layout.shapes[name].is_seldom:
                continue
            if (size := len(moments.by_attribute)) and moments.n_rows:
                units = self.units.get(name, Units(np.zeros(size), np.ones(size)))
                squares, varies = units.squares(moments), _varies(moments)
                flags, numbers = flags + squares[~varies].sum(), numbers + squares[varies].sum()
            else:
                flags += moments.n_entries / (moments.n_rows or 1)
        return flags, numbers

    def apply(self, model: Model, examples: TrainingSet) -> None:
        """Scale the rows of a training set, in place."""
        if not self.units:
            return
        whole = Whole.of(examples.oracle, examples.importance)
        if tables := whole.tables(model):
            largest = max(
                self.units[name].apply(table) if name in self.units else table.rows.largest_value()
                for name, table in tables.items()
            )
            examples.oracle.features.largest_value = whole.features.largest_value = largest

    def for_input(self, model: Model, weights: Weights) -> Weights:
        """Return the weights that score the input as these score its scaled form."""
        return self._convert(model, weights, self.units)

    def for_solver(self, model: Model, weights: Weights) -> Weights:
        """Undo `for_input`, for this model or an earlier one."""
        inverse = {k: Units(-shift / scale, 1 / scale) for k, (shift, scale) in self.units.items()}
        return self._convert(model, weights, inverse)

    @staticmethod
    def _convert(model: Model, weights: Weights, units: dict[str, Units]) -> Weights:
        if not units:
            return weights
        is_mild = all(own.suits_float32() for own in units.values())
        dtype = weights.dtype if is_mild else np.float64
        layout, converted = model.layout, Weights.zeros(len(weights.values), dtype)
        converted.values[:] = weights.values
        for name, (shift, scale) in units.items():
            layout.rescale(converted, name, shift, scale)
        return converted


def _relevance(moments: Moments) -> Float64s:
    """Weigh mostly nonzero attributes by their F statistic against the labels, around 1."""
    count, mean, deviations = moments.by_attribute.T
    n_rows, relevance = moments.n_rows, np.ones(len(count))
    judged = _varies(moments) & (count > n_rows / 2)
    if moments.by_label is None or not judged.any():
        return relevance
    count, mean, n_labelled = count[judged], mean[judged], moments.n_by_label
    total = deviations[judged] + count * (1 - count / n_rows) * mean**2
    excess = moments.by_label[:, np.flatnonzero(judged)].toarray().T - np.outer(
        count * mean / n_rows, n_labelled
    )
    spread = n_labelled * (1 - n_labelled / n_rows)
    is_mixed = spread > 1e-9 * n_rows
    # Each label's squared correlation with each attribute. By chance it is about 1 / n_rows.
    explained = excess[:, is_mixed] ** 2 / spread[is_mixed] / total[:, None]
    statistic = n_rows * explained.sum(axis=1) / max(is_mixed.sum(), 1)
    relevance[judged] = (clipped := statistic.clip(_CHANCE, _CERTAIN)) / clipped.mean()
    return relevance


def _varies(moments: Moments) -> Any:
    """Say which attributes have more than one value besides 0."""
    count, mean, deviations = moments.by_attribute.T
    return deviations > count * (_ROUNDING * mean) ** 2
