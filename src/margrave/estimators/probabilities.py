"""What the estimators share that give a probability to each label of each variable."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from margrave._core import checks
from margrave._core.contract import Features, NoMarginalsError, Structure
from margrave._core.oracles.parts import PartsOracle
from margrave._core.threads import count_threads
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave.estimators.arguments import FitOptions
from margrave.estimators.calibration import marginal_temperature, pilot_temperature
from margrave.estimators.engine import marginals, share_prediction
from margrave.estimators.linear import LinearModel
from margrave.solvers.base import Problem, Solver

UNLABELLED = -2


class ProbabilityModel(LinearModel):
    """An output's probability is proportional to exp(its score / ``temperature_``)."""

    _plain_state: ClassVar[tuple[str, ...]] = ("temperature_",)
    auto_calibrate: bool
    temperature_: float | None

    def calibrate(self, X: Any, y: Any) -> Self:
        """Fit ``temperature_``, so that probabilities match how often labels are right.

        Parameters
        ----------
        X, y : iterables
            Labelled examples that the model was not trained on.

        Returns
        -------
        self
        """
        self._check_fitted()
        if (temperature := self._temperature_on(X, y, "", self._weights)) is None:
            raise ValueError(
                "y has none of the model's labels, so there is nothing to calibrate on"
            )
        self.temperature_ = temperature
        return self

    def _labelled(self, X: Any, y: Any, suffix: str) -> tuple[Features, Structure, Int32s]:
        """Pack labelled data; the truth is -1 for a label that the model lacks, or UNLABELLED."""
        raise NotImplementedError

    def _scorer(self, X: Any, y: Any, suffix: str) -> Callable[[Weights], float]:
        features, structure, truth = self._labelled(X, y, suffix)
        is_known, n_threads = truth != UNLABELLED, count_threads(self.n_jobs)

        def score(weights: Weights) -> float:
            is_right = share_prediction(features, structure, weights, n_threads) == truth
            return float(np.mean(is_right[is_known]))

        return score

    def _n_labels(self) -> int:
        return len(self.classes_)

    def _temperature_on(self, X: Any, y: Any, suffix: str, weights: Weights) -> float | None:
        features, structure, truth = self._labelled(X, y, suffix)
        examples = np.arange(len(structure.starts) - 1)
        return marginal_temperature(features, structure, weights, self._n_labels(), truth, examples)

    def _before_training(self, solver: Solver, problem: Problem, options: FitOptions) -> None:
        super()._before_training(solver, problem, options)
        oracle, self.temperature_ = problem.oracle, 1.0 if solver.is_likelihood else None
        is_wanted = checks.flag("auto_calibrate", self.auto_calibrate) and solver.is_svm
        if (
            is_wanted
            and isinstance(oracle, PartsOracle)
            and not (options.dev or options.is_partial)
        ):
            with contextlib.suppress(NoMarginalsError):
                self.temperature_ = pilot_temperature(oracle, problem, self._n_labels())

    def _after_training(self, weights: Weights, options: FitOptions) -> None:
        if options.dev and self.auto_calibrate and self.temperature_ is None:
            with contextlib.suppress(NoMarginalsError):
                self.temperature_ = self._temperature_on(*options.dev, "_dev", weights)

    def _temperature(self) -> float:
        """Return what to divide scores by, with a warning if nothing has been fitted."""
        self._check_fitted()
        if getattr(self, "temperature_", None) is not None:
            return checks.positive("temperature_", self.temperature_)
        warnings.warn(
            "these probabilities are not calibrated: the model was trained by margin, with no "
            "held-out data. Pass X_dev and y_dev to fit, call calibrate, or use solver='lbfgs'",
            stacklevel=3,
        )
        return 1.0

    def _probabilities(
        self, features: Features, structure: Structure, temperature: float
    ) -> Float64s:
        """Return variables × labels."""
        sizes, n_threads = np.diff(structure.starts) * self._n_labels(), count_threads(self.n_jobs)
        found, log_sums = marginals(
            features, structure, self._weights, sizes, temperature, n_threads
        )
        check_possible(log_sums)
        return found.clip(0, 1).reshape(-1, self._n_labels())


def check_possible(log_sums: Float64s, first: int = 0) -> None:
    if np.isneginf(log_sums).any():
        raise ValueError(f"example {first + log_sums.argmin()}: no output can meet the rules")
