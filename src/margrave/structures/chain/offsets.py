"""Where the blocks of `Chain.blocks` begin among one sequence's parts, for compiled code."""

from typing import NamedTuple

from margrave._jit import inline


class Offsets(NamedTuple):
    """The labels on tokens begin at 0."""

    first: int
    last: int
    transitions: int  # of edge 0
    stride: int  # from one edge's transitions to the next's; 0 if all edges share them


@inline
def offsets_of(n_tokens: int, n_labels: int, per_edge: bool) -> Offsets:
    first, stride = n_tokens * n_labels, n_labels * n_labels if per_edge else 0
    return Offsets(first, first + n_labels, first + 2 * n_labels, stride)


@inline
def edge_into(at: Offsets, token: int) -> int:
    """Return the first part of the edge that leads to a token."""
    return at.transitions + (token - 1) * at.stride


@inline
def cost_of_step(n_labels: int) -> int:
    """Estimate the nanoseconds that one pass over an edge's label pairs takes."""
    return 10 + n_labels * n_labels // 4
