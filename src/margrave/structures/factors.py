"""Structures that can describe an example as variables with factors on one or two of them.

That one description serves the graph decoder, the rules and the integer program alike.
"""

from typing import Any

import numpy as np

from margrave._core.contract import Structure, Workspace
from margrave._core.scratch import scratch_for
from margrave._jit import Ints, Record, compiled, fresh, inline, kernel, resize
from margrave._jit.arrays import Int32s, Int64s


class Factors(Record):
    """An example as variables, and factors on one or two of them: a group for each block of parts.

    Factor k is on variable k alone for as long as there are variables. A factor has a *column* for
    each label or label pair, and its columns are consecutive parts, which others may share.
    """

    sizes: Ints = fresh(Ints)  # each variable's number of labels
    groups: Ints = fresh(Ints)  # where each group's factors start, and where the last end
    lefts: Ints = fresh(Ints)
    rights: Ints = fresh(Ints)  # -1 for a factor on one variable
    parts: Ints = fresh(Ints)  # of each factor's column 0
    is_symmetric: bool = False  # a pair of labels has one column in either order


factors_in = scratch_for(__name__, Factors)  # of the example at hand; only `describe` writes them


class FactorStructure(Structure):
    def describe(self, example: int, factors: Factors) -> None:
        """Fill in an example's variables and factors."""
        raise NotImplementedError

    def forbidden(self) -> dict[str, Any]:
        """Return, by block, the columns that the decoder avoids by itself."""
        return {}

    @compiled
    def is_pairwise(self) -> bool:
        """Say whether its factors, and what is `forbidden`, are all that it scores and forbids."""
        return True

    def marginalise_for_runs(self, example: int, work: Workspace) -> float:
        """Do `marginalise`, and keep its tables; needed only of one that is not pairwise."""
        raise NotImplementedError

    @compiled
    def most_states(self, example: int) -> int:
        """Return how many states of counters `decode_counting` can track; by default, none."""
        return 0

    def decode_counting(self, example: int, work: Workspace) -> None:
        """Like `decode`, with what `counters_in` add to the score."""
        raise NotImplementedError


@inline
def resize_factors(factors: Factors, size: int) -> tuple[Int64s, Int64s, Int64s]:
    return resize(factors.lefts, size), resize(factors.rights, size), resize(factors.parts, size)


@inline
def pair_column(left: int, right: int, n_right: int, is_symmetric: bool) -> int:
    """Number a pair of labels: row by row, or in the lower triangle if order does not matter."""
    if is_symmetric:
        high = max(left, right)
        return high * (high + 1) // 2 + min(left, right)
    return left * n_right + right


def pair_columns(n_left: int, n_right: int, is_symmetric: bool) -> Any:
    """Return the matrix of every `pair_column`."""
    left, right = np.indices((n_left, n_right))
    high = np.maximum(left, right)
    return (
        high * (high + 1) // 2 + np.minimum(left, right) if is_symmetric else left * n_right + right
    )


@inline
def column_of(factors: Factors, factor: int, labels: Int32s) -> int:
    """Return the column of a factor that these labels choose."""
    left, right = factors.lefts.data[factor], factors.rights.data[factor]
    if right < 0:
        return labels[left]  # type: ignore[no-any-return]
    return pair_column(labels[left], labels[right], factors.sizes.data[right], factors.is_symmetric)


@inline
def width_of(factors: Factors, factor: int) -> int:
    n_left, right = factors.sizes.data[factors.lefts.data[factor]], factors.rights.data[factor]
    if right < 0:
        return n_left  # type: ignore[no-any-return]
    n_right = factors.sizes.data[right]
    return pair_column(n_left - 1, n_right - 1, n_right, factors.is_symmetric) + 1


def list_variables(structure: FactorStructure) -> tuple[Int64s, Int64s, Int64s]:
    """Return each variable's number of labels, its first part and its factor's group."""
    sizes, parts, groups = (np.empty(structure.starts[-1], np.int64) for _ in range(3))
    _list_variables(structure, Factors(), sizes, parts, groups)
    return sizes, parts, groups


@kernel
def _list_variables(
    structure: FactorStructure, factors: Factors, sizes: Int64s, parts: Int64s, groups: Int64s
) -> None:
    for example in range(len(structure.starts) - 1):
        structure.describe(example, factors)
        group, first = 0, structure.starts[example]
        for variable in range(factors.sizes.size):
            while variable >= factors.groups.data[group + 1]:
                group += 1
            sizes[first + variable] = factors.sizes.data[variable]
            parts[first + variable], groups[first + variable] = factors.parts.data[variable], group
