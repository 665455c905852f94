"""One call of HiGHS, which neither outlasts its time nor keeps Ctrl-C waiting."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np

from margrave._core.pulse import Pulse
from margrave._jit.arrays import Float64s
from margrave.structures.rules.timing import seconds_left

_LARGEST_COST = 1e6  # its tolerances are absolute, so costs are as large as it safely takes
_SHARE = 0.9  # of the time left is its own limit, so that it can hand over its best values
_WAKING_SECONDS = 0.1
_OPTIONS = {"output_flag": False, "threads": 1, "mip_rel_gap": 0.0, "mip_abs_gap": 0.0}


class Solution(NamedTuple):
    values: Any  # the best found, or None
    bound: float  # on the objective: infinity if time ran out, minus infinity if nothing is legal


class Problem(NamedTuple):
    """Variables from 0 to their upper bounds, and rows that keep sums of them in ranges."""

    matrix: Any  # in compressed rows
    lows: Float64s
    highs: Float64s
    uppers: Float64s
    is_integer: Any


def maximise(problem: Problem, gains: Float64s, pulse: Pulse) -> Solution:
    import highspy  # most rules never need it

    solver = highspy.Highs()  # type: ignore[no-untyped-call]
    matrix, statuses = problem.matrix, highspy.HighsModelStatus
    if (seconds := seconds_left(pulse)) <= 0:
        return Solution(None, math.inf)
    for name, value in (_OPTIONS | {"time_limit": _SHARE * seconds}).items():
        solver.setOptionValue(name, value)
    unit = (np.abs(gains).max() or 1) / _LARGEST_COST
    loaded = solver.passModel(
        *(len(gains), matrix.shape[0], matrix.nnz),
        *(int(highspy.MatrixFormat.kRowwise), int(highspy.ObjSense.kMaximize), 0.0),
        *(gains / unit, np.zeros(len(gains)), problem.uppers, problem.lows, problem.highs),
        *(matrix.indptr, matrix.indices, matrix.data, problem.is_integer.astype(np.int32)),
    )
    if loaded == highspy.HighsStatus.kError:
        raise ValueError("HiGHS refused its integer program, whose numbers may be too large")
    if not _run(solver, pulse):
        return Solution(None, math.inf)

    status, found, is_whole = solver.getModelStatus(), solver.getInfo(), problem.is_integer.any()
    if status in (statuses.kInfeasible, statuses.kUnboundedOrInfeasible):  # gains are bounded
        return Solution(None, -math.inf)
    if status == statuses.kMemoryLimit:
        raise MemoryError
    if status not in (statuses.kOptimal, statuses.kTimeLimit):
        raise ValueError(f"HiGHS failed: {solver.modelStatusToString(status).lower()}")
    values = np.array(solver.getSolution().col_value)
    if status == statuses.kTimeLimit:
        is_legal = found.primal_solution_status == highspy.kSolutionStatusFeasible
        return Solution(values if is_whole and is_legal else None, math.inf)
    bound = found.mip_dual_bound if is_whole else found.objective_function_value
    return Solution(values, unit * bound)


def _run(solver: Any, pulse: Pulse) -> bool:
    """Solve on another thread, and say whether that ended in time; otherwise have it stop."""
    from concurrent.futures import ThreadPoolExecutor, wait

    stop, pool = threading.Event(), ThreadPoolExecutor(1, "margrave-highs")
    for callback in solver.cbMipInterrupt, solver.cbSimplexInterrupt:
        callback.subscribe(lambda event: event.interrupt(stop.is_set()))
    running = pool.submit(solver.run)
    try:
        while not wait([running], _WAKING_SECONDS).done:
            if seconds_left(pulse) <= 0:
                return False
        running.result()
        return True
    finally:
        stop.set()
        solver.setOptionValue("time_limit", 0.0)  # presolve calls nothing back, but reads this
        pool.shutdown(wait=False)
