"""What the estimators with one weight vector share: from parameters to a solver's result."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from margrave._core import checks
from margrave._core.contract import Oracle
from margrave._core.threads import count_threads
from margrave._core.weights import Weights
from margrave.estimators.saving import Model
from margrave.solvers.base import Problem
from margrave.solvers.loop import Entry, Result, Settings, train
from margrave.solvers.registry import resolve

Callback = Callable[[Any, Entry], Any]


class LinearModel(Model):
    """Subclasses take these parameters, prepare an oracle, and call `_train` inside `_fitting`."""

    solver: Any
    C: float
    slack: str
    tol: float
    max_iter: int | None
    max_time: float | None
    patience: int | None
    n_jobs: int | None
    random_state: Any
    verbose: int

    _plain_state: ClassVar[tuple[str, ...]] = ("objective_", "duality_gap_", "n_iter_", "history_")
    _weights: Weights

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        """Start afresh, but put the earlier model back unless training ends with a new one."""
        earlier = dict(vars(self))
        parameters = self.get_params(deep=False)
        for name in earlier:
            if name not in parameters and name.endswith("_"):
                delattr(self, name)
        try:
            yield
        finally:
            if not hasattr(self, "history_"):
                self.__dict__ = earlier

    def _train(
        self,
        oracle: Oracle,
        dev_score: Callable[[Weights], float] | None,
        callbacks: Callback | Sequence[Callback],
        monitor: bool,
    ) -> None:
        solver, slack = resolve(self.solver, self.slack)
        problem = Problem(
            oracle,
            importance=np.ones(oracle.n_examples),
            C=checks.positive("C", self.C),
            squared=slack == "squared",
            tol=checks.positive("tol", self.tol, or_zero=True),
            rng=_generator(self.random_state),
            n_threads=count_threads(self.n_jobs),
        )
        settings = Settings(
            max_iter=_optional(checks.integer, "max_iter", self.max_iter, solver.default_max_iter),
            max_time=_optional(checks.positive, "max_time", self.max_time, math.inf),
            patience=_optional(checks.integer, "patience", self.patience, math.inf),
            monitor=monitor,
            dev_score=dev_score,
        )
        run = solver._start(problem)
        users = [callbacks] if callable(callbacks) else list(callbacks)

        def tell_users(entry: Entry) -> bool:
            self._weights, self.n_iter_ = run.weights(), entry["pass"]
            return any([callback(self, entry) for callback in users])  # noqa: C419 (all are called)

        settings.callbacks = [tell_users] if users else []
        with ExitStack() as stack:
            if self.verbose:
                from margrave.solvers.progress import progress

                settings.callbacks.append(
                    stack.enter_context(progress(settings.max_iter, self.tol))
                )
            result = train(run, settings)
        self._adopt(result)

    def _adopt(self, result: Result) -> None:
        self._weights = result.weights
        self.objective_, self.duality_gap_ = result.objective, result.gap
        self.n_iter_, self.history_ = len(result.history), result.history
        if result.stop == "interrupt":
            raise KeyboardInterrupt
        if result.stop in ("max_iter", "max_time") and (result.gap or 0) > self.tol:
            warnings.warn(
                f"training stopped at {result.stop} with a duality gap of {result.gap:.3g}, above "
                f"tol={self.tol:g}. Raise {result.stop} or tol, lower C, or scale the features",
                ConvergenceWarning,
                stacklevel=4,
            )


def _optional(check: Callable[[str, Any], Any], name: str, value: Any, default: float) -> Any:
    return default if value is None else check(name, value)


def _generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return np.random.default_rng(check_random_state(random_state).randint(2**31, dtype=np.int64))
