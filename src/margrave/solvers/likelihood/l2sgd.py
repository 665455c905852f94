"""Conditional likelihood by stochastic gradient descent (Bottou 2012).

Each of the n examples owns λ = l2 / n of the penalty. Step t, at the rate η = η₀ / (1 + λ η₀ t),
shrinks w by ηλ and follows the gradient of C log p(truth). Trial passes over a sample choose η₀.
"""

import math
from collections.abc import Iterator
from typing import Any

from margrave._core.contract import Workspace, visit
from margrave._core.weights import Weights
from margrave._jit import compiled
from margrave._jit.arrays import Int64s
from margrave.solvers.base import Carry, Memory, Problem, Run, Solver, chunks, option
from margrave.solvers.limits import briefly
from margrave.solvers.online.run import Learner, OnlineRun
from margrave.solvers.state import keys


class L2SGD(Solver):
    """Conditional likelihood by stochastic gradient descent: ``solver="l2sgd"``.

    The objective is ``l2`` ½‖w‖² − C Σ log p(truth). It is estimated along each pass, and the
    weights after the pass with the lowest estimate are kept. ``loss`` and ``tol`` play no part.

    Parameters
    ----------
    l2 : float, default=1
        The weight of the L2 penalty.
    period : int, default=10
    delta : float, default=1e-6
        Stop when ``period`` passes lower the estimate by less than a share ``delta``.
    calibration_eta : float, default=0.1
        The first rate to try.
    calibration_rate : float, default=2
        The factor between rates: they rise while they lower the objective, and then fall.
    calibration_samples : int, default=1000
        The examples to try each rate on.
    calibration_candidates : int, default=10
        The most rates that lower the objective to try, in each direction.
    calibration_max_trials : int, default=20
        The most rates to try in all.
    """

    bytes_per_weight = 24
    slacks = ()
    default_max_iter = 100
    is_online = True
    is_svm = False
    is_likelihood = True

    l2: float = option(1.0, or_zero=True)
    period: int = 10
    delta: float = option(1e-6, or_zero=True)
    calibration_eta: float = 0.1
    calibration_rate: float = 2.0
    calibration_samples: int = 1000
    calibration_candidates: int = 10
    calibration_max_trials: int = 20

    def _new_run(self, problem: Problem) -> Run:
        return _Run(problem, self)


class _Run(OnlineRun):
    checkpoint_keys = OnlineRun.checkpoint_keys | keys("rate", "values", "best")
    state: "_Learner"

    def __init__(self, problem: Problem, options: L2SGD) -> None:
        self.options, self.decay = options, options.l2 / problem.n_examples
        super().__init__(problem, _Learner.at_zero(problem, False, C=problem.C, decay=self.decay))
        self.rate = 0.0  # until it is calibrated
        self.values: list[float] = []  # each pass's estimate of the objective
        self.best = Weights.zeros(problem.n_weights)

    def run_pass(self) -> Iterator[None]:
        if not self.rate:
            self._calibrate()
        self.state.first_rate = self._capped(self.rate)
        yield from super().run_pass()
        weights, values, period = super().weights(), self.values, self.options.period
        value = self.training_loss + self.options.l2 * weights.squared_norm() / 2
        if not values or value < min(values):
            self.best.values[:] = weights.values
        values.append(value)
        if len(values) > period:
            self.finished = values[-1 - period] - value < self.options.delta * value

    def salvage(self) -> None:
        if not self.state.n_steps:
            self.rate = self.rate or self.options.calibration_eta
            with briefly():
                for _ in self.run_pass():
                    pass

    def _capped(self, rate: float) -> float:
        return min(rate, 0.5 / self.decay) if self.decay else rate  # no step may shrink w to 0

    def _estimate(self, weights: Weights, rate: float, examples: Int64s) -> float:
        """Return these examples' share of the objective, along a pass that changes the weights."""
        state = self.state.but(vector=weights, scale=1.0, n_steps=0, first_rate=self._capped(rate))
        risk = sum(state.learn(some, self.work) for some in chunks(examples))
        value = risk + self.decay * len(examples) * state.scale**2 * weights.squared_norm() / 2
        return value if math.isfinite(value) else math.inf

    def _calibrate(self) -> None:
        """Set the rate to that at which one pass over a sample, from 0, does best."""
        options, size = self.options, self.problem.n_weights
        sample = self.problem.shuffled()[: options.calibration_samples]
        untrained = self._estimate(Weights.zeros(size), 0.0, sample)
        first, factor = options.calibration_eta, options.calibration_rate
        trials: list[tuple[float, float]] = []
        for rate, is_rising in (first, True), (first / factor, False):
            n_left = options.calibration_candidates
            while n_left and len(trials) < options.calibration_max_trials:
                trials.append((value := self._estimate(Weights.zeros(size), rate, sample), rate))
                self.rate = min(trials)[1]
                if value < untrained:
                    n_left -= 1
                elif is_rising:
                    break
                rate = rate * factor if is_rising else rate / factor

    def weights(self) -> Weights:
        return self.best if self.values else super().weights()

    def primal(self, weights: Weights) -> float:
        return self._estimate(weights, 0.0, self.problem.examples)

    def details(self) -> dict[str, Any]:
        return {"value": self.values[-1] if self.values else None}

    def memory(self) -> Memory | None:
        shared = super().memory()
        return shared and shared | {"rate": self.rate}

    def follow(self, memory: Memory, carry: Carry) -> None:
        super().follow(memory, carry)
        self.rate = memory["rate"]


class _Learner(Learner):
    C: float
    decay: float  # λ
    first_rate: float = 0.0  # η₀

    memory_kind = "l2sgd 1"

    @compiled
    def learn(self, examples: Int64s, work: Workspace) -> float:
        loss = 0.0
        for position in range(len(examples)):
            example = visit(examples, position, work)
            rate = self.first_rate / (1 + self.decay * self.first_rate * self.n_steps)
            self.n_steps += 1
            self.scale *= 1 - rate * self.decay
            penalty, vector = self.C * self.importance[example], self.vector
            step = -rate * penalty / self.scale
            log_loss = self.oracle.add_gradient(example, vector, self.scale, step, vector, work)
            loss += penalty * log_loss
        return loss
