"""Inference under rules, against enumeration."""

import re
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

from margrave._core.contract import EXACT, HEURISTIC, RELAXED, Workspace
from margrave.constraints import at_least, at_most, count, exactly, fix, forbid, has, spans
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from margrave.structures.graph.structure import Edges, Graph, Nodes
from margrave.structures.rules.constrained import Constrained
from margrave.structures.rules.names import ChainNames, Names
from margrave.structures.rules.rulebook import Rulebook
from tests.structures.conformance import Conformance, Listing, as_amounts
from tests.structures.graphs import complete
from tests.structures.rules.worlds import WORLDS, breaches, n_runs, world_named

HARD, LEARNED = np.inf, None


class Trial(NamedTuple):
    structure: Constrained
    example: int
    listing: Listing
    scores: np.ndarray
    scaled: np.ndarray  # the scores under their temperatures
    values: np.ndarray  # of each listed output
    learned: np.ndarray  # outputs × learned rules: the breaches
    bonuses: np.ndarray


def make_trial(name, chosen, inference, rng):
    """Take triples of a rule, its penalty, and the one example that it is for, or None."""
    world = world_named(name)
    example = int(rng.integers(len(world.listings)))
    listing, rules, learned = world.listings[example], [], []
    bonuses = np.zeros(len(listing.labels))
    for rule, penalty, only in chosen:
        breach = breaches(name, example, rule) * (only in (None, example))
        if penalty is LEARNED:
            learned.append(breach)
        else:
            bonuses[breach > 0] -= penalty * breach[breach > 0]
        rule = rule if penalty == HARD else rule.soft(penalty)
        rules.append(rule if only is None else rule.only_in(only + 3))
    learned = np.reshape(learned, (-1, len(bonuses))).T
    scales = rng.uniform(0.3, 3, len(world.names.widths)) if rng.random() < 0.5 else np.zeros(0)
    scores = rng.normal(size=listing.n_parts + learned.shape[1])
    scores = scores.round() if rng.random() < 0.3 else scores  # for ties
    scaled = scores.copy()
    scaled[: listing.n_parts] *= scales[world.groups[example]] if len(scales) else 1
    own, rewards = np.split(scaled, [listing.n_parts])
    values = listing.matrix @ own + learned @ rewards + bonuses
    structure = world.under(rules, inference, scales=scales, first_example=3)
    return Trial(structure, example, listing, scores, scaled, values, learned, bonuses)


def mixtures(name, inference, n_trials):
    rng, world = np.random.default_rng(0), world_named(name)
    for _ in range(n_trials):
        chosen = []
        for rule in rng.choice(list(world.meanings), rng.integers(2, 6), replace=False):
            penalty = rng.choice([HARD, HARD, LEARNED, 0, 0.4, 2.5])
            is_shared = penalty is LEARNED or rng.random() < 0.7
            only = None if is_shared else int(rng.integers(len(world.listings)))
            chosen.append((rule, penalty, only))
        yield make_trial(name, chosen, inference, rng)


def check(trial, work):
    """Check that an answer is what it says it is, and return its quality."""
    work.scores.fill(trial.scores)
    work.scores.data[len(trial.scores) :] = np.nan  # must not be used
    work.quality, best, rules = EXACT, trial.values.max(), trial.structure.book.rules
    try:
        trial.structure.decode(trial.example, work)
    except ValueError as error:
        if best == -np.inf and f"example {trial.example + 3}: no output can meet" in str(error):
            return EXACT
        raise
    assert work.scores.used().tolist() == trial.scores.tolist()
    amounts = as_amounts(work.output, len(trial.scores))
    if work.quality == RELAXED:
        assert amounts @ trial.scaled + work.bonus >= best - 1e-6, rules
        assert (work.labels.used() == -1).all()
        return RELAXED
    row = trial.listing.row_of[tuple(work.labels.used())]
    assert trial.values[row] > -np.inf, rules
    assert work.quality == HEURISTIC or trial.values[row] == pytest.approx(best), rules
    assert_allclose(amounts, [*trial.listing.amounts(work.labels.used()), *trial.learned[row]])
    assert work.bonus == pytest.approx(trial.bonuses[row]), rules
    return work.quality


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.parametrize("penalty", [HARD, 0.7, LEARNED], ids=["hard", "given", "learned"])
@pytest.mark.parametrize(("inference", "n_trials"), [("exact", 4), ("ilp", 1)])
def test_each_rule_alone(name, penalty, inference, n_trials):
    rng, work = np.random.default_rng(0), Workspace()
    for rule in list(world_named(name).meanings) * n_trials:
        assert check(make_trial(name, [(rule, penalty, None)], inference, rng), work) == EXACT


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.parametrize(
    ("inference", "n_trials", "other"),
    [
        ("auto", 20, EXACT),
        ("exact", 40, EXACT),
        ("ilp", 20, EXACT),
        ("fast", 100, HEURISTIC),
        ("lp", 30, RELAXED),
    ],
)
def test_rules_together(name, inference, n_trials, other):
    work = Workspace()
    assert {check(trial, work) for trial in mixtures(name, inference, n_trials)} == {EXACT, other}


@pytest.mark.parametrize("name", WORLDS)
def test_labels_that_break_a_hard_rule_are_found(name):
    rng, world = np.random.default_rng(0), world_named(name)
    for rule in list(world.meanings) * 3:
        rows = [rng.integers(len(listing.labels)) for listing in world.listings]
        labels = [y for k, row in enumerate(rows) for y in world.listings[k].labels[row]]
        found = world.under([rule.soft(1), rule]).first_breaches(np.array(labels, np.int32))
        assert found == [
            rule if breaches(name, k, rule)[row] else None for k, row in enumerate(rows)
        ]


class TestUnderHardRules(Conformance):
    @pytest.fixture(params=["chain", "graph", "rows", "relations"])
    def name(self, request):
        return request.param

    @pytest.fixture(params=["exact", "ilp"])
    def sample(self, request, name):
        world = world_named(name)
        rules = [rule for rule in world.meanings if re.match(r"at_most\(1|excl|arg", str(rule))]
        listings = []
        for example, listing in enumerate(world.listings):
            is_legal = sum(breaches(name, example, rule) for rule in rules) == 0
            labels = [listing.labels[row] for row in np.flatnonzero(is_legal)]
            parts = [
                np.repeat(range(listing.n_parts), listing.amounts(y).astype(int)) for y in labels
            ]
            listings.append(Listing(listing.n_parts, zip(labels, parts, strict=True)))
        return world.under(rules, request.param), listings


def decode(structure, scores, example=0):
    work = Workspace()
    work.scores.fill(scores)
    structure.decode(example, work)
    return work


def long_chain(rules, inference, labels="abcd", n_tokens=30):
    chain = Chain(starts=[0, n_tokens], mask=TransitionMask.free(len(labels)))
    book = Rulebook(rules, ChainNames(list(labels)))
    scores = np.random.default_rng(0).normal(size=(n_tokens + 2 + len(labels)) * len(labels))
    return Constrained.of(chain, book, inference), scores


@pytest.mark.parametrize(
    ("rules", "rewards"),
    [
        ([at_least(20, "a")], []),
        ([exactly(2, spans("a")), exactly(3, "b"), at_most(1, spans("c")).soft(0.8)], []),
        ([(has("a") & has("b") & has("c")).soft(), at_least(12, "d").soft(0.5)], [6]),
        ([exactly(5, "a").soft(), at_most(2, spans("b")).soft()], [0.4, -0.6]),
    ],
    ids=str,
)
def test_counters_prove_the_best_of_a_long_chain_without_highs(rules, rewards):
    (counting, scores), (highs, _) = long_chain(rules, "fast"), long_chain(rules, "ilp")
    counted, solved = (decode(each, [*scores, *rewards]) for each in (counting, highs))
    assert counted.quality == EXACT
    assert counted.labels.used().tolist() == solved.labels.used().tolist()


def test_rules_beyond_the_cap_on_states_still_hold():
    labels = "abcdefghijklmn"
    rules = [at_most(1, spans(label)) for label in labels]
    (searched, scores), (highs, _) = (
        long_chain(rules, way, labels, 14) for way in ("exact", "ilp")
    )
    scores[-(len(labels) ** 2) :: len(labels) + 1] -= 3  # so that runs break up
    found, solved = (decode(each, scores).labels.used().tolist() for each in (searched, highs))
    assert max(n_runs(found, label) for label in found) == 1
    assert found == solved


@pytest.mark.parametrize("inference", ["exact", "ilp"])
@pytest.mark.parametrize("n_tokens", [6, 9])
def test_no_rule_is_broken_within_a_tolerance(inference, n_tokens):
    rule = 0.999999 * count("a") - count("b") >= 0
    structure, scores = long_chain([rule, has("b")], inference, "abc", n_tokens)
    scores[1 : 3 * n_tokens : 3] += 5
    labels = decode(structure, scores).labels.used().tolist()
    assert labels.count(0) > labels.count(1) > 0


def frustrated(inference, seconds):
    """Return a dense graph that no solver finishes soon."""
    n_nodes, ends = complete(60)
    edges = Edges(np.array([len(ends)]), np.array(ends), 9, False)
    graph = Graph.of([Nodes(np.array([n_nodes]), 3)], [edges])
    scores = np.random.default_rng(0).normal(size=3 * n_nodes + 9 * len(ends))
    book = Rulebook([fix(0, "b"), has("a")], Names("abc"))
    return Constrained.of(graph, book, inference, seconds), scores


def test_a_time_limit_gives_a_legal_answer_marked_inexact():
    work = decode(*frustrated("exact", 0.01))
    assert work.quality == HEURISTIC
    assert work.labels.used()[0] == 1
    assert 0 in work.labels.used()


@pytest.mark.parametrize("inference", ["ilp", "lp"])
def test_a_time_limit_that_leaves_no_answer_is_an_error(inference):
    with pytest.raises(ValueError, match=r"example 0: no legal output .* raise time_limit"):
        decode(*frustrated(inference, 1e-6))


@pytest.mark.parametrize("inference", ["fast", "exact", "ilp", "lp"])
def test_only_the_rules_that_clash_are_named(inference):
    rules = [at_most(3, "c"), fix(0, "a"), has("c").soft(1), forbid("a", "b"), fix(1, "b")]
    world = world_named("chain")
    with pytest.raises(ValueError, match="example 3: no output can meet") as raised:
        decode(world.under(rules, inference), np.zeros(world.listings[3].n_parts), 3)
    assert [str(rule) in str(raised.value) for rule in rules] == [False, True, False, True, True]


@pytest.mark.parametrize("inference", ["exact", "ilp"])
def test_a_rule_that_clashes_with_an_impossible_label_is_named(inference):
    structure, scores = long_chain([has("a"), fix(0, "b")], inference, n_tokens=3)
    scores[1] = -np.inf
    with pytest.raises(ValueError, match=re.escape("meet the rule fix(0, 'b')")):
        decode(structure, scores)


@pytest.mark.parametrize(
    ("name", "rule", "message"),
    [
        ("tags", has("B-Z"), "there is no label 'B-Z'; did you mean 'B-"),
        ("tags", has(spans("Place")), "there is no label 'Place'"),
        ("graph", has("6"), "there is no label '6'"),
        ("graph", has(spans(7)), "a graph has no spans"),
        ("rows", forbid("a", "b"), "a multilabel row has no transitions"),
        ("relations", has("live"), "there is no label 'live'; did you mean 'lives'?"),
        ("chain", np.pi * count("a") <= 1, "its numbers need more than six digits"),
    ],
    ids=str,
)
def test_a_rule_that_does_not_fit_is_named(name, rule, message):
    with pytest.raises(ValueError, match=re.escape(f"rule {rule}: {message}")):
        world_named(name).under([rule])


def test_it_needs_the_gil_once_it_has_called_highs():
    structure, scores = frustrated("exact", 0.01)
    assert not structure.needs_gil()
    decode(structure, scores)
    assert structure.needs_gil()
