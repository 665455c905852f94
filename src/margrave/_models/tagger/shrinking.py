"""Make a tagger smaller: drop its weakest features, and round its weights.

The weights of *flags*, the attributes that are 0 or 1, share a unit. So they can be compared, and
rounded to multiples of one step, which makes most of them 0 and the rest one of a few values. The
weight of a *number* depends on the number's unit, so it only loses digits.
"""

import copy
from collections import Counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int64s
from margrave.features.encoder import TOKENS

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel

_KEPT_SQUARES = 0.99  # by default, the share of the flags' squared norm that stays
_STEPS = 3  # in the largest weight of the median flag
_BITS = 10  # significant ones, in any other weight
_FEW_VALUES, _FEW_NUMBERS = 20, 1000


def shrink(self: Any, keep: float | None = None) -> Any:
    """Return a new, smaller tagger: without the weakest features, and with rounded weights.

    Parameters
    ----------
    keep : float, optional
        The share of ``n_features_`` to keep; fewer stay if the others' weights are zero. By
        default, only features that add little to any score are dropped.

    Returns
    -------
    tagger
        It has no ``objective_`` or ``duality_gap_``, and no memory of its solver.
    """
    return reopened(thinned(self, keep))


def reopened(small: Any) -> Any:
    """Return the model that a shrunk one's file would give."""
    small.objective_ = small.duality_gap_ = None
    return small.unpickled(*copy.deepcopy((small.settings, small.pickled())))


def thinned(self: Any, keep: float | None) -> Any:
    """Return a tagger with the weights of `shrink`, which still has all its features."""
    if keep is not None and checks.positive("keep", keep) > 1:
        raise ValueError(f"keep is a share of the features, so it must be at most 1, not {keep}")
    weights = Weights.of(self.weights.values.astype(np.float64))
    for table, keys, (term, kind) in zip(
        self.tables, self.encoder.keys(), self.encoder.sources(), strict=True
    ):
        shape, cells = self.layout.shapes[table], self.layout.nonzero(weights, table)
        if term.is_scaled:  # it has few attributes, and they keep their places
            continue
        flags = _Inputs(np.zeros(shape.n_attributes, bool))
        inputs = _inputs(self, table, term) if kind == TOKENS else flags
        twins = (name for name, own in self.layout.shapes.items() if own.twin == table)
        each = cells, *(self.layout.nonzero(weights, name) for name in twins)
        rows, _, slots = map(np.concatenate, zip(*each, strict=True))
        old = weights.values[cells.slots]
        ties = np.arange(shape.n_attributes) if keys is None else keys
        weights.values[slots] = _thinned(rows, weights.values[slots], inputs, ties, keep)
        if inputs.means is not None and shape.intercept:
            lost = inputs.means[cells.rows] * (old - weights.values[cells.slots])
            self.layout.add_to_intercept(
                weights, table, np.bincount(cells.columns, lost, shape.width)
            )
    small = self.but(summary=None, memory=None)
    small.weights = _narrowed(weights.values, self.layout.intercept(weights, LABELS))
    small.is_shrunk, small.encoder = True, _without_unused_means(small)
    return small


class _Inputs(NamedTuple):
    """What a model knows of the values that a table's attributes took in training."""

    is_number: Any
    means: Float64s | None = None
    spreads: Float64s | None = None  # about the mean, if an intercept can take that up


def _thinned(
    rows: Int64s, values: Float64s, inputs: _Inputs, ties: Int64s, keep: float | None
) -> Float64s:
    """Take a table's nonzero weights; set the weak attributes' to 0, and round the flags'.

    Equals are ordered by ``ties``, which unlike their numbers do not change when a model is saved.
    """
    is_flag, (norms, peaks) = ~inputs.is_number, np.zeros((2, len(inputs.is_number)))
    np.hypot.at(norms, rows, values)
    np.maximum.at(peaks, rows, np.abs(values))
    if inputs.spreads is not None:
        order = np.lexsort((ties, -norms * inputs.spreads))
    else:  # frequent flags have weights for more labels, and a number's unit could be any
        strengths = norms * np.sqrt(np.bincount(rows, minlength=len(norms)))
        order = np.lexsort((ties, -strengths, is_flag))
    order = order[norms[order] > 0]
    if keep is None:
        squares = np.where(is_flag, norms, 0)[order] ** 2
        kept = order[(squares.cumsum() - squares < _KEPT_SQUARES * squares.sum()) | ~is_flag[order]]
    else:
        kept = order[: max(round(keep * len(norms)), 1)]
    thinned, flags = np.where(np.isin(rows, kept), values, 0), kept[is_flag[kept]]
    if len(flags):
        step = np.median(peaks[flags]) / _STEPS
        rounded = np.round(thinned / step) * step + 0.0  # which turns -0.0 into 0.0
        thinned = np.where(is_flag[rows], rounded, thinned)
    return thinned


def _narrowed(values: Float64s, intercept: Float64s) -> Weights:
    """Keep the leading bits: more if a large intercept cancels a mean, as of timestamps."""
    bits = _BITS + np.frexp(np.abs(intercept).max(initial=1))[1]
    fractions, exponents = np.frexp(values)
    rounded = np.ldexp(np.round(np.ldexp(fractions, bits)), exponents - bits)
    with np.errstate(over="ignore", under="ignore"):
        single = rounded.astype(np.float32)
    return Weights.of(single if np.array_equal(single, rounded) else rounded)


def _inputs(model: "TaggerModel", table: str, encoder: Any) -> _Inputs:
    """Ask the summary of the training data, which only some models keep, or else the encoder."""
    from margrave.features.attributes import AttributeEncoder
    from margrave.features.extractors.function import FunctionEncoder
    from margrave.features.matrices import MatrixEncoder
    from margrave.features.mixed import MixedEncoder

    encoder = encoder.attributes if isinstance(encoder, FunctionEncoder) else encoder
    attributes = np.arange(model.layout.shapes[table].n_attributes)
    moments = model.summary["tables"].get(table) if model.summary else None
    if moments and len(moments["nonzero"]) and moments["n_rows"]:
        count, mean, deviations = moments["nonzero"].reshape(-1, 3).T
        share, is_centred = count / moments["n_rows"], model.layout.shapes[table].intercept
        between = share * (1 - share * is_centred).clip(0) * mean**2
        spreads = np.sqrt(deviations / moments["n_rows"] + between)
        return _Inputs((count > 0) & ((mean != 1) | (deviations > 0)), share * mean, spreads)
    if isinstance(encoder, MatrixEncoder):
        (n_rows, columns, own, n_missing), (sums, means) = (
            encoder.means,
            np.zeros((2, len(attributes))),
        )
        sums[columns], means[columns] = own, own / np.maximum(n_rows - n_missing, 1)
        return _Inputs((sums % 1 != 0) | (means <= 0) | (means > 1), means)
    if isinstance(encoder, AttributeEncoder):
        return _Inputs(_may_be_numbers(encoder.names(TOKENS, attributes), encoder.vector_lengths))
    return _Inputs(np.isin(attributes, encoder.attributes if type(encoder) is MixedEncoder else ()))


def _may_be_numbers(names: list[str], vectors: dict[str, int]) -> Any:
    """Judge by names: "word:the" or "word=the" is a flag if the key has many values."""
    keys = Counter(name[: max(name.rfind(":"), name.rfind("=")) + 1] for name in names)
    of_text = tuple(key for key, count in keys.items() if key and count > _FEW_VALUES)
    is_other = np.array([not name.startswith(of_text) for name in names], bool)
    is_component = np.array([name.rpartition(":")[0] in vectors for name in names], bool)
    # If there are very many others, the names follow some other plan.
    return is_component | (is_other & (is_other.sum() <= max(_FEW_NUMBERS, len(names) / 10)))


def _without_unused_means(model: "TaggerModel") -> Any:
    """A matrix's columns keep their places, but one without weights needs no mean."""
    from margrave.features.matrices import MatrixEncoder

    if not isinstance(model.encoder, MatrixEncoder):
        return model.encoder
    encoder = copy.copy(model.encoder)
    means: Any = encoder.means
    is_used = np.asarray(model.coef_.any(axis=0))[means.columns]
    encoder.means = type(means)(means[0], *(own[is_used] for own in means[1:]))
    return encoder
