"""Conditional likelihood by L-BFGS (Liu and Nocedal 1989), and OWL-QN (Andrew and Gao 2007).

It minimises l1 ‖w‖₁ + l2 ½‖w‖² − C Σ log p(truth). That is l2-strongly convex, so at a least
subgradient g it is at most ‖g‖² / 2 l2 above its optimum: the certificate. The two-loop recursion
runs on inner products alone (Chen, Wang and Zhou 2014), so a step reads the kept pairs only twice.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.pulse import stop_if_due
from margrave._core.threads import run_threads
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave.solvers.base import Memory, Problem, Run, Solver, option
from margrave.solvers.likelihood import vectors
from margrave.solvers.likelihood.risk import Risk, ThreadedRisk
from margrave.solvers.state import keys
from margrave.solvers.warm_start import WarmRun

_SUFFICIENT = 1e-4  # share of the first-order decrease that a step must reach
_MOST_TRIALS = 30
_MOST_PAIRS = 1000
_PERIOD = 10  # steps over which progress is judged, where there is no certificate
_LEAST_A_THREAD = 50_000  # weights
_STRETCH = 2**22  # weights; a fixed number, so that sums do not depend on the clock


class LBFGS(Solver):
    """Conditional likelihood, as in a CRF or logistic regression: ``solver="lbfgs"``.

    The objective is ``l1`` ‖w‖₁ + ``l2`` ½‖w‖² − C Σ log p(truth), and ``loss`` plays no part. With
    ``l2=0`` or unknown labels there is no certificate, and training stops when ten steps lower the
    objective by less than a share ``tol``.

    Parameters
    ----------
    l1 : float, default=0
        The weight of the L1 penalty, which sets many weights to 0.
    l2 : float, default=1
        The weight of the L2 penalty.
    memory : int, default=6
        The steps to remember. Each takes 8 bytes a weight.
    """

    slacks = ()
    is_threaded = True
    is_svm = False
    is_likelihood = True
    cluster_method = "gradients"

    l1: float = option(0.0, or_zero=True)
    l2: float = option(1.0, or_zero=True)
    memory: int = option(6, most=_MOST_PAIRS)

    @property
    def bytes_per_weight(self) -> int:  # type: ignore[override]
        return 8 * (5 + checks.integer("memory", self.memory, most=_MOST_PAIRS))

    def _new_run(self, problem: Problem) -> Run:
        return LBFGSRun(problem, self, ThreadedRisk(problem))


class LBFGSRun(WarmRun):
    checkpoint_keys = Run.checkpoint_keys | keys(
        "point", "rows", "units", "products", "values", steepness="gradient_norm"
    )
    memory_kind = "weights 1"

    def __init__(self, problem: Problem, options: LBFGS, risk: Risk) -> None:
        super().__init__(problem)
        self.risk, self.size, memory = risk, problem.n_weights, options.memory
        self.point = vectors.Point(
            size=self.size,
            l1=options.l1,
            l2=options.l2,
            trial=Weights.zeros(self.size),
            risk_gradients=tuple(Weights.zeros(self.size) for _ in range(risk.n_parts)),
            position=Weights.zeros(self.size),
            gradient=Weights.zeros(self.size),
            direction=Weights.zeros(self.size),
            pairs=Weights.zeros(2 * memory * self.size, np.float32),
        )
        self.rows: list[int] = []  # of each kept change in position, oldest first
        self.units = np.ones(2 * memory)  # of each row, to keep it within float32's range
        self.products = np.zeros((2 * memory, 2 * memory))  # of each row with later gradient rows
        self.values: list[float] = []  # of the objective, after each step
        self.gradient_norm = 0.0  # of the least subgradient
        self.weight_norm = 0.0

    def after_loading(self) -> None:
        n_rows = len(self.products)
        is_whole = self.units.shape * 2 == self.products.shape
        if not (is_whole and n_rows * self.size == len(self.point.pairs.values)) or (
            set(self.rows) - set(range(0, n_rows, 2))
        ):
            raise ValueError("its steps do not fit the solver's memory")

    def run_pass(self) -> Iterator[None]:
        if not self.values:
            point = self.point
            if point.position.values.any():
                value = self._evaluate(0.0)[0]
            else:  # the trial is 0 already, and a short time limit is better spent on examples
                value = self._risk(point.trial, point.risk_gradients, may_be_cut=True)
            self._accept(value, 1.0)
            self.rows.clear()
        while not (self.gradient_norm == 0 or self.finished or self._line_search()):
            self.finished, self.rows = not self.rows, []  # forget the past, and try once more
        values = self.values
        if self.dual() is None and len(values) > _PERIOD:
            self.finished |= values[-1 - _PERIOD] - values[-1] <= self.problem.tol * values[-1]
        self.finished |= self.gradient_norm == 0
        yield

    def _line_search(self) -> bool:
        """Step along the next direction if that lowers the objective enough; say whether it did."""
        self._set_direction()
        step = 1.0
        for _ in range(_MOST_TRIALS):
            value, change, distance = self._evaluate(step)
            is_flat = not value < self.values[-1] and -change < 1e-15 * self.values[-1]
            if value < self.values[-1] and value <= self.values[-1] + _SUFFICIENT * change:
                self._accept(value, math.sqrt(distance))
                return True
            for gradient in self.point.risk_gradients:
                gradient.values[:] = 0
            if is_flat:
                break
            step /= 2
        return False

    def _set_direction(self) -> None:
        """Set the direction, by the two-loop recursion on the amounts of the kept rows."""
        products, rows = self.products, self.rows
        n_rows, newest = max(rows, default=-2) + 2, rows[-1] + 1 if rows else 0
        sums = self._sum_in_threads(2 * n_rows, vectors.multiply_pairs, newest).reshape(-1, 2)
        units = self.units[:n_rows]
        descent = sums[:, 0] * units
        products[:n_rows, newest] = sums[:, 1] * units * self.units[newest]
        if rows and not products[newest - 1, newest] > 0:  # it does not curve upwards
            rows.pop()
        amounts = np.zeros(n_rows)
        if rows:
            factor = products[rows[-1], rows[-1] + 1] / products[rows[-1] + 1, rows[-1] + 1]
        else:
            factor = 1 / (self.gradient_norm * self.risk.largest_value)
        alphas: dict[int, float] = {}
        for row in reversed(rows):
            done = sum(alpha * products[row, later + 1] for later, alpha in alphas.items())
            alphas[row] = (descent[row] - done) / products[row, row + 1]
            amounts[row + 1] = -factor * alphas[row]
        for k, row in enumerate(rows):
            dot = factor * descent[row + 1]
            dot += sum(amounts[early] * products[early, row + 1] for early in rows[:k])
            dot += sum(amounts[early + 1] * products[early + 1, row + 1] for early in rows[:k])
            dot += sum(amounts[late + 1] * products[row + 1, late + 1] for late in rows[k:])
            amounts[row] = alphas[row] - dot / products[row, row + 1]
        self._sum_in_threads(0, vectors.combine_pairs, factor, amounts * units)

    def _evaluate(self, step: float) -> tuple[float, float, float]:
        """Return the objective a step away, its first-order change, and the squared distance."""
        penalty, change, distance = self._sum_in_threads(3, vectors.try_step, step)
        risk = self._risk(self.point.trial, self.point.risk_gradients)
        return penalty + risk, change, distance

    def _accept(self, value: float, distance: float) -> None:
        unused = [row for row in range(0, len(self.units), 2) if row not in self.rows]
        row = unused[0] if unused else self.rows.pop(0)
        self.units[row : row + 2] = distance or 1.0, self.gradient_norm or math.inf
        units = self.units[row : row + 2]
        squares = self._sum_in_threads(2, vectors.accept, row, units, is_whole=True)
        if not np.isfinite([value, *squares]).all():
            raise ValueError("training overflowed: scale the features down, or lower C")
        self.units[row + 1] = self.gradient_norm
        self.gradient_norm, self.weight_norm = map(math.sqrt, squares)
        self.rows.append(row)
        self.values.append(float(value))

    def _sum_in_threads(
        self, n_sums: int, task: Callable[..., None], *arguments: Any, is_whole: bool = False
    ) -> Float64s:
        """Run a kernel over the weights, an equal range a thread, and add up its sums.

        Work that must be whole is not given up at the time limit.
        """
        n_threads = max(1, min(self.problem.n_threads, self.size // _LEAST_A_THREAD))
        sums = np.zeros((n_threads, n_sums))

        def run(thread: int) -> None:
            first, last = (self.size * k // n_threads for k in (thread, thread + 1))
            if is_whole:
                return task(self.point, *arguments, first, last, sums[thread])
            for at in range(first, last, _STRETCH):
                stop_if_due()
                task(self.point, *arguments, at, min(at + _STRETCH, last), sums[thread])

        run_threads(run, n_threads)
        return np.asarray(sums.sum(axis=0))

    def _risk(self, weights: Weights, parts: Sequence[Weights], may_be_cut: bool = False) -> float:
        risk, self.training_loss = self.risk.add_gradient(weights, parts, may_be_cut)
        return risk

    def weights(self) -> Weights:
        """Before the first step from 0, go down as much of the gradient as has been summed."""
        point = self.point
        if len(self.values) > 1 or self.finished or point.position.values.any():
            return point.position
        parts = (point.gradient,) if self.values else point.risk_gradients
        slope = functools.reduce(np.add, (part.values for part in parts))
        if not 0 < (norm := np.linalg.norm(slope)) < math.inf:
            return point.position
        # Elsewhere the trial is 0 already, and most of its memory may never have been touched.
        length = -norm * self.risk.largest_value
        np.divide(slope, length, out=point.trial.values, where=slope != 0)
        return point.trial

    def primal(self, weights: Weights) -> float:
        if weights is self.point.position and self.values:
            return self.values[-1]
        gradients = [Weights.zeros(self.size) for _ in range(self.risk.n_parts)]
        risk, l1, l2 = self._risk(weights, gradients), self.point.l1, self.point.l2
        return risk + l1 * float(np.abs(weights.values).sum()) + l2 * weights.squared_norm() / 2

    def dual(self) -> float | None:
        if self.point.l2 == 0 or self.problem.oracle.is_latent or not self.values:
            return None
        return max(self.values[-1] - self.gradient_norm**2 / (2 * self.point.l2), 0.0)

    def estimated_gap(self) -> float | None:
        if len(self.values) < 2 and not self.finished:  # cut before the first step
            return 1.0
        bound = self.dual()
        return None if bound is None else 1 - bound / self.values[-1] if self.values[-1] else 0.0

    def details(self) -> dict[str, Any]:
        norms = {"gradient_norm": self.gradient_norm, "weight_norm": self.weight_norm}
        own = (
            {"value": self.values[-1], **norms} if self.values else dict.fromkeys(["value", *norms])
        )
        return own | self.risk.details()

    def close(self) -> None:
        self.risk.close()

    def adopt(self, weights: Weights, memory: Memory) -> None:
        self.point.position.values[:] = weights.values
