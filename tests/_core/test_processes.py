"""Passes that move to worker processes give the answers that threads give."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import margrave as mg
from margrave._core import processes
from margrave._core.pulse import stopping_when
from margrave.constraints import at_most
from tests.estimators.own_structures import Joint, Parts, altered, matchings
from tests.solvers.problems import chain_weights
from tests.solvers.test_loop import TRAIN

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = matchings(400)
OPTIONS = {"solver": "cutting-plane", "max_iter": 3, "tol": 0}


@pytest.fixture
def sent(monkeypatch):
    """Make every pass long enough, and count the examples that processes answer."""
    counts, send, are_ready = [], processes.Workers._send, processes.Workers._are_ready

    def waited_for(self, subject, n_jobs):
        are_ready(self, subject, n_jobs)
        return not self.has_failed

    def counted(self, weights, examples, n_jobs):
        results = send(self, weights, examples, n_jobs)
        counts.append(len(examples))
        return results

    monkeypatch.setattr(processes.Workers, "_send", counted)
    monkeypatch.setattr(processes.Workers, "_are_ready", waited_for)
    monkeypatch.setattr(processes, "_BYTES_A_SECOND", np.inf)
    for name in "_LEAST_SECONDS", "_TRIP_SECONDS":
        monkeypatch.setattr(processes, name, 0)
    return counts


def fit(structure, n_jobs):
    return mg.StructuredPredictor(structure, n_jobs=n_jobs, **OPTIONS).fit(X, Y)


@pytest.mark.parametrize("way", [Joint, Parts])
def test_processes_train_and_predict_alike(way, sent):
    alone, shared = fit(way(), 1), fit(way(), 2)
    assert sum(sent) > 2 * len(X)
    assert_array_equal(shared.coef_, alone.coef_)
    assert (shared.objective_, shared.duality_gap_) == (alone.objective_, alone.duality_gap_)
    sent.clear()
    many = X * 10
    assert_array_equal(np.concatenate(shared.predict(many)), np.concatenate(alone.predict(many)))
    assert sent


@pytest.mark.parametrize(("inference", "moves"), [("lp", True), ("fast", False)])
def test_highs_moves_to_processes_and_compiled_code_stays(inference, moves, sent):
    def weights(n_jobs):
        options = {"constraints": [at_most(5, 1)], "inference": inference, **OPTIONS}
        return chain_weights(mg.SequenceTagger(n_jobs=n_jobs, **options).fit(*TRAIN))

    assert_array_equal(weights(1), weights(2))
    assert bool(sent) == moves


def test_a_structure_that_cannot_be_pickled_stays_on_threads(sent):
    lock = threading.Lock()
    structure = altered(Joint, unused=lambda: lock)
    assert_array_equal(fit(structure, 2).coef_, fit(Joint(), 1).coef_)
    assert not sent


def test_a_process_reports_a_faulty_oracle(sent):
    here, sound = os.getpid(), Joint().loss_augmented_inference

    def infer(x, y, w):
        return sound(x, y, w) if os.getpid() == here else np.roll(y, 1)

    with pytest.warns(UserWarning, match="not certified"):
        assert fit(altered(Joint, loss_augmented_inference=infer), 2).duality_gap_ is None


def test_a_time_limit_waits_for_no_process_and_stops_their_work(sent, tmp_path):
    here, sound, log = os.getpid(), Joint().loss_augmented_inference, tmp_path / "log"

    def infer(x, y, w):
        if os.getpid() != here:
            with log.open("a") as file:
                file.write(".")
            time.sleep(0.05)
        return sound(x, y, w)

    with stopping_when(log.exists):
        fit(altered(Joint, loss_augmented_inference=infer), 2)
    assert not sent
    processes._submit([(int,)], 2)[0].result(60)  # once a worker is free
    assert 0 < len(log.read_text()) < len(X) / 2


def test_an_error_in_a_process_names_its_example(sent):
    with pytest.raises(ValueError, match="example 4000 of X"):
        fit(Joint(), 2).predict([*X * 10, np.zeros((2, 2, 9))])


def test_a_worker_of_joblib_s_does_not_wait_for_idle_ones_of_its_own():
    script = """
import joblib
from margrave._core.processes import _submit
print(joblib.Parallel(2)([joblib.delayed(lambda: _submit([(int,)], 2)[0].result())()]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert done.stdout.strip() == b"[0]"
