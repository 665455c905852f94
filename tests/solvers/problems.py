"""Small training sets, each both as an oracle and as a plain list of outputs for the judge."""

import functools
import itertools
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse

import margrave as mg
from margrave._core.contract import Features, Oracle
from margrave._models.base import Data
from margrave.constraints import at_most, count, exactly, excludes, fix, forbid, implies
from margrave.solvers.base import Problem
from margrave.solvers.registry import resolve
from margrave.structures.user.ways import adapt
from tests.estimators import own_structures
from tests.solvers.judge import Outputs


class Case(NamedTuple):
    oracle: Oracle
    examples: list[Outputs]
    read: Callable  # from a solver's weights to a vector in the order of the listed features
    importance: np.ndarray | float = 1.0

    def problem(self, C=1.0, slack="linear", tol=0.0, n_threads=1):
        importance = np.ones(len(self.examples)) * self.importance
        rng = np.random.default_rng(0)
        return Problem(self.oracle, importance, C, slack == "squared", tol, rng, n_threads)


def listed(vectors, losses, rescale="margin"):
    """Take the truth's feature vector, followed by every output's."""
    differences, losses = vectors[0] - np.array(vectors[1:]), np.array(losses)
    return Outputs(differences * losses[:, None] if rescale == "slack" else differences, losses)


def prepare(estimator, *data):
    """Give an estimator an untrained model of the examples; return their oracle and importance."""
    solver, _ = resolve(estimator.solver, estimator.slack)
    estimator._model = estimator._new_model()
    packed = estimator._model.prepare(Data(*data), None, solver)
    return packed.oracle, packed.importance


def reader(model, weights_of):
    def read(weights):
        model._model.weights = weights
        return weights_of(model)

    return read


def chain_features(rows, path, n_labels, intercept):
    chosen = np.eye(n_labels)[list(path)]
    biases = np.array([chosen.sum(axis=0), chosen[:1].sum(axis=0), chosen[-1:].sum(axis=0)])
    pairs = chosen[:-1].T @ chosen[1:]
    return np.concatenate([chosen.T @ rows, biases * intercept, pairs], axis=None)


def chain_weights(tagger):
    tables = tagger.coef_, tagger.intercept_, tagger.start_, tagger.end_, tagger.transitions_
    return np.concatenate(tables, axis=None)


def chains(
    y, costs=None, intercept=True, scheme=None, is_legal=None, binary=False, rescale="margin"
):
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
        examples.append(listed(vectors, losses, rescale))

    tagger = mg.SequenceTagger(
        loss=costs, fit_intercept=intercept, tag_scheme=scheme, rescale=rescale
    )
    oracle, _ = prepare(tagger, X, list(map(list, y)))
    return Case(oracle, examples, reader(tagger, chain_weights))


def ruled_chains(*rules):
    """Take pairs of a rule and its meaning: how far a string of tags breaks it."""
    rng, examples = np.random.default_rng(0), []
    X = [rng.normal(size=(len(tags), 3)) for tags in TAGS]
    learned = [meaning for rule, meaning in rules if rule._penalty is None]
    given = [(rule._penalty, meaning) for rule, meaning in rules if rule._penalty is not None]

    def vector(rows, tags):
        own = chain_features(rows, map("abc".index, tags), 3, True)
        return np.append(own, [meaning(tags) for meaning in learned])

    def fine(tags):
        return sum(penalty * meaning(tags) for penalty, meaning in given if meaning(tags))

    for rows, truth in zip(X, TAGS, strict=True):
        paths = [
            y for y in map("".join, itertools.product("abc", repeat=len(truth))) if fine(y) < np.inf
        ]
        own_fine = fine(truth) if truth in paths else 0  # a hard rule does not bind the truth
        losses = [sum(map(str.__ne__, y, truth)) - fine(y) + own_fine for y in paths]
        examples.append(listed([vector(rows, y) for y in [truth, *paths]], losses))

    def weights_of(tagger):
        return np.append(chain_weights(tagger), np.negative([*tagger.penalties_.values()]))

    tagger = mg.SequenceTagger(constraints=[rule for rule, _ in rules])
    oracle, _ = prepare(tagger, X, list(map(list, TAGS)))
    return Case(oracle, examples, reader(tagger, weights_of))


def blobs(n_rows=40):
    """Return rows of three classes that overlap."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n_rows)
    return 1.5 * np.eye(3, 4)[y] + rng.normal(size=(n_rows, 4)), y


def class_weights(classifier):
    return np.column_stack([classifier.coef_, classifier.intercept_]).ravel()


def listed_classes(X, y, costs=None, learning="global", rescale="margin"):
    """List the outputs of rows whose classes are 0, 1, 2 and so on, with an intercept."""
    units = np.eye(max(y) + 1)
    costs, examples = 1 - units if costs is None else np.array(costs), []
    for row, truth in zip(X, y, strict=True):
        vectors = np.kron(units, np.append(row, 1))
        if learning == "global":
            examples.append(listed([vectors[truth], *vectors], costs[truth], rescale))
        else:
            signed = vectors * (2 * units[truth, :, None] - 1)
            examples += [Outputs(vector[None], np.ones(1)) for vector in signed]
    return examples


def classes(costs="hamming", sample_weight=None, **options):
    rng, y = np.random.default_rng(0), np.arange(9) % 3
    X = (np.eye(3, 4)[y] + rng.normal(size=(9, 4))) * (rng.random((9, 4)) < 0.7)
    # With an online solver, the rows stay in their order.
    classifier = mg.Classifier(loss=costs, solver="sgd", **options)
    oracle, importance = prepare(classifier, scipy.sparse.csr_array(X), y, sample_weight)
    examples = listed_classes(X, y, None if costs == "hamming" else costs, **options)
    importance = importance.repeat(len(examples) // len(y))  # local learning has one for each class
    return Case(oracle, examples, reader(classifier, class_weights), importance)


def matchings(way):
    X, y = own_structures.matchings(6)
    return Case(adapt(way()).oracle(X, y), own_structures.listed(X, y), as_floats)


def as_floats(weights):
    return weights.values.astype(float)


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
    return from_lists(examples, quality)


def from_lists(examples, quality=0):
    features = _Identity(n_weights=examples[0].differences.shape[1], largest_value=1.0)
    oracle = ListOracle(n_examples=len(examples), features=features)
    oracle.examples, oracle.quality = examples, quality
    return Case(oracle, examples, as_floats)


TAGS = ["abca", "c", "", "bba", "cb", "acb", "ccab"]
COSTS = [[0, 3, 0.5], [1, 0, 0], [0.2, 2, 0]]
IOB2 = {
    "y": ["BIO", "OIIB", "I", "OBI", "BBO"],
    "scheme": "IOB2",
    "is_legal": lambda tags: "OI" not in f"O{tags}",
}
ROW_WEIGHTS = [2, 1, 1, 0, 0.5, 1, 3, 1, 1]
_BUILDERS = {
    "chain": lambda: chains(TAGS),
    "chain-two-labels": lambda: chains(["abba", "b", "", "bba", "ab", "babab"]),
    "chain-binary-features": lambda: chains(TAGS, binary=True),
    "chain-costs": lambda: chains(TAGS, costs=COSTS),
    "chain-no-intercept": lambda: chains(TAGS, intercept=False),
    "chain-weighted": lambda: chains(TAGS)._replace(importance=np.array([2, 1, 1, 0, 0.5, 1, 3])),
    "chain-illegal-truth": lambda: chains(**IOB2),
    "chain-slack-rescaled": lambda: chains(TAGS, costs=np.divide(COSTS, 5), rescale="slack"),
    "chain-slack-rescaled-illegal-truth": lambda: chains(**IOB2, rescale="slack"),
    "rules-hard": lambda: ruled_chains(
        (at_most(1, "b"), lambda y: y.count("b") > 1),  # which one truth breaks
        (forbid("b", "b") & forbid("a", "a"), lambda y: "bb" in y or "aa" in y),
        (count("a") <= count("b") + 1, lambda y: y.count("a") > y.count("b") + 1),
    ),
    "rules-given-penalties": lambda: ruled_chains(
        (exactly(1, "a").soft(0.6), lambda y: abs(y.count("a") - 1)),
        (forbid("c", "b").soft(0.3), lambda y: y.count("cb")),
        (implies("a", "c").soft(1.5), lambda y: "a" in y and "c" not in y),
    ),
    "rules-learned-penalties": lambda: ruled_chains(
        (exactly(1, "b").soft(), lambda y: abs(y.count("b") - 1)),
        (excludes("a", "b").soft(), lambda y: "a" in y and "b" in y),  # its breach earns a reward
        (fix(-1, ["a", "b"]).soft(), lambda y: y.endswith("c")),
        (at_most(2, "c"), lambda y: y.count("c") > 2),
    ),
    "classes": classes,
    "classes-costs-weighted": lambda: classes(COSTS, ROW_WEIGHTS),
    "classes-slack-rescaled": lambda: classes(COSTS, rescale="slack"),
    "one-versus-all": lambda: classes(sample_weight=ROW_WEIGHTS, learning="local"),
    "own-joint-features": lambda: matchings(own_structures.Joint),
    "own-parts": lambda: matchings(own_structures.Parts),
    "candidates-in-python": candidates,
}
CASES = list(_BUILDERS)


@functools.cache
def case_named(name):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of illegal truths
        return _BUILDERS[name]()
