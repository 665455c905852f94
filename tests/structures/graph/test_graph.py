import itertools

import numpy as np
import pytest

from margrave._core.contract import EXACT, HEURISTIC, Workspace
from margrave.structures.factors import list_variables
from margrave.structures.graph.structure import Edges, Graph, Nodes
from tests.structures.conformance import Conformance, Summing, trials
from tests.structures.graphs import Drawing, complete, graph_of, mentions, plain

FORESTS = plain((0, []), (1, []), (3, []), (6, [(3, 0), (3, 5), (1, 3), (4, 2)]))
GRID = 6, [(0, 1), (1, 2), (3, 4), (4, 5), (0, 3), (1, 4), (2, 5)]
LOOPY = plain(complete(3), (0, []), complete(6), GRID, (6, [(0, 1), (1, 2), (2, 0), (5, 4)]))
MULTIPLE = plain((2, [(0, 1), (0, 1)]), (4, [(0, 1), (1, 0), (1, 2), (2, 0), (1, 2)]))
SAMPLES = {
    "forests": (FORESTS, [3]),
    "loopy": (LOOPY, [3]),
    "multiple-edges": (MULTIPLE, [4]),
    "binary": (plain(complete(8)), [2]),
    "one-label": (LOOPY, [1]),
    "wider-than-a-vector": (plain(complete(3), (3, [(2, 0), (0, 1)])), [11]),
}
OPTIONS = {"directed": {}, "symmetric": {"symmetric": True}, "shared": {"shared": True}}
BUILDS = {f"{a}-{b}": (SAMPLES[a], OPTIONS[b]) for a, b in itertools.product(SAMPLES, OPTIONS)}
BUILDS["mixed-sizes"] = ([*map(mentions, (2, 0, 3, 1))], [3, 2], [(1, 0)] * 2), {"shared": True}
BUILDS["mixed-widths"] = ([mentions(2)], [9, 2], [(1, 0)] * 2), {}


@pytest.fixture(scope="module", params=BUILDS)
def sample(request):
    arguments, options = BUILDS[request.param]
    return graph_of(*arguments, **options)[:2]


class TestForestOfMixedSizes(Summing):
    @pytest.fixture
    def summable(self):
        return graph_of([Drawing((2, 2), [[(3, 0), (2, 0), (2, 1)]])], [3, 2], [(1, 0)])[:2]


class TestGraph(Conformance, Summing):
    @pytest.mark.parametrize("share", [0.1, 0.3, 0.6])
    def test_impossible_labels_and_pairs_are_avoided(self, sample, share):
        graph, listings = sample
        for example, listing, rng, work in trials(listings):
            is_impossible = rng.random(listing.n_parts) < share
            is_impossible &= listing.amounts(listing.draw(rng)) == 0
            scores = np.where(is_impossible, -np.inf, rng.normal(size=listing.n_parts))
            work.scores.fill(scores)
            graph.decode(example, work)
            values = listing.matrix @ scores
            assert values[listing.row_of[tuple(work.labels.used())]] == pytest.approx(values.max())
            assert work.quality == EXACT

    def test_labels_stay_in_range_when_all_are_impossible(self, sample):
        graph, listings = sample
        for example, listing, _, work in trials(listings):
            work.scores.fill(np.full(listing.n_parts, -np.inf))
            graph.decode(example, work)
            assert tuple(work.labels.used()) in listing.row_of


def test_a_search_that_is_cut_short_says_so():
    graph, (listing,), _ = graph_of(plain(complete(10)), [2])
    graph.most_sweeps, work = 2, Workspace()
    work.scores.fill(np.random.default_rng(0).normal(size=listing.n_parts))
    graph.decode(0, work)
    assert work.quality == HEURISTIC
    assert tuple(work.labels.used()) in listing.row_of


def test_components_are_searched_one_by_one():
    n_copies, (n_nodes, ends) = 60, complete(7)
    _, (listing,), _ = graph_of(plain(complete(7)), [3])
    scores = np.random.default_rng(0).normal(size=(n_copies, listing.n_parts))
    all_ends = np.concatenate([np.add(ends, k * n_nodes) for k in range(n_copies)])
    edges = Edges(np.array([len(all_ends)]), all_ends, 9, False)
    graph, work = Graph.of([Nodes(np.array([n_copies * n_nodes]), 3)], [edges]), Workspace()
    work.scores.fill(np.append(scores[:, : 3 * n_nodes], scores[:, 3 * n_nodes :]))
    graph.decode(0, work)
    best = np.array(listing.labels)[(listing.matrix @ scores.T).argmax(axis=0)]
    assert (work.labels.used().tolist(), work.quality) == (best.ravel().tolist(), EXACT)


def test_examples_may_share_one_list_of_edges():
    edges = Edges(np.array([2, 2, 2]), np.array([(0, 1), (2, 1)]), 4, False)
    graph, work = Graph.of([Nodes(np.array([3, 3, 3]), 2)], [edges]), Workspace()
    work.labels.fill([1, 0, 0])
    graph.encode(2, work)
    assert work.output.ids.used().tolist() == [1, 2, 4, 6 + 2, 10 + 0]


def test_variables_are_listed_with_their_sizes_parts_and_groups():
    graph, _, _ = graph_of([*map(mentions, (2, 0, 1))], [3, 2], [(1, 0)] * 2)
    listed = [column.tolist() for column in list_variables(graph)]
    assert listed == [[3, 3, 2, 2, 3], [0, 3, 6, 8, 0], [0, 0, 1, 1, 0]]


def test_groups_may_not_share_a_name():
    with pytest.raises(ValueError, match="a name of its own"):
        Graph.of([Nodes(np.array([1]), 2), Nodes(np.array([1]), 3)], [])
