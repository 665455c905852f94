"""The solvers whose threads learn: crowded, repeated, and stopped."""

import gc
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import margrave as mg
from margrave.solvers.loop import Schedule, train
from margrave.solvers.registry import SOLVERS
from tests.estimators.fits import EXAMPLES
from tests.estimators.own_structures import Joint, matchings
from tests.solvers.dual.duals import assert_weights_match_duals
from tests.solvers.problems import case_named, chain_weights, chains
from tests.solvers.test_loop import TRAIN

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
THREADED = ["ms-dcd", "demi-dcd", "parallel-perceptron"]
WORDS, TAGS = mg.formats.read_columns(EXAMPLES / "ner-train.txt")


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

    gc.collect()  # Python drops a Ctrl-C that lands in the callback of an old weak reference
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


@pytest.mark.parametrize("solver", THREADED[:2])
def test_a_crowd_reaches_the_optimum_time_after_time(solver):
    case = chains(["abca", "cb", "bba", "c"] * 60)
    best = train(SOLVERS["dcd"]()._start(case.problem(0.05, "squared", 1e-6, 1)), Schedule(1000))
    for seed in range(20):
        problem = case.problem(0.05, "squared", 0.01, 3 + seed % 6)
        problem.rng = np.random.default_rng(seed)
        found = train(SOLVERS[solver]()._start(problem), Schedule(1000))
        assert found.gap <= 0.01
        assert found.objective * (1 - found.gap) <= best.objective <= found.objective * (1 + 1e-6)


def test_the_mix_is_the_mean_of_the_shards_perceptrons(monkeypatch):
    problem = case_named("chain").problem(0.5, "linear", 0, 3)
    run, expected = SOLVERS["parallel-perceptron"]()._start(problem), []
    mix = run._mix

    def noted():
        expected.append(np.mean([state.vector.values for state in run.states], axis=0))
        mix()

    monkeypatch.setattr(run, "_mix", noted)
    for _ in range(3):
        list(run.run_pass())
        for state in run.states:
            assert state.vector.values == pytest.approx(expected[-1], abs=1e-6)
    assert expected[-1].any()


def as_dicts(words):
    return [
        {"w": w, "n": len(w) / 4, "e": f"{w}e\u0301", "v": np.array([k, 1.0]), "in": {"l": [w[0]]}}
        for k, w in enumerate(words)
    ]


@pytest.mark.parametrize("hash_bits", [None, 10])
@pytest.mark.parametrize(
    ("features", "form"),
    [
        ("auto", list),
        (mg.Templates("U:%x[0,0]/%x[1,0]\nU:%x[-1,0]\nB1:%x[0,0]\nB"), list),
        ("auto", as_dicts),
    ],
)
def test_features_learned_on_threads_give_the_same_model(features, form, hash_bits, monkeypatch):
    monkeypatch.setattr("margrave.features.text.columns._LEAST_A_PIECE", 20)
    monkeypatch.setattr("margrave.features.attributes.reader._A_PIECE", 70)
    X, y = [[], *map(form, WORDS), []], [[], *TAGS, []]
    one, two = (
        mg.SequenceTagger(features, hash_bits=hash_bits, max_iter=2, n_jobs=n).fit(X, y)
        for n in (1, 2)
    )
    assert_array_equal(two.coef_, one.coef_)
    assert_array_equal(two.get_feature_names_out(), one.get_feature_names_out())
    assert two.predict(X) == one.predict(X)


def test_a_bad_token_is_named_on_threads_too(monkeypatch):
    monkeypatch.setattr("margrave.features.attributes.reader._A_PIECE", 20)
    X = list(map(as_dicts, WORDS))
    X[-1][1]["v"] = np.ones(3)
    with pytest.raises(ValueError, match=f"sequence {len(X) - 1}, token 1, key 'v' has 3"):
        mg.SequenceTagger(n_jobs=2).fit(X, TAGS)


@pytest.mark.parametrize("options", [{"C": "auto"}, {"C": [0.01, 0.1], "cv": 4}])
def test_folds_on_threads_give_the_same_scores(options):
    one, many = (mg.SequenceTagger(n_jobs=n, **options).fit(*TRAIN) for n in (1, 3))
    assert many.C_path_ == one.C_path_
    assert mg.review(many.set_params(C=None, cv=None), *TRAIN) == mg.review(
        one.set_params(C=None, cv=None), *TRAIN
    )
