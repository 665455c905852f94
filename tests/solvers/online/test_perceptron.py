import numpy as np
import pytest
from numpy.testing import assert_allclose

import margrave as mg
from margrave.solvers import MarginPerceptron, Perceptron
from margrave.solvers.loop import Schedule, train
from tests.solvers import judge
from tests.solvers.problems import case_named

N_PASSES = 4


def plain_perceptron(case, rate, average, margin):
    """Return the weights, and each pass's loss."""
    order = case.problem()
    weights, visited, losses = np.zeros(case.examples[0].differences.shape[1]), [], []
    for _ in range(N_PASSES):
        losses.append(0.0)
        for example in order.shuffled():
            differences, costs = case.examples[example]
            best = np.argmax(margin * costs - differences @ weights)
            weights = weights + rate * order.importance[example] * differences[best]
            visited.append(weights)
            losses[-1] += costs[best]
    return np.mean(visited, axis=0) if average else weights, losses


# Problems in which only the zero weights tie, so that no rule for ties decides the result.
@pytest.mark.parametrize("name", ["chain-two-labels", "candidates-in-python"])
@pytest.mark.parametrize(
    "importance", [1.0, np.array([2, 0, 1, 0.5, 1, 3])], ids=["even", "uneven"]
)
@pytest.mark.parametrize("rate", [1.0, 0.07])
@pytest.mark.parametrize("average", [True, False])
@pytest.mark.parametrize(("method", "margin"), [(Perceptron, 0), (MarginPerceptron, 1)])
def test_matches_a_plain_perceptron(method, margin, average, rate, importance, name):
    case = case_named(name)._replace(importance=importance)
    result = train(
        method(average=average, rate=rate)._start(case.problem()), Schedule(max_iter=N_PASSES)
    )
    expected, losses = plain_perceptron(case, rate, average, margin)
    weights = case.read(result.weights)
    assert_allclose(weights, expected, atol=1e-5)
    assert_allclose([entry["training_loss"] for entry in result.history], losses)
    assert result.gap is None
    assert result.objective == pytest.approx(
        judge.objective(case.examples, weights, 1.0, "linear", importance), rel=1e-6
    )


def test_the_margin_perceptron_ends_with_every_margin_met():
    solver = MarginPerceptron(average=False)
    X, y = [["a", "b", "c"], ["c", "a"]], [[0, 1, 2], [2, 0]]
    tagger = mg.SequenceTagger(solver=solver, max_iter=100).fit(X, y)
    weights = tagger.coef_, tagger.intercept_, tagger.start_, tagger.end_, tagger.transitions_
    assert tagger.n_iter_ < 100
    assert tagger.objective_ == pytest.approx(sum(np.sum(w**2) for w in weights) / 2, rel=1e-5)
