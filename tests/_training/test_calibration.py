"""With no options, confidence matches how often a label is right, after every solver."""

import warnings

import numpy as np
import pytest

import margrave as mg
from margrave._training import pilots
from margrave.solvers.registry import SOLVERS
from tests._training.test_probabilities import tagged

pytestmark = pytest.mark.filterwarnings("error:these probabilities")


def overconfidence(model, X, y):
    probabilities = np.vstack(model.predict_proba(X))
    is_right = model.classes_[probabilities.argmax(axis=1)] == np.hstack(y)
    return probabilities.max(axis=1).mean() - is_right.mean()


def wide_rows(n_rows, seed):
    """So many columns that the training rows are all learned, and say nothing of new ones."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)
    return rng.normal(size=(n_rows, 150)) + 0.17 * np.eye(3).repeat(50, axis=1)[y], y


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_tagger_is_calibrated(solver):
    tagger = mg.SequenceTagger(solver=solver, n_jobs=2, max_iter=30)
    with warnings.catch_warnings(action="ignore"):
        tagger.fit(*tagged(400))
    assert abs(overconfidence(tagger, *tagged(1500, seed=2))) < 0.04


@pytest.mark.parametrize("learning", ["global", "local"])
@pytest.mark.parametrize("solver", ["dcd", "perceptron", "pa", "arow", "sgd"])
def test_a_classifier_that_overfits_is_calibrated_and_agrees_with_predict(solver, learning):
    (X, y), errors = wide_rows(2000, 9), []
    for seed in range(4):  # on 300 rows, one temperature is off by chance too
        model = mg.Classifier(solver=solver, learning=learning).fit(*wide_rows(300, seed))
        assert model.score(*wide_rows(300, seed)) > model.score(X, y) + 0.2
        errors.append(overconfidence(model, X, y))
    assert abs(np.mean(errors)) < 0.06
    assert (model.predict_proba(X).argmax(axis=1) == model.predict(X)).all()


@pytest.mark.parametrize("solver", ["dcd", "pa"])
def test_a_tagger_that_learns_locally_is_calibrated(solver):
    tagger = mg.SequenceTagger(solver=solver, learning="local", tag_scheme=None).fit(*tagged(400))
    assert abs(overconfidence(tagger, *tagged(1500, seed=2))) < 0.06


@pytest.mark.parametrize("solver", ["perceptron", "pa"])
def test_a_stream_is_calibrated(solver):
    tagger = mg.SequenceTagger(solver=solver)
    for seed in range(10, 20):
        tagger.partial_fit(*tagged(100, seed))
    assert abs(overconfidence(tagger, *tagged(1500, seed=2))) < 0.06


def test_ctrl_c_leaves_a_usable_temperature():
    def interrupt(model, entry):
        raise KeyboardInterrupt

    tagger = mg.SequenceTagger(solver="perceptron")
    with pytest.raises(KeyboardInterrupt):
        tagger.fit(*tagged(400), callbacks=interrupt)
    assert abs(overconfidence(tagger, *tagged(1500, seed=2))) < 0.15  # it is only a guess


@pytest.mark.parametrize("solver", ["perceptron", "pa"])
def test_a_stream_under_local_learning_is_calibrated(solver):
    tagger, (X, y) = mg.SequenceTagger(solver=solver, learning="local"), tagged(1600)
    for first in range(0, 1600, 200):
        tagger.partial_fit(X[first : first + 200], y[first : first + 200])
    assert abs(overconfidence(tagger, *tagged(1500, seed=2))) < 0.08


def test_a_pilot_is_a_small_share_of_a_large_fit(monkeypatch):
    sizes, unwatched = [], pilots._pilots

    def noted(*arguments):
        for trial, size in unwatched(*arguments):
            sizes.append(size)
            yield trial, size

    monkeypatch.setattr(pilots, "_pilots", noted)
    words = np.arange(20_000).reshape(-1, 10)
    mg.SequenceTagger(solver="perceptron", max_iter=2).fit(words.astype(str), words % 3)
    assert 0 < sum(sizes) <= words.size / 5


def test_a_warm_start_that_ends_at_once_gets_the_temperature_of_a_cold_fit():
    rng = np.random.default_rng(0)
    numbers = rng.zipf(1.3, (200, 25)) % 3000
    X = [[f"w{k}" for k in row] for row in numbers]
    y = ((numbers % 10 + (rng.random(numbers.shape) < 0.05)) % 3).tolist()
    tagger = mg.SequenceTagger(warm_start=True, C=1, random_state=0)
    cold = tagger.fit(X, y).temperature_
    assert tagger.fit(X, y).n_iter_ == 1
    assert tagger.temperature_ == pytest.approx(cold, rel=0.01)
