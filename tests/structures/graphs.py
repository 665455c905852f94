"""Small graphs, each with all its outputs listed in plain Python."""

import itertools
from typing import NamedTuple

import numpy as np

from margrave._core.blocks import LABELS
from margrave.structures.graph.structure import Edges, Graph, Nodes
from tests.structures.conformance import Listing


class Drawing(NamedTuple):
    counts: list  # of the nodes in each group
    edges: list  # for each group, pairs of nodes


def number_pairs(n_left, n_right, symmetric):
    if not symmetric:
        return {pair: k for k, pair in enumerate(itertools.product(range(n_left), range(n_right)))}
    lower = [(high, low) for high in range(n_left) for low in range(high + 1)]
    return {pair: k for k, (a, b) in enumerate(lower) for pair in [(a, b), (b, a)]}


def graph_of(drawings, sizes, joins=((0, 0),), shared=False, symmetric=False):
    """Take each node group's number of labels, and the node groups that each edge group joins.

    Return the structure, its listings, and for each example the group of each part.
    """
    columns = [number_pairs(sizes[a], sizes[b], symmetric) for a, b in joins]
    widths = [max(numbers.values()) + 1 for numbers in columns]
    listings, groups = [], []
    for counts, edges in drawings:
        group_of, nodes, links = [], [], []
        for group, count in enumerate(counts):
            for _ in range(count):
                nodes.append((len(group_of), sizes[group]))
                group_of += [group] * sizes[group]
        for group, pairs in enumerate(edges):
            first, step = len(group_of), 0 if shared else widths[group]
            links += [(first + k * step, columns[group], *pair) for k, pair in enumerate(pairs)]
            group_of += [len(sizes) + group] * widths[group] * (1 if shared else len(pairs))
        outputs = []
        for y in itertools.product(*[range(size) for _, size in nodes]):
            parts = [first + label for (first, _), label in zip(nodes, y, strict=True)]
            outputs.append((y, parts + [at + numbers[y[a], y[b]] for at, numbers, a, b in links]))
        listings.append(Listing(len(group_of), outputs))
        groups.append(np.array(group_of, int))

    names = [LABELS] if len(sizes) == 1 else [f"nodes {k}" for k in range(len(sizes))]
    nodes = [
        Nodes(np.array([d.counts[k] for d in drawings]), n, names[k]) for k, n in enumerate(sizes)
    ]
    edges = [
        Edges(
            np.array([len(drawing.edges[k]) for drawing in drawings]),
            np.reshape([pair for drawing in drawings for pair in drawing.edges[k]], (-1, 2)),
            width,
            shared,
            f"edges {k}",
        )
        for k, width in enumerate(widths)
    ]
    return Graph.of(nodes, edges, symmetric), listings, groups


def plain(*graphs):
    return [Drawing([n_nodes], [edges]) for n_nodes, edges in graphs]


def complete(n_nodes):
    return n_nodes, list(itertools.combinations(range(n_nodes), 2))


def mentions(n_mentions):
    """Draw a node for each mention, then one for each ordered pair, joined to its head and tail."""
    pairs = list(itertools.permutations(range(n_mentions), 2))
    edges = [[(n_mentions + k, pair[end]) for k, pair in enumerate(pairs)] for end in (0, 1)]
    return Drawing([n_mentions, len(pairs)], edges)
