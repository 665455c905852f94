"""Plan variable elimination (Dechter 1999) on a graph with loops, smallest table first."""

import heapq

import numpy as np

from margrave._jit import Record
from margrave._jit.arrays import Int64s, offsets

MOST_CELLS = 2**23  # in all the joint tables of an example: enough for 22 binary variables
_CELLS_A_FACTOR = 256  # are allowed besides, so that a thin graph may have any length


class Plan(Record):
    """Tables of scores, and the steps that sum the variables out of them.

    The first tables are the factors, and each step adds one. A step totals its inputs in a joint
    table whose first axis is its variable. In every table the first axis varies fastest, and an
    edge's first axis is its right end.
    """

    starts: Int64s  # of each table's cells
    joints: Int64s  # where each step's joint table starts
    steps: Int64s  # where each step's inputs start; those that reach fewest axes come first
    inputs: Int64s
    axes: Int64s  # where each input's entries in the next two start
    sizes: Int64s  # of the joint table's axes, up to the last one that the input has
    strides: Int64s  # in the input; 0 if it lacks that axis


def plan_sums(sizes: list[int], lefts: list[int], rights: list[int]) -> Plan | None:
    """Take the variables' sizes and the factors' ends; return None if the tables are too large."""
    ends = zip(lefts, rights, strict=True)
    scopes = [[left] if right < 0 else [right, left] for left, right in ends]
    if (joints := _choose_joints(sizes, scopes)) is None:
        return None
    step_of = {joint[0]: step for step, joint in enumerate(joints)}
    scopes += [joint[1:] for joint in joints]
    buckets: list[list[int]] = [[] for _ in joints]
    for table, scope in enumerate(scopes):
        if scope:
            buckets[min(step_of[variable] for variable in scope)].append(table)

    inputs = []
    for joint, bucket in zip(joints, buckets, strict=True):
        for reach, table in sorted((1 + max(map(joint.index, scopes[t])), t) for t in bucket):
            scope = scopes[table]
            strides = {v: _cells(sizes, scope[:k]) for k, v in enumerate(scope)}
            inputs.append((table, [(sizes[v], strides.get(v, 0)) for v in joint[:reach]]))
    axes = np.array([axis for _, own in inputs for axis in own])
    return Plan(
        starts=offsets([_cells(sizes, scope) for scope in scopes]),
        joints=offsets([_cells(sizes, joint) for joint in joints]),
        steps=offsets(list(map(len, buckets))),
        inputs=np.array([table for table, _ in inputs]),
        axes=offsets([len(own) for _, own in inputs]),
        sizes=axes[:, 0],
        strides=axes[:, 1],
    )


def _choose_joints(sizes: list[int], scopes: list[list[int]]) -> list[list[int]] | None:
    """Return for each step its variable, and then the neighbours that it still has."""
    near: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            near[variable].update(scope)
    room, joints = MOST_CELLS + _CELLS_A_FACTOR * len(scopes), []
    latest = [_cells(sizes, own) for own in near]  # -1 once a variable is gone
    heapq.heapify(queue := list(zip(latest, range(len(sizes)), strict=True)))
    while queue:
        cells, variable = heapq.heappop(queue)
        if cells != latest[variable]:
            continue
        if cells > MOST_CELLS or (room := room - cells) < 0:
            return None
        latest[variable], others = -1, near[variable] - {variable}
        joints.append([variable, *sorted(others)])
        for other in others:
            near[other] |= others
            near[other].remove(variable)
            latest[other] = _cells(sizes, near[other])
            heapq.heappush(queue, (latest[other], other))
    return joints


def _cells(sizes: list[int], scope: list[int] | set[int]) -> int:
    """Count a table's cells, but stop above the limit, as a hub may have countless neighbours."""
    cells = 1
    for variable in scope:
        if (cells := cells * sizes[variable]) > MOST_CELLS:
            break
    return cells
