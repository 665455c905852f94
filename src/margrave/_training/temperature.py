"""Fit the temperature at which scores give true labels the most likelihood."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Self

import numpy as np
import scipy.special

from margrave._core.blocks import LABELS
from margrave._core.prediction import Packed, Predictor
from margrave._core.pulse import stopping_when
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s, offsets
from margrave._jit.decorators import working_time

_USUAL_SHARPNESS = 2.5  # the deviation of a variable's scores over T; 2 to 5 on development data
_STEP, _MOST_STEPS = 0.4, 14  # of the search, in log T
_GRACE_SECONDS = 0.3
_FEWEST_CLAIMS = 20
_CHEAP_LABELS, _FEWEST_VARIABLES = 32, 150


class Trial(NamedTuple):
    """Some weights, and the labelled examples on which to judge them."""

    packed: Packed
    truth: Int32s  # of all examples' variables; negative for those to leave out
    importance: Float64s  # of each example
    weights: Weights
    examples: Int64s

    @property
    def n_variables(self) -> int:
        return int(np.diff(self.packed.structure.starts)[self.examples].sum())

    @property
    def block(self) -> str:
        """Name the block of labels or, if each part is a variable that is on or off, of those."""
        blocks = self.packed.structure.blocks()
        return LABELS if LABELS in blocks else next(iter(blocks))

    def leading(self, n_variables: int) -> Self:
        """Keep the first examples, up to so many variables, and at least one."""
        reached = np.diff(self.packed.structure.starts)[self.examples].cumsum()
        n_kept = max(reached.searchsorted(n_variables, "right"), 1)
        return self._replace(examples=self.examples[:n_kept])

    def affordable(self, n_variables: int) -> int:
        """Lower a number of variables if there are many labels, as a chain costs labels²."""
        n_labels = self.packed.structure.blocks()[self.block].width
        return max(int(n_variables * min(_CHEAP_LABELS / n_labels, 1) ** 2), _FEWEST_VARIABLES)

    def marginals(self, temperature: float) -> tuple[Float64s, Int32s, Float64s]:
        """Return the known variables' probabilities, true labels and importance."""
        starts = self.packed.structure.starts
        firsts, sizes = starts[self.examples], np.diff(starts)[self.examples]
        variables = np.arange(sizes.sum()) + (firsts - offsets(sizes)[:-1]).repeat(sizes)
        truth, name = self.truth[variables], self.block
        found, _ = Predictor().marginals(
            self.packed, self.weights, [name], temperature, examples=self.examples
        )
        known, rows = truth >= 0, found[name]
        if name != LABELS:
            rows = np.column_stack([1 - rows, rows])
        elif rows.ndim == 1:  # a network's targets may have different numbers of states
            part_starts = np.asarray(self.packed.structure.blocks()[LABELS].part_starts)
            widths = np.diff(part_starts)[variables]
            rows = np.zeros((len(widths), widths.max()))
            rows[np.arange(widths.max()) < widths[:, None]] = found[LABELS]
        return (
            rows if known.all() else rows[known],
            truth[known],
            self.importance[self.examples].repeat(sizes)[known],
        )

    def guess(self) -> float:
        """Return a temperature from the spread of the scores alone, at almost no cost."""
        few = self.examples[:: 1 + len(self.examples) // 50]
        scores = Predictor().label_scores(self.packed, self.weights, few, self.block)
        return _guess(np.atleast_2d(scores))


def until(deadline: float) -> AbstractContextManager[None]:
    """Give up a step that runs well past the deadline."""
    return stopping_when(lambda: working_time() > deadline + _GRACE_SECONDS)


def fit_marginals(
    trials: Sequence[Trial], deadline: float = math.inf, background: int | None = None
) -> float:
    """Return one temperature for all trials; past the deadline, the best so far.

    Where a ``background`` label marks nothing, users ask how sure the other answers are. Then
    only those count, as right or wrong, if there are enough.
    """
    start, claims = trials[0].guess(), None
    if background is not None:
        answers = np.concatenate([trial.marginals(start)[0].argmax(axis=1) for trial in trials])
        claims = answers if np.count_nonzero(answers != background) >= _FEWEST_CLAIMS else None

    def cost(temperature: float) -> float:
        found = [trial.marginals(temperature) for trial in trials]
        right = np.concatenate([p[np.arange(len(truth)), truth] for p, truth, _ in found])
        importance = np.concatenate([own for *_, own in found])
        if claims is not None:
            shares, truth, _ = (np.concatenate(own) for own in zip(*found, strict=True))
            right = np.where(claims == truth, right, 1 - shares[np.arange(len(claims)), claims])
            right, importance = right[claims != background], importance[claims != background]
        doubt = _doubt(len(right))
        right = right.clip(doubt**2, 1 - doubt**2)  # which bounds the cost of an illegal label
        costs = -(1 - doubt) * np.log(right) - doubt * np.log1p(-right)
        return float(costs @ importance)

    return _least(cost, start, deadline)


def fit_softmax(scores: Float64s, truth: Int32s) -> float:
    """Return the temperature of independent variables, given a row of scores for each."""
    doubt = _doubt(len(truth))
    targets = (1 - doubt) * scores[np.arange(len(truth)), truth] + doubt * scores.mean(axis=1)

    def cost(temperature: float) -> float:
        totals = scipy.special.logsumexp(scores / temperature, axis=1)
        return float(np.mean(totals - targets / temperature))

    return _least(cost, _guess(scores), math.inf)


def _doubt(n_labels: int) -> float:
    """As in Platt's scaling, targets stop short of certainty, so separable data has a finite T."""
    return 1 / (n_labels + 2)


def _guess(scores: Float64s) -> float:
    return float(scores.std(axis=1).sum()) / max(len(scores), 1) / _USUAL_SHARPNESS or 1.0


def _least(cost: Callable[[float], float], start: float, deadline: float) -> float:
    """Walk downhill in log T until the least cost lies between two others, then fit a parabola.

    Each cost is a sum over all outputs, and this takes about four where SciPy's takes ten.
    """
    costs: dict[int, float] = {}
    best = 0
    while len(costs) < _MOST_STEPS and working_time() < deadline:
        if not (untried := [k for k in (best, best + 1, best - 1) if k not in costs]):
            below, at, above = (costs[best + k] for k in (-1, 0, 1))
            curvature = below - 2 * at + above
            return start * math.exp(_STEP * (best + (below - above) / (2 * curvature or math.inf)))
        costs[untried[0]] = cost(start * math.exp(_STEP * untried[0]))
        best = min(costs, key=costs.__getitem__)
    return start * math.exp(_STEP * best)
