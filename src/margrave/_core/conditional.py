"""Methods that only some instances have, as scikit-learn asks ``hasattr`` what a model can do."""

from collections.abc import Callable
from typing import Any


class UnavailableError(ValueError, AttributeError):
    """Says why an instance lacks a method."""


class Conditional:
    """A method that exists only while a check of its instance raises no `UnavailableError`."""

    def __init__(self, check: Callable[[Any], None], method: Callable[..., Any]) -> None:
        self.check, self.method = check, method

    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is not None:
            self.check(instance)
        return self.method.__get__(instance, owner)
