"""How far work may run past a time limit."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from margrave._core.pulse import stopping_when
from margrave._jit.decorators import working_time

SecondsLeft = Callable[[], float]  # negative once the limit has passed

_GRACE_SECONDS = 1.0  # past the limit, after which a step or a measurement is given up
_SALVAGE_SECONDS = 0.5


def no_limit() -> float:
    return math.inf


def countdown(seconds: float) -> SecondsLeft:
    deadline = working_time() + seconds
    return lambda: deadline - working_time()


def within(seconds_left: SecondsLeft) -> AbstractContextManager[None]:
    """Leave the block if it runs well past the limit."""
    if seconds_left() == math.inf:
        return nullcontext()
    return stopping_when(lambda: seconds_left() < -_GRACE_SECONDS)


def briefly() -> AbstractContextManager[None]:
    """Leave the block after the time that `Run.salvage` may take."""
    seconds_left = countdown(_SALVAGE_SECONDS)
    return stopping_when(lambda: seconds_left() < 0)
