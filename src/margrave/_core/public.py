"""The public address of a class, which is what a pickle names."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(module: str) -> Callable[[Class], Class]:
    """Make a class belong to the public `module` that exports it, so that its file may move."""

    def rename(cls: Class) -> Class:
        cls.__module__ = module
        return cls

    return rename
