"""Scores that come ready made, in place of features and weights."""

from margrave._core.contract import Features, Workspace
from margrave._core.scratch import copy
from margrave._core.weights import Weights
from margrave._jit import compiled, resize
from margrave._jit.arrays import Float64s, Int64s


class GivenScores(Features):
    """A row of scores for each variable, and then scores that all examples share."""

    n_weights: int = 0
    largest_value: float = 1.0
    starts: Int64s  # of each example's variables
    width: int
    rows: Float64s
    shared: Float64s

    @compiled
    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        first = self.starts[example] * self.width
        size = self.starts[example + 1] * self.width - first
        scores = resize(work.scores, size + len(self.shared))
        copy(self.rows[first:], scores, size)
        copy(self.shared, scores[size:], len(self.shared))
