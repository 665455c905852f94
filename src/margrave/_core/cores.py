"""Count cores as joblib does, whose import would take longer than a prediction."""

import functools
import math
import os

_GROUPS = "/sys/fs/cgroup"


def count_cores() -> int:
    """Return how many cores this process may use, within its affinity and a container's quota."""
    n_own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    most = int(os.environ.get("LOKY_MAX_CPU_COUNT", os.cpu_count() or 1))
    return max(1, min(n_own or 1, most, _quota(_GROUPS) or most))


@functools.cache
def _quota(groups: str) -> int | None:
    for names in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:  # version 2, or 1
        try:
            quota, period = (int(word) for name in names for word in _words(f"{groups}/{name}"))
        except (OSError, ValueError):  # the file is missing, or says "max"
            continue
        return math.ceil(quota / period) if quota > 0 else None
    return None


def _words(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return file.read().split()
