"""The kernels for hundreds of labels, and in float32, against plain recursions in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from margrave._core.contract import Workspace
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain

N_TOKENS = 7


def draw(rng, n_labels, positive, is_masked, is_whole):
    """Return a chain, a workspace with its scores, and the masked scores of tokens and of pairs."""

    def numbers(*shape):
        values = 2 * rng.normal(size=shape)
        return values.round() if is_whole else values  # whole numbers tie often

    tokens, (first, last) = numbers(N_TOKENS, n_labels), numbers(2, n_labels)
    chances, sizes = rng.random((n_labels, n_labels)), abs(numbers(n_labels, n_labels))
    pairs = sizes * (chances < positive) - 3 * sizes * (chances > 0.5)
    # Some labels follow nearly all others, some half of them, and some very few.
    allowed = rng.random(pairs.shape) < rng.choice([0.99, 0.5, 0.02], n_labels) + (not is_masked)
    ends = rng.random((2, n_labels)) < 0.8 + (not is_masked)
    mask, work = TransitionMask.allowing(ends[0], allowed, ends[1]), Workspace()
    work.scores.fill(np.concatenate([tokens, first, last, pairs], None))
    tokens[[0, -1]] += np.where(ends, [first, last], -np.inf)
    chain = Chain(starts=np.array([0, N_TOKENS]), mask=mask)
    return chain, work, tokens, np.where(allowed, pairs, -np.inf)


def forward(tokens, pairs, join):
    rows = [tokens[0]]
    for own in tokens[1:]:
        rows.append(join(rows[-1][:, None] + pairs, axis=0) + own)
    return np.array(rows)


def best_path(tokens, pairs):
    *rows, final = forward(tokens, pairs, np.max)
    labels = [final.argmax()]
    for row in reversed(rows):
        labels.insert(0, (row + pairs[:, labels[0]]).argmax())
    return labels


@pytest.mark.parametrize("is_whole", [False, True])
@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize(("n_labels", "positive"), [(128, 0), (131, 0.02), (200, 0.1), (130, 0.4)])
def test_lists_give_the_best_path_and_of_equals_the_first(n_labels, positive, is_masked, is_whole):
    rng = np.random.default_rng(n_labels)
    for _ in range(30):
        chain, work, tokens, pairs = draw(rng, n_labels, positive, is_masked, is_whole)
        chain.decode(0, work)
        assert work.labels.used().tolist() == best_path(tokens, pairs)
    if not is_whole:  # which rounds some of the positive pairs to 0
        assert chain.decode_sparse(N_TOKENS, work) == (positive < 0.125)


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("n_labels", [5, 9, 12, 13, 22, 32])
def test_float32_decodes_whole_numbers_exactly(n_labels, is_masked):
    rng = np.random.default_rng(n_labels)
    for _ in range(30):
        chain, work, tokens, pairs = draw(rng, n_labels, 0.4, is_masked, is_whole=True)
        work.may_round = True
        chain.decode(0, work)
        if forward(tokens, pairs, np.max)[-1].max() > -np.inf:
            assert work.labels.used().tolist() == best_path(tokens, pairs)


def test_only_a_step_may_round():
    work, free = Workspace(), TransitionMask.free(13)  # fewer labels are never rounded
    work.scores.fill([1, 1 + 1e-12, *[0] * (11 + 15 * 13)])
    for work.may_round, expected in (False, 1), (True, 0):
        Chain(starts=np.array([0, 1]), mask=free).decode(0, work)
        assert work.labels.used().tolist() == [expected]


@pytest.mark.parametrize("way", ["marginalise", "marginalise_labels"])
@pytest.mark.parametrize("n_labels", [1, 8, 9, 12, 13, 128, 131])
def test_the_marginals_of_labels(n_labels, way):
    chain, work, tokens, pairs = draw(np.random.default_rng(0), n_labels, 0.1, True, False)
    before, after = forward(tokens, pairs, logsumexp), forward(tokens[::-1], pairs.T, logsumexp)
    log_sum = logsumexp(before[-1])
    expected = np.exp(before + after[::-1] - np.nan_to_num(tokens, neginf=0) - log_sum)
    assert getattr(chain, way)(0, work) == pytest.approx(log_sum)
    assert_allclose(work.marginals.used()[: tokens.size], expected.ravel(), atol=1e-12)


def test_a_huge_penalty_on_every_path_is_not_rounded():
    work = Workspace(may_round=True)
    work.scores.fill([*[-1e9] * 13, 0, 1, *[0] * (11 + 15 * 13)])
    Chain(starts=np.array([0, 2]), mask=TransitionMask.free(13)).decode(0, work)
    assert work.labels.used().tolist() == [0, 1]


@pytest.mark.parametrize("scale", [1, 30, 100, 1000])
@pytest.mark.parametrize("n_labels", [1, 3, 8, 9, 12, 13])
def test_the_log_sum_alone_is_exact_at_any_scale(n_labels, scale):
    rng = np.random.default_rng(n_labels)
    for is_masked in [False, True] * 40:
        chain, work, tokens, pairs = draw(rng, n_labels, 0.3, is_masked, False)
        work.scores.used()[:] *= scale
        expected = logsumexp(forward(scale * tokens, scale * pairs, logsumexp)[-1])
        assert chain.log_partition(0, work) == pytest.approx(expected, rel=1e-12)
