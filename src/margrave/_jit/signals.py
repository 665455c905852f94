"""Hold back Ctrl-C and its kin while the compiler runs, until it can stop safely.

A handler's exception is raised in whatever Python code runs next. In one of LLVM's callbacks or
finalisers it would be lost, and in one of Numba's imports it would break every later compilation.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

_STOPS = [getattr(signal, x) for x in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, x)]
_pending: list[Callable[[], object]] = []


@contextmanager
def held() -> Iterator[None]:
    """Put off the handlers of signals until `deliver` is called, or the block ends."""
    with ExitStack() as stack:
        stack.callback(deliver)
        for number in _STOPS if _is_main_thread() else ():
            if callable(handler := signal.getsignal(number)):
                stack.callback(signal.signal, number, handler)
                signal.signal(number, partial(_put_off, handler))
        yield


def deliver() -> None:
    """Run the handlers that were put off. However often Ctrl-C was pressed, it raises once."""
    if _pending and _is_main_thread():
        handlers, _pending[:] = _pending[:], []
        for handler in handlers:
            handler()


def _put_off(handler: Callable[..., object], *arguments: Any) -> None:
    _pending.append(partial(handler, *arguments))


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()  # the only one with handlers
