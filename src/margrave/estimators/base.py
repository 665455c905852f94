"""What the estimators share: each keeps parameters, trains a plain model and answers through it."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar, dataclass_transform

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from margrave._core import checks
from margrave._core.public import public
from margrave._models.arguments import rereadable
from margrave._models.base import Data, Model, Settings
from margrave._models.saving import SavedSolver
from margrave._training.calibration import on_held_out
from margrave._training.fit import Options, fit
from margrave._training.identity import define
from margrave.estimators.docstrings import complete_docstring
from margrave.formats.files import StrPath, check_writable
from margrave.solvers.loop import Entry
from margrave.solvers.registry import SOLVERS

Callback = Callable[[Any, Entry], Any]
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Class = TypeVar("Class", bound="type[Estimator]")

_PICKLE_VERSION = 1


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def completed(cls: Class) -> Class:
    """Give an estimator a constructor that takes its fields, its docstring and its address."""
    dataclass(cls, kw_only=True, repr=False, eq=False)
    cls._parameters = tuple(inspect.signature(cls).parameters)
    complete_docstring(cls)
    return public("margrave")(cls)


def delegated(
    method: Callable[Concatenate[Any, Arguments], Returned],
) -> Callable[Concatenate[Any, Arguments], Returned]:
    """Offer a method of the model as the estimator's, with its signature and its docstring."""
    name = method.__name__

    @functools.wraps(method)
    def ask_model(self: "Estimator", /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._model or self._fitted(), name)(*arguments, **keywords)

    return ask_model


def calibrate(self: Any, X: Any, y: Any) -> Any:
    """Fit ``temperature_``, so that probabilities match how often labels are right.

    Parameters
    ----------
    X, y : iterables
        Labelled examples that the model was not trained on.

    Returns
    -------
    self
    """
    model = self._fitted()
    if (temperature := on_held_out(model, Data(X, y))) is None:
        raise ValueError("y has none of the model's labels, so there is nothing to calibrate on")
    model.temperature_ = temperature
    return self


class _NotOnlineError(ValueError, AttributeError):
    """An AttributeError too, as scikit-learn asks ``hasattr`` whether a model learns in batches."""


class _OnlineOnly:
    """Decorates a method that exists only while the estimator's solver is an online one."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is not None and not _is_online(estimator.solver):
            names = ", ".join(filter(_is_online, SOLVERS))
            raise _NotOnlineError(f"partial_fit needs an online solver: {names}")
        return self.method.__get__(estimator, owner)


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """Its fitted attributes are the model's, and the model's settings follow its parameters."""

    _models: ClassVar[tuple[type[Model], ...]]  # the first is the usual one
    _parameters: ClassVar[tuple[str, ...]] = ()  # ours, whatever a user's subclass takes
    _model: Any = field(default=None, init=False)

    solver: Any = "dcd"
    C: float | None = None
    slack: str = "auto"
    tol: float = 0.05
    max_iter: int | None = None
    max_time: float | None = None
    patience: int | None = 5
    warm_start: bool = False
    n_jobs: int | None = None
    random_state: Any = 0
    verbose: int = 0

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
        is_warm = checks.flag("warm_start", self.warm_start)
        if client is not None and (checkpoint is not None or is_warm):
            raise ValueError(
                "training on a cluster takes no checkpoint or warm start: its state is on workers"
            )
        if checkpoint is not None:
            check_writable(checkpoint)
        model, dev = self._new_model(), Data(rereadable(X_dev), rereadable(y_dev), suffix="_dev")
        options = Options(
            earlier=self._earlier(model) if is_warm else None,
            dev=None if X_dev is None else dev,
            callbacks=[
                functools.partial(self._call_back, model, callback)
                for callback in ([callbacks] if callable(callbacks) else callbacks)
            ],
            monitor=monitor,
            checkpoint=checkpoint,
            client=client,
        )
        return self._replace_model(model, Data(X, y, sample_weight), options)

    @_OnlineOnly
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
        model = self._new_model()
        if (earlier := self._earlier(model)) is None and self._model is not None:
            raise ValueError(f"{' and '.join(model.shaped_by())} cannot change between batches")
        data = Data(X, y, sample_weight, () if classes is None else list(classes))
        return self._replace_model(model, data, Options(earlier, is_partial=True))

    score = delegated(Model.score)
    save = delegated(Model.save)

    def _settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in sorted(self._parameters)})

    def _new_model(self) -> Any:
        return self._models[0](self._settings())

    def _train(self, model: Any, data: Data, options: Options) -> None:
        fit(model, data, options)

    def _earlier(self, model: Model) -> Any:
        """Return the fitted model, if the new one can go on from it."""
        is_alike = self._model is not None and self._model.fitted_shape == model.shaped_by()
        return self._model if is_alike else None

    def _replace_model(self, model: Model, data: Data, options: Options) -> Self:
        """Train a new model, but keep the old one unless training ends with a whole one."""
        before = self._model
        try:
            self._train(model, data, options)
        finally:
            self._adopt(model if model.is_finished else before)
        return self

    def _adopt(self, model: Model | None) -> Self:
        """Answer through this model, with any parameters that were set while another did."""
        if model is not None:
            vars(model.settings).update(vars(self._settings()))
            for name in list(vars(self)):
                if _is_fitted_attribute(name) and hasattr(model, name):
                    delattr(self, name)  # it would hide the model's own
        self._model = model
        return self

    def _call_back(self, model: Model, callback: Callback, entry: Entry) -> Any:
        self._adopt(model)
        return callback(self, entry)

    def _fitted(self) -> Any:
        if self._model is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._model

    @classmethod
    def _around(cls, model: Model) -> Self:
        """Return an estimator that has this model, with defaults for the settings that it lacks."""
        given = cls._as_first_release() | vars(model.settings)
        if isinstance(saved := given.get("solver"), SavedSolver):
            given["solver"] = SOLVERS[saved.name](**saved.options)
        return cls(**given)._adopt(model)

    @classmethod
    def _as_first_release(cls) -> dict[str, Any]:
        """Return the later parameters that would change what a stored estimator trains."""
        return {"scale": False} if "scale" in cls._parameters else {}

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __getattr__(self, name: str) -> Any:
        if _is_fitted_attribute(name):
            model = self._fitted()
            with contextlib.suppress(AttributeError):
                return getattr(model, name)
        return object.__getattribute__(self, name)  # for the error, which may be a method's own

    def __setattr__(self, name: str, value: Any) -> None:
        is_delegated = _is_fitted_attribute(name) and not hasattr(type(self), name)
        if is_delegated and hasattr(self._model, name):
            setattr(self._model, name, value)
            return
        super().__setattr__(name, value)
        if self._model is not None and name in self._parameters:
            setattr(self._model.settings, name, value)

    def __dir__(self) -> list[str]:
        names = filter(_is_fitted_attribute, dir(self._model))
        return [*super().__dir__(), *(name for name in names if hasattr(self._model, name))]

    def __getstate__(self) -> dict[str, Any]:
        model = self._model and self._model.pickled()
        return vars(self) | {"_model": model, "_version": _PICKLE_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if is_from_first_release := "_version" not in state:
            from margrave._pickles.estimators import upgraded_estimator

            state = upgraded_estimator(self._models[0].kind, state)
        own = type(self)
        defaults = {name: getattr(own, name) for name in self._parameters if hasattr(own, name)}
        state = defaults | self._as_first_release() | state
        if state.pop("_version") > _PICKLE_VERSION:
            raise ValueError(f"this pickled {type(self).__name__} needs a newer Margrave")
        self.__dict__.update(state)
        if saved := state["_model"]:
            cls = next(cls for cls in self._models if cls.kind == saved["kind"])
            self._model = cls.unpickled(self._settings(), saved)
            if is_from_first_release and self._model.memory:
                self._model.memory["definition"] = define(self._model)


def _is_online(solver: Any) -> bool:
    name = getattr(solver, "name", solver)
    return name in list(SOLVERS) and SOLVERS[name].is_online


def _is_fitted_attribute(name: str) -> bool:
    return name[-1:] == "_" != name[0]
