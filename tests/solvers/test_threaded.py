"""The solvers whose threads learn: crowded, repeated, and stopped."""

import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import margrave as mg
from margrave.solvers.loop import Schedule, train
from margrave.solvers.registry import SOLVERS
from tests.estimators.own_structures import Joint, matchings
from tests.solvers.dual.duals import assert_weights_match_duals
from tests.solvers.problems import case_named, chain_weights, chains
from tests.solvers.test_loop import TRAIN

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
THREADED = ["ms-dcd", "demi-dcd", "parallel-perceptron"]


def live_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("margrave")]


@pytest.mark.parametrize("n_threads", [3, 40])
@pytest.mark.parametrize("name", ["chain-weighted", "classes", "own-joint-features"])
@pytest.mark.parametrize("solver", THREADED[:2])
def test_a_crowd_of_threads_ends_with_weights_that_match_the_duals(solver, name, n_threads):
    for seed in range(8):
        problem = case_named(name).problem(0.5, ["linear", "squared"][seed % 2], 0, n_threads)
        problem.rng = np.random.default_rng(seed)
        run = SOLVERS[solver]()._start(problem)
        assert train(run, Schedule(max_iter=3)).gap < 1
        assert_weights_match_duals(run)
        assert not live_threads()


def test_no_update_is_lost_when_threads_fight_over_few_weights():
    case = chains(["abca", "cb", "bba"] * 500)
    run = SOLVERS["demi-dcd"]()._start(case.problem(0.5, "squared", 0, 4))
    train(run, Schedule(max_iter=8))
    assert_weights_match_duals(run)


@pytest.mark.parametrize("n_jobs", [2, 5, 70])
@pytest.mark.parametrize("solver", ["ms-dcd", "parallel-perceptron"])
def test_a_seed_and_n_jobs_decide_the_weights(solver, n_jobs):
    def fit(seed):
        tagger = mg.SequenceTagger(solver=solver, n_jobs=n_jobs, max_iter=3, random_state=seed)
        return chain_weights(tagger.fit(*TRAIN))

    first = fit(0)
    for _ in range(2):
        assert_array_equal(fit(0), first)
    assert n_jobs > len(TRAIN[0]) or not np.array_equal(fit(1), first)


def fail():
    raise OSError("from a worker")


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(("act", "error"), [(fail, OSError), (press_ctrl_c, KeyboardInterrupt)])
@pytest.mark.parametrize("solver", THREADED)
def test_trouble_in_a_worker_stops_every_thread_and_reaches_the_caller(solver, act, error):
    once, calls, (X, y) = threading.Lock(), [], matchings(3000)

    class Troubled(Joint):
        def loss(self, y, y_hat):
            if once.locked():
                calls.append(1)
            elif threading.current_thread() is not threading.main_thread() and once.acquire(False):
                act()
            return super().loss(y, y_hat)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    try:
        with pytest.raises(error):
            mg.StructuredPredictor(Troubled(), solver=solver, n_jobs=3, tol=0).fit(X, y)
    finally:
        signal.signal(signal.SIGINT, handler)
    for thread in live_threads():  # one that Ctrl-C caught while starting was never joined
        thread.join(30)
    assert not live_threads()
    assert len(calls) < len(X) / 2
