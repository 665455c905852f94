import itertools

import numpy as np
import pytest

from margrave._core.contract import Workspace
from margrave.structures.chain.by_loss import ChainByLoss
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from tests.structures.conformance import Conformance, Listing, Summing, check_rescaled_decoding

LABEL_COUNTS = [1, 2, 7, 8, 9, 12, 13, 16, 17, 25, 32, 33, 41]


def random_masks(n_labels, share_allowed):
    rng = np.random.default_rng(n_labels)
    first, last = rng.random((2, n_labels)) < share_allowed
    pairs = rng.random((n_labels, n_labels)) < share_allowed
    safe = rng.integers(n_labels)  # so that every length has a legal output
    first[safe] = pairs[safe, safe] = last[safe] = True
    return first, pairs, last


def list_paths(n_tokens, masks, per_edge):
    first, pairs, last = (mask.tolist() for mask in masks)
    n_labels, numbers = len(first), itertools.count()

    def table(n_rows):
        return [[next(numbers) for _ in range(n_labels)] for _ in range(n_rows)]

    on_token, (on_first, on_last) = table(n_tokens), table(2)
    n_edges = n_tokens - 1
    on_edge = [table(n_labels) for _ in range(n_edges)] if per_edge else [table(n_labels)] * n_edges
    outputs = [] if n_tokens else [((), [])]
    for path in itertools.product(range(n_labels), repeat=n_tokens):
        steps = list(itertools.pairwise(path))
        if path and first[path[0]] and last[path[-1]] and all(pairs[a][b] for a, b in steps):
            parts = [on_first[path[0]], on_last[path[-1]]]
            parts += [on_token[t][label] for t, label in enumerate(path)]
            parts += [on_edge[t][a][b] for t, (a, b) in enumerate(steps)]
            outputs.append((path, parts))
    return Listing(next(numbers), outputs)


@pytest.fixture(
    scope="module",
    params=itertools.product(LABEL_COUNTS, ["free", "masked"], ["shared", "per-edge"]),
    ids=lambda case: "-".join(map(str, case)),
)
def sample(request):
    n_labels, mask, pairs = request.param
    masks = random_masks(n_labels, 1 if mask == "free" else 0.5)
    lengths = [1, 0, 2, *{1: [9], 2: [3, 9], 7: [3, 4]}.get(n_labels, [3] * (n_labels < 20))]
    chain = Chain(
        starts=np.cumsum([0, *lengths]),
        mask=TransitionMask.free(n_labels) if mask == "free" else TransitionMask.allowing(*masks),
        pairs_per_edge=pairs == "per-edge",
    )
    return chain, [list_paths(length, masks, chain.pairs_per_edge) for length in lengths]


class TestChain(Conformance, Summing):
    def test_decoding_under_slack_rescaling(self, sample):
        chain, listings = sample
        costs, sizes = np.array([0, 0.1, 0.3, 0.7]), np.diff(chain.starts) * chain.mask.n_labels
        check_rescaled_decoding(
            (ChainByLoss.of(chain, costs), listings), lambda rng, k: rng.choice(costs, sizes[k])
        )


@pytest.mark.parametrize(
    ("n_tokens", "cost", "message"), [(3, np.pi, "whole multiples"), (9000, 1, "1 has 9000 tokens")]
)
def test_slack_rescaling_says_what_it_cannot_do(n_tokens, cost, message):
    chain = Chain(starts=[0, 1, 1 + n_tokens], mask=TransitionMask.free(2))
    with pytest.raises(ValueError, match=message):
        ChainByLoss.of(chain, np.array([[0, 1], [cost, 0]]))


@pytest.mark.parametrize("per_edge", [False, True])
@pytest.mark.parametrize("n_labels", [*LABEL_COUNTS, 64, 65, 130])
def test_chains_too_long_to_list_match_plain_viterbi(n_labels, per_edge):
    rng, n_tokens = np.random.default_rng(0), 30
    masks = random_masks(n_labels, 0.7)
    shapes = [(n_tokens, n_labels), n_labels, n_labels]
    tokens, first, last = (rng.normal(size=shape) for shape in shapes)
    pairs = rng.normal(size=(n_tokens - 1 if per_edge else 1, n_labels, n_labels))
    work = Workspace()
    work.scores.fill(np.concatenate([tokens, first, last, pairs], axis=None))
    chain = Chain(
        starts=[0, n_tokens], mask=TransitionMask.allowing(*masks), pairs_per_edge=per_edge
    )
    chain.decode(0, work)

    first, pairs, last = map(np.where, masks, (first, pairs, last), [-np.inf] * 3)
    best, paths = first + tokens[0], [[label] for label in range(n_labels)]
    for t in range(1, n_tokens):
        extended = best[:, None] + pairs[t - 1 if per_edge else 0] + tokens[t]
        best = extended.max(axis=0)
        paths = [[*paths[source], label] for label, source in enumerate(extended.argmax(axis=0))]
    assert work.labels.used().tolist() == paths[(best + last).argmax()]


@pytest.mark.parametrize("share_allowed", [1, 0.5])
@pytest.mark.parametrize("n_labels", [33, 64, 70, 130])
def test_pruning_finds_the_best_path_or_says_that_it_did_not(n_labels, share_allowed):
    rng, n_tokens, work, outcomes = np.random.default_rng(0), 12, Workspace(), set()
    masks = random_masks(n_labels, share_allowed)
    chain = Chain(starts=[0, n_tokens], mask=TransitionMask.allowing(*masks))
    first, pairs, last = (np.where(mask, 0, -np.inf) for mask in masks)
    for spread in np.repeat([1, 10, 100], 10):
        own, moving = rng.normal(size=(n_tokens + 2, n_labels)), rng.normal(size=pairs.shape)
        own[:n_tokens] *= spread
        work.scores.fill(np.append(own, moving))
        best = own[0] + own[-2] + first
        for token in range(1, n_tokens):
            best = (best[:, None] + moving + pairs).max(axis=0) + own[token]
        work.labels.fill(np.zeros(n_tokens))
        outcomes.add(chain.decode_pruned(n_tokens, work))
        chain.decode(0, work)
        assert chain.allows(0, work)
        found = work.scores.used()[work.output.ids.used()].sum()
        assert found == pytest.approx((best + own[-1] + last).max())
    assert outcomes == ({True} if share_allowed == 1 else {True, False})
