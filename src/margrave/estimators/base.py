"""What the estimators share: each keeps parameters, trains a plain model and answers through it."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from margrave._core import checks
from margrave._models.arguments import rereadable
from margrave._models.base import Data, Model, Settings
from margrave._training.calibration import on_held_out
from margrave._training.fit import Options, fit
from margrave._training.tuning import Search
from margrave.estimators import storage
from margrave.estimators.decorators import delegated, online_only
from margrave.features.extractors.memory import remembering
from margrave.formats.files import StrPath, check_writable
from margrave.solvers.loop import Entry

Callback = Callable[[Any, Entry], Any]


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


@dataclass(kw_only=True, repr=False, eq=False)
class Estimator(BaseEstimator):  # type: ignore[misc]
    """Its fitted attributes are the model's, and the model's settings follow its parameters."""

    _models: ClassVar[tuple[type[Model], ...]]  # the first is the usual one
    _parameters: ClassVar[tuple[str, ...]] = ()  # ours, whatever a user's subclass takes
    _model: Any = field(default=None, init=False)

    solver: Any = "dcd"
    C: Any = None
    cv: int | None = None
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
        dev = Data(rereadable(X_dev), rereadable(y_dev), suffix="_dev")
        is_warm = checks.flag("warm_start", self.warm_start)
        _check_call(type(self).__name__, y, dev, is_warm, checkpoint, client)
        model = self._new_model()
        callbacks = [callbacks] if callable(callbacks) else callbacks
        options = Options(
            earlier=self._earlier(model) if is_warm else None,
            dev=None if X_dev is None else dev,
            callbacks=[functools.partial(self._call_back, model, each) for each in callbacks],
            monitor=monitor,
            checkpoint=checkpoint,
            client=client,
        )
        return self._replace_model(model, Data(X, y, sample_weight), options)

    @online_only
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
            shaping = " and ".join(model.shaped_by() | self._model.fitted_shape)
            raise ValueError(f"{shaping} cannot change between batches")
        data = Data(X, y, sample_weight, () if classes is None else list(classes))
        return self._replace_model(model, data, Options(earlier, is_partial=True))

    score = delegated(Model.score)
    save = delegated(Model.save)

    # Training a new model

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
        before, search = self._model, Search.of(self.C, self.cv)
        if search and (search.values or self.C is not None):  # which then decides the objective
            model.settings.C = search.values[0] if search.values else self._usual_C()
        try:
            with remembering():
                self._train(model, data, options._replace(search=search))
        finally:
            self._adopt(model if model.is_finished else before)
        return self

    def _usual_C(self) -> Any:
        return next(one.default for one in fields(self) if one.name == "C")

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

    # Answering through the model

    def _fitted(self) -> Any:
        if self._model is None:
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")
        return self._model

    @classmethod
    def _around(cls, model: Model) -> Self:
        """Return an estimator that has this model, with defaults for the settings that it lacks."""
        return cls(**storage.parameters_of(cls, model))._adopt(model)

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
        return storage.pickled(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        storage.unpickle(self, state)


def _check_call(owner: str, y: Any, dev: Data, is_warm: bool, checkpoint: Any, client: Any) -> None:
    """Refuse arguments of `fit` that do not go together, before any time is spent on the data."""
    if (dev.X is None) != (dev.y is None):
        raise ValueError("X_dev and y_dev must be given together")
    if y is None and client is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None")
    if client is not None and (checkpoint is not None or is_warm):
        raise ValueError(
            "training on a cluster takes no checkpoint or warm start: its state is on workers"
        )
    if checkpoint is not None:
        check_writable(checkpoint)


def _is_fitted_attribute(name: str) -> bool:
    return name[-1:] == "_" != name[0]
