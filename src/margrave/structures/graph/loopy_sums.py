"""Exact marginals on a graph with loops: run a plan of elimination in logarithms, then reverse it.

A joint table grows an axis at a time, and takes each input as soon as it has that input's axes.
So a step costs a few passes over its table, however many inputs it has.
"""

import math

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scores import softmax
from margrave._core.scratch import copy, scratch_for
from margrave._jit import Floats, Ints, Record, append, fresh, helper, inline, resize
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.simd import add_scaled, span
from margrave.structures.factors import Factors, factors_in, pair_column
from margrave.structures.graph.plan import Plan


class _Tables(Record):
    values: Floats = fresh(Floats)  # of every table: log-sums on the way out, then probabilities
    joints: Floats = fresh(Floats)  # each step's variable, given the step's other axes
    parts: Ints = fresh(Ints)  # of the factors' cells
    cells: Ints = fresh(Ints)  # of the input at hand, for each cell of the joint table


_tables = scratch_for(__name__, _Tables)


@helper
def sum_by_plan(plan: Plan, work: Workspace) -> float:
    """Do `Structure.marginalise` for `factors_in`."""
    own, factors, n_parts = _tables(work), factors_in(work), work.scores.size
    n_steps, n_cells = len(plan.joints) - 1, plan.starts[len(plan.starts) - 1]
    resize(own.joints, plan.joints[n_steps])
    values, marginals = resize(own.values, n_cells), resize(work.marginals, n_parts)
    marginals[:n_parts] = 0.0
    _list_parts(factors, own.parts)
    parts = span(own.parts.data, 0, own.parts.size)
    for cell in range(len(parts)):
        values[cell] = work.scores.data[parts[cell]]

    log_sum = 0.0
    for step in range(n_steps):
        joint, sums = _tables_of(plan, step, own)
        _total_inputs(plan, step, joint, own)
        spend(pulse_of(work), 20 * len(joint))
        n_labels = len(joint) // len(sums)
        for row in range(len(sums)):
            sums[row] = softmax(span(joint, row * n_labels, n_labels))
    for table in plan.inputs:
        values[plan.starts[table] : plan.starts[table + 1]] = 0.0
    for value in span(values, 0, n_cells):  # what no step took is the sum over a whole component
        log_sum += value
    if log_sum == -math.inf:
        return log_sum

    for step in range(n_steps - 1, -1, -1):
        joint, shares = _tables_of(plan, step, own)
        n_labels = len(joint) // len(shares)
        for row in range(len(shares) if len(shares) > 1 else 0):  # a single cell is certain
            for label in range(n_labels):
                joint[unsigned(row * n_labels + label)] *= shares[row]
        _share_among_inputs(plan, step, joint, own)
    for cell in range(len(parts)):
        marginals[parts[cell]] += values[cell]
    return log_sum


@inline
def _tables_of(plan: Plan, step: int, own: _Tables) -> tuple[Float64s, Float64s]:
    """Return a step's joint table, and the table that it adds."""
    first, table = plan.joints[step], len(plan.starts) - len(plan.joints) + step
    joint = span(own.joints.data, first, plan.joints[step + 1] - first)
    return joint, own.values.data[plan.starts[table] : plan.starts[table + 1]]


@inline
def _list_parts(factors: Factors, parts: Ints) -> None:
    parts.size, sizes = 0, factors.sizes.data
    for factor in range(factors.parts.size):
        is_edge = factors.rights.data[factor] >= 0
        n_right = sizes[factors.rights.data[factor]] if is_edge else 1
        for left in range(sizes[factors.lefts.data[factor]]):
            for right in range(n_right):
                column = pair_column(left, right, n_right, is_edge and factors.is_symmetric)
                append(parts, factors.parts.data[factor] + column)


@helper
def _list_cells(plan: Plan, entry: int, listed: Ints) -> None:
    """List an input's cell for each cell of the leading axes of its step's joint table."""
    resize(listed, 1)[0] = plan.starts[plan.inputs[entry]]
    for axis in range(plan.axes[entry], plan.axes[entry + 1]):
        size = listed.size
        cells = resize(listed, size * plan.sizes[axis])
        for label in range(1, plan.sizes[axis]):
            moved, shift = span(cells, label * size, size), label * plan.strides[axis]
            for k in range(size):
                moved[k] = cells[k] + shift


@inline
def _total_inputs(plan: Plan, step: int, joint: Float64s, own: _Tables) -> None:
    joint[0], size, values = 0.0, 1, own.values.data
    for entry in range(plan.steps[step], plan.steps[step + 1]):
        _list_cells(plan, entry, own.cells)
        for at in range(size, own.cells.size, size):
            copy(joint, span(joint, at, size), size)
        size, cells = own.cells.size, own.cells.data
        for k in range(size):
            joint[k] += values[unsigned(cells[k])]


@inline
def _share_among_inputs(plan: Plan, step: int, joint: Float64s, own: _Tables) -> None:
    """Undo `_total_inputs`: sum a joint table of probabilities down to each input."""
    size, values = len(joint), own.values.data
    for entry in range(plan.steps[step + 1] - 1, plan.steps[step] - 1, -1):
        _list_cells(plan, entry, own.cells)
        for at in range(own.cells.size, size, own.cells.size):
            add_scaled(joint, 1.0, span(joint, at, own.cells.size))
        size, cells = own.cells.size, own.cells.data
        for k in range(size):
            values[unsigned(cells[k])] += joint[k]
