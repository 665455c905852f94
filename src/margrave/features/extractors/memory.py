"""Keep what is slow to compute for as long as one job may ask for it again."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_MEMORY: ContextVar[dict[Any, Any] | None] = ContextVar("memory", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    """Begin a job, such as a fit with its folds and its calibration, unless one is under way."""
    outer = _MEMORY.get()
    mark = _MEMORY.set({} if outer is None else outer)
    try:
        yield
    finally:
        _MEMORY.reset(mark)


def memory_of(owner: Any) -> dict[Any, Any]:
    """Return an owner's store in the present job; outside any, a new one."""
    return {} if (memory := _MEMORY.get()) is None else memory.setdefault(owner, {})
