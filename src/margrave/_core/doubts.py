"""Checks that judge input as a whole, which one piece of a long file may fail by chance."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_DEFERRED: ContextVar[list[ValueError] | None] = ContextVar("doubts", default=None)


def doubt(error: ValueError) -> None:
    """Raise `error`, unless doubts are deferred. The caller must then be able to go on."""
    if (deferred := _DEFERRED.get()) is None:
        raise error
    deferred.append(error)


@contextmanager
def deferring_doubts() -> Iterator[list[ValueError]]:
    """Yield a list that collects the block's doubts."""
    deferred: list[ValueError] = []
    token = _DEFERRED.set(deferred)
    try:
        yield deferred
    finally:
        _DEFERRED.reset(token)
