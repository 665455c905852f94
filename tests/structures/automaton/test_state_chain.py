import itertools
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from margrave._core.contract import Workspace
from margrave.constraints import at_most, count, decode_chain, exactly, forbid, run_length, spans
from margrave.structures.automaton.higher import HigherOrder
from margrave.structures.automaton.runs import share_of_run
from margrave.structures.automaton.states import Automaton
from margrave.structures.automaton.structure import StateChain
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from margrave.structures.outputs import ChainOutputs
from margrave.structures.rules.constrained import Constrained
from margrave.structures.rules.names import ChainNames
from margrave.structures.rules.rulebook import Rulebook
from tests.structures.conformance import Conformance, Listing, Summing, trials

# Each label is one letter, so that a regular expression can judge an output.
PATTERNS = {
    "none": ([], "$^ "),
    "runs": (
        [run_length("a", 2, 3), run_length("b", at_least=3)],
        "(?<!a)a(?!a)|aaaa|(?<!b)bb?(?!b)",
    ),
    "windows": (
        [run_length(["a", "b"], 3, 4, open_ends=True)],
        "(.)(?!\\1)([ab])\\2?(?!\\2).|aaaaa|bbbbb",
    ),
    "forbid": ([forbid("a", ["b", "c"], "a"), forbid("b", "b", "b", "a")], "a[bc]a|bbba"),
}


class World:
    """A chain of states, and its outputs as they follow from the definitions."""

    def __init__(self, n, order, longest, is_tagged, patterns, per_edge, lengths):
        rng, self.names = np.random.default_rng(n + longest), "abcdefghijk"[:n]
        self.first, self.last = rng.random((2, n)) < 0.8
        self.pairs = rng.random((n, n)) < 0.85
        self.first[2] = self.last[2] = self.pairs[2, 2] = True
        self.n, self.longest, self.per_edge = n, longest, per_edge
        self.known = rng.random((n, n)) < 0.7 if order == 2 else None
        self.kinds, self.joined = np.arange(n), np.eye(n, dtype=bool)
        if is_tagged:  # B, I and O
            self.kinds, self.joined = (
                np.array([0, 0, -1]),
                np.array([[0, 1, 0], [0, 1, 0], [0] * 3]),
            )
        self.n_kinds, self.has_ends = self.kinds.max() + 1, longest != 2
        higher = HigherOrder()
        if longest:
            higher = HigherOrder(
                max_segment=longest,
                kinds=self.kinds,
                n_kinds=int(self.n_kinds),
                joined=self.joined.ravel(),
                has_openings=self.has_ends and not is_tagged,
                has_closings=self.has_ends,
                has_spans=True,
            )
        higher = higher.with_contexts(self.known) if order == 2 else higher
        self.higher, (self.rules, self.illegal) = higher, PATTERNS[patterns]
        mask = TransitionMask.allowing(self.first, self.pairs, self.last)
        plain = Chain(starts=np.cumsum([0, *lengths]), mask=mask, pairs_per_edge=per_edge)
        self.free = self.chain = StateChain.over(plain, higher, Automaton.of(mask, higher))
        if self.rules:
            self.chain = self.book([]).patterns.over(self.free)
        self.listings = list(map(self.listing, lengths))

    def book(self, rules):
        return Rulebook([*self.rules, *rules], ChainNames(list(self.names)))

    def is_legal(self, path):
        is_masked = not all(self.pairs[pair] for pair in itertools.pairwise(path))
        is_broken = re.search(self.illegal, "".join(self.names[k] for k in path))
        return self.first[path[0]] and self.last[path[-1]] and not (is_masked or is_broken)

    def listing(self, size):
        n, k, longest, numbers = self.n, self.n_kinds, self.longest, itertools.count()

        def table(*shape):
            return np.array([next(numbers) for _ in range(np.prod(shape))], int).reshape(shape)

        tokens, (first, last) = table(size, n), table(2, n)
        edges = table(max(size - 1, 0), n, n) if self.per_edge else [table(n, n)] * size
        contexts = [] if self.known is None else [*range(n), *map(tuple, np.argwhere(self.known))]
        triples = dict(zip(contexts, table(len(contexts), n), strict=True))
        lengths = table(longest + 1 if longest else 0, k)
        openings = table(size * self.higher.has_openings, k)
        closings, wholes = table(size * self.higher.has_closings, k), table(size, longest, k)
        outputs = [] if size else [((), [])]
        for path in filter(self.is_legal, itertools.product(range(n), repeat=size) if size else ()):
            parts = [first[path[0]], last[path[-1]], *(tokens[t, y] for t, y in enumerate(path))]
            for t in range(1, size):
                parts.append(edges[t - 1][path[t - 1], path[t]])
                if triples:
                    parts.append(
                        triples.get(path[max(t - 2, 0) : t], triples[path[t - 1]])[path[t]]
                    )
            cuts = [0, *(t for t in range(1, size) if not self.joined[path[t - 1], path[t]]), size]
            for begin, end in itertools.pairwise(cuts if longest else ()):
                if (kind := self.kinds[path[begin]]) >= 0:
                    parts.append(lengths[min(end - begin - 1, longest), kind])
                    parts += [openings[begin, kind]] if len(openings) else []
                    parts += [closings[end - 1, kind]] if len(closings) else []
                    parts += (
                        [wholes[end - 1, end - begin - 1, kind]] if end - begin <= longest else []
                    )
            outputs.append((path, parts))
        return Listing(next(numbers), outputs)


@pytest.fixture(
    scope="module",
    params=[
        (3, 2, 0, False, "none", False),
        (10, 2, 0, False, "none", True),
        (3, 1, 1, False, "none", True),
        (3, 1, 3, False, "none", False),
        (3, 1, 3, True, "none", False),
        (3, 2, 2, True, "none", False),
        (3, 1, 0, False, "runs", False),
        (3, 1, 0, False, "windows", False),
        (3, 1, 0, False, "forbid", True),
        (3, 2, 0, False, "runs", False),
        (3, 2, 3, False, "forbid", False),
    ],
    ids=lambda case: "-".join(map(str, case)),
)
def world(request):
    return World(*request.param, [1, 0, 2, 3, *[6] * (request.param[0] == 3)])


@pytest.fixture
def sample(world):
    return world.chain, world.listings


class TestStateChain(Conformance, Summing):
    def test_it_allows_just_the_legal_outputs(self, world):
        work = Workspace()
        for path in itertools.product(range(world.n), repeat=3):
            work.labels.fill(path)
            assert world.chain.allows(3, work) == bool(world.is_legal(path))

    def test_the_n_best(self, world):
        outputs = ChainOutputs(world.chain)
        for example, listing, rng, _ in trials(world.listings):
            outputs.work.scores.fill(scores := rng.normal(size=listing.n_parts))
            found = [output.score for output in outputs.n_best(example, 12)]
            assert_allclose(found, np.sort(listing.matrix @ scores)[::-1][:12], atol=1e-9)

    @pytest.mark.parametrize("scale", [1, 100])
    def test_the_probability_of_a_run(self, world, scale):
        joined = world.joined.astype(np.int64)
        for example, listing, rng, work in trials(world.listings):
            work.scores.fill(scores := scale * rng.normal(size=listing.n_parts))
            world.chain.marginalise_for_runs(example, work)
            shares, paths = softmax(listing.matrix @ scores), np.array(listing.labels, np.int32)
            path, size = paths[shares.argmax()], paths.shape[1]
            for first, end in itertools.combinations(range(size + 1), 2):
                has_run = (paths[:, first:end] == path[first:end]).all(axis=1)
                for cut in {first, end} - {0, size}:
                    has_run &= joined[paths[:, cut - 1], paths[:, cut]] == 0
                found = share_of_run(world.chain, path, first, end, joined.ravel(), work)
                assert found == pytest.approx(shares[has_run].sum(), abs=1e-9)

    @pytest.mark.parametrize("inference", ["exact", "ilp"])
    def test_a_rule_that_no_counter_can_hold(self, world, inference):
        ruled = Constrained.of(world.free, world.book([count("a") >= count("b")]), inference)
        rng, work = np.random.default_rng(0), Workspace()
        for example, listing in enumerate(world.listings):
            work.scores.fill(scores := rng.normal(size=listing.n_parts))
            ruled.decode(example, work)
            is_legal = [path.count(0) >= path.count(1) for path in listing.labels]
            totals = np.where(is_legal, listing.matrix @ scores, -np.inf)
            found = totals[listing.row_of[tuple(work.labels.used())]]
            assert (found, work.quality) == (pytest.approx(totals.max()), 0)

    def test_rules_that_count(self, world):
        rules = [at_most(2, spans("a")), (count("c") <= 1).soft(0.7), (count("b") >= 2).soft(0.4)]
        ruled = Constrained.of(world.free, world.book(rules))
        for example, listing, rng, work in trials(world.listings):
            work.scores.fill(scores := rng.normal(size=listing.n_parts))
            ruled.decode(example, work)
            texts = ["".join(world.names[k] for k in path) for path in listing.labels]
            totals = listing.matrix @ scores - [
                0.7 * max(text.count("c") - 1, 0)
                + 0.4 * max(2 - text.count("b"), 0)
                + (np.inf if len(re.findall("a+", text)) > 2 else 0)
                for text in texts
            ]
            found = totals[listing.row_of[tuple(work.labels.used())]]
            assert (found, work.quality) == (pytest.approx(totals.max()), 0)


def test_a_sum_stays_exact_where_only_an_unlikely_run_is_legal():
    size, names = 40, ChainNames(["a", "b"])
    plain = Chain(starts=np.array([0, size]), mask=TransitionMask.free(2))
    chain = Rulebook([run_length("a", at_least=size)], names).patterns.over(plain)
    scores = np.append(np.tile([-20.0, 0.0], size), np.zeros(8))
    scores[2 * size - 1] = -np.inf  # which leaves only the run
    (work := Workspace()).scores.fill(scores)
    assert chain.marginalise(0, work) == pytest.approx(logsumexp([-20.0 * size]))
    assert_allclose(work.marginals.used()[: 2 * size], np.tile([1, 0], size), atol=1e-9)


def test_a_long_chain_obeys_its_runs():
    scores = np.random.default_rng(0).normal(size=(5000, 2))
    answer = decode_chain(scores, "run_length([0, 1], at_least=10, at_most=40)")
    lengths = [len(list(run)) for _, run in itertools.groupby(answer.labels)]
    assert (answer.quality, min(lengths)) == ("exact", 10)
    assert max(lengths) <= 40
    best = np.full((5001, 2), -np.inf)  # by whole runs, ending with each label
    best[0], sums = 0, np.vstack([[0, 0], scores.cumsum(axis=0)])
    for end in range(10, 5001):
        begins = slice(max(end - 40, 0), end - 9)
        best[end] = (best[begins, ::-1] - sums[begins]).max(axis=0) + sums[end]
    assert answer.score == pytest.approx(best[-1].max())


def test_a_bound_that_no_sequence_can_reach_takes_no_states():
    plain = Chain(starts=np.array([0, 100]), mask=TransitionMask.free(2))
    book = Rulebook([run_length(0, 3, 10**9)], ChainNames([0, 1]))
    assert len(book.patterns.over(plain).automaton.labels) == 3 + 1
    assert decode_chain(np.eye(2)[[0] * 8], "run_length(0, 10000000, None)").labels == [1] * 8


def test_a_run_length_bounds_the_spans_of_a_type():
    labels, scores = ["O", "B-PER", "I-PER"], [[0, 5, 0], [0, 1, 5], [0, 1, 5], [0, 1, 5]]
    answer = decode_chain(scores, run_length("PER", at_most=2), labels=labels, tag_scheme="IOB2")
    assert answer.labels == ["B-PER", "I-PER", "B-PER", "I-PER"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: run_length("a", 3).soft(1), "cannot be soft"),
        (lambda: run_length("a", 3).only_in(1), "holds for all examples"),
        (lambda: ~forbid("a", "b", "a"), "cannot be combined"),
        (lambda: run_length("a", 3, 2), "at_most must be"),
        (lambda: decode_chain(np.eye(2), run_length(5, 2)), r"run_length\(5, at_least=2\): there"),
        (
            lambda: decode_chain(np.zeros((9000, 2000)), run_length(0, at_most=8999)),
            "lower order or",
        ),
        (lambda: decode_chain(np.eye(2), run_length([0, 1], 3)), r"meet the rule run_length\(\[0"),
        (
            lambda: decode_chain(np.eye(2), [run_length(0, 2), exactly(1, 0)]),
            r"run_length\(0, at_least=2\) together with exactly",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
