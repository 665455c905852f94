import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from margrave._core.weights import Weights
from margrave.features.rows import Rows
from margrave.features.tables import Layout, Shape
from margrave.structures.chain import Chain, Moves
from margrave.structures.forward_backward import marginals


@pytest.mark.parametrize("scale", [1, 3000])
@pytest.mark.parametrize("per_edge", [False, True])
@pytest.mark.parametrize("length", [1, 2, 5])
@pytest.mark.parametrize("seed", range(4))
def test_marginals_are_those_of_enumeration(seed, length, per_edge, scale):
    rng, n = np.random.default_rng(seed), 3
    own, first, last = (scale * rng.normal(size=size) for size in [(length, n), n, n])
    pairs = scale * rng.normal(size=(length if per_edge else 1, n, n))
    allowed = [rng.random(size) < 0.7 for size in [n, (n, n), n]]
    layout = Layout(
        Shape(length, n, False),
        *[Shape(0, n, True)] * 2,
        Shape(length, n * n, False) if per_edge else Shape(0, n * n, True),
    )
    starts, rows = np.array([0, length]), Rows.of(np.eye(length))
    features = layout.features([(rows, starts), None, None, (rows, starts) if per_edge else None])
    chain = Chain(starts=starts, moves=Moves.allowing(*allowed), pairs_per_edge=per_edge)
    weights = Weights.of(np.concatenate([own, first, last, pairs], None))
    found, (log_sum,) = marginals(features, chain, weights)

    paths, at = np.array(list(itertools.product(range(n), repeat=length))), np.arange(length)
    left, right = paths[:, :-1], paths[:, 1:]
    scores = own[at, paths].sum(1) + first[paths[:, 0]] + last[paths[:, -1]]
    scores += pairs[at[:-1] * per_edge, left, right].sum(1)
    legal = allowed[0][paths[:, 0]] & allowed[1][left, right].all(1) & allowed[2][paths[:, -1]]
    total = logsumexp(np.where(legal, scores, -np.inf))
    assert log_sum == pytest.approx(total, rel=1e-12)
    wanted = np.einsum("p,ptl->tl", np.exp(scores[legal] - total), np.eye(n)[paths[legal]])
    np.testing.assert_allclose(found, wanted, atol=1e-9)
