"""Plan variable elimination (Dechter 1999), once for each pattern of hidden variables.

Where a table would be too large, its bucket may be split into mini-buckets (Dechter and Rish 2003),
which makes the answer a heuristic.
"""

import functools
import math
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import numpy as np

from margrave._jit import Record
from margrave._jit.arrays import Int64s, offsets
from margrave.structures.network.dag import Dag, strides

OBSERVED, TARGET, SUMMED = 0, 1, 2  # a variable's role in a row


class TableLimit(NamedTuple):
    max_cells: int
    may_split: bool


class EliminationPlan(Record):
    """Tables over the hidden variables, and the steps that eliminate those.

    Targets are numbered first. The first tables hold the parts: one for each target's labels, which
    carry the loss, then the slice of each probability table that the observed values leave. Each
    step then adds a table.
    """

    n_targets: int
    n_given: int  # tables that hold parts
    is_exact: bool
    sizes: Int64s
    starts: Int64s  # of each table's cells
    owners: Int64s  # for each part, the variable whose probability table it is in, or -1
    shifts: Int64s  # and its distance there from the slice's first cell
    scopes: Int64s  # where each table's entries in the next two start
    members: Int64s
    strides: Int64s
    eliminated: Int64s  # by each step
    steps: Int64s  # where each step's entries in the next two start
    inputs: Int64s
    input_strides: Int64s  # of the variable that is eliminated


@functools.lru_cache(maxsize=4096)
def plan_for(dag: Dag, roles: bytes, limit: TableLimit) -> EliminationPlan:
    targets = [v for v, role in enumerate(roles) if role == TARGET]
    slices = [[v for v in family if roles[v] != OBSERVED] for family in dag.families]
    reached = _connected(targets, slices)  # the rest would only multiply every answer alike
    hidden = targets + sorted(reached.difference(targets))
    sizes, number = [dag.sizes[v] for v in hidden], {v: k for k, v in enumerate(hidden)}

    scopes = [[k] for k in range(len(targets))]
    owners, shifts = [-1] * len(targets), [[0] * dag.sizes[v] for v in targets]
    for owner, free in enumerate(slices):
        if free and free[0] in reached:
            cells = [0]
            for v, stride in zip(dag.families[owner], strides(dag.shapes[owner]), strict=True):
                if v in free:
                    cells = [cell + k * stride for cell in cells for k in range(dag.sizes[v])]
            scopes.append([number[v] for v in free])
            owners.append(owner)
            shifts.append(cells)

    n_given = len(scopes)
    steps = _eliminate(scopes, sizes, len(targets), limit)
    shapes = [[sizes[v] for v in scope] for scope in scopes]
    all_strides = list(map(strides, shapes))
    return EliminationPlan(
        n_targets=len(targets),
        n_given=n_given,
        is_exact=len(steps) == len(hidden),
        sizes=np.array(sizes),
        starts=offsets(list(map(math.prod, shapes))),
        owners=np.repeat(owners, np.array(list(map(len, shifts)), np.int64)),
        shifts=_joined(shifts),
        scopes=offsets(list(map(len, scopes))),
        members=_joined(scopes),
        strides=_joined(all_strides),
        eliminated=np.array([v for v, _ in steps]),
        steps=offsets([len(inputs) for _, inputs in steps]),
        inputs=_joined(inputs for _, inputs in steps),
        input_strides=_joined([all_strides[t][scopes[t].index(v)] for t in ts] for v, ts in steps),
    )


def _joined(lists: Iterable[list[int]]) -> Int64s:
    return np.fromiter(chain.from_iterable(lists), np.int64)


def _connected(seeds: list[int], scopes: list[list[int]]) -> set[int]:
    reached, size = set(seeds), 0
    while len(reached) > size:
        size = len(reached)
        reached.update(*(scope for scope in scopes if not reached.isdisjoint(scope)))
    return reached


def _eliminate(
    scopes: list[list[int]], sizes: list[int], n_targets: int, limit: TableLimit
) -> list[tuple[int, list[int]]]:
    """Return each step's variable and input tables, and add the scopes of its output.

    Summed variables go before targets, and of each kind the one with the smallest table first.
    """

    def span(tables: Iterable[int]) -> set[int]:
        return {v for table in tables for v in scopes[table]}

    def cells(tables: Iterable[int]) -> int:
        return math.prod(sizes[v] for v in span(tables))

    buckets: dict[int, set[int]] = {v: set() for v in range(len(sizes))}
    for table, scope in enumerate(scopes):
        for v in scope:
            buckets[v].add(table)
    ranks = {v: (v < n_targets, cells(bucket)) for v, bucket in buckets.items()}
    steps = []
    while ranks:
        variable = min(ranks, key=ranks.__getitem__)
        size, bucket = ranks.pop(variable)[1], buckets.pop(variable)
        groups = [sorted(bucket)]
        if size > limit.max_cells:
            if not limit.may_split:
                raise ValueError(
                    f"exact inference needs a table of {size:,} cells, over max_cells="
                    f"{limit.max_cells:,}. Raise that, hide fewer variables, or use "
                    "inference='approximate'"
                )
            groups = []
            for table in sorted(bucket, key=lambda table: -cells([table])):
                fits = (g for g in groups if cells([*g, table]) <= max(limit.max_cells, cells(g)))
                if (group := next(fits, None)) is None:
                    groups.append([table])
                else:
                    group.append(table)
        for group in groups:
            steps.append((variable, group))
            scopes.append(sorted(span(group) - {variable}))
            for v in scopes[-1]:
                buckets[v] = buckets[v] - bucket | {len(scopes) - 1}
        for v in span(bucket) - {variable}:
            ranks[v] = v < n_targets, cells(buckets[v])
    return steps
