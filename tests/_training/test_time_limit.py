"""A fit that has no time for its first pass still ends, with weights that are of use."""

import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning

import margrave as mg
from margrave._core import threads
from margrave._training import reach
from margrave.solvers import loop, progress
from margrave.solvers.dual.dcd import DCDRun
from margrave.solvers.likelihood import risk


def clusters(n_rows):
    y = np.arange(n_rows) % 4
    return np.eye(4)[y] + np.random.default_rng(0).normal(0, 0.1, (n_rows, 4)), y


@pytest.mark.parametrize("n_allowed", [100, 2100], ids=["first evaluation", "first step"])
def test_lbfgs_steps_along_the_gradient_that_it_has_summed(n_allowed, monkeypatch):
    visited, add_gradients = [], risk._add_gradients

    def counted(oracle, weights, penalties, examples, *rest):
        visited.extend(examples)
        add_gradients(oracle, weights, penalties, examples, *rest)

    monkeypatch.setattr(risk, "_add_gradients", counted)
    monkeypatch.setattr(threads, "working_time", lambda: 0)
    monkeypatch.setattr(loop._Clock, "seconds", lambda _: 100 * (len(visited) > n_allowed))
    X, y = clusters(2000)
    with pytest.warns(ConvergenceWarning, match="max_time with an uncertified gap"):
        model = mg.Classifier(solver="lbfgs", max_time=50).fit(X, y)
    assert n_allowed < len(visited) < n_allowed + 300
    assert model.objective_ is model.duality_gap_ is None
    assert model.score(X, y) > 0.95


def test_an_hmm_keeps_its_counted_tables(monkeypatch):
    y = np.random.default_rng(0).integers(3, size=(40, 5))
    X = (y + np.random.default_rng(1).integers(2, size=y.shape)).tolist()
    monkeypatch.setattr(loop._Clock, "seconds", lambda _: 100)
    with pytest.warns(ConvergenceWarning, match="max_time with an uncertified gap"):
        model = mg.HMM(max_time=50).fit(X, y)
    assert model.objective_ is model.duality_gap_ is None
    assert_array_equal(model.transmat_, mg.HMM(solver="ml").fit(X, y).transmat_)


def test_local_learning_sets_up_only_the_rows_that_it_has_time_for(monkeypatch):
    sizes, start = [], DCDRun.__init__

    def noted(run, problem, options):
        sizes.append(problem.oracle.n_examples)
        start(run, problem, options)

    monkeypatch.setattr(DCDRun, "__init__", noted)
    monkeypatch.setattr(reach, "_A_SECOND", 8)
    monkeypatch.setattr(reach, "_FEWEST", 0)
    X, y = clusters(2000)
    X, y = X[y.argsort()], np.sort(y)  # so that the leading rows would not do
    with pytest.warns(ConvergenceWarning, match="max_time with an uncertified gap"):
        model = mg.Classifier(learning="local", max_time=50).fit(X, y)
    assert sizes == [404]
    assert model.objective_ is model.duality_gap_ is None
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == y).mean() > 0.95


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_local_learning_packs_nothing_of_the_size_of_rows_by_classes(monkeypatch):
    monkeypatch.setattr(reach, "_A_SECOND", 8)
    monkeypatch.setattr(reach, "_FEWEST", 0)
    model = mg.Classifier(learning="local", max_time=50, auto_calibrate=False)
    model.fit(*clusters(100))  # so that compiling is not traced
    n_rows, n_classes = 10_000, 2_000
    X, y = np.random.default_rng(0).normal(size=(n_rows, 2)), np.arange(n_rows) % n_classes
    tracemalloc.start()
    model.fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < n_rows * n_classes / 2


@pytest.mark.parametrize("seconds", [0, 2])
def test_only_a_long_pass_shows_lines_before_its_end(seconds, monkeypatch, capsys):
    monkeypatch.setattr(progress, "working_time", itertools.count(0, seconds).__next__)
    mg.Classifier(solver="perceptron", max_iter=1, verbose=1).fit(*clusters(2000))
    before, _ = capsys.readouterr().err.split("pass 1, training loss")
    assert before.startswith("still working after 4 s\n") if seconds else not before
