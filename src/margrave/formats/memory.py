"""Refuse work that clearly cannot fit in memory, before the system ends the process for it."""

import os
import re
import sys
from collections.abc import Iterator

from margrave.formats import limits

_SURELY_FREE = 2**26  # bytes; asking the system would slow small jobs down
_OWN_GROUPS = "/proc/self/cgroup"
_GROUPS = "/sys/fs/cgroup"


class NoRoomError(ValueError):
    """The input may be sound, but it is too large for this machine."""


def require_memory(n_bytes: int, purpose: str, advice: str = "") -> None:
    """Raise unless this many more bytes can be had. Callers give a lower bound."""
    if n_bytes > _SURELY_FREE and n_bytes > (available := available_memory()):
        raise NoRoomError(
            f"{purpose} needs at least {n_bytes / 1e9:,.2f} GB of memory, but "
            f"{available / 1e9:,.2f} GB is available{'; ' * bool(advice)}{advice}"
        )


def require_weights(count: int, bytes_each: int = 8, advice: str = "") -> None:
    """Refuse a model with more weights than kernels can number, or than memory can hold."""
    limits.WEIGHTS._replace(advice=advice or limits.WEIGHTS.advice).check(count)
    require_memory(count * bytes_each, f"a model of {count:,} weights", advice)


def available_memory() -> int:
    """Return the bytes left on the machine, in any container, and under ``ulimit -v``."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    rooms = [psutil.virtual_memory().available + psutil.swap_memory().free]
    if sys.platform == "linux":
        # A group's own count of its usage includes cached files, which would make way.
        rooms += [limit - used.rss for limit in _group_limits()]
        if (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            rooms.append(limit - used.vms)
    return max(int(min(rooms)), 0)


def _group_limits() -> Iterator[int]:
    """Yield the limits of this process's control group and those around it, which psutil lacks."""
    for controller, path in re.findall(r"(?m)^[0-9]+:(memory|):/(.*)", _read(_OWN_GROUPS)):
        name = "memory.limit_in_bytes" if controller else "memory.max"  # version 1, or 2
        steps = path.split("/")
        for depth in range(len(steps) + 1):
            if (limit := _read(os.path.join(_GROUPS, controller, *steps[:depth], name))).isdigit():
                yield int(limit)


def _read(path: str) -> str:
    if not os.access(path, os.R_OK):
        return ""
    with open(path, errors="replace") as file:
        return file.read().strip()
