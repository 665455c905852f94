"""Marginals where enumeration cannot reach; the conformance suite has the rest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from margrave._core.contract import NoMarginalsError, Workspace
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from tests.structures.graphs import complete, graph_of, plain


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


def test_a_loop_is_refused():
    graph, (listing,), _ = graph_of(plain(complete(3)), [2])
    with pytest.raises(NoMarginalsError, match="example 0: its graph has a loop"):
        summed(graph, np.zeros(listing.n_parts))
