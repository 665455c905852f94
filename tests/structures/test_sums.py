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


@pytest.mark.parametrize("n_labels", [2, 20])
def test_a_path_that_would_underflow_can_still_win(n_labels):
    anywhere, pairs = np.ones(n_labels, bool), np.eye(n_labels) > 0
    chain = Chain(starts=[0, 40], mask=TransitionMask.allowing(anywhere, pairs, anywhere))
    tokens, steps = np.full((40, n_labels), -np.inf), np.zeros((n_labels, n_labels))
    tokens[:, 0], tokens[:, 1], steps[1, 1] = 0, [-300, -300, *[400] * 38], -300
    log_sum, _ = summed(chain, np.concatenate([tokens, np.zeros(2 * n_labels), steps], None))
    assert log_sum == pytest.approx(tokens[:, 1].sum() - 39 * 300)


@pytest.mark.parametrize("n_labels", [5, 20])
def test_a_label_that_a_mask_keeps_out_needs_no_logarithms(n_labels):
    chain, work = Chain(starts=[0, 9], mask=TransitionMask.free(n_labels)), Workspace()
    scores = np.random.default_rng(0).normal(size=(11 + n_labels, n_labels))
    scores[11:, 0] = scores[9, 1] = -1e4
    work.scores.fill(scores.ravel())
    log_sum = (chain.sum_narrow if n_labels <= 12 else chain.sum_wide)(9, True, work)
    assert log_sum == pytest.approx(summed(chain, scores.ravel(), "marginalise_in_logs")[0])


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


@pytest.mark.parametrize("n_labels", [2, 5, 12, 20])
def test_products_agree_with_logarithms_on_either_side_of_their_limit(n_labels):
    rng, n_fast = np.random.default_rng(0), 0
    chain = Chain(starts=np.array([0, 6]), mask=TransitionMask.free(n_labels))
    for _ in range(300):
        scores = rng.normal(size=n_labels * (8 + n_labels)) * rng.choice([1, 30, 100])
        scores -= rng.choice([200, 260, 1e4]) * (rng.random(len(scores)) < rng.choice([0.1, 0.5]))
        fast, slow = Workspace(), Workspace()
        for work in fast, slow:
            work.scores.fill(scores)
        log_sum = (chain.sum_narrow if n_labels <= 12 else chain.sum_wide)(6, True, fast)
        if not np.isnan(log_sum):
            n_fast += 1
            assert log_sum == pytest.approx(chain.marginalise_in_logs(0, slow), abs=1e-9)
            assert_allclose(fast.marginals.used(), slow.marginals.used(), atol=1e-9)
    assert 50 < n_fast < 300
