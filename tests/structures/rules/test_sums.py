"""Sums under rules, against enumeration and closed forms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logsumexp, softmax
from scipy.stats import binom

from margrave._core.contract import NoMarginalsError, Workspace
from margrave.constraints import at, at_most, exactly, excludes, implies, spans
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from margrave.structures.graph.structure import Edges, Graph, Nodes
from margrave.structures.rules.constrained import Constrained
from margrave.structures.rules.names import ChainNames, RowNames
from margrave.structures.rules.rulebook import Rulebook
from tests.structures.graphs import complete
from tests.structures.rules.test_constrained import HARD, LEARNED, make_trial, mixtures
from tests.structures.rules.worlds import WORLDS, world_named


def check(trial, work):
    work.scores.fill(trial.scores)
    log_sum, rules = trial.structure.marginalise(trial.example, work), trial.structure.book.rules
    assert work.scores.used().tolist() == trial.scores.tolist()
    assert log_sum == pytest.approx(logsumexp(trial.values), abs=1e-9), rules
    shares = softmax(trial.values) if log_sum > -np.inf else np.zeros(len(trial.values))
    expected = [*(shares @ trial.listing.matrix), *(shares @ trial.learned)]
    assert_allclose(work.marginals.used(), expected, atol=1e-9, err_msg=str(rules))


@pytest.mark.parametrize("name", WORLDS)
@pytest.mark.parametrize("penalty", [HARD, 0.7, LEARNED], ids=["hard", "given", "learned"])
def test_each_rule_alone(name, penalty):
    rng, work = np.random.default_rng(0), Workspace()
    for rule in list(world_named(name).meanings) * 3:
        check(make_trial(name, [(rule, penalty, None)], "exact", rng), work)


@pytest.mark.parametrize("name", WORLDS)
def test_rules_together(name):
    work = Workspace()
    for trial in mixtures(name, "exact", 80):
        check(trial, work)


def summed(inner, rules, names, scores, **changes):
    work = Workspace()
    work.scores.fill(scores)
    log_sum = Constrained.of(inner, Rulebook(rules, names)).but(**changes).marginalise(0, work)
    return log_sum, work.marginals.used()


def over_chain(rules, scores, **changes):
    """Sum a chain with no scores but its tokens'."""
    n_tokens, n = scores.shape
    chain = Chain(starts=[0, n_tokens], mask=TransitionMask.free(n))
    parts = np.append(scores, np.zeros(n * (n + 2)))
    log_sum, marginals = summed(chain, rules, ChainNames(range(n)), parts, **changes)
    return log_sum, marginals[: scores.size].reshape(scores.shape)


def over_row(rules, logits, ends=(), pairs=(0, 0, 0, 0)):
    edges = Edges(np.array([len(ends)]), np.reshape(ends, (-1, 2)), 4, True)
    graph = Graph.of([Nodes(np.array([len(logits)]), 2)], [edges])
    scores = np.append(np.outer(logits, [0, 1]), pairs)
    return summed(graph, rules, RowNames(range(len(logits))), scores)[1][1:-4:2]


@pytest.mark.parametrize("logit", [0, 8])
def test_a_long_count_is_a_truncated_binomial(logit):
    log_sum, shares = over_chain([at_most(200, 1)], np.tile([0.0, logit], (1000, 1)))
    logs = binom.logpmf(range(201), 1000, expit(logit))
    assert log_sum == pytest.approx(logsumexp(logs) + 1000 * np.logaddexp(0, logit))
    assert_allclose(shares[:, 1], softmax(logs) @ np.arange(201) / 1000)


def test_a_thousand_local_rules_are_a_forbidden_transition():
    scores = np.random.default_rng(0).normal(size=(1001, 2))
    rules = [implies(at(k, 0), at(k + 1, 1)) for k in range(1000)]
    chain = Chain(starts=[0, 1001], mask=TransitionMask.free(2))
    _, expected = summed(
        chain, [], ChainNames([0, 1]), np.append(scores, [0] * 4 + [-np.inf, 0, 0, 0])
    )
    assert_allclose(over_chain(rules, scores)[1].ravel(), expected[:2002])


def test_many_labels_with_small_rules_far_apart():
    logits = np.random.default_rng(0).normal(size=200)
    found = over_row([excludes(k, k + 100) for k in range(100)], logits)
    assert_allclose(found, softmax([np.zeros(100), *logits.reshape(2, -1)], axis=0)[1:].ravel())


def test_one_label_of_a_large_tree():
    rng = np.random.default_rng(0)
    ends = rng.permutation(300)[[(rng.integers(k), k) for k in range(1, 300)]]
    logits, degrees = rng.normal(size=300), np.bincount(ends.ravel())
    found = over_row([exactly(1, list(range(300)))], logits, ends, (0, 0.3, 0.3, 0))
    assert_allclose(found, softmax(logits + 0.3 * degrees))


def test_a_beam_is_within_a_millionth():
    """Each label once at most: too many states to list, but few outputs."""
    scores = 4 * np.random.default_rng(0).normal(size=(4, 30))
    scores[:, 0] += 12
    log_sum, shares = over_chain([at_most(1, label) for label in range(30)], scores)
    paths = np.indices([30] * 4).reshape(4, -1)
    paths = paths[:, (np.diff(np.sort(paths, axis=0), axis=0) > 0).all(axis=0)]
    values = np.take_along_axis(scores, paths, 1).sum(axis=0)
    assert 0 < logsumexp(values) - log_sum < 1e-6
    assert_allclose(shares, [np.bincount(row, softmax(values)) for row in paths], atol=1e-6)


def test_what_is_intractable_is_refused_unless_a_rough_sum_will_do():
    rules, scores = [at_most(1, spans(label)) for label in range(40)], np.zeros((30, 40))
    with pytest.raises(NoMarginalsError, match=r"example 0: the 40 rule.*at_most.*take too long"):
        over_chain(rules, scores, seconds=0.0)
    assert_allclose(over_chain(rules, scores, is_rough=True)[1], 1 / 40)
    with pytest.raises(NoMarginalsError, match="too many states"):
        over_row([excludes(0, 1)], np.zeros(40), complete(40)[1])
