"""Probabilities of the parts of a user's structure."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.special import softmax

import margrave as mg
from tests.estimators.own_structures import Joint, Parts, altered, matchings

X, y = matchings(60)


def enumerated(model, x):
    n = len(x)
    outputs = np.array(list(itertools.permutations(range(n))))
    scores = (x @ model.coef_)[np.arange(n), outputs].sum(axis=1)
    return softmax(scores / model.temperature_) @ np.eye(n)[outputs].reshape(len(outputs), -1)


def log_loss(model, X, y):
    found = np.concatenate(model.predict_proba(X))
    truth = np.concatenate([np.eye(len(own))[own].ravel() for own in y])
    return -np.log(np.where(truth, found, 1 - found)).mean()


@pytest.mark.parametrize("solver", ["lbfgs", "dcd"])
def test_probabilities_are_those_of_enumeration(solver, tmp_path):
    model = mg.StructuredPredictor(Parts(), solver=solver, n_jobs=2).fit(X[:20], y[:20])
    assert (model.temperature_ == 1) == (solver == "lbfgs")
    model.save(path := tmp_path / "model")
    loaded = [load(path, structure=Parts()) for load in (mg.load, mg.load_predictor)]
    for copy in model, pickle.loads(pickle.dumps(model)), *loaded:
        for x, found in zip(X, copy.predict_proba(X), strict=True):
            np.testing.assert_allclose(found, enumerated(model, x))
    assert model.predict_proba([]) == []


@pytest.mark.parametrize("way", ["training set", "development data", "calibrate"])
def test_the_temperature_suits_new_examples(way):
    model, held_out = mg.StructuredPredictor(Parts(), solver="perceptron"), matchings(60, seed=1)
    model.fit(X, y, *held_out if way == "development data" else ())
    if way == "calibrate":
        model.temperature_ = 1e3
        model.calibrate(*held_out)
    test, temperature = matchings(100, seed=2), model.temperature_
    fitted = log_loss(model, *test)
    for factor in 1 / 2, 2:
        model.temperature_ = factor * temperature
        assert fitted < log_loss(model, *test)


def test_probabilities_without_a_temperature_warn():
    model = mg.StructuredPredictor(Parts(), auto_calibrate=False).fit(X[:9], y[:9])
    with pytest.warns(UserWarning, match="not calibrated"):
        model.predict_proba(X[:1])


@pytest.mark.parametrize("structure", [Joint(), altered(Parts, marginals=None)])
def test_a_structure_without_marginals_has_no_probabilities(structure, tmp_path):
    model = mg.StructuredPredictor(structure).fit(X[:9], y[:9])
    model.save(tmp_path / "model")
    for own in model, mg.load_predictor(tmp_path / "model", structure=structure):
        assert not any(hasattr(own, name) for name in ("predict_proba", "temperature_"))
        with pytest.raises(ValueError, match=r"has the method marginals\(scores, context\)"):
            own.predict_proba(X)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda shares, log_sum: shares, "it must return .* probabilities and a finite"),
        (lambda shares, log_sum: (shares + 1, log_sum), "it must return .* probabilities"),
        (lambda shares, log_sum: (shares[::-1] ** 2, log_sum), "disagree"),
        (lambda shares, log_sum: (shares, -log_sum), "disagree"),
    ],
)
def test_check_structure_finds_wrong_marginals(spoil, message):
    structure = altered(Parts, marginals=lambda *given: spoil(*Parts().marginals(*given)))
    with pytest.raises(ValueError, match=f"marginals, on example .* {message}"):
        mg.check_structure(structure, X[:4], y[:4])
