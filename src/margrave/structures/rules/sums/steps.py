"""Lay an example out as steps, each of which labels one variable and scores the factors it ends.

The labels of the open variables form a *context*, and a context with the step's label is a *cell*.
A rule has a *slot* for each of its ranges, from the first step that adds to one until the last.
The cells that add the same to every slot share a *move*. Step 0 has no variable and one cell.
"""

import math

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of
from margrave._core.scratch import scratch_for
from margrave._jit import Floats, Ids, Ints, Record, append, fresh, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import Factors, column_of, factors_in, width_of
from margrave.structures.rules.breaches import factors_of, ranges_of, terms_of
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.sums.order import rank_variables
from margrave.structures.rules.sums.rows import RowSet, begin_set, number_row
from margrave.structures.rules.timing import is_late

_MOST_CELLS = 2**25


class Steps(Record):
    count: int = 0
    variables: Ints = fresh(Ints)  # of each step
    n_labels: Ints = fresh(Ints)
    factor_heads: Ints = fresh(Ints)  # its first factor
    factor_links: Ints = fresh(Ints)  # each factor's next, or -1
    opens: Ints = fresh(Ints)  # the variables that are open after each step
    open_starts: Ints = fresh(Ints)
    n_contexts: Ints = fresh(Ints)  # after each step

    cell_starts: Ints = fresh(Ints)
    gains: Floats = fresh(Floats)  # of each cell
    contexts: Ids = fresh(Ids)  # that it leads to
    moves: Ids = fresh(Ids)

    slot_starts: Ints = fresh(Ints)
    ranges: Ints = fresh(Ints)  # of each slot
    rules: Ints = fresh(Ints)
    falls: Floats = fresh(Floats)  # the least and the most that later steps can add
    rises: Floats = fresh(Floats)
    last_steps: Ints = fresh(Ints)  # of each rule

    n_moves: Ints = fresh(Ints)  # of each step
    move_starts: Ints = fresh(Ints)
    additions: RowSet = fresh(RowSet)  # moves × slots

    labels: Ids = fresh(Ids)  # of the cell at hand
    table: Ints = fresh(Ints)  # see `_tabulate`
    ints: Ints = fresh(Ints)  # scratch
    floats: Floats = fresh(Floats)


steps_in = scratch_for(__name__, Steps)


@helper
def lay_out_steps(book: Rulebook, rules: Int64s, masks: Float64s, work: Workspace) -> bool:
    """Fill `steps_in` for `factors_in` and ``work.scores``, unless room or time runs out.

    ``masks`` are added to each group's columns, in the order of ``book.column_starts``.
    """
    steps, factors = steps_in(work), factors_in(work)
    n, n_factors, n_rules = factors.sizes.size, factors.parts.size, len(book.examples)
    ints = resize(steps.ints, 3 * n + 1 + n_factors + n_rules)
    ranks, closings, heads = span(ints, 0, n), span(ints, n, n), span(ints, 2 * n, n + 1)
    places, links = span(ints, 3 * n + 1, n_factors), span(ints, 3 * n + 1 + n_factors, n_rules)
    rank_variables(book, rules, ranks, work)
    _clear(steps, n)
    _place_factors(steps, factors, ranks, closings, places)
    _place_rules(steps, book, rules, factors, places, heads, links)
    n_cells = 0
    for step in range(steps.count):
        n_slots = _list_slots(steps, book, step, heads[step], links)
        own = contexts_before(steps, step) * steps.n_labels.data[step]
        n_cells = steps.cell_starts.data[step + 1] = n_cells + own
        if n_cells + steps.ranges.size + own * n_slots > _MOST_CELLS:
            return False
        _list_opens(steps, factors, step, closings)
    for step in range(steps.count):
        _list_cells(steps, book, step, masks, work)
        size = extent(steps.cell_starts, step)[1] * (extent(steps.slot_starts, step)[1] + 10)
        if steps.additions.values.size > _MOST_CELLS or is_late(pulse_of(work), 2 * size):
            return False
    _look_ahead(steps, len(book.lows))
    return True


@inline
def extent(starts: Ints, step: int) -> tuple[int, int]:
    """Return where a step's values begin, and their number; before step 0 there are none."""
    first = starts.data[max(step, 0)]
    return first, starts.data[step + 1] - first


@inline
def contexts_before(steps: Steps, step: int) -> int:
    return steps.n_contexts.data[step - 1] if step else 1


@helper
def label_cell(steps: Steps, factors: Factors, step: int, cell: int) -> None:
    """Set ``steps.labels`` for the variables that a cell involves."""
    if step:
        labels = steps.labels.data
        rest, labels[steps.variables.data[step]] = divmod(cell, steps.n_labels.data[step])
        for variable in span(steps.opens.data, *extent(steps.open_starts, step - 1))[::-1]:
            rest, labels[variable] = divmod(rest, factors.sizes.data[variable])


@helper
def _clear(steps: Steps, n_variables: int) -> None:
    steps.count = n_variables + 1
    for each in steps.variables, steps.n_labels, steps.n_contexts, steps.n_moves:
        resize(each, steps.count)
    for starts in steps.open_starts, steps.cell_starts, steps.slot_starts, steps.move_starts:
        resize(starts, steps.count + 1)[0] = 0
    resize(steps.labels, n_variables)
    steps.opens.size = steps.ranges.size = steps.rules.size = 0
    steps.additions.values.size = 0


@helper
def _place_factors(
    steps: Steps, factors: Factors, ranks: Int64s, closings: Int64s, places: Int64s
) -> None:
    """Find each factor's step, and the last step that needs each variable."""
    heads, links = resize(steps.factor_heads, steps.count), resize(steps.factor_links, len(places))
    heads[: steps.count], closings[:] = -1, 0
    steps.variables.data[0], steps.n_labels.data[0] = -1, 1
    for variable in range(len(ranks)):
        steps.variables.data[ranks[variable] + 1] = variable
        steps.n_labels.data[ranks[variable] + 1] = factors.sizes.data[variable]
    for factor in range(len(places)):
        left = factors.lefts.data[factor]
        right = factors.rights.data[factor] if factors.rights.data[factor] >= 0 else left
        step = places[factor] = max(ranks[left], ranks[right]) + 1
        links[factor], heads[step] = heads[step], factor
        closings[left], closings[right] = max(closings[left], step), max(closings[right], step)


@helper
def _place_rules(
    steps: Steps,
    book: Rulebook,
    rules: Int64s,
    factors: Factors,
    places: Int64s,
    heads: Int64s,
    links: Int64s,
) -> None:
    """Find each rule's last step, and list it under its first."""
    last_steps, heads[:] = resize(steps.last_steps, len(links)), -1
    for rule in rules:
        earliest, latest, seen = steps.count, 0, (0, 0)
        begin, end = book.range_starts[rule], book.range_starts[rule + 1]
        for term in range(book.term_starts[begin], book.term_starts[end]):
            first, last = factors_of(book, term, factors)
            for factor in range(first, first if (first, last) == seen else last):
                earliest, latest = min(earliest, places[factor]), max(latest, places[factor])
            seen = first, last
        earliest, last_steps[rule] = min(earliest, latest), latest
        links[rule], heads[earliest] = heads[earliest], rule


@helper
def _list_slots(steps: Steps, book: Rulebook, step: int, rule: int, links: Int64s) -> int:
    """Keep the slots of the rules that go on, add those of the new ones, and count them."""
    starts = steps.slot_starts.data
    for slot in range(starts[max(step - 1, 0)], starts[step]):
        index, owner = steps.ranges.data[slot], steps.rules.data[slot]
        if steps.last_steps.data[owner] >= step:
            append(steps.ranges, index)
            append(steps.rules, owner)
    while rule >= 0:
        for index in ranges_of(book, rule):
            append(steps.ranges, index)
            append(steps.rules, rule)
        rule = links[rule]
    starts[step + 1] = steps.ranges.size
    return starts[step + 1] - starts[step]  # type: ignore[no-any-return]


@helper
def _list_opens(steps: Steps, factors: Factors, step: int, closings: Int64s) -> None:
    starts, n_contexts = steps.open_starts.data, 1
    for k in range(starts[max(step - 1, 0)], starts[step] + (step > 0)):
        variable = steps.opens.data[k] if k < starts[step] else steps.variables.data[step]
        if closings[variable] > step:
            append(steps.opens, variable)
            n_contexts *= factors.sizes.data[variable]
    starts[step + 1], steps.n_contexts.data[step] = steps.opens.size, n_contexts


@helper
def _list_cells(steps: Steps, book: Rulebook, step: int, masks: Float64s, work: Workspace) -> None:
    factors, labels = factors_in(work), steps.labels.data
    first, n_cells = extent(steps.cell_starts, step)
    ranges = span(steps.ranges.data, *extent(steps.slot_starts, step))
    gains, contexts = resize(steps.gains, first + n_cells), resize(steps.contexts, first + n_cells)
    moves, width = resize(steps.moves, first + n_cells), len(ranges)
    _tabulate(steps, book, factors, step, ranges)
    table, row = steps.table.data, span(steps.table.data, 0, width)
    begin_set(steps.additions)
    for cell in range(n_cells):
        label_cell(steps, factors, step, cell)
        gain, context, row[:] = 0.0, 0, 0
        factor, at = steps.factor_heads.data[step], width
        while factor >= 0:
            column, group = column_of(factors, factor, labels), 0
            while factor >= factors.groups.data[group + 1]:
                group += 1
            gain += work.scores.data[factors.parts.data[factor] + column]
            gain += masks[book.column_starts[group] + column] if len(masks) else 0.0
            amounts = span(table, at + column * width, width)
            for slot in range(width):
                row[slot] += amounts[slot]
            factor, at = steps.factor_links.data[factor], at + width_of(factors, factor) * width
        for variable in span(steps.opens.data, *extent(steps.open_starts, step)):
            context = context * factors.sizes.data[variable] + labels[variable]
        gains[first + cell], contexts[first + cell] = gain, context
        moves[first + cell] = number_row(steps.additions, row) if gain > -math.inf else -1
    steps.n_moves.data[step] = steps.additions.count
    steps.move_starts.data[step + 1] = steps.additions.values.size


@helper
def _tabulate(steps: Steps, book: Rulebook, factors: Factors, step: int, ranges: Int64s) -> None:
    """After a spare row, list what each column of each of the step's factors adds to the slots."""
    factor, width = steps.factor_heads.data[step], len(ranges)
    resize(steps.table, width)
    while factor >= 0:
        at = steps.table.size
        table = resize(steps.table, at + width_of(factors, factor) * width)
        table[at : steps.table.size] = 0
        for slot in range(width):
            for term in terms_of(book, ranges[slot]):
                first, last = factors_of(book, term, factors)
                if first <= factor < last:
                    table[at + book.columns[term] * width + slot] += int(book.coefficients[term])
        factor = steps.factor_links.data[factor]


@helper
def _look_ahead(steps: Steps, n_ranges: int) -> None:
    """Set the falls and the rises of all slots."""
    falls, rises = resize(steps.falls, steps.ranges.size), resize(steps.rises, steps.ranges.size)
    totals = resize(steps.floats, 2 * n_ranges)  # the fall and the rise of each range
    for index in span(steps.ranges.data, 0, steps.ranges.size):
        totals[2 * index] = totals[2 * index + 1] = 0.0
    for step in range(steps.count - 1, -1, -1):
        first, n_slots = extent(steps.slot_starts, step)
        additions = span(steps.additions.values.data, *extent(steps.move_starts, step))
        for slot in range(n_slots):
            least = most = 0
            for k in range(slot, len(additions), n_slots):
                least, most = min(least, additions[k]), max(most, additions[k])
            at = 2 * steps.ranges.data[first + slot]
            falls[first + slot], rises[first + slot] = totals[at], totals[at + 1]
            totals[at], totals[at + 1] = totals[at] + least, totals[at + 1] + most
