"""Stopping, history and callbacks, mostly as a user of the tagger meets them."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import ConvergenceWarning, NotFittedError

import margrave as mg
from margrave._core.contract import HEURISTIC, RELAXED
from margrave.solvers import DCD, RSD, Perceptron, loop
from margrave.solvers.loop import Schedule, train
from tests.solvers.problems import candidates, case_named, chain_weights

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def noisy(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=(60, 5))
    return np.eye(3, 6)[y] + rng.normal(size=(60, 5, 6)), y


TRAIN, DEV = noisy(0), noisy(1)
CERTIFIED = ["dcd", "ms-dcd", "bcfw", "cutting-plane", "one-slack", "rsd"]
SOLVERS = [*CERTIFIED, "sgd", "perceptron", "margin-perceptron", "parallel-perceptron"]


def column(history, key):
    return [entry[key] for entry in history]


def test_stops_quietly_at_the_gap():
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        loose, tight = (mg.SequenceTagger(tol=tol).fit(*TRAIN) for tol in (0.1, 1e-4))
    assert tight.duality_gap_ <= 1e-4 < loose.duality_gap_ <= 0.1
    assert loose.n_iter_ < tight.n_iter_
    assert loose.objective_ * (1 - loose.duality_gap_) <= tight.objective_ < loose.objective_


@pytest.mark.parametrize(("limit", "value", "n_iter"), [("max_iter", 2, 2), ("max_time", 1e-9, 1)])
@pytest.mark.parametrize("solver", [*CERTIFIED, "demi-dcd"])
def test_a_limit_stops_with_a_warning_and_a_true_gap(solver, limit, value, n_iter):
    with pytest.warns(ConvergenceWarning, match=limit) as caught:
        tagger = mg.SequenceTagger(solver=solver, slack="linear", **{limit: value}).fit(*TRAIN)
    assert caught[0].filename == __file__
    assert tagger.n_iter_ == n_iter
    optimum = mg.SequenceTagger(slack="linear", tol=1e-4).fit(*TRAIN).objective_
    assert 0 < tagger.objective_ * (1 - tagger.duality_gap_) <= optimum < tagger.objective_


@pytest.mark.parametrize("solver", ["bcfw", "one-slack"])
def test_a_slack_that_a_solver_cannot_train_is_refused(solver):
    with pytest.raises(
        ValueError, match=rf"'{solver}' cannot .* can: .*sgd, cutting-plane, dcd, .*, rsd$"
    ):
        mg.SequenceTagger(solver=solver, slack="squared").fit(*TRAIN)


@pytest.mark.parametrize("solver", ["bcfw", "cutting-plane", "one-slack", "rsd"])
def test_threads_change_nothing(solver):
    one, three = (mg.SequenceTagger(solver=solver, n_jobs=n).fit(*TRAIN) for n in (1, 3))
    assert_array_equal(chain_weights(one), chain_weights(three))


def test_a_perceptron_makes_ten_passes_with_no_certificate_or_warning():
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        tagger = mg.SequenceTagger(solver="perceptron").fit(*TRAIN)
    assert (tagger.n_iter_, tagger.duality_gap_) == (10, None)


def test_an_unaveraged_perceptron_stops_after_a_clean_pass():
    tagger = mg.SequenceTagger(solver=Perceptron(average=False)).fit([["a", "b"]], [[0, 1]])
    *earlier, last = column(tagger.history_, "training_loss")
    assert last == 0 < min(earlier)


@pytest.mark.parametrize(("quality", "certified"), [(RELAXED, True), (HEURISTIC, False)])
@pytest.mark.parametrize("solver", [DCD(), RSD()], ids=["dcd", "rsd"])
def test_only_a_bound_from_the_oracle_gives_a_certificate(solver, quality, certified):
    result = train(solver._start(candidates(quality).problem(tol=0.01)), Schedule(max_iter=500))
    assert (result.stop, result.quality) == ("tol" if certified else "stalled", quality)
    assert (result.gap is not None) == (result.objective is not None) == certified
    assert (result.history[-1]["objective"] is not None) == certified


@pytest.mark.parametrize("solver", [*SOLVERS, "demi-dcd", "lbfgs"])
def test_work_that_runs_well_past_max_time_is_given_up(solver, monkeypatch):
    passes = []
    monkeypatch.setattr(loop, "working_time", lambda: 0)

    def run_out(model, entry):  # from the second pass on, the time is long past
        passes.append(entry | {"weights": chain_weights(model)})
        monkeypatch.setattr(loop._Clock, "seconds", lambda _: 100)

    tagger = mg.SequenceTagger(solver=solver, max_time=50, tol=0, auto_calibrate=False)
    tagger.fit(*TRAIN, callbacks=run_out)
    assert len(passes) == 2
    assert tagger.objective_ == (passes[0]["value"] if solver == "lbfgs" else None)
    if solver != "demi-dcd":  # its other thread may have taken steps by then
        assert_array_equal(chain_weights(tagger), passes[0]["weights"])


@pytest.mark.parametrize("solver", SOLVERS)
def test_history_has_an_entry_for_each_pass(solver):
    tagger = mg.SequenceTagger(solver=solver, max_iter=4, tol=0).fit(*TRAIN)
    history = tagger.history_
    assert column(history, "pass") == [1, 2, 3, 4]
    assert column(history, "seconds") == sorted(column(history, "seconds"))
    assert column(history, "objective") == [None, None, None, tagger.objective_]
    assert column(history, "duality_gap") == [None, None, None, tagger.duality_gap_]
    assert column(history, "dev_score") == [None] * 4
    assert min(column(history, "training_loss")) > 0


@pytest.mark.parametrize("solver", SOLVERS)
def test_monitoring_reports_what_stopping_there_would_give(solver):
    watched = mg.SequenceTagger(solver=solver, max_iter=3, tol=0).fit(*TRAIN, monitor=True)
    for entry in watched.history_:
        stopped = mg.SequenceTagger(solver=solver, max_iter=entry["pass"], tol=0).fit(*TRAIN)
        assert entry["objective"] == stopped.objective_
        assert entry["duality_gap"] == stopped.duality_gap_


def test_time_spent_watching_is_not_counted(monkeypatch):
    waits = []
    monkeypatch.setattr(loop, "working_time", lambda: sum(waits))
    tagger = mg.SequenceTagger(solver="perceptron", max_time=50)
    tagger.fit(*TRAIN, callbacks=lambda model, entry: waits.append(100))
    assert column(tagger.history_, "seconds") == [0] * 10


def test_every_callback_sees_every_pass_and_any_may_stop():
    seen = []
    callbacks = [lambda _, entry: entry["pass"] == 3, lambda _, entry: seen.append(entry)]
    tagger = mg.SequenceTagger(tol=0).fit(*TRAIN, callbacks=callbacks)
    assert tagger.n_iter_ == 3
    assert seen == tagger.history_


@pytest.mark.parametrize("solver", SOLVERS)
def test_the_best_pass_on_development_data_is_kept(solver):
    scores, weights = [], []

    def watch(model, entry):
        scores.append(model.score(*DEV))
        weights.append(chain_weights(model))

    tagger = mg.SequenceTagger(solver=solver, tol=0, max_iter=200, patience=3)
    tagger.fit(*TRAIN, *DEV, callbacks=watch)
    assert column(tagger.history_, "dev_score") == scores
    assert tagger.n_iter_ == np.argmax(scores) + 1 + 3
    latest_best = np.flatnonzero(np.equal(scores, max(scores)))[-1]
    assert_array_equal(chain_weights(tagger), weights[latest_best])


@pytest.mark.parametrize(("patience", "stop", "n_iter"), [(2, "patience", 4), (9, "max_iter", 5)])
def test_figures_describe_the_weights_that_are_kept(patience, stop, n_iter):
    case, scores = case_named("chain"), iter([0.1, 0.5, 0.4, 0.3, 0.2])
    settings = Schedule(5, patience=patience, monitor=True, dev_score=lambda _: next(scores))
    result = train(DCD()._start(case.problem()), settings)
    assert (result.stop, len(result.history)) == (stop, n_iter)
    assert result.objective == result.history[1]["objective"] != result.history[-1]["objective"]


def raise_at(n_passes, error):
    def callback(model, entry):
        if entry["pass"] == n_passes:
            raise error

    return callback


@pytest.mark.parametrize("dev", [(), DEV], ids=["latest", "best"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_ctrl_c_leaves_a_usable_model(solver, dev, tmp_path):
    tagger = mg.SequenceTagger(solver=solver, tol=0)
    with pytest.raises(KeyboardInterrupt):
        tagger.fit(*TRAIN, *dev, callbacks=raise_at(3, KeyboardInterrupt))
    stopped = mg.SequenceTagger(solver=solver, tol=0, max_iter=3).fit(*TRAIN, *dev)
    assert (tagger.n_iter_, tagger.duality_gap_) == (3, None)
    assert_array_equal(chain_weights(tagger), chain_weights(stopped))
    tagger.save(tmp_path / "model")
    assert mg.load(tmp_path / "model").predict(DEV[0]) == stopped.predict(DEV[0])


@pytest.mark.parametrize(
    "arguments",
    [{"X_dev": [["a"]]}, {"callbacks": raise_at(1, ValueError("from a callback"))}],
    ids=["before", "during"],
)
def test_a_failed_fit_changes_nothing(arguments):
    fresh, fitted = mg.SequenceTagger(), mg.SequenceTagger().fit(*TRAIN)
    before = fitted.predict(DEV[0]), fitted.history_, fitted.n_iter_
    for tagger in fresh, fitted:
        with pytest.raises(ValueError, match=r"together|from a callback"):
            tagger.fit([["a", "b"]], [["x", "y"]], **arguments)
    assert (fitted.predict(DEV[0]), fitted.history_, fitted.n_iter_) == before
    with pytest.raises(NotFittedError):
        fresh.predict([["a"]])


@pytest.fixture
def plain_terminal(monkeypatch):
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE":
        monkeypatch.delenv(name, raising=False)
    mg.SequenceTagger(max_iter=1).fit(*TRAIN, *DEV)  # so that no notice of compiling follows


def test_progress_is_a_line_a_pass_on_standard_error(plain_terminal, capsys):
    capsys.readouterr()
    mg.SequenceTagger().fit(*TRAIN)
    assert capsys.readouterr() == ("", "")
    tagger = mg.SequenceTagger(verbose=1, patience=None).fit(*TRAIN, *DEV)
    out, err = capsys.readouterr()
    *lines, last = err.splitlines()
    assert (out, len(lines), last) == ("", tagger.n_iter_, "calibrating probabilities")
    assert lines[0].startswith("pass 1,")
    assert f"gap {tagger.history_[-1]['duality_gap']:.2%}" in lines[-1]
    assert f"dev score {tagger.history_[-1]['dev_score']:.4f}" in lines[-1]
    assert "\x1b" not in err


def test_progress_is_a_bar_on_a_terminal(plain_terminal, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    tagger = mg.SequenceTagger(verbose=1).fit(*TRAIN)
    out, err = capsys.readouterr()
    assert out == ""
    assert f"pass {tagger.n_iter_}," in err
    assert "\x1b[?25h" in err  # the cursor is shown again
