"""Estimate the work on one example, and read its time limit."""

from margrave._core.pulse import Pulse, spend
from margrave._jit import inline
from margrave._jit.decorators import working_time
from margrave.structures.factors import Factors, width_of


def seconds_left(pulse: Pulse) -> float:
    pulse.beat()
    return pulse.deadline - working_time()


@inline
def is_late(pulse: Pulse, nanoseconds: int) -> bool:
    """`spend` on some work, and say whether time has run out."""
    spend(pulse, nanoseconds)
    return pulse.is_late


@inline
def count_cells(factors: Factors) -> int:
    """Return the number of columns of all factors, which measures the work of decoding."""
    groups, cells = factors.groups.data, 0
    for group in range(factors.groups.size - 1):
        if groups[group] < groups[group + 1]:
            cells += (groups[group + 1] - groups[group]) * width_of(factors, groups[group])
    return cells
