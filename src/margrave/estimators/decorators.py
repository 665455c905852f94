"""The decorators with which an estimator's class is declared."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, dataclass_transform

from margrave._core.conditional import Conditional, UnavailableError
from margrave._core.public import public
from margrave.estimators.docstrings import complete_docstring
from margrave.solvers.registry import SOLVERS

if TYPE_CHECKING:
    from margrave.estimators.base import Estimator

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Class = TypeVar("Class", bound="type[Estimator]")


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


def online_only(method: Callable[..., Any]) -> Conditional:
    return Conditional(_require_online, method)


def _require_online(estimator: Any) -> None:
    if not _is_online(estimator.solver):
        names = ", ".join(filter(_is_online, SOLVERS))
        raise UnavailableError(f"partial_fit needs an online solver: {names}")


def _is_online(solver: Any) -> bool:
    name = getattr(solver, "name", solver)
    return name in list(SOLVERS) and SOLVERS[name].is_online
