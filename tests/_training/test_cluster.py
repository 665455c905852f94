"""Training on one local Dask cluster, judged by the same fit on one machine."""

import functools
import itertools
import os
import signal
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.core import Status

import margrave as mg
from margrave._core.weights import Weights
from margrave._training import shards
from margrave.cli import main
from margrave.solvers import loop
from margrave.solvers.cluster import consensus, mixing, shard, waiting
from margrave.solvers.cluster.team import Team, spread
from tests.estimators import own_structures as own
from tests.solvers.problems import case_named

EXAMPLES = Path(__file__).parents[2] / "examples"
TOL = 0.02


@pytest.fixture(scope="module")
def shared_client():
    local = {"host": "127.0.0.1", "dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(shared_client):
    """Every test must leave no shard on a worker, and no task on the scheduler."""
    shared_client.wait_for_workers(2, timeout=60)
    yield shared_client
    for _ in range(200):
        kept = shared_client.run(lambda: len(shard._SHARDS))
        n_tasks = shared_client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        if not n_tasks and not any(kept.values()):
            return
        time.sleep(0.05)
    pytest.fail(f"{n_tasks} tasks and these shards are left: {kept}")


def blocks(n_shards, *columns):
    """Cut in order, so that shards of sorted data differ in their labels."""
    bounds = np.linspace(0, len(columns[0]), n_shards + 1).astype(int)
    cuts = [[given[bounds[k] : bounds[k + 1]] for given in columns] for k in range(n_shards)]
    return [functools.partial(tuple, cut) for cut in cuts]


def sentences():
    X, y = mg.formats.read_columns(EXAMPLES / "ner-train.txt")
    return [X[0][:1]] * 10 + X[:30], [["O"]] * 10 + y[:30]  # one shard shows no tag scheme


def rows():
    y = np.repeat([0, 1, 2], [30, 8, 10])
    return np.random.default_rng(0).normal(size=(48, 3)) + np.eye(3)[y], y


def flags():
    X = np.random.default_rng(0).normal(size=(40, 4))
    y = (X > 0).astype(int)
    y[:10, 3], y[10:, 3] = y[:10, 0], y[10:, 1]  # the first shard suggests another tree
    return X, y


def graphs():
    X, y = rows()
    return [(x, [(0, 1), (1, 2)]) for x in X.reshape(-1, 3, 3)], y.reshape(-1, 3).tolist()


def relations():
    kinds = [("per", "loc", "in"), ("org", "loc", "in"), ("per", "org", "for"), ("x", "x", "is")]
    X = [([a, kind, b, "."], [(0, 1), (2, 3)]) for a, b, kind in kinds]
    return X, [([(0, 1, a), (2, 3, b)], [(0, 1, kind)]) for a, b, kind in kinds]


def trees():
    X, y = mg.formats.read_trees(EXAMPLES / "trees-train.conllu")
    crossing = [(3, "x"), (0, "root"), (2, "x"), (2, "x")]  # only the last shard has such a tree
    return [*X[:7], X[0][:4]], [*y[:7], crossing]


COSTS = [[0, 1, 2], [1, 0, 1], [3, 1, 0]]
CASES = {
    "tagger": (mg.SequenceTagger(C=0.01), sentences),
    "segments": (mg.SequenceTagger(order=2, max_segment=3, C=0.01), sentences),
    "balanced": (mg.Classifier(class_weight="balanced", loss=COSTS, slack="linear"), rows),
    "one-versus-all": (mg.Classifier(learning="local", class_weight={2: 3}), rows),
    "multilabel": (mg.MultilabelClassifier("tree", C=0.02), flags),
    "graphs": (mg.GraphLabeler(loss=COSTS, C=0.02), graphs),
    "relations": (mg.EntityRelationExtractor(), relations),
    "parser": (mg.DependencyParser(solver="dcd", hash_bits=12, C=0.01), trees),
    "joint": (mg.StructuredPredictor(own.Joint()), own.matchings),
    "parts": (mg.StructuredPredictor(own.Parts()), own.matchings),
}


def fit(name, *data, tol=TOL, plain=False, **options):
    model, default = CASES[name]
    model = type(model)(**model.get_params(deep=False) | {"tol": tol})
    model = model.set_params(C=0.1, scale=False) if plain else model
    return model.fit(*(data or default()), **options)


def assert_optimal(model, best):
    assert model.duality_gap_ <= TOL
    assert model.objective_ * (1 - model.duality_gap_) <= best.objective_ * (1 + 1e-9)
    assert model.objective_ >= best.objective_ * (1 - best.duality_gap_ - 1e-9)


@pytest.mark.parametrize("name", CASES)
def test_unlike_shards_reach_the_optimum_of_one_machine(client, name):
    X, y = CASES[name][1]()
    model, best = fit(name, blocks(4, X, y), client=client), fit(name, tol=1e-5)
    assert_optimal(model, best)
    for fact in "classes_", "n_features_", "tag_scheme_", "edges_", "arguments_", "projective_":
        assert str(getattr(model, fact, None)) == str(getattr(best, fact, None))
    assert str(model.get_params()) == str(best.set_params(tol=TOL).get_params())
    assert model.score(X, y) == pytest.approx(best.score(X, y), abs=0.1)


@pytest.mark.parametrize("name", ["tagger", "balanced", "relations"])
def test_weighted_data_in_memory_gives_a_model_that_saves(client, name, tmp_path):
    X, y = CASES[name][1]()
    weights = 1 + np.arange(len(y)) % 3
    model = fit(name, sample_weight=weights, client=client)
    assert_optimal(model, fit(name, sample_weight=weights, tol=1e-5))
    model.save(tmp_path / "model")
    inputs = [tokens for tokens, _ in X] if name == "relations" else X
    assert list(mg.load(tmp_path / "model").predict(inputs)) == list(model.predict(inputs))


def test_the_search_for_a_scale_saves_rounds(client, monkeypatch):
    X, y = rows()
    monkeypatch.setattr(consensus, "_FIRST_SCALE", 8.0)  # a poor one
    searched = fit("balanced", blocks(2, X + 2, y), client=client, plain=True)
    monkeypatch.setattr(consensus, "_MOST_MOVE", 0.0)
    fixed = fit("balanced", blocks(2, X + 2, y), client=client, plain=True)
    assert searched.n_iter_ < 0.6 * fixed.n_iter_
    assert_optimal(searched, fit("balanced", X + 2, y, plain=True, tol=1e-5))


def test_more_shards_than_workers_cost_no_more_rounds(client):
    X, y = mg.formats.read_columns(EXAMPLES / "ner-train.txt")

    def rounds(n):
        dealt = [functools.partial(tuple, (X[k::n], y[k::n])) for k in range(n)]
        return fit("tagger", dealt, client=client).n_iter_

    assert rounds(8) <= 1.2 * rounds(2)
    assert rounds(2) <= 3 * fit("tagger", X, y).n_iter_


@pytest.mark.parametrize("l1", [0, 0.1])
def test_lbfgs_takes_the_steps_of_one_machine(client, l1):
    X, y = sentences()
    here, there = (
        mg.SequenceTagger(solver=mg.solvers.LBFGS(l1=l1), C=1, tol=1e-4).fit(*data, **options)
        for data, options in [((X, y), {}), ([blocks(3, X, y)], {"client": client})]
    )
    values = [[entry["value"] for entry in model.history_] for model in (here, there)]
    assert values[1][:10] == pytest.approx(values[0][:10], rel=1e-5)
    assert there.n_iter_ == pytest.approx(here.n_iter_, rel=0.1)
    assert there.objective_ == pytest.approx(here.objective_, rel=1e-4)
    assert there.duality_gap_ <= 1e-4


@pytest.mark.parametrize("options", [{"c1": 0.1}, {"min_freq": 2}, {"all_possible_states": True}])
def test_a_crf_has_the_features_and_the_optimum_of_one_machine(client, options):
    words, y = sentences()
    X = [[{"w": w, "long": len(w) / 4, "title": w.istitle()} for w in own] for own in words]
    here = mg.compat.CRF(**options).fit(X, y)
    for data in (X, y), [blocks(3, X, y)]:
        there = mg.compat.CRF(**options).fit(*data, client=client)
        logs = here.training_log_, there.training_log_
        assert there.classes_ == here.classes_
        assert logs[1].featgen_num_features == logs[0].featgen_num_features
        assert len(logs[1].iterations) == pytest.approx(len(logs[0].iterations), rel=0.2)
        losses = [log.last_iteration["loss"] for log in logs]
        assert losses[1] == pytest.approx(losses[0], rel=1e-5)
        assert there.transition_features_ == pytest.approx(here.transition_features_, abs=0.01)
    with pytest.raises(ValueError, match="must be the same at every reading"):
        mg.compat.CRF().fit([lambda: ([[{"w": str(time.time_ns())}]], [["O"]])], client=client)
    with pytest.raises(ValueError, match="'arow' cannot train on a cluster"):
        mg.compat.CRF(algorithm="arow").fit(X, y, client=client)


@pytest.mark.parametrize("average", [False, True])
def test_parameter_mixing_follows_the_textbook(client, average):
    X, y = np.array([[1.0, 2], [2, -1], [-1, 1]]), [0, 1, 2]  # a row a shard, so no order matters
    solver = mg.solvers.ParallelPerceptron(average=average)
    model = mg.Classifier(solver=solver, max_iter=3, fit_intercept=False, scale=False)
    mixes = [np.zeros((3, 2))]
    for _ in range(3):
        guesses = (X @ mixes[-1].T).argmax(axis=1)
        mixes.append(mixes[-1] + (np.eye(3)[y] - np.eye(3)[guesses]).T @ X / 3)
    expected = np.mean(mixes[1:], axis=0) if average else mixes[-1]
    assert model.fit(blocks(3, X, y), client=client).coef_ == pytest.approx(expected, abs=1e-6)


def test_parameter_mixing_learns_to_tag(client):
    solver = mg.solvers.ParallelPerceptron(mixing="mistakes")
    assert (
        mg.SequenceTagger(solver=solver).fit(*sentences(), client=client).score(*sentences()) > 0.95
    )


def test_tasks_that_run_twice_change_nothing(client, monkeypatch):
    once, submit = fit("tagger", client=client), Team._submit

    def twice(*arguments):
        submit(*arguments).result()
        return submit(*arguments)

    monkeypatch.setattr(Team, "_submit", twice)
    assert np.array_equal(fit("tagger", client=client).coef_, once.coef_)


def test_a_loader_s_error_reaches_the_caller(client, tmp_path):
    good = functools.partial(tuple, rows())
    with pytest.raises(FileNotFoundError, match="absent"):
        fit("balanced", [good, (tmp_path / "absent").read_text], client=client)
    with pytest.raises(TypeError, match="shard 1: its function must return"):
        fit("balanced", [good, dict], client=client)


@pytest.mark.parametrize("narrow", [0, 1])
def test_shards_of_two_widths_are_refused(client, narrow):
    X, y = rows()
    loaders = [functools.partial(tuple, (X[:, : 3 - (k == narrow)], y)) for k in range(2)]
    with pytest.raises(ValueError, match=f"shard {narrow}: X has 2 features"):
        fit("balanced", loaders, client=client)


def test_a_worker_s_warning_reaches_the_caller(client):
    model = mg.SequenceTagger(constraints=mg.constraints.at_most(1, "O"), solver="perceptron")
    with pytest.warns(UserWarning, match="shard.*break a hard rule"):
        model.set_params(max_iter=1).fit(*sentences(), client=client)


class Initialised(own.Joint):
    def initialize(self, X, y):
        self.size_joint_feature = X[0].shape[2]


REFUSED = {
    "min_count": mg.SequenceTagger(min_count=2),
    "calibrates": mg.EntityRelationExtractor(learning="local"),
    "names an example": mg.SequenceTagger(constraints=mg.constraints.fix(0, "O").only_in(1)),
    "initialize": mg.StructuredPredictor(Initialised()),
    "'bcfw' cannot": mg.SequenceTagger(solver="bcfw"),
    "warm start": mg.SequenceTagger(warm_start=True),
    "HMM cannot": mg.HMM(solver="ml"),
    "BayesianNetwork cannot": mg.BayesianNetwork(),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_shards_cannot_share_is_refused(client, message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message].fit(*sentences(), client=client)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ModuleNotFoundError, match=r"margrave\[cluster\]"):
        fit("tagger", client=object())


def test_the_command_reads_several_files_here_or_on_workers(client, tmp_path, monkeypatch, capsys):
    def train(words):
        with pytest.raises(SystemExit) as stopped:
            main(f"train tagger -o model -C 0.01 {words}".split())
        return capsys.readouterr().err if stopped.value.code else mg.load("model")

    monkeypatch.chdir(tmp_path)
    Path("a").write_text("Ada B-PER\nleft O\n\nso O\n")
    Path("b").write_text("in\tO\nParis\tB-LOC\n")
    Path("c").write_text("in IN O\nParis NNP B-LOC\n")
    scheduler = f"--scheduler {client.scheduler.address}"
    model = train(f"a b --tol {TOL} {scheduler}")
    assert model.classes_.tolist() == ["B-LOC", "B-PER", "O"]
    assert_optimal(model, train("a b --tol 1e-5"))
    assert train(f"a b --dev b {scheduler}").history_[0]["dev_score"] is not None
    assert "c has 3 columns, but the model was trained on" in train(f"a c {scheduler}")
    assert "absent: No such file" in train(f"a absent {scheduler}")


@pytest.mark.parametrize("n_rounds", [0, 2])
def test_a_worker_killed_mid_round_costs_only_time(client, tmp_path, monkeypatch, n_rounds):
    fuse, train = tmp_path / "fuse", consensus.ConsensusRun.run_pass

    class Fatal(own.Joint):
        def loss_augmented_inference(self, x, y, w):
            try:
                fuse.unlink()
            except FileNotFoundError:
                return super().loss_augmented_inference(x, y, w)
            os.kill(os.getpid(), signal.SIGKILL)

    def light(run):
        if run.n_rounds == n_rounds:
            fuse.touch()
        return train(run)

    monkeypatch.setattr(consensus.ConsensusRun, "run_pass", light)
    before = set(client.run(os.getpid).values())
    model = mg.StructuredPredictor(Fatal(), tol=TOL)
    model.fit(*own.matchings(), client=client)
    assert len(before - set(client.run(os.getpid).values())) == 1
    assert_optimal(model, fit("joint", tol=1e-5))


def test_shards_are_spread_evenly_with_the_fewest_moves():
    def moves(homes, new):
        return sum(a != b for a, b in zip(homes, new, strict=True))

    for n_shards in 1, 2, 4:
        every = itertools.product("abc", repeat=n_shards)
        even = [x for x in every if np.ptp([Counter(x)[worker] for worker in "abc"]) <= 1]
        for homes in itertools.product([None, "a", "b", "dead"], repeat=n_shards):
            new = tuple(spread(homes, "abc"))
            assert new in even
            assert moves(homes, new) == min(moves(homes, other) for other in even)


def set_status(client, status, workers=None):
    """Do as Dask's memory monitor does, which would undo it unless it is stopped."""

    def on_worker(dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = False
        dask_worker.status = Status[status]

    client.run(on_worker, workers=workers)
    while any(
        facts["status"] != status
        for address, facts in client.scheduler_info()["workers"].items()
        if address in (workers or [address])
    ):
        time.sleep(0.02)


@pytest.mark.parametrize(("n_paused", "when"), [(1, 2), (2, 2), (2, 0)])
def test_a_worker_paused_for_memory_is_an_error(client, monkeypatch, n_paused, when):
    def pause(model, entry):
        if entry["pass"] == when:
            set_status(client, "paused", list(client.nthreads())[:n_paused])

    monkeypatch.setattr(waiting, "_FOR_MEMORY", 0.3)
    pause(None, {"pass": 0})
    try:
        with pytest.raises(MemoryError, match=r"paused worker tcp.*memory_limit of"):
            fit("balanced", tol=1e-9, client=client, callbacks=pause)
    finally:
        set_status(client, "running")


@pytest.mark.parametrize("is_dealt", [False, True])
def test_a_late_worker_takes_a_share_with_its_duals(client, is_dealt, monkeypatch):
    late, loads, totals = list(client.nthreads())[:1], [], []
    sum_again = consensus.ConsensusRun._sum_again

    def noted(run, n_groups):
        before = run.total.copy()
        sum_again(run, n_groups)
        totals.append((before, run.total.copy()))

    def count(model, entry):
        loads.append(sorted(client.run(lambda: len(shard._SHARDS)).values()))
        set_status(client, "running")

    monkeypatch.setattr(consensus.ConsensusRun, "_sum_again", noted)
    monkeypatch.setattr(shards, "_FEWEST_DEALT", 6)
    set_status(client, "paused", late)
    model = fit(
        "balanced", *([] if is_dealt else [blocks(8, *rows())]), client=client, callbacks=count
    )
    assert (loads[0], loads[-1]) == ([0, 8], [4, 4])
    assert totals[-1][0].any()
    assert totals[-1][1] == pytest.approx(totals[-1][0])
    assert_optimal(model, fit("balanced", tol=1e-5))


def test_shards_are_spread_again_after_all_workers_restart(client):
    loads = []

    def kill_all(model, entry):
        if entry["pass"] == 2:
            for pid in client.run(os.getpid).values():
                os.kill(pid, signal.SIGKILL)
        elif entry["pass"] == 3:
            client.wait_for_workers(2, timeout=60)
        else:
            loads.append(list(client.run(lambda: len(shard._SHARDS)).values()))

    model = fit("balanced", client=client, callbacks=kill_all)
    assert loads[-1] == [1, 1]
    assert_optimal(model, fit("balanced", tol=1e-5))


def test_a_round_that_always_loses_a_worker_is_given_up(client, monkeypatch):
    def failing(*arguments):
        raise waiting.LostWorkerError

    monkeypatch.setattr(Team, "ask_once", failing)
    with pytest.raises(OSError, match="workers keep dying"):  # which the command reports in a line
        fit("balanced", client=client)


def test_a_lost_scheduler_is_not_waited_for(client):
    with Client(client.scheduler.address, set_as_default=False) as closed:
        pass
    with pytest.raises(ConnectionError, match="cluster was closed"):
        fit("balanced", client=closed)


def test_ctrl_c_does_not_wait_for_a_frozen_worker(client):
    pid = next(iter(client.run(os.getpid).values()))
    model = mg.Classifier(tol=1e-9)

    def freeze(model, entry):
        if entry["pass"] == 2:
            os.kill(pid, signal.SIGSTOP)
            main = threading.main_thread().ident
            threading.Timer(0.3, signal.pthread_kill, [main, signal.SIGINT]).start()

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(*rows(), client=client, callbacks=freeze)
    finally:
        os.kill(pid, signal.SIGCONT)
        signal.signal(signal.SIGINT, earlier)
    assert model.n_iter_ == 2


@pytest.mark.filterwarnings("ignore:training stopped")
def test_max_time_cuts_a_round_short(client):
    X = np.eye(4000)[:, ::4]  # a visit to one of these rows sets a weight of its own
    y = np.arange(4000) // 4 % 2
    model = mg.Classifier(C=1, fit_intercept=False, max_time=1e-6).fit(X, y, client=client)
    assert model.n_iter_ == 1
    assert np.count_nonzero(np.abs(model.coef_).sum(axis=0)) < 500


@pytest.mark.filterwarnings("ignore:training stopped")
def test_perceptrons_that_take_turns_share_the_time(monkeypatch):
    allowed = []
    monkeypatch.setattr(mixing, "countdown", lambda s: allowed.append(s) or (lambda: s))
    problem = case_named("classes").problem(0.5, "linear", 0, 1)
    group = [shard.Shard(problem, mg.solvers.Perceptron())] * 3
    assert len(mixing._train(group, Weights.zeros(problem.n_weights), 0, 600)) == 3
    assert allowed == [200] * 3


@pytest.mark.filterwarnings("ignore:training stopped")
def test_max_time_does_not_wait_for_a_frozen_worker(client, monkeypatch):
    pid, weights = next(iter(client.run(os.getpid).values())), []

    def freeze(model, entry):  # and let the time run out during the next round
        if not weights:
            os.kill(pid, signal.SIGSTOP)
            seconds = itertools.count(0, 100)
            monkeypatch.setattr(loop._Clock, "seconds", lambda _: next(seconds))
        weights.append(model.coef_)

    model = mg.Classifier(tol=1e-9, max_time=1000, auto_calibrate=False)
    try:
        model.fit(*rows(), client=client, callbacks=freeze)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert (model.n_iter_, model.objective_) == (2, None)
    assert (model.coef_ == weights[0]).all()


@pytest.mark.filterwarnings("ignore:.*word split")
def test_the_tokeniser_makes_the_cuts_of_every_shard(client):
    X = ["took 20mg daily", "ParisFrance is"] * 6
    y = [[(5, 7, "N"), (7, 9, "U")], [(0, 5, "L")]] * 6
    assert mg.EntityRecognizer().fit(X, y, client=client).predict(X) == y


def test_rows_without_weight_are_dealt_so_that_no_shard_lacks_it(client):
    weights = np.isin(np.arange(48), [0, 2, 30, 40]) * 1.0
    assert_optimal(
        fit("balanced", sample_weight=weights, client=client),
        fit("balanced", sample_weight=weights, tol=1e-5),
    )
