"""Small structures, and rules on them, each beside its meaning in plain Python.

A meaning takes an output by its label names. It returns how far the output breaks the rule.
"""

import functools
import itertools
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from margrave.constraints import parse
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from margrave.structures.rules.constrained import Constrained
from margrave.structures.rules.names import ChainNames, Names, RelationNames, RowNames
from margrave.structures.rules.rulebook import Rulebook
from tests.structures.chain.test_chain import list_paths
from tests.structures.graphs import complete, graph_of, mentions, plain


class World(NamedTuple):
    structure: object
    names: Names
    listings: list
    groups: list  # for each example, the group of each part
    meanings: dict
    read: object  # from an example and its labels to what a meaning takes

    def under(self, rules, *arguments, **options):
        return Constrained.of(self.structure, Rulebook(rules, self.names), *arguments, **options)


def over(value, limit=0):
    return max(value - limit, 0)


def n_spans(tags, kind):
    """Count as conlleval does: an I that continues nothing begins a span."""
    pairs = itertools.pairwise(["O", *tags])
    return sum(b == f"B-{kind}" or (b == f"I-{kind}" and a[2:] != kind) for a, b in pairs)


def n_runs(tags, label):
    return sum(key == label for key, _ in itertools.groupby(tags))


def on_labels(a, b, c):
    """Return the rules that make sense wherever variables have these labels."""
    meanings = {
        "at_most(0, A)": lambda y: y.n(a),
        "at_most(1, A)": lambda y: over(y.n(a), 1),
        "at_most(2, [A, C])": lambda y: over(y.n(a) + y.n(c), 2),
        "at_least(2, B)": lambda y: over(2, y.n(b)),
        "exactly(1, C)": lambda y: abs(y.n(c) - 1),
        "has([A, B])": lambda y: not y.n(a) + y.n(b),
        "implies(A, B)": lambda y: y.n(a) and not y.n(b),
        "excludes(B, C)": lambda y: y.n(b) > 0 and y.n(c) > 0,
        "count(A) != 1": lambda y: y.n(a) == 1,
        "count(C) < 2": lambda y: y.n(c) >= 2,
        "count(A) > count(B)": lambda y: y.n(a) <= y.n(b),
        "count(A) == count(C)": lambda y: abs(y.n(a) - y.n(c)),
        "2 - count(B) >= 1": lambda y: over(y.n(b), 1),
        "count(C) <= 0.5": lambda y: over(y.n(c), 0.5),
        "0.1 * count(A) + 0.2 * count(B) <= 0.3": lambda y: over(y.n(a) + 2 * y.n(b), 3) / 10,
        "3 * count(A) - 2 * count(B) >= -1.5": lambda y: over(-1.5, 3 * y.n(a) - 2 * y.n(b)),
        "count(A) - count(A) >= 0": lambda y: 0,
        "has(A) & ~has(B) | exactly(2, C)": lambda y: not (y.n(a) and not y.n(b)) and y.n(c) != 2,
    }
    return spelled(meanings, a, b, c)


def on_positions(a, b, c):
    meanings = {
        "fix(0, B)": lambda y: y.nodes[:1] not in ([], [b]),
        "fix(-2, [A, C])": lambda y: y.nodes[-2:-1] not in ([], [a], [c]),
        "at(1, A) + at(-1, A) == 1": lambda y: abs((y.nodes[1:2] + y.nodes[-1:]).count(a) - 1),
        "implies(at(0, C), at(9, C))": lambda y: y.nodes[:1] == [c],
    }
    return on_labels(a, b, c) | spelled(meanings, a, b, c)


def on_edges(a, b, c):
    meanings = {
        "forbid(A, B)": lambda y: y.links([a], [b]),
        "forbid([A, C], [A, C])": lambda y: y.links([a, c], [a, c]),
        "transitions(B, C) >= 1": lambda y: over(1, y.links([b], [c])),
        "transitions(C, C, 1) <= 0": lambda y: y.edges[1:2] == [(c, c)],
        "transitions(B, B, -1) + count(B) == 2": lambda y: abs(
            (y.edges[-1:] == [(b, b)]) + y.n(b) - 2
        ),
    }
    return on_positions(a, b, c) | spelled(meanings, a, b, c)


def spelled(meanings, *labels):
    names = str.maketrans(dict(zip("ABC", map(repr, labels), strict=True)))
    return {parse(text.translate(names))[0]: meaning for text, meaning in meanings.items()}


def labelled(nodes, ends, symmetric=False):
    edges = [(nodes[left], nodes[right]) for left, right in ends]

    def links(sources, targets):
        fits = set(itertools.product(sources, targets))
        return sum(edge in fits or (symmetric and edge[::-1] in fits) for edge in edges)

    return SimpleNamespace(nodes=nodes, edges=edges, n=nodes.count, links=links)


def chains(labels, meanings, masks=None, per_edge=False, lengths=(4, 0, 1, 5, 2)):
    n = len(labels)
    masks = masks or (np.ones(n, bool), np.ones((n, n), bool), np.ones(n, bool))
    chain = Chain(
        starts=np.cumsum([0, *lengths]),
        mask=TransitionMask.allowing(*masks),
        pairs_per_edge=per_edge,
    )
    listings = [list_paths(length, masks, per_edge) for length in lengths]
    groups = [
        np.repeat(range(4), [length * n, n, n, listing.n_parts - (length + 2) * n])
        for length, listing in zip(lengths, listings, strict=True)
    ]

    def read(example, y):
        return labelled([labels[k] for k in y], itertools.pairwise(range(len(y))))

    return World(chain, ChainNames(labels), listings, groups, meanings, read)


def plain_chains(labels="abc", **options):
    runs = {
        "at_most(1, spans(A))": lambda y: over(n_runs(y.nodes, "a"), 1),
        "spans([B, C]) == 2": lambda y: abs(n_runs(y.nodes, "b") + n_runs(y.nodes, "c") - 2),
    }
    return chains(list(labels), on_edges(*"abc") | spelled(runs, *"abc"), **options)


def tagged_chains(is_masked):
    tags = ["B-X", "B-Y", "I-X", "I-Y", "O"]
    pairs = np.array([[b[0] != "I" or a[2:] == b[2:] for b in tags] for a in tags])
    meanings = {
        "at_most(1, spans(A))": lambda y: over(n_spans(y.nodes, "X"), 1),
        "at_most(0, spans(B))": lambda y: n_spans(y.nodes, "Y"),
        "exactly(2, spans([A, B]))": lambda y: abs(sum(n_spans(y.nodes, k) for k in "XY") - 2),
        "implies(spans(A), spans(B))": lambda y: n_spans(y.nodes, "X") > 0 == n_spans(y.nodes, "Y"),
        "spans(B) >= spans(C)": lambda y: over(n_runs(y.nodes, "O"), n_spans(y.nodes, "Y")),
    }
    meanings = on_edges("B-X", "I-X", "O") | spelled(meanings, "X", "Y", "O")
    masks = (pairs[-1], pairs, np.array([1, 0, 1, 1, 1], bool)) if is_masked else None
    return chains(tags, meanings, masks, lengths=(4, 0, 1, 3))


def graphs(symmetric=False, shared=False):
    drawings = plain(complete(4), (0, []), (5, [(3, 0), (3, 1), (2, 4)]), (2, [(0, 1), (1, 0)]))
    graph, listings, groups = graph_of(drawings, [3], shared=shared, symmetric=symmetric)

    def read(example, y):
        return labelled([[7, 8, 9][k] for k in y], drawings[example].edges[0], symmetric)

    return World(graph, Names([7, 8, 9], symmetric), listings, groups, on_edges(7, 8, 9), read)


def rows():
    graph, listings, groups = graph_of(plain(complete(5), (5, [])), [2])
    meanings = on_labels(*"ace") | spelled({"fix(1, 0)": lambda y: y.n("b")}, *"abc")

    def read(example, y):
        return labelled(list(itertools.compress("abcde", y)), [])

    return World(graph, RowNames("abcde"), listings, groups, meanings, read)


def relations():
    entities, labels = ["Loc", "Org", "Per"], [(), ("born",), ("born", "lives"), ("lives",)]
    counts = 2, 0, 1
    graph, listings, groups = graph_of([*map(mentions, counts)], [3, 4], [(1, 0)] * 2, shared=True)

    def read(example, y):
        nodes, pairs = [entities[k] for k in y[: counts[example]]], y[counts[example] :]
        ends = zip(pairs, itertools.permutations(nodes, 2), strict=True)
        found = [(name, *types) for k, types in ends for name in labels[k]]
        names = nodes + [name for name, _, _ in found]
        return SimpleNamespace(nodes=nodes, n=names.count, found=found)

    def misfits(y, names, heads, tails):
        return sum((h not in heads) + (t not in tails) for r, h, t in y.found if r in names)

    meanings = {
        "arguments(A, C, 'Loc')": lambda y: misfits(y, ["born"], ["Per"], ["Loc"]),
        "arguments([A, B], [C, 'Loc'], C)": lambda y: misfits(
            y, ["born", "lives"], ["Per", "Loc"], ["Per"]
        ),
        "fix(-1, C)": lambda y: y.nodes[-1:] not in ([], ["Per"]),
    }
    meanings = on_labels("born", "Per", "lives") | spelled(meanings, "born", "lives", "Per")
    return World(graph, RelationNames(entities, labels), listings, groups, meanings, read)


_BUILDERS = {
    "chain": plain_chains,
    "chain-per-edge": lambda: plain_chains(per_edge=True),
    "chain-wide": lambda: plain_chains("defghijabc", lengths=(3, 1)),
    "tags": lambda: tagged_chains(is_masked=False),
    "tags-masked": lambda: tagged_chains(is_masked=True),
    "graph": graphs,
    "graph-symmetric-shared": lambda: graphs(symmetric=True, shared=True),
    "rows": rows,
    "relations": relations,
}
WORLDS = list(_BUILDERS)


@functools.cache
def world_named(name):
    return _BUILDERS[name]()


@functools.cache
def breaches(name, example, rule):
    """Return how far each listed output of an example breaks a rule."""
    world = world_named(name)
    outputs = world.listings[example].labels
    return np.array([world.meanings[rule](world.read(example, y)) for y in outputs], float)
