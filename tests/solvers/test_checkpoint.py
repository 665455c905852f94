import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import margrave as mg
from margrave.formats.model_file import read_model
from margrave.solvers import DCD, RSD, checkpoint
from margrave.solvers.registry import SOLVERS
from margrave.solvers.rsd import points
from tests.estimators.fits import FITS, fit, rows, rules
from tests.estimators.own_structures import Joint, altered, matchings
from tests.fixtures import make

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore:.*break a hard rule"),
]
REPEATABLE = [name for name in SOLVERS if name != "demi-dcd"]


class CrashError(Exception):
    pass


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_REST", -1)  # write after every pass
    return tmp_path / "run.checkpoint"


def crash(model, entry):
    if entry["pass"] == 3:
        raise CrashError


def assert_same(model, other):
    assert_array_equal(model._model.weights.values, other._model.weights.values)
    assert (model.objective_, model.duality_gap_) == (other.objective_, other.duality_gap_)
    for one, another in zip(model.history_, other.history_, strict=True):
        # Shards add up the estimate in another order after loading.
        estimate = another["estimated_gap"] and pytest.approx(another["estimated_gap"], rel=1e-9)
        assert one == another | {"seconds": one["seconds"], "estimated_gap": estimate}


def check_resuming(name, path, **options):
    options = {"tol": 1e-9, "max_iter": 7} | options
    with pytest.raises(CrashError):
        fit(name, path, callbacks=crash, **options)
    unbroken = fit(name, **options)
    for passes_due in list(range(3, unbroken.n_iter_ + 1)), []:  # the second time, it had ended
        seen = []
        note = lambda _, entry, seen=seen: seen.append(entry["pass"])  # noqa: E731
        assert_same(fit(name, path, callbacks=note, **options), unbroken)
        assert seen == passes_due


@pytest.mark.parametrize(
    ("solver", "name"),
    [(solver, "tagger-templates") for solver in REPEATABLE]
    + [(solver, "own-joint") for solver in REPEATABLE if not SOLVERS[solver].is_likelihood],
)
def test_each_solver_ends_as_an_unbroken_run(solver, name, path):
    check_resuming(name, path, solver=solver, n_jobs=2 if SOLVERS[solver].is_threaded else 1)


@pytest.mark.parametrize("name", FITS)
def test_each_estimator_ends_as_an_unbroken_run(name, path):
    check_resuming(name, path)


@pytest.mark.parametrize("solver", REPEATABLE)
def test_the_best_pass_and_patience_last(solver, path):
    X, y = rows()
    check_resuming("classifier", path, solver=solver, dev=(X[:25], y[25:50]), patience=3)


@pytest.mark.parametrize("solver", ["dcd", "bcfw", "cutting-plane", "one-slack", "rsd"])
def test_a_run_to_its_tolerance_ends_at_the_same_pass(solver, path):
    check_resuming("classifier", path, solver=solver, tol=1e-3, max_iter=None)


@pytest.mark.parametrize("longest_dense", [0, 5000])
@pytest.mark.parametrize("schedule", ["joint", "coordinate", "varying"])
def test_rsd_resumes_with_merged_points(schedule, longest_dense, path, monkeypatch):
    monkeypatch.setattr(points, "_LONGEST_DENSE", longest_dense)
    check_resuming("hmm", path, solver=RSD(n_blocks=3, schedule=schedule, max_points=3))


def test_demi_dcd_goes_on_to_the_optimum(path):
    options = {"solver": "demi-dcd", "n_jobs": 2, "tol": 1e-6}
    begun = fit("classifier", path, max_iter=1, **options)
    resumed = fit("classifier", path, **options)
    assert resumed.history_[0]["seconds"] == begun.history_[0]["seconds"]
    assert resumed.objective_ == pytest.approx(fit("classifier", tol=1e-6).objective_, rel=2e-6)


def test_budgets_and_threads_may_change(path):
    fit("classifier", path, tol=1e-9, max_iter=2, max_time=100)
    options = {"tol": 1e-9, "max_iter": 5}
    assert_same(fit("classifier", path, n_jobs=2, **options), fit("classifier", **options))


def test_a_callback_that_stopped_a_run_decides_again(path):
    options = {"tol": 1e-9, "max_iter": 6}
    for _ in range(2):
        assert (
            fit("classifier", path, callbacks=lambda _, e: e["pass"] == 3, **options).n_iter_ == 3
        )
    assert_same(fit("classifier", path, **options), fit("classifier", **options))


CHILD = """
import sys
from tests.estimators.fits import fit

def wait(model, entry):
    if entry["pass"] == 4:
        print("waiting", flush=True)
        sys.stdin.read()

fit("own-joint", sys.argv[1], callbacks=wait, tol=1e-9, max_iter=8)
"""


def test_a_killed_process_is_resumed(path):
    command, root = [sys.executable, "-c", CHILD, path], Path(__file__).parents[2]
    with subprocess.Popen(
        command, cwd=root, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        line = child.stdout.readline()
        child.kill()
        child.wait()
    assert line.strip() == b"waiting"
    seen, options = [], {"tol": 1e-9, "max_iter": 8}
    resumed = fit("own-joint", path, callbacks=lambda _, e: seen.append(e["pass"]), **options)
    assert 1 < seen[0] <= 4
    assert_same(resumed, fit("own-joint", **options))


def assert_refused(path, message, train):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message) as error:
        train()
    assert path.name in str(error.value)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("classifier", {"C": 2}, "other C"),
        ("classifier", {"solver": "bcfw"}, "other solver"),
        ("classifier", {"solver": DCD(cache_mb=1)}, "cache_mb"),
        ("classifier", {"random_state": 1}, "random_state"),
        ("classifier", {"loss": 2 - 2 * np.eye(3)}, "loss"),
        ("classifier", {"class_weight": {0: 2}}, "sample_weight"),
        ("classifier", {"dev": rows()}, "development data"),
        ("tagger-rules", {"constraints": None}, "constraints"),
        (
            "tagger-rules",
            {"constraints": [*rules()[:2], mg.constraints.at_most(4, "name")]},
            "constraints",
        ),
        ("network", {"smoothing": 2}, "smoothing"),
        ("hmm", {"smoothing": 2}, "smoothing"),
    ],
)
def test_other_settings_are_refused(name, change, message, path):
    fit(name, path, max_iter=2)
    assert_refused(path, message, lambda: fit(name, path, **change))


def test_a_threaded_solver_refuses_other_threads(path):
    fit("classifier", path, solver="ms-dcd", n_jobs=2, max_iter=1)
    assert_refused(path, "n_jobs", lambda: fit("classifier", path, solver="ms-dcd", n_jobs=3))


@pytest.mark.parametrize("name", FITS)
def test_other_data_is_refused(name, path):
    fit(name, path, max_iter=1)
    estimator, data = FITS[name]
    X, y = (part[1:] for part in data())
    assert_refused(path, "other data", lambda: estimator().fit(X, y, checkpoint=path))


@pytest.mark.parametrize("name", ["tagger-matrices", "graphs", "multilabel", "classifier-local"])
def test_one_feature_may_differ_by_rounding_and_no_more(name, path):
    def train(factor, example):
        X, y = FITS[name][1]()
        X = [(1.0 * x[0], x[1]) if isinstance(x, tuple) else 1.0 * x for x in X]
        rows = X[example][0] if name == "graphs" else X[example]
        rows.flat[rows.argmax()] *= factor
        return FITS[name][0](max_iter=2).fit(X, y, checkpoint=path)

    assert_same(train(1, 0), train(1, 0))
    assert train(1 + 1e-13, 0).n_iter_ == 2
    for example in range(8):
        assert_refused(path, "other data", lambda example=example: train(1.001, example))


def test_a_moved_edge_is_refused(path):
    fit("graphs", path, max_iter=1)
    X, y = FITS["graphs"][1]()
    X[3] = X[3][0], np.array([[0, 1], [1, 2], [2, 0], [1, 3]])
    assert_refused(path, "other data", lambda: mg.GraphLabeler().fit(X, y, checkpoint=path))


def test_one_other_development_label_is_refused(path):
    X, y = rows()
    model = fit("classifier", path, dev=(X, y))
    for row in np.flatnonzero(model.predict(X) == y)[:6]:
        dev = X, (y + (np.arange(len(y)) == row)) % 3
        assert_refused(path, "development", lambda dev=dev: fit("classifier", path, dev=dev))


@pytest.mark.parametrize("can_augment", [True, False])
def test_a_structure_whose_code_changed_is_refused(can_augment, path):
    def train(**members):
        members |= {} if can_augment else {"loss_augmented_inference": None}
        model = mg.StructuredPredictor(altered(Joint, **members), solver="perceptron", max_iter=2)
        return model.fit(*matchings(), checkpoint=path)

    assert_same(train(), train())
    doubled = {"joint_feature": lambda x, y: 2 * Joint().joint_feature(x, y)}
    assert_refused(path, "other data, features", lambda: train(**doubled))


@pytest.mark.parametrize(
    "damage",
    [lambda old: old[:-9], lambda old: old[:60] + bytes(9) + old[69:], lambda old: b"my notes"],
    ids=["cut", "altered", "text"],
)
def test_a_damaged_file_is_refused(damage, path):
    fit("classifier", path)
    path.write_bytes(damage(path.read_bytes()))
    assert_refused(path, "cannot be resumed", lambda: fit("classifier", path))


def test_models_and_checkpoints_are_told_apart(path):
    model = fit("classifier", path)
    assert_refused(path, "is a checkpoint", lambda: mg.load(path))
    model.save(path)
    assert_refused(path, "not a checkpoint", lambda: fit("classifier", path))


@pytest.mark.parametrize("place", ["missing/run", os.curdir])
def test_an_unwritable_path_fails_before_the_data_is_read(place, tmp_path):
    X = iter([["Ada"]])
    with pytest.raises(OSError, match=tmp_path.name):
        mg.SequenceTagger().fit(X, [["name"]], checkpoint=tmp_path / place)
    assert list(X) == [["Ada"]]


def keys_in(state):
    if isinstance(state, dict):
        return {key: keys_in(value) for key, value in state.items() if key != "history"}
    return keys_in(state[0]) if isinstance(state, list) and state else None


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_checkpoint_has_the_keys_of_the_first_format(solver, path):
    make.train(solver, path)
    new, old = read_model(path), read_model(make.FOLDER / f"{solver}.checkpoint")
    assert keys_in(new["state"]) == keys_in(old["state"])
