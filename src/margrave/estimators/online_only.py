"""A decorator for methods that exist only while the estimator's solver is an online one."""

from collections.abc import Callable
from typing import Any

from margrave.solvers.registry import SOLVERS


class _NotOnlineError(ValueError, AttributeError):
    """An AttributeError too, as scikit-learn asks ``hasattr`` whether a model learns in batches."""


def _is_online(name: Any) -> bool:
    return name in list(SOLVERS) and SOLVERS[name].is_online


class OnlineOnly:
    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, model: Any, owner: type) -> Any:
        if model is not None and not _is_online(getattr(model.solver, "name", model.solver)):
            names = ", ".join(filter(_is_online, SOLVERS))
            raise _NotOnlineError(f"partial_fit needs an online solver: {names}")
        return self.method.__get__(model, owner)
