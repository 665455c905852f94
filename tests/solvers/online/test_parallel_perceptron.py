import numpy as np
import pytest
from numpy.testing import assert_allclose

from margrave.solvers import ParallelPerceptron
from margrave.solvers.loop import Schedule, train
from tests.solvers.problems import case_named


def plain_mixing(case, n_shards, mixing, average, n_passes):
    order, visited = case.problem(), []
    mixed = np.zeros(case.examples[0].differences.shape[1])
    for _ in range(n_passes):
        ends, mistakes = [], []
        for shard in filter(len, np.array_split(order.shuffled(), n_shards)):
            weights, n_mistakes = mixed, 0
            for example in shard:
                differences = case.examples[example].differences
                update = differences[np.argmin(differences @ weights)]
                weights = weights + order.importance[example] * update
                n_mistakes += update.any()
                visited.append(weights)
            ends.append(weights)
            mistakes.append(n_mistakes)
        shares = mistakes if mixing == "mistakes" and any(mistakes) else None
        mixed = np.average(ends, axis=0, weights=shares)
    return np.mean(visited, axis=0) if average else mixed


@pytest.mark.parametrize("n_threads", [1, 2, 3, 40])
@pytest.mark.parametrize("average", [True, False])
@pytest.mark.parametrize("mixing", ["uniform", "mistakes"])
def test_mixing_matches_plain_numpy(mixing, average, n_threads):
    case = case_named("candidates-in-python")._replace(importance=np.array([2, 0, 1, 0.5, 1, 3]))
    solver = ParallelPerceptron(mixing=mixing, average=average)
    result = train(solver._start(case.problem(n_threads=n_threads)), Schedule(max_iter=4))
    expected = plain_mixing(case, n_threads, mixing, average, 4)
    assert_allclose(case.read(result.weights), expected, atol=1e-5)
