"""Where the cells of an HMM's tables lie among a chain's weights, and how to count them.

The weights are a matrix with a column for each state. It has a row for each symbol of each stream,
then one for the start, and one for each previous state.
"""

import numpy as np

from margrave._core.blocks import LABELS
from margrave._core.distributions import Distributions, narrowed
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave.features.rows import Rows
from margrave.features.tables import Layout, Shape
from margrave.formats.memory import require_weights
from margrave.structures.chain.structure import FIRST, LAST, TRANSITIONS

_SINGLE_PRECISION = 1e-5  # by which a given row's sum may pass 1


def lay_out(n_states: int, n_symbols: Int64s) -> tuple[Layout, Distributions]:
    """Return the weights' layout, and the distribution that each belongs to.

    The start's is the first; then each stream has one for each state, and so have transitions.
    """
    shapes = {
        LABELS: Shape(int(n_symbols.sum()), n_states, False),
        FIRST: Shape(0, n_states, True),
        LAST: Shape(0, n_states, False),  # an HMM has no probability of ending
        TRANSITIONS: Shape(0, n_states**2, True),
    }
    layout = Layout(shapes)
    require_weights(layout.size, 17)  # each with its count and its distribution
    n_rows = 1 + (len(n_symbols) + 1) * n_states
    numbers = narrowed(np.arange(n_rows), n_rows)
    *emissions, transitions = numbers[1:].reshape(-1, n_states)
    start = numbers[:1].repeat(n_states)
    owners = [np.repeat(emissions, n_symbols, axis=0), start, transitions.repeat(n_states)]
    return layout, Distributions(np.concatenate(owners, None))


def given_logs(rows: Distributions, cells: Float64s) -> Float64s:
    """Return the weights for a user's probabilities."""
    if not ((cells >= 0).all() and (rows.sums(cells) <= 1 + _SINGLE_PRECISION).all()):
        raise ValueError("the tables must hold probabilities, and no row may sum to over 1")
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(cells / np.maximum(rows.sums(cells), 1)[rows.rows]))


def count_uses(
    layout: Layout, symbols: Rows, starts: Int64s, states: Int32s, importance: Float64s
) -> Float64s:
    """Total the sequences' weights for each cell, but where it needs a state that is -1."""
    start_row, n_states, *_ = layout.shapes[LABELS]
    lengths, tokens = np.diff(starts), np.arange(len(states))
    previous = np.roll(states, 1).astype(np.int64)
    origins = np.where(previous >= 0, start_row + 1 + previous, -1)
    origins[starts[:-1][lengths > 0]] = start_row
    rows = np.append(symbols.indices, origins)
    tokens = np.append(tokens.repeat(np.diff(symbols.indptr)), tokens)
    is_known = (rows >= 0) & (states[tokens] >= 0)
    cells, amounts = rows * n_states + states[tokens], importance.repeat(lengths)[tokens]
    return np.bincount(cells[is_known], amounts[is_known], layout.size).astype(np.float64)
