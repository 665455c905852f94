"""Answers that are called exact, under numbers that strain HiGHS; and searches under pressure."""

import itertools
import operator
import threading

import highspy
import numpy as np
import pytest

from margrave._core.pulse import stopping_when
from margrave.constraints import at, at_most, count, decode_chain, has, implies, spans
from margrave.structures.rules import highs
from tests.structures.rules.test_constrained import decode, frustrated
from tests.structures.rules.worlds import n_runs, n_spans

LABELS = list("ABC")
PATHS = np.array(list(itertools.product(range(3), repeat=6)))
COUNTS = (PATHS[:, :, None] == range(3)).sum(axis=1)
RELATIONS = operator.le, operator.ge, operator.eq, operator.ne, operator.lt, operator.gt


def random_rule(rng, penalties):
    """Return a rule with five decimals, and what it takes from each path."""
    whole = rng.integers(-999_999, 10**6, 3)
    totals, relation = COUNTS @ whole, rng.choice(RELATIONS)
    limit = rng.choice(totals) + rng.choice([-1, 0, 0, 1, 12_345])  # on a knife's edge
    rule = relation(
        sum(k / 1e5 * count(y) for k, y in zip(whole, LABELS, strict=True)), limit / 1e5
    )
    breach = 1.0 * ~relation(totals, limit)
    if rng.random() < 0.4:
        rule, breach = rule | has(at(4, "A")), breach * (PATHS[:, 4] != 0)
    elif relation in RELATIONS[:3]:
        breach *= abs(totals - limit) / 1e5
    if (penalty := rng.choice(penalties)) == np.inf:
        return rule, np.where(breach > 0, np.inf, 0)
    return rule.soft(penalty), penalty * breach


def check_random_rules(seed, penalties, inference):
    rng = np.random.default_rng(seed)
    scores, pairs = rng.normal(size=(6, 3)).round(2), rng.normal(size=(3, 3)).round(2)
    rules, fines = zip(
        *(random_rule(rng, penalties) for _ in range(rng.integers(1, 4))), strict=True
    )
    values = scores[range(6), PATHS].sum(axis=1) + pairs[PATHS[:, :-1], PATHS[:, 1:]].sum(axis=1)
    values -= sum(fines)
    try:
        answer = decode_chain(scores, rules, labels=LABELS, transitions=pairs, inference=inference)
    except ValueError as error:
        if values.max() == -np.inf and "no output can meet" in str(error):
            return "exact"
        raise
    own = values[np.ravel_multi_index([LABELS.index(y) for y in answer.labels], [3] * 6)]
    best = pytest.approx(values.max(), rel=1e-12, abs=1e-7)
    assert answer.score == pytest.approx(own, rel=1e-12, abs=1e-7), rules
    assert own == best or answer.quality != "exact", rules
    assert answer.bound is None or answer.bound > values.max() or answer.bound == best, rules
    return answer.quality


@pytest.mark.parametrize("penalties", [[np.inf, 0.5, 2.02], [1e9], [np.inf, 1.5, 3e4, 1e9, 2.7e11]])
@pytest.mark.parametrize("inference", ["ilp", "exact", "fast", "lp"])
def test_real_coefficients_and_huge_penalties(penalties, inference):
    qualities = {check_random_rules(seed, penalties, inference) for seed in range(20)}
    assert qualities == {"exact"} or inference in ("fast", "lp")


def test_a_large_coefficient_buys_no_false_indicator():
    rng, (a, b, c) = np.random.default_rng(0), map(count, LABELS)
    scores, pairs = rng.normal(size=(6, 3)).round(2), rng.normal(size=(3, 3)).round(2)
    rules = [
        (6.09977 * a + 9.61669 * b - 2.40954 * c != 26.61384).soft(2.02),
        (3.76893 * a + 4.08001 * b - 2.22157 * c <= 11.25474) | has(at(4, "A")),
    ]
    answer = decode_chain(scores, rules, labels=LABELS, transitions=pairs, inference="ilp")
    assert (answer.score, answer.quality) == (pytest.approx(3.92), "exact")


def test_an_answer_below_the_solvers_bound_is_not_exact(monkeypatch):
    def boastful(*arguments, honest=highs.maximise):
        values, bound = honest(*arguments)
        return highs.Solution(values, bound + 1e-4)

    monkeypatch.setattr(highs, "maximise", boastful)
    assert decode_chain(np.eye(3), has(0), inference="ilp").quality == "heuristic"


@pytest.mark.parametrize(
    ("status", "error", "message"),
    [("kMemoryLimit", MemoryError, "out of memory"), ("kModelError", ValueError, "model error")],
)
def test_a_failure_of_highs_is_named(monkeypatch, status, error, message):
    failure = getattr(highspy.HighsModelStatus, status)
    monkeypatch.setattr(highspy.Highs, "getModelStatus", lambda solver: failure)
    with pytest.raises(error, match=message):
        decode_chain(np.eye(3), has(0), inference="ilp")


def test_highs_prints_nothing(capfd):
    for seed in range(10):
        check_random_rules(seed, [2.02], "ilp")
    assert capfd.readouterr().out == ""


def test_highs_stops_when_its_caller_does():
    def running():
        return [each for each in threading.enumerate() if each.name.startswith("margrave-highs")]

    for thread in running():
        thread.join()
    with stopping_when(running):
        decode(*frustrated("ilp", None))
        pytest.fail("it ran to the end")
    for thread in running():
        thread.join()


@pytest.fixture
def no_highs(monkeypatch):
    monkeypatch.delattr(highs, "maximise")


def test_a_count_too_large_for_counters_is_priced(no_highs):
    tags = ["O", *(f"{prefix}-{kind}" for kind in ["NP", *"abcdefghij"] for prefix in "BI")]
    scores = np.random.default_rng(0).normal(size=(1000, 23))
    scores[:, 1] += 2
    answer = decode_chain(
        scores, at_most(200, spans("NP")), labels=tags, tag_scheme="IOB2", inference="fast"
    )
    assert n_spans(answer.labels, "NP") == 200


def test_a_priced_answer_that_is_called_exact_is_the_best(no_highs):
    logits = np.random.default_rng(0).normal(size=5000) + 1
    answer = decode_chain(np.outer(logits, [0, 1]), at_most(2000, 1), inference="fast")
    assert answer.quality == "exact"
    assert answer.score == pytest.approx(np.sort(logits)[-2000:].sum())


@pytest.mark.parametrize("seed", range(5))
def test_many_rules_that_are_all_broken_need_no_highs(no_highs, seed):
    scores = np.random.default_rng(seed).normal(size=(60, 29))
    scores[range(60), np.arange(60) % 12] += 4
    rules = [at_most(1, spans(label)) for label in range(29)]
    labels = decode_chain(scores, rules, inference="fast").labels
    assert max(n_runs(labels, label) for label in labels) == 1


def test_a_rule_for_each_position_needs_no_highs(no_highs):
    scores = np.random.default_rng(0).normal(size=(1001, 3))
    rules = [implies(at(k, 0), at(k + 1, 1)) for k in range(1000)]
    labels = decode_chain(scores, rules, inference="fast").labels
    assert {after for label, after in itertools.pairwise(labels) if label == 0} <= {1}
