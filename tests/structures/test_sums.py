"""Marginals where enumeration cannot reach; the conformance suite has the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from margrave._core.contract import NoMarginalsError, Workspace
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from margrave.structures.graph.structure import Edges, Graph, Nodes
from tests.structures.graphs import complete


def summed(structure, scores, method="marginalise"):
    work = Workspace()
    work.scores.fill(scores)
    return getattr(structure, method)(0, work), work.marginals.used()


@pytest.mark.parametrize("per_edge", [False, True])
@pytest.mark.parametrize(("n_labels", "n_tokens"), [(3, 20_000), (22, 40), (33, 9), (70, 5)])
def test_both_ways_of_summing_a_chain_agree(n_labels, n_tokens, per_edge):
    rng = np.random.default_rng(0)
    anywhere = np.ones(n_labels, bool)
    pairs = (rng.random((n_labels, n_labels)) < 0.7) | np.eye(n_labels, dtype=bool)
    mask = TransitionMask.allowing(anywhere, pairs, anywhere)
    chain = Chain(starts=[0, n_tokens], mask=mask, pairs_per_edge=per_edge)
    size = (n_tokens + 2) * n_labels + (n_tokens - 1 if per_edge else 1) * n_labels**2
    scores = rng.normal(size=size) * 3
    fast, slow = summed(chain, scores), summed(chain, scores, "marginalise_in_logs")
    assert fast[0] == pytest.approx(slow[0], rel=1e-12)
    assert_allclose(fast[1], slow[1], rtol=1e-9, atol=1e-12)


def test_a_path_that_falls_far_behind_can_still_win():
    anywhere = np.ones(2, bool)
    chain = Chain(starts=[0, 400], mask=TransitionMask.allowing(anywhere, np.eye(2) > 0, anywhere))
    lead = np.repeat([-10.0, 10.0, 10.0, -9.99], 100)  # of the path that stays on label 1
    log_sum, found = summed(chain, np.append(np.column_stack([0 * lead, lead]), np.zeros(8)))
    assert log_sum == pytest.approx(np.log(1 + np.e))
    assert_allclose(found[1:800:2], np.e / (1 + np.e))


def shared_graph(n_nodes, ends, n_labels):
    edges = Edges(np.array([len(ends)]), np.array(ends), n_labels**2, is_shared=True)
    return Graph.of([Nodes(np.array([n_nodes]), n_labels)], [edges])


def test_a_long_ring_sums_to_the_trace_of_its_transfer_matrix():
    rng, n_nodes = np.random.default_rng(0), 5000
    order, pairs = rng.permutation(n_nodes), rng.normal(size=(3, 3))
    ring = shared_graph(n_nodes, np.column_stack([order, np.roll(order, 1)]), 3)
    log_sum, found = summed(ring, np.append(np.zeros(3 * n_nodes), pairs))
    assert log_sum == pytest.approx(n_nodes * np.log(abs(np.linalg.eigvals(np.exp(pairs))).max()))
    assert found[-9:].sum() == pytest.approx(n_nodes)


def test_a_graph_with_no_possible_output_has_no_marginals():
    unequal = [-np.inf, 0, 0, -np.inf]
    log_sum, found = summed(shared_graph(*complete(3), 2), [0.0] * 6 + unequal)
    assert log_sum == -np.inf
    assert not found.any()


def test_only_an_intractable_graph_is_refused():
    assert summed(shared_graph(*complete(18), 2), np.zeros(40))[0] == pytest.approx(18 * np.log(2))
    with pytest.raises(NoMarginalsError, match="example 0: its graph has too many loops"):
        summed(shared_graph(*complete(30), 2), np.zeros(64))
