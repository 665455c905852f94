"""What every structure must do, judged by listing all of its legal outputs.

A structure's tests subclass `Conformance` and give it a ``sample`` fixture.
"""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from margrave._core.blocks import LABELS, first_parts
from margrave._core.contract import EXACT, Features, Loss, Workspace
from margrave._core.oracles.parts import PartsOracle
from margrave._core.weights import Weights
from margrave.structures.factors import Factors, FactorStructure

N_TRIALS = 6


class Listing:
    """An example's legal outputs, as pairs of labels and parts, found without the structure."""

    def __init__(self, n_parts, outputs):
        self.n_parts = n_parts
        self.labels, parts = zip(*outputs, strict=True)
        self.row_of = {tuple(labels): row for row, labels in enumerate(self.labels)}
        ids = np.array([part for listed in parts for part in listed], np.int64)
        starts = np.cumsum([0, *map(len, parts)])
        self.matrix = scipy.sparse.csr_array(
            (np.ones(len(ids)), ids, starts), (len(parts), n_parts)
        )

    def amounts(self, labels):
        labels = tuple(map(int, labels))
        assert labels in self.row_of, f"{labels} is not a legal output"
        return self.matrix[[self.row_of[labels]]].toarray()[0]

    def holds(self, amounts):
        squares = self.matrix.multiply(self.matrix).sum(axis=1)
        return (squares - 2 * self.matrix @ amounts + amounts @ amounts == 0).any()

    def draw(self, rng):
        return self.labels[rng.integers(len(self.labels))]


class GivenScores(Features):
    def score(self, example, weights, work):
        work.scores.fill(self.scores)


class GivenCosts(Loss):
    def price(self, example, work):
        work.costs.fill(self.costs)


def as_amounts(parts, n_parts):
    return np.bincount(parts.ids.used(), parts.amounts.used(), n_parts)


def trials(listings):
    """Yield every example several times, with one workspace, so that leftovers would show."""
    rng, work = np.random.default_rng(0), Workspace()
    for _ in range(N_TRIALS):
        for example in rng.permutation(len(listings)):
            yield int(example), listings[example], rng, work


def check_decoding(sample, draw_scores):
    structure, listings = sample
    for example, listing, rng, work in trials(listings):
        scores = draw_scores(rng, listing.n_parts)
        work.scores.fill(scores)
        work.scores.data[len(scores) :] = rng.choice([np.nan, np.inf])  # must not be used
        structure.decode(example, work)
        amounts = listing.amounts(work.labels.used())
        assert_allclose(amounts @ scores, (listing.matrix @ scores).max(), rtol=1e-12)
        assert_array_equal(as_amounts(work.output, listing.n_parts), amounts)
        assert_array_equal(work.scores.used(), scores, "decode changed the scores")
        assert work.quality == EXACT


def check_search(sample, loss_scale):
    structure, listings = sample
    features, loss = GivenScores(n_weights=1, largest_value=1.0), GivenCosts()
    for example, listing, rng, work in trials(listings):
        truths = [other.draw(rng) for other in listings]
        truth = listing.amounts(truths[example])
        features.scores = rng.normal(size=listing.n_parts)
        loss.costs = rng.uniform(0, 3, listing.n_parts) * (truth == 0)
        oracle = PartsOracle.of(features, structure, loss, np.concatenate(truths))
        oracle.find(example, Weights.zeros(1), loss_scale, work)

        found = truth - as_amounts(work.difference, listing.n_parts)
        assert listing.holds(found), "the answer is not a legal output"
        augmented = features.scores + loss_scale * loss.costs
        assert_allclose(found @ augmented, (listing.matrix @ augmented).max(), atol=1e-9)
        assert work.difference.ids.size == np.count_nonzero(truth - found)
        assert_allclose(work.loss, found @ loss.costs, atol=1e-9)
        assert_allclose(work.margin, (truth - found) @ features.scores, atol=1e-9)


def check_rescaled_decoding(sample, draw_costs):
    """``draw_costs(rng, example)`` gives the costs of an example's leading parts."""
    structure, listings = sample
    for example, listing, rng, work in trials(listings):
        scores, costs = rng.normal(size=listing.n_parts), draw_costs(rng, example)
        threshold = rng.normal(scale=3)
        work.scores.fill(scores)
        work.scores.data[len(scores) :] = rng.choice([np.nan, np.inf])  # must not be used
        work.costs.fill(costs)
        structure.decode_rescaled(example, threshold, work)
        amounts = listing.amounts(work.labels.used())
        values = (listing.matrix[:, : len(costs)] @ costs) * (listing.matrix @ scores - threshold)
        found = (amounts[: len(costs)] @ costs) * (amounts @ scores - threshold)
        assert_allclose(found, values.max(), atol=1e-9)
        assert_array_equal(as_amounts(work.output, listing.n_parts), amounts)
        assert_array_equal(work.scores.used(), scores, "decode_rescaled changed the scores")


def check_marginals(sample, scale, share_impossible=0.0):
    structure, listings = sample
    for example, listing, rng, work in trials(listings):
        scores = scale * rng.normal(size=listing.n_parts)
        is_spared = listing.amounts(listing.draw(rng)) > 0
        scores[(rng.random(listing.n_parts) < share_impossible) & ~is_spared] = -np.inf
        work.scores.fill(scores)
        work.scores.data[len(scores) :] = rng.choice([np.nan, np.inf])  # must not be used
        log_sum, totals = structure.marginalise(example, work), listing.matrix @ scores
        assert_allclose(log_sum, logsumexp(totals), rtol=1e-10, atol=1e-10)
        assert_allclose(work.marginals.used(), softmax(totals) @ listing.matrix, atol=1e-9)
        assert_array_equal(work.scores.used(), scores, "marginalise changed the scores")


class Summing:
    """For structures with marginals; the fixture ``summable`` is like ``sample``."""

    @pytest.fixture
    def summable(self, sample):
        return sample

    @pytest.mark.parametrize("scale", [0, 2, 40, 3000])
    def test_marginals(self, summable, scale):
        check_marginals(summable, scale)

    def test_marginals_with_impossible_parts(self, summable):
        check_marginals(summable, 2, share_impossible=0.3)


class Conformance:
    """The fixture ``sample`` returns a structure, and a `Listing` for each of its examples."""

    def test_blocks_cover_the_parts(self, sample):
        structure, listings = sample
        sizes = [block.sizes(np.arange(len(listings))) for block in structure.blocks().values()]
        assert np.sum(sizes, axis=0).tolist() == [listing.n_parts for listing in listings]

    def test_blocks_say_where_the_parts_lie(self, sample):
        structure, listings = sample
        blocks = structure.blocks()
        firsts = first_parts(blocks, np.arange(len(listings)))
        for example, listing, rng, _ in trials(listings):
            if LABELS in blocks:
                labels, block = listing.draw(rng), blocks[LABELS]
                rows = np.arange(*block.starts[example : example + 2])
                starts = rows * block.width if block.shape else block.part_starts[rows]
                chosen = np.zeros(block.sizes(np.array([example]))[0])
                chosen[starts - starts[:1].sum() + np.array(labels, int)] = 1
                found = listing.amounts(labels)[firsts[LABELS][example] :][: len(chosen)]
                assert_array_equal(found, chosen)
            if isinstance(structure, FactorStructure):
                structure.describe(example, factors := Factors())
                groups = np.split(factors.parts.used(), factors.groups.used()[1:-1])
                for name, parts in zip(blocks, groups, strict=structure.is_pairwise()):
                    step = 0 if blocks[name].starts is None else blocks[name].width
                    assert_array_equal(parts, firsts[name][example] + step * np.arange(len(parts)))

    def test_decode_finds_the_best_output(self, sample):
        check_decoding(sample, lambda rng, size: rng.normal(size=size))

    def test_decode_breaks_ties_consistently(self, sample):
        check_decoding(sample, lambda rng, size: rng.integers(-1, 2, size).astype(float))

    def test_decode_gives_a_legal_output_when_all_tie(self, sample):
        check_decoding(sample, lambda rng, size: np.zeros(size))

    def test_no_finite_score_outweighs_a_rule(self, sample):
        check_decoding(sample, lambda rng, size: rng.normal(size=size) * 1e200)

    def test_encode_lists_the_parts(self, sample):
        structure, listings = sample
        for example, listing, rng, work in trials(listings):
            labels = listing.draw(rng)
            work.labels.fill(labels)
            structure.encode(example, work)
            assert_array_equal(as_amounts(work.output, listing.n_parts), listing.amounts(labels))

    def test_plain_search(self, sample):
        check_search(sample, loss_scale=0.0)

    def test_loss_augmented_search(self, sample):
        check_search(sample, loss_scale=1.0)

    def test_search_with_a_scaled_loss(self, sample):
        check_search(sample, loss_scale=0.3)
