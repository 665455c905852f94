"""What all estimators put in a model file: their kind, their parameters and their state."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from margrave._core.losses import cost_matrix
from margrave._core.weights import Weights
from margrave.features.text.templates import Templates
from margrave.formats.files import StrPath
from margrave.formats.memory import require_weights
from margrave.formats.model_file import write_model
from margrave.formats.tokens.parsed_file import check_record
from margrave.solvers.base import Solver
from margrave.solvers.registry import SOLVERS
from margrave.structures.rules.language import Rule
from margrave.structures.rules.parsing import as_rules, parse


class Model(BaseEstimator):  # type: ignore[misc]
    """An estimator that can be saved."""

    # Fitted attributes that are stored as they are. Each class lists those that it adds.
    _plain_state: ClassVar[tuple[str, ...]] = ("file_layout_",)

    def save(self, path: StrPath) -> None:
        """Write the model to one file, which `margrave.load` reads.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced only once the new one is whole.
        """
        write_model(path, self._to_file())

    def _to_file(self) -> dict[str, Any]:
        self._check_fitted()
        state = self._state()
        parameters = {name: _describe(value) for name, value in self.get_params(False).items()}
        if np.ndim(parameters.get("loss", 0)) == 2:  # a data frame may list the labels in any order
            parameters["loss"] = cost_matrix(self.loss, self._loss_labels())
        names = [name for name in self._plain_names() if hasattr(self, name)]
        return {
            "kind": next(cls for cls in type(self).__mro__ if _is_ours(cls)).__name__,
            "parameters": parameters,
            "plain": {name: getattr(self, name) for name in names},
            "state": state,
        }

    @classmethod
    def _from_file(cls, content: dict[str, Any]) -> Self:
        model = cls(**{name: _rebuild(value) for name, value in content["parameters"].items()})
        for name in set(cls._plain_names()) & set(content["plain"]):
            setattr(model, name, content["plain"][name])
        check_record(isinstance(getattr(model, "file_layout_", {}), dict))
        model._restore(content["state"])
        return model

    @classmethod
    def _plain_names(cls) -> list[str]:
        return [name for base in cls.__mro__ for name in vars(base).get("_plain_state", ())]

    def _keep(self, parameters: dict[str, Any]) -> None:
        """Store a constructor's ``locals()`` unchanged, as scikit-learn asks."""
        for name, value in parameters.items():
            if name not in ("self", "__class__"):
                setattr(self, name, value)

    @contextmanager
    def _refitting(self) -> Iterator[None]:
        """Start afresh, but put the earlier model back unless training ends with a new one."""
        earlier = dict(vars(self))
        for name in earlier:
            if name.endswith("_"):
                delattr(self, name)
        try:
            yield
        finally:
            if not hasattr(self, "history_"):
                self.__dict__ = earlier

    def _loss_labels(self) -> list[Any]:
        """Return what the rows and columns of a ``loss`` matrix stand for."""
        return list(self.classes_.tolist())

    def _state(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, state: dict[str, Any]) -> None:
        """Undo `_state`, checking all that a kernel would trust."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_iter_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet: call fit first")


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("margrave.")


def _has_rule(items: Any) -> bool:
    return any(isinstance(x, Rule) or (isinstance(x, list | tuple) and _has_rule(x)) for x in items)


def _describe(value: Any) -> Any:
    if isinstance(value, Solver):
        return {"solver": value.name, "options": value.get_params()}
    if isinstance(value, Templates):
        return {"templates": value.text}
    if isinstance(value, Rule) or (isinstance(value, list | tuple) and _has_rule(value)):
        text = "\n".join(map(str, as_rules(value)))
        parse(text)  # never write what cannot be read back
        return {"rules": text}
    if isinstance(value, dict):
        return {"items": list(value.items())}
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return value


def _rebuild(value: Any) -> Any:
    match value:
        case {"solver": name, "options": options}:
            return SOLVERS[name](**options)
        case {"rules": text}:
            return parse(text)
        case {"templates": text}:
            return Templates(text)
        case {"items": items}:
            return dict(items)
        case int() if abs(value) > sys.float_info.max:
            raise ValueError("a parameter is out of range")
    return value


def checked_weights(values: Any, size: int) -> Weights:
    """Return weights from a file, if they are what the model's layout needs."""
    if values.shape != (size,) or values.dtype not in (np.float32, np.float64):
        raise ValueError("its weights do not fit its features and labels")
    require_weights(size, values.itemsize)
    if not np.isfinite(values).all():
        raise ValueError("its weights are not all finite")
    return Weights.of(values)
