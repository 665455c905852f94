"""One matching problem, written in each way that a user can."""

import itertools

import numpy as np
import scipy.sparse
from numba import njit
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp, softmax

from tests.solvers.judge import Outputs


def matchings(n_examples=12, seed=0):
    rng = np.random.default_rng(seed)
    X, y = [], []
    for n in rng.integers(2, 5, n_examples):
        y.append(rng.permutation(n))
        X.append(rng.normal(size=(n, n, 5)) * (rng.random((n, n, 5)) < 0.7))
        X[-1][np.arange(n), y[-1], :2] += 0.8
    return X, y


def listed(X, y):
    """Every output of each example, for the QP judge."""
    examples = []
    for x, truth in zip(X, y, strict=True):
        outputs, left = np.array(list(itertools.permutations(truth))), np.arange(len(x))
        differences = x[left, truth].sum(axis=0) - x[left, outputs].sum(axis=1)
        examples.append(Outputs(differences, (outputs != truth).sum(axis=1)))
    return examples


class Joint:
    def joint_feature(self, x, y):
        return x[np.arange(len(x)), y].sum(axis=0)

    def inference(self, x, w):
        return linear_sum_assignment(-x @ w)[1]

    def loss(self, y, y_hat):
        return np.count_nonzero(y != y_hat)

    def max_loss(self, y):
        return y.size

    def loss_augmented_inference(self, x, y, w):
        return linear_sum_assignment(np.eye(len(y))[y] - x @ w)[1]


class SparseJoint(Joint):
    def joint_feature(self, x, y):
        values = x[np.arange(len(x)), y].ravel()  # a column that lists each index several times
        rows = np.tile(np.arange(5), len(x))
        return scipy.sparse.coo_array((values, (rows, 0 * rows)), shape=(5, 1))


class Parts:
    def part_features(self, x):
        return x.reshape(-1, x.shape[2])

    def context(self, x):
        return x.shape[:1]

    def to_parts(self, x, y):
        return y + len(x) * np.arange(len(x))

    def from_parts(self, x, parts):
        return parts % len(x)

    def part_costs(self, x, y):
        return [0.5] * len(x) ** 2

    def marginals(self, scores, context):
        n = context[0]
        outputs = np.array(list(itertools.permutations(range(n)))) + n * np.arange(n)
        totals = scores[outputs].sum(axis=1)
        return np.bincount(outputs.ravel(), softmax(totals).repeat(n)), logsumexp(totals)

    def decode(self, scores, context):
        shape = (context[0], context[0])
        return np.ravel_multi_index(linear_sum_assignment(-scores.reshape(shape)), shape)


@njit
def best_matching(scores, context):
    """Count in base n through all assignments, and spoil the arguments afterwards."""
    n = context[0]
    best, best_score = np.zeros(n, np.int64), -np.inf
    for code in range(n**n):
        right = code // n ** np.arange(n) % n
        parts = right + n * np.arange(n)
        if np.bincount(right).max() == 1 and scores[parts].sum() > best_score:
            best, best_score = parts, scores[parts].sum()
    scores[:], context[:] = np.nan, 0
    return best


class CompiledParts(Parts):
    decode = best_matching

    def part_features(self, x):
        return scipy.sparse.csc_matrix(super().part_features(x))


WAYS = [Joint, SparseJoint, Parts, CompiledParts]


def altered(way, **members):
    """Return a structure with some members replaced by values or by functions without self."""
    structure = way()
    vars(structure).update(members)
    return structure


def quadrants(n_examples=40, seed=0):
    """The label says whether two numbers have the same sign, which no line can tell."""
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1, 1], (n_examples, 2))
    X = np.column_stack([signs + rng.normal(0, 0.3, signs.shape), np.ones(n_examples)])
    return X, (signs[:, 0] == signs[:, 1]).astype(int).tolist()


class TwoStates:
    """A complete output is one of four states, of which each label has two."""

    def latent(self, x, y, w):
        return 2 * y + (w.reshape(2, 2, 3)[y] @ x).argmax()

    def label_from_latent(self, h):
        return h // 2


class LatentJoint(TwoStates):
    size_joint_feature = 12

    def joint_feature(self, x, h):
        return np.outer(np.eye(4)[h], x).ravel()

    def inference(self, x, w):
        return (w.reshape(4, 3) @ x).argmax()

    def loss(self, h, h_hat):
        return h // 2 != h_hat // 2

    def loss_augmented_inference(self, x, h, w):
        return (w.reshape(4, 3) @ x + self.loss(h, np.arange(4))).argmax()


class LatentParts(TwoStates):
    """Each state is a part."""

    def part_features(self, x):
        return np.kron(np.eye(4), x)

    def to_parts(self, x, h):
        return [h]

    def from_parts(self, x, parts):
        return parts[0]

    def part_costs(self, x, h):
        return np.arange(4) // 2 != h // 2

    def decode(self, scores, context):
        return [scores.argmax()]

    def marginals(self, scores, context):
        return softmax(scores), logsumexp(scores)
