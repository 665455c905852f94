import functools
import itertools

import networkx as nx
import numpy as np
import pytest

import margrave as mg
from margrave._core.contract import Workspace
from margrave.structures.trees.tree import trees
from tests.structures.conformance import Conformance, Listing, Summing, trials

SIZES = [3, 0, 1, 5, 2, 4]
KINDS = pytest.mark.parametrize(
    ("projective", "single_root"), list(itertools.product([False, True], repeat=2))
)


@functools.cache
def is_legal(heads, projective, single_root):
    graph = nx.DiGraph([(head, word) for word, head in enumerate(heads, 1)])
    if not heads:
        return True
    if 0 not in graph or not nx.is_arborescence(graph) or (single_root and heads.count(0) > 1):
        return False
    yields = ({word, *nx.descendants(graph, word)} for word in graph)
    return not projective or all(max(words) - min(words) < len(words) for words in yields)


@functools.cache
def list_trees(n, *kind):
    legal = [heads for heads in itertools.product(range(n + 1), repeat=n) if is_legal(heads, *kind)]
    parts = ([word * (n + 1) + head for word, head in enumerate(heads)] for heads in legal)
    return Listing(n * (n + 1), list(zip(legal, parts, strict=True)))


@pytest.fixture(scope="module", params=itertools.product([False, True], repeat=2), ids=str)
def sample(request):
    listings = [list_trees(n, *request.param) for n in SIZES]
    return trees(np.cumsum([0, *SIZES]), *request.param), listings


class TestTrees(Conformance, Summing):
    @pytest.mark.parametrize("share", [0.3, 0.7])
    def test_impossible_arcs_are_avoided(self, sample, share):
        tree, listings = sample
        for example, listing, rng, work in trials(listings):
            is_spared = listing.amounts(listing.draw(rng)) > 0
            is_impossible = (rng.random(listing.n_parts) < share) & ~is_spared
            scores = np.where(is_impossible, -np.inf, rng.normal(size=listing.n_parts))
            work.scores.fill(scores)
            tree.decode(example, work)
            values = listing.matrix @ scores
            assert values[listing.row_of[tuple(work.labels.used())]] == pytest.approx(values.max())

    def test_it_allows_exactly_the_listed_trees(self, sample):
        (tree, listings), work = sample, Workspace()
        for heads in itertools.product(range(5), repeat=4):
            work.labels.fill(heads)
            assert tree.allows(5, work) == (heads in listings[5].row_of)


def networkx_score(scores):
    graph = nx.DiGraph(scores)
    graph.remove_edges_from([*nx.selfloop_edges(graph), *graph.in_edges(0)])
    return nx.maximum_spanning_arborescence(graph).size("weight")


@pytest.mark.parametrize("single_root", [False, True])
@pytest.mark.parametrize("n", [9, 17, 40])
@pytest.mark.parametrize("seed", range(3))
def test_larger_trees_match_networkx(seed, n, single_root):
    scores = np.random.default_rng(seed).uniform(1, 2, (n + 1, n + 1))
    scores += scores.T * seed + 1000  # symmetry makes many cycles
    scores[0] += 0.5
    heads = mg.decode_tree(scores, single_root=single_root)
    assert is_legal(tuple(heads), False, single_root)
    scores[0] -= 500 * single_root  # a second root would cost more than it could gain
    assert scores[heads, range(1, n + 1)].sum() == pytest.approx(networkx_score(scores), rel=1e-12)


@pytest.mark.parametrize("n", [8, 9, 16, 33])
def test_larger_projective_trees_match_a_plain_recursion(n):
    scores = np.random.default_rng(n).normal(size=(n + 1, n + 1))

    @functools.cache
    def best(head, first, end):
        """Cover the words from first up to end by subtrees of the head's children."""
        return max(
            (
                scores[head, child]
                + best(child, first, child)
                + best(child, child + 1, stop)
                + best(head, stop, end)
                for stop in range(first + 1, end + 1)
                for child in range(first, stop)
            ),
            default=0,
        )

    heads = mg.decode_tree(scores, projective=True, single_root=False)
    assert is_legal(tuple(heads), True, False)
    assert scores[heads, range(1, n + 1)].sum() == pytest.approx(best(0, 1, n + 1))


@KINDS
def test_each_words_marginals_sum_to_one_in_a_long_sentence(projective, single_root):
    work = Workspace()
    work.scores.fill(np.random.default_rng(0).normal(size=80 * 81) * 30)
    trees(np.array([0, 80]), projective, single_root).marginalise(0, work)
    np.testing.assert_allclose(work.marginals.used().reshape(80, 81).sum(axis=1), 1, atol=1e-8)


@KINDS
def test_decode_tree_says_what_is_wrong(projective, single_root):
    decode = functools.partial(mg.decode_tree, projective=projective, single_root=single_root)
    assert decode([[np.nan]]).tolist() == []
    assert decode([[np.nan, 1], [np.nan, np.inf]]).tolist() == [0]
    for scores, message in [
        (np.zeros((2, 3)), "square matrix"),
        ([["a"]], "square matrix"),
        ([[0, 1, 2], [0, 0, np.nan], [0, 0, 0]], r"scores\[1, 2\] is nan"),
        (np.full((4, 4), -np.inf), "every such tree"),
        (np.where(np.arange(4)[:, None], 0, -np.inf) + np.zeros(4), "every such tree"),
        (np.zeros((1002, 1002)), "1,001 words"),
    ]:
        with pytest.raises(ValueError, match=message):
            decode(scores)
