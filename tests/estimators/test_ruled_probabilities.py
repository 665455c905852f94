"""Probabilities and likelihood under rules that count, through the estimators."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import margrave as mg
from margrave.constraints import at_most, excludes
from tests.solvers.problems import chain_features, chain_weights


@pytest.mark.parametrize("graph", ["independent", "tree", "full"])
def test_exclusive_labels_share_their_probability(graph):
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = mg.MultilabelClassifier(graph=graph).fit(X, (X > 0).astype(int))
    row = [[2.0, 2.0, -2.0]]
    assert model.predict_proba(row)[0, :2].min() > 0.9
    assert model.predict_proba(row, excludes(0, 1))[0, :2].sum() == pytest.approx(1, abs=0.01)


def test_likelihood_is_maximised_over_the_legal_outputs():
    rng = np.random.default_rng(0)
    paths = [path for path in itertools.product(range(2), repeat=4) if sum(path) <= 2]
    y = [list(paths[k]) for k in rng.integers(len(paths), size=30)]
    X = [np.eye(2)[labels] + rng.normal(size=(4, 2)) for labels in y]
    tagger = mg.SequenceTagger(solver="lbfgs", C=1, tol=1e-10, constraints=at_most(2, 1))
    weights = chain_weights(tagger.set_params(scale=False).fit(X, y))
    gradient = weights.copy()
    for rows, labels in zip(X, y, strict=True):
        features = np.array([chain_features(rows, path, 2, True) for path in paths])
        shares = np.exp(features @ weights - logsumexp(features @ weights))
        gradient += shares @ features - chain_features(rows, labels, 2, True)
    assert_allclose(gradient, 0, atol=1e-3)
