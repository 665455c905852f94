"""Let Ctrl-C and time limits into a kernel that spends long on one example.

A decoder reports roughly what its work costs. About every tenth of a second that calls Python,
which runs signal handlers, and may raise through the kernel. So a kernel may `spend` only where
it leaves nothing half changed that outlasts the example.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from margrave._core.contract import Workspace
from margrave._core.scratch import scratch_for
from margrave._jit import Record, inline
from margrave._jit.decorators import working_time

_NANOSECONDS_A_BEAT = 10**8  # a beat waits for the GIL, so they must be rare
_conditions: ContextVar[tuple[Callable[[], bool], ...]] = ContextVar("conditions", default=())


class _Stop(BaseException):
    """Unwinds to the `stopping_when` whose condition is its argument."""


@contextmanager
def stopping_when(condition: Callable[[], bool]) -> Iterator[None]:
    """Leave the block at the first beat, or stretch of examples, at which a condition holds."""
    token = _conditions.set((*_conditions.get(), condition))
    try:
        yield
    except _Stop as stop:
        if stop.args[0] is not condition:
            raise
    finally:
        _conditions.reset(token)


def may_stop() -> bool:
    return bool(_conditions.get())


def stop_if_due() -> None:
    for condition in _conditions.get():
        if condition():
            raise _Stop(condition)


class Pulse(Record):
    nanoseconds: int = 0  # spent since the last beat
    seconds: float = math.inf  # that the example may take
    deadline: float = math.nan  # set by its first beat, so that a quick example reads no clock
    is_late: bool = False  # a search should settle for the best that it has

    def beat(self) -> None:
        self.nanoseconds, now = 0, working_time()
        if math.isnan(self.deadline):
            self.deadline = now + self.seconds
        self.is_late = now >= self.deadline
        stop_if_due()


pulse_of = scratch_for(__name__, Pulse)


@inline
def spend(pulse: Pulse, nanoseconds: int) -> None:
    """Count the cost of some work; an estimate within a factor of five will do."""
    pulse.nanoseconds += nanoseconds
    if pulse.nanoseconds > _NANOSECONDS_A_BEAT:
        pulse.beat()


@inline
def start_clock(work: Workspace, seconds: float) -> None:
    """Give the example at hand a time limit."""
    pulse = pulse_of(work)
    pulse.seconds, pulse.deadline, pulse.is_late = seconds, math.nan, False
