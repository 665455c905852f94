"""Small training sets, each both as an oracle and as a plain list of outputs for the judge."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import margrave as mg
from margrave._core.contract import Features, Oracle
from margrave.features.sequences import as_batch
from margrave.solvers.base import Problem
from tests.solvers.judge import Outputs


class Case(NamedTuple):
    oracle: Oracle
    examples: list[Outputs]
    read: Callable  # from a solver's weights to a vector in the order of the listed features
    importance: np.ndarray | float = 1.0

    def problem(self, C=1.0, slack="linear", tol=0.0):
        importance = np.ones(len(self.examples)) * self.importance
        rng = np.random.default_rng(0)
        return Problem(self.oracle, importance, C, slack == "squared", tol, rng)


def chain_features(rows, path, n_labels, intercept):
    chosen = np.eye(n_labels)[list(path)]
    biases = np.array([chosen.sum(axis=0), chosen[:1].sum(axis=0), chosen[-1:].sum(axis=0)])
    pairs = chosen[:-1].T @ chosen[1:]
    return np.concatenate([chosen.T @ rows, biases * intercept, pairs], axis=None)


def chain_weights(tagger):
    tables = tagger.coef_, tagger.intercept_, tagger.start_, tagger.end_, tagger.transitions_
    return np.concatenate(tables, axis=None)


def chains(y, costs=None, intercept=True, scheme=None, is_legal=None, binary=False):
    rng, labels = np.random.default_rng(0), sorted(set("".join(y)))
    X = [rng.normal(size=(len(tags), 3)) for tags in y]
    X = [(rows > 0) * 1.0 for rows in X] if binary else X
    matrix = 1 - np.eye(len(labels)) if costs is None else np.array(costs)
    examples = []
    for rows, tags in zip(X, y, strict=True):
        truth = [labels.index(tag) for tag in tags]
        paths = list(itertools.product(range(len(labels)), repeat=len(tags)))
        if is_legal:
            paths = [path for path in paths if is_legal("".join(labels[k] for k in path))]
        vectors = [chain_features(rows, path, len(labels), intercept) for path in [truth, *paths]]
        losses = [sum(matrix[pair] for pair in zip(truth, path, strict=True)) for path in paths]
        examples.append(Outputs(vectors[0] - np.array(vectors[1:]), np.array(losses)))

    tagger = mg.SequenceTagger(loss=costs, fit_intercept=intercept, tag_scheme=scheme)
    oracle = tagger._prepare(as_batch(X), list(map(list, y)))

    def read(weights):
        tagger._weights = weights
        return chain_weights(tagger)

    return Case(oracle, examples, read)


class _Identity(Features):
    """Each part is a weight."""

    def expand(self, example, parts, vectors):
        vectors.indptr.fill(np.arange(parts.size + 1))
        vectors.indices.fill(parts.used())
        vectors.values.fill(np.ones(parts.size))


class ListOracle(Oracle):
    """An oracle in Python, which tries every output and takes the first of the best."""

    def find(self, example, weights, loss_scale, work):
        differences, losses = self.examples[example]
        margins = differences @ weights.values
        best = np.argmax(loss_scale * losses - margins)
        parts = np.flatnonzero(differences[best])
        work.difference.ids.fill(parts)
        work.difference.amounts.fill(differences[best, parts])
        work.loss, work.margin = losses[best], margins[best]
        work.quality = max(work.quality, self.quality)


def candidates(quality=0):
    """Rank lists of random vectors, under a loss that does not split into parts."""
    rng, examples = np.random.default_rng(0), []
    for _ in range(6):
        vectors = rng.normal(size=(7, 5))
        examples.append(Outputs(vectors[-1] - vectors, np.append(rng.uniform(0.5, 2, 6), 0)))
    oracle = ListOracle(n_examples=6, features=_Identity(n_weights=5, largest_value=1.0))
    oracle.examples, oracle.quality = examples, quality
    return Case(oracle, examples, lambda weights: weights.values.astype(float))


TAGS = ["abca", "c", "", "bba", "cb", "acb", "ccab"]
_BUILDERS = {
    "chain": lambda: chains(TAGS),
    "chain-two-labels": lambda: chains(["abba", "b", "", "bba", "ab", "babab"]),
    "chain-binary-features": lambda: chains(TAGS, binary=True),
    "chain-costs": lambda: chains(TAGS, costs=[[0, 3, 0.5], [1, 0, 0], [0.2, 2, 0]]),
    "chain-no-intercept": lambda: chains(TAGS, intercept=False),
    "chain-weighted": lambda: chains(TAGS)._replace(importance=np.array([2, 1, 1, 0, 0.5, 1, 3])),
    "chain-illegal-truth": lambda: chains(
        ["BIO", "OIIB", "I", "OBI", "BBO"],
        scheme="IOB2",
        is_legal=lambda tags: "OI" not in f"O{tags}",
    ),
    "candidates-in-python": candidates,
}
CASES = list(_BUILDERS)


@functools.cache
def case_named(name):
    return _BUILDERS[name]()
