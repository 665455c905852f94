"""What the estimators with one weight vector share: from parameters to a solver's result."""

import copy
import functools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar, Self

import numpy as np

from margrave._core import checks
from margrave._core.contract import Oracle
from margrave._core.threads import count_threads
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave.estimators.arguments import Callback, FitOptions, as_generator, rereadable
from margrave.estimators.docstrings import complete_docstring
from margrave.estimators.identity import identify
from margrave.estimators.online_only import OnlineOnly
from margrave.estimators.saving import Model
from margrave.estimators.shards import as_loaders, piece_of, share_features
from margrave.estimators.shortfalls import warn_of_shortfall
from margrave.formats.files import StrPath, check_writable
from margrave.formats.memory import require_weights
from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.checkpoint import Checkpoint
from margrave.solvers.cluster.runs import check_solver, start_on_cluster
from margrave.solvers.loop import Entry, Result, Schedule, train
from margrave.solvers.online.perceptron import Perceptron
from margrave.solvers.registry import resolve
from margrave.solvers.regularizers import Regularizer

_REMEDIES = {"min_count": "raise min_count", "hash_bits": "set or lower hash_bits"}


class LinearModel(Model):
    """A subclass packs its data into an oracle (`_prepare`), and this class trains on it."""

    solver: Any
    C: float
    slack: str
    tol: float
    max_iter: int | None
    max_time: float | None
    patience: int | None
    warm_start: bool
    n_jobs: int | None
    random_state: Any
    verbose: int
    objective_: float | None
    duality_gap_: float | None

    _plain_state: ClassVar[tuple[str, ...]] = (
        "objective_",
        "duality_gap_",
        "n_iter_",
        "history_",
        "_n_seen",
    )
    _shaping: ClassVar[tuple[str, ...]] = ()  # the parameters that decide what each weight means
    _weights: Weights
    _memory: Any = None  # what the solver needs to go on
    _shaped_by: Any = None
    _n_seen = 0  # examples, in all the batches so far
    _declared_labels: Sequence[Any] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        complete_docstring(cls)

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_dev: Any = None,
        y_dev: Any = None,
        *,
        sample_weight: Any = None,
        callbacks: Callback | Sequence[Callback] = (),
        monitor: bool = False,
        checkpoint: StrPath | None = None,
        client: Any = None,
    ) -> Self:
        """Learn from labelled examples. After Ctrl-C the model holds the best weights so far.

        Parameters
        ----------
        X, y : iterables
            Each example's input, and its output.
        X_dev, y_dev : iterables, optional
            Development data. The weights of the pass with the best `score` on it are kept.
        sample_weight : array of shape (n_examples,), optional
            Multiplies C for each example, or a perceptron's rate.
        callbacks : callable or list of them
            Each is called as ``callback(model, entry)`` after every pass, with that pass's entry
            of ``history_``. The model can predict. A true result stops training.
        monitor : bool, default=False
            Measure the objective after every pass. The time this takes is not counted.
        checkpoint : str or path-like, optional
            A file for the solver's state between passes. If it exists, training goes on from it.
        client : distributed.Client, optional
            Train on this Dask cluster. Without ``y``, ``X`` then lists functions that each return
            a shard's ``(X, y)``, and only workers call them.

        Returns
        -------
        self
        """
        if (X_dev is None) != (y_dev is None):
            raise ValueError("X_dev and y_dev must be given together")
        if y is None and client is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if client is not None and (checkpoint is not None or self.warm_start):
            raise ValueError(
                "training on a cluster takes no checkpoint or warm start: its state is on workers"
            )
        if checkpoint is not None:
            check_writable(checkpoint)
        dev = None if X_dev is None else (rereadable(X_dev), rereadable(y_dev))
        earlier = self._earlier() if checks.flag("warm_start", self.warm_start) else None
        callbacks = [callbacks] if callable(callbacks) else tuple(callbacks)
        options = FitOptions(earlier, False, dev, callbacks, monitor, checkpoint, client)
        with self._refitting():
            self._declared_labels = ()
            self._adopt(self._learn(X, y, sample_weight, options))
        return self

    @OnlineOnly
    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, *, sample_weight: Any = None
    ) -> Self:
        """Make one pass over a batch, which may bring new features and labels.

        Only the online solvers have this method.

        Parameters
        ----------
        X, y : iterables
        classes : list, optional
            Labels to include even if this batch lacks them, as a ``loss`` matrix requires.
        sample_weight : array of shape (n_examples,), optional

        Returns
        -------
        self
        """
        earlier = self._earlier()
        if earlier is None and self.__sklearn_is_fitted__():
            names = " and ".join(self._shaping_names())
            raise ValueError(f"{names} cannot change between batches")
        with self._refitting():
            self._declared_labels = () if classes is None else list(classes)
            self._adopt(self._learn(X, y, sample_weight, FitOptions(earlier, is_partial=True)))
        return self

    def score(self, X: Any, y: Any) -> float:
        """Return the share of parts, such as tokens or nodes, that get the right label.

        Parameters
        ----------
        X, y : iterables

        Returns
        -------
        float
        """
        self._check_fitted()
        return self._scorer(X, y, "")(self._weights)

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        """Learn labels and features, after those of any earlier model, and pack the examples."""
        raise NotImplementedError

    def _check_cluster(self) -> None:
        """Refuse the settings with which shards would not add up to the same objective."""
        check_solver(resolve(self.solver, self.slack)[0])
        if getattr(self, "min_count", 1) != 1:
            raise ValueError("min_count must be 1 on a cluster: a shard knows only its own counts")

    def _survey(self, X: Any, y: Any, sample_weight: Any) -> Any:
        """Summarise a shard for `_settle`, on a worker."""

    def _settle(self, surveys: list[Any]) -> dict[str, Any]:
        """Return the attributes that make `_prepare` treat every shard as part of the whole."""
        return {}

    def _prepare_shard(self, *data_and_earlier: Any) -> tuple[Oracle, Float64s]:
        return self._prepare(*data_and_earlier)

    def _carry(self, earlier: Any, weights: Weights) -> Weights:
        """Copy weights from an earlier model's layout into this one's."""
        raise NotImplementedError

    def _scorer(self, X: Any, y: Any, suffix: str) -> Callable[[Weights], float]:
        """Pack labelled data, named X and y with this suffix, for scoring many weights."""
        raise NotImplementedError

    def _regularizer(self) -> Regularizer:
        """Return the objective's first term, for the weights that `_prepare` laid out."""
        return Regularizer()

    def _before_training(self, solver: Solver, problem: Problem, options: FitOptions) -> None:
        """Do what takes a smaller run of its own, such as calibrating on held-out examples."""

    def _after_training(self, weights: Weights, options: FitOptions) -> None:
        """Fit whatever depends on the final weights."""

    @classmethod
    def _from_file(cls, content: dict[str, Any]) -> Self:
        model = super()._from_file(content)
        model._shaped_by = model._shape_parameters()
        checks.integer("its count of examples", model._n_seen, least=0, most=2**53)
        return model

    def _earlier(self) -> Self | None:
        """Return the fitted model, if training can go on from it."""
        is_alike = self._shaped_by == self._shape_parameters()
        return copy.copy(self) if self.__sklearn_is_fitted__() and is_alike else None

    def _shape_parameters(self) -> list[Any]:
        return [getattr(self, name) for name in self._shaping]

    def _shaping_names(self) -> list[str]:
        return list(self._shaping)

    def _known_labels(self, earlier: Any) -> list[Any]:
        return [*self._declared_labels, *([] if earlier is None else earlier.classes_.tolist())]

    def _learn(self, X: Any, y: Any, sample_weight: Any, options: FitOptions) -> Result:
        earlier, is_partial, dev, callbacks, monitor, checkpoint, client = options
        solver, slack = resolve(self.solver, self.slack)
        C, tol = checks.positive("C", self.C), checks.positive("tol", self.tol, or_zero=True)
        max_iter = _optional(checks.integer, "max_iter", self.max_iter, solver.default_max_iter)
        settings = Schedule(
            max_iter=1 if is_partial else max_iter,
            max_time=_optional(checks.positive, "max_time", self.max_time, math.inf),
            patience=_optional(checks.integer, "patience", self.patience, math.inf),
            monitor=monitor,
        )
        if client is None:
            # Only weights need the earlier labels and features. Duals carry over on equal data.
            basis = earlier if solver.is_online else None
            oracle, importance = self._prepare(X, y, sample_weight, basis)
        else:
            self._check_cluster()
            loaders = as_loaders(X, y, sample_weight, client)
            outline, oracle = share_features(self, loaders, client)
            importance = np.zeros(0)
        if solver.needs_loss and not oracle.can_augment:
            raise ValueError(
                f"solver {solver.name!r} needs loss_augmented_inference, which the structure "
                "lacks; only 'perceptron' trains without it"
            )
        self._require_weights(oracle.features.n_weights, oracle.features.support()[0])
        n_seen = earlier._n_seen if earlier and is_partial else 0
        rng, n_threads = as_generator(self.random_state, n_seen), count_threads(self.n_jobs)
        problem = Problem(
            oracle, importance, C, slack == "squared", tol, rng, n_threads, is_partial, n_seen
        )
        problem.regularizer = self._regularizer()
        self._before_training(solver, problem, options)
        if client is None:
            run = solver._start(problem)
        else:
            pieces = [functools.partial(piece_of, problem, outline, loader) for loader in loaders]
            run = start_on_cluster(client, solver, problem, pieces)
        if earlier is not None:
            run.resume(earlier._weights, earlier._memory, functools.partial(self._carry, earlier))
        settings.dev_score = self._scorer(*dev, "_dev") if dev else None
        if checkpoint is not None:
            identity = identify(self.get_params(deep=False), solver, problem, bool(dev))
            settings.checkpoint = Checkpoint(checkpoint, identity)
        result = self._train(run, settings, callbacks)
        if result.stop != "interrupt":
            self._after_training(result.weights, options)
        self._n_seen = problem.n_examples
        self._memory = run.memory() if is_partial or self.warm_start else None
        return result

    def _require_weights(self, count: int, support: Any = None) -> None:
        """Refuse to train so many weights if they clearly cannot fit, and say what to change."""
        solver = resolve(self.solver, self.slack)[0]
        remedies = ["use fewer features or labels"]
        remedies += [text for name, text in _REMEDIES.items() if hasattr(self, name)]
        if solver.bytes_per_weight > Perceptron.bytes_per_weight:
            remedies.append(f"choose a solver that keeps less than {solver.name!r} does")
        # A solver may keep nothing for the weights outside the support, which stay zero.
        bytes_each = (solver if support is None else Perceptron).bytes_per_weight
        require_weights(count, bytes_each, ", or ".join(remedies))

    def _train(self, run: Run, settings: Schedule, users: Sequence[Callback]) -> Result:
        def tell_users(entry: Entry) -> bool:
            self._weights, self.n_iter_ = run.weights(), entry["pass"]
            answers = [callback(self, entry) for callback in users]
            return any(answers)

        settings.callbacks = [tell_users] if users else []
        with ExitStack() as stack:
            if self.verbose:
                from margrave.solvers.progress import progress

                show = stack.enter_context(progress(settings.max_iter, self.tol))
                settings.callbacks.append(show)
            return train(run, settings)

    def _adopt(self, result: Result) -> None:
        self._weights, self._shaped_by = result.weights, self._shape_parameters()
        self.objective_, self.duality_gap_ = result.objective, result.gap
        self.n_iter_, self.history_ = max(len(result.history), 1), result.history
        if result.stop == "interrupt":
            raise KeyboardInterrupt
        warn_of_shortfall(result, self.tol)


def _optional(check: Callable[[str, Any], Any], name: str, value: Any, default: float) -> Any:
    return default if value is None else check(name, value)
