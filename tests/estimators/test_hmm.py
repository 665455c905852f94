import itertools
import pickle
from collections import Counter

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import CategoricalHMM
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import margrave as mg
from margrave.formats.model_file import read_model, write_model

LOSS = np.array([[0, 1, 3], [2, 0, 1], [1, 2, 0]])
X = [[(0, 1), (1, 0), (1, None)], [(1, 2), (0, 0)], [], [(0, 2)], [(1, 1), (1, 1), (0, 0)]]
Y = [[0, 1, 2], [2, 0], [], [1], [1, 2, 2]]


def random_model(seed, sizes=(2, 3), least_mass=0.3):
    rng = np.random.default_rng(seed)

    def table(n_rows, width):
        return rng.dirichlet([1] * width, n_rows) * rng.uniform(least_mass, 1, (n_rows, 1))

    emissions = [table(3, size) for size in sizes]
    return mg.HMM.from_tables(table(1, 3)[0], table(3, 3), emissions, loss=LOSS)


def tables_of(model):
    return model.startprob_, model.transmat_, *model.emissionprob_


def paths_of(x):
    return list(itertools.product(range(3), repeat=len(x)))


def uses(x, path):
    """Count the cells of each table that a path multiplies."""
    start, moves, *emissions = counts = [np.zeros(s) for s in [3, (3, 3), (3, 2), (3, 3)]]
    for t, (token, state) in enumerate(zip(x, path, strict=True)):
        (moves[path[t - 1]] if t else start)[state] += 1
        for table, symbol in zip(emissions, token, strict=True):
            if symbol in range(table.shape[1]):
                table[state, symbol] += 1
    return counts


def joint(model, x):
    cells = np.concatenate(tables_of(model), None)
    return np.array([np.prod(cells ** np.concatenate(uses(x, p), None)) for p in paths_of(x)])


@pytest.mark.parametrize("seed", range(5))
def test_inference_is_that_of_enumeration(seed):
    model, x = random_model(seed), [(0, 1), ("new", 0), (1, None), (1, 2)]
    paths, p = np.array(paths_of(x)), joint(model, x)
    assert model.predict([[], x]) == [[], paths[p.argmax()].tolist()]
    np.testing.assert_allclose(model.log_likelihood([x, []]), [np.log(p.sum()), 0])
    wanted = np.tensordot(p / p.sum(), np.eye(3)[paths], 1)
    np.testing.assert_allclose(model.predict_proba([x])[0], wanted)
    risks = p @ LOSS[paths[:, None], paths].sum(axis=2)
    assert model.predict([x], "min-risk") == [paths[risks.argmin()].tolist()]


@pytest.mark.parametrize("regularizer", ["uniform", "ml", "l2", "tables"])
@pytest.mark.parametrize("slack", ["linear", "squared"])
@pytest.mark.parametrize("rescale", ["margin", "slack"])
def test_the_optimum_is_clarabels(regularizer, slack, rescale):
    importance, given = np.array([1, 2, 1, 0.5, 1]), tables_of(random_model(0))
    logs, slacks = [cp.Variable(table.shape) for table in given], cp.Variable(len(X))
    theta = cp.hstack([cp.vec(table, order="C") for table in logs])
    rules, counts = [cp.log_sum_exp(t, axis=t.ndim - 1) <= 0 for t in logs], 1
    for k, (x, y) in enumerate(zip(X, Y, strict=True)):
        truth = np.concatenate(uses(x, y), None)
        counts = counts + importance[k] * truth
        leads = np.array([np.concatenate(uses(x, p), None) - truth for p in paths_of(x)]) @ theta
        losses = np.array([LOSS[y, list(p)].sum() for p in paths_of(x)])
        needed = losses + leads if rescale == "margin" else cp.multiply(losses, 1 + leads)
        rules.append(slacks[k] >= needed)
    penalty = {
        "uniform": -sum(cp.sum(table) / table.shape[-1] for table in logs),
        "ml": -counts @ theta,
        "l2": cp.sum_squares(theta) / 2,
        "tables": -np.concatenate(given, None) @ theta,
    }[regularizer]
    risk = 0.7 * importance @ (slacks if slack == "linear" else cp.square(slacks))
    optimum = cp.Problem(cp.Minimize(penalty + risk), rules).solve("CLARABEL")

    chosen = (*given[:2], given[2:]) if regularizer == "tables" else regularizer
    model = mg.HMM(C=0.7, regularizer=chosen, slack=slack, rescale=rescale, loss=LOSS, tol=1e-7)
    model.fit(X, Y, sample_weight=importance)
    assert model.objective_ == pytest.approx(optimum, rel=1e-6)
    assert model.objective_ * (1 - model.duality_gap_) <= optimum * (1 + 1e-7)


def test_ml_is_smoothed_counting():
    model = mg.HMM(solver="ml", smoothing=0.5).fit(X, Y)
    for table, *counts in zip(tables_of(model), *map(uses, X, Y), strict=True):
        smoothed = sum(counts) + 0.5
        np.testing.assert_allclose(table, smoothed / smoothed.sum(axis=-1, keepdims=True))
    trained = mg.HMM(smoothing=0.5).fit(X, Y)
    ours, counted = (np.concatenate(tables_of(m), None) for m in (trained, model))
    assert trained.distance_from_ml() == pytest.approx(
        {
            "logs": np.linalg.norm(np.log(ours / counted)),
            "probabilities": np.linalg.norm(ours - counted),
        }
    )


@pytest.mark.parametrize("sizes", [(4,), (2, 3)])
@pytest.mark.parametrize("least_mass", [0.3, 1])
def test_hmmlearn_gives_the_same_answers(sizes, least_mass):
    model = random_model(1, sizes, least_mass)
    peer, sequences = model.to_hmmlearn(), model.sample(5, 30, 0)[0]
    packed = model.encode(sequences)
    assert peer.n_components == 3 + (least_mass < 1)
    assert peer.score(*packed) == pytest.approx(model.log_likelihood(sequences).sum())
    posteriors = np.concatenate(model.predict_proba(sequences))
    np.testing.assert_allclose(peer.predict_proba(*packed)[:, :3], posteriors)
    paths = np.array(model.predict(sequences))  # paths can tie, so compare their probabilities
    cells = (
        peer.startprob_[paths[:, 0]],
        peer.transmat_[paths[:, :-1], paths[:, 1:]],
        peer.emissionprob_[paths.ravel(), packed[0].ravel()],
    )
    assert np.log(np.concatenate(cells, None)).sum() == pytest.approx(peer.decode(*packed)[0])
    back = mg.HMM.from_hmmlearn(peer)
    assert back.predict(packed[0].reshape(5, 30)) == model.predict(sequences)


def test_a_temperature_reaches_probabilities_minimum_risk_and_the_export():
    model, x = random_model(0), [(0, 1), (1, 0), (1, 2), (0, 0)]
    model.temperature_, p, paths = 2.5, joint(model, x) ** (1 / 2.5), np.array(paths_of(x))
    wanted = np.tensordot(p / p.sum(), np.eye(3)[paths], 1)
    np.testing.assert_allclose(model.predict_proba([x])[0], wanted)
    assert model.predict([x], "min-risk") == [(wanted @ LOSS).argmin(axis=1).tolist()]
    exported = model.to_hmmlearn().predict_proba(*model.encode([x]))
    np.testing.assert_allclose(exported[:, :3], wanted)


def test_calibration_finds_the_temperature_of_the_data():
    true = random_model(5, (6,), least_mass=1)
    sharp = [table**3 for table in (true.startprob_, true.transmat_, true.emissionprob_)]
    assert mg.HMM.from_tables(*sharp).calibrate(
        *true.sample(300, 20, 0)
    ).temperature_ == pytest.approx(3, rel=0.1)


def test_missing_mass_is_shown_and_repaired():
    model, x = random_model(2), X[4]
    missing = model.missing_mass_
    shown = missing["startprob"], missing["transmat"], *missing["emissionprob"]
    for table, mass in zip(tables_of(model), shown, strict=True):
        np.testing.assert_allclose(table.sum(axis=-1) + mass, 1)
    start, steps, (first, second) = model.normalized_tables(3)
    for table in (start, steps, first, second):
        np.testing.assert_allclose(table.sum(axis=-1), 1)
    emitted = [first[:, a] * second[:, b] for a, b in x]
    ratios = np.einsum("a,ab,bc,a,b,c->abc", start, *steps, *emitted).ravel() / joint(model, x)
    np.testing.assert_allclose(ratios, ratios[0])


def test_samples_are_in_proportion_to_their_probabilities():
    model, tokens = random_model(3), list(itertools.product(range(2), range(3)))
    drawn = Counter((*x, *y) for x, y in zip(*model.sample(100_000, 2, 0), strict=True))
    inputs = list(itertools.product(tokens, repeat=2))
    p = np.concatenate([joint(model, x) for x in inputs])
    counts = np.array([drawn[*x, *y] for x in inputs for y in paths_of(x)])
    expected = 100_000 * p / p.sum()
    assert (abs(counts - expected) < 4.5 * np.sqrt(expected + 1)).all()


def test_a_long_sequence_stays_accurate():
    model, x = random_model(4, (4,)), np.random.default_rng(0).integers(4, size=100_000)
    assert model.log_likelihood([x])[0] == pytest.approx(model.to_hmmlearn().score(x[:, None]))
    np.testing.assert_allclose(model.predict_proba([x])[0].sum(axis=1), 1)


@pytest.mark.parametrize("symbols", [[0, 3, 7], [-5, 2, 10**12]])
@pytest.mark.parametrize("shape", [(6, 5), (6, 5, 2)])
def test_arrays_read_as_lists_do(symbols, shape):
    rng = np.random.default_rng(0)
    array, y = rng.choice(symbols, shape), rng.integers(3, size=(6, 5))
    wanted, unseen = mg.HMM(solver="ml").fit(array.tolist(), y), np.where(array > 2, 1, array)
    for form in (np.asfortranarray, list, iter, lambda a: a.astype(float)):
        model = mg.HMM(solver="ml").fit(form(array), y)
        np.testing.assert_array_equal(model.emissionprob_, wanted.emissionprob_)
        assert (model.log_likelihood(form(unseen)) == wanted.log_likelihood(unseen.tolist())).all()


def test_any_hashable_is_a_symbol_and_the_plain_ones_are_saved(tmp_path):
    x, y = ["é\0", 3, 2.5, (("a", 1),), None, np.nan, pd.NA], list("abcdaaa")
    model = mg.HMM(states=["never"], loss=1 - np.eye(5), decoder="min-risk").fit([x], [y])
    assert model.symbols_ == ["é\0", ("a", 1), 2.5, 3]
    model.save(tmp_path / "m")
    for copy in (mg.load(tmp_path / "m"), pickle.loads(pickle.dumps(model))):
        assert (copy.symbols_, copy.predict([x])) == (model.symbols_, model.predict([x]))
        assert copy.distance_from_ml() == model.distance_from_ml()
    assert model.score([x], [["new"] * 7]) == 0
    odd = clone(model).fit([[frozenset("a"), b"b", int, 1j]], [list("abcd")])
    assert odd.predict([[frozenset("a"), b"b"]]) == [["a", "b"]]
    with pytest.raises(TypeError, match="use pickle"):
        odd.save(tmp_path / "m")


def test_one_state_and_one_symbol():
    assert mg.HMM().fit([["a"]], [[7]]).predict([["a", "b"], []]) == [[7, 7], []]


def test_an_impossible_sequence(tmp_path):
    mg.HMM.from_tables([1, 0], np.eye(2), np.eye(2)).save(tmp_path / "m")
    model = mg.load(tmp_path / "m")
    assert model.log_likelihood([[0, 0], [0, 1, 0]]).tolist() == [0, -np.inf]
    with pytest.raises(ValueError, match="sequence 1 has probability 0"):
        model.predict_proba([[0, 0], [0, 1, 0]])


@pytest.mark.parametrize(
    "change",
    [
        {"symbols": [[0, 1], [0, 1]]},
        {"symbols": [[0, 0], [0, 1, 2]]},
        {"labels": [0, 1]},
        {"weights": np.zeros(27)},
        {"weights": np.full(27, np.nan)},
    ],
)
def test_an_altered_file_is_refused(tmp_path, change):
    random_model(0).save(tmp_path / "m")
    content = read_model(tmp_path / "m")
    content["state"] |= change
    write_model(tmp_path / "m", content)
    with pytest.raises(ValueError, match="cannot be used"):
        mg.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: mg.HMM(loss=1 - np.eye(4)).fit(X, Y), "there are 3 labels"),
        (lambda m: mg.HMM(loss=-LOSS, solver="ml").fit(X, Y), "not negative"),
        (lambda m: mg.HMM(solver="dcd").fit(X, Y), "'rsd', 'ml'"),
        (lambda m: mg.HMM(regularizer=None).fit(X, Y), "regularizer must be"),
        (lambda m: mg.HMM(regularizer=(1, 2, 3)).fit(X, Y), "shapes"),
        (lambda m: mg.HMM(regularizer=([1], [[1]], [[1]])).fit(X, Y), "need"),
        (lambda m: mg.HMM(smoothing=0).fit(X, Y), "smoothing"),
        (lambda m: m.fit(X, Y[:2]), "5 sequences, but y has 2"),
        (lambda m: m.fit([[1, 2]], [[1]]), "sequence 0 has 2 tokens"),
        (lambda m: m.fit([[1, 2]], [[1, 0.5]]), "sequence 0, token 1"),
        (lambda m: m.fit([[None]], [[1]]), "stream 0 is missing"),
        (lambda m: m.fit([], []), "no tokens"),
        (lambda m: m.fit(["a", "b"], ["x", "y"]), "list of sequences"),
        (lambda m: m.predict(np.zeros((9, 1), int)), "one column"),
        (lambda m: m.predict([[(0, 1), 1]]), "token 1: expected a value for each of 2"),
        (lambda m: m.predict([np.zeros(3, int)]), "each of 2"),
        (lambda m: m.predict([[(0, {})]]), "token 0: a symbol must be hashable"),
        (lambda m: m.predict(X, "best"), "decoder"),
        (lambda m: m.encode(X), "sequence 0, token 2"),
        (lambda m: m.distance_from_ml(), "were given"),
        (lambda m: random_model(0, [20] * 9).to_hmmlearn(), "too many"),
        (lambda m: mg.HMM.from_hmmlearn(CategoricalHMM()), "fitted"),
        (lambda m: mg.HMM.from_tables([1], [[1]], [[1, 1]]), "sum to over 1"),
    ],
)
def test_bad_input_is_explained_and_harmless(call, message):
    model = random_model(0)
    with pytest.raises((ValueError, TypeError), match=message):
        call(model)
    assert model.predict(X) == random_model(0).predict(X)


@pytest.mark.parametrize("name", ["symbols_", "transmat_"])
def test_an_unfitted_model_says_so(name):
    with pytest.raises(NotFittedError):
        getattr(mg.HMM(), name)


def test_a_trained_export_differs_only_among_tied_paths():
    X, y = map(np.array, mg.datasets.make_ring_hmm(0.5).sample(60, 10, 0))
    model = mg.HMM(regularizer="uniform", C=10, tol=0.01, auto_calibrate=False).fit(X, y)
    peer, paths = model.to_hmmlearn(), np.array(model.predict(X))
    assert peer.n_components == 11  # so mass is missing
    cells = [
        model.startprob_[paths[:, 0]],
        model.transmat_[paths[:, :-1], paths[:, 1:]],
        model.emissionprob_[paths, X],
    ]
    ours = np.log(np.concatenate(cells, None)).sum()
    assert peer.decode(*model.encode(X))[0] == pytest.approx(ours, rel=1e-12)


def test_probabilities_are_calibrated_on_proteins(data_dir, monkeypatch):
    monkeypatch.setenv("MARGRAVE_DATA", str(data_dir))
    (X, y), model = mg.datasets.load_protein("test", 1), mg.HMM()
    found = np.concatenate(model.fit(*mg.datasets.load_protein("train", 1)).predict_proba(X))
    sure, is_right = found.max(axis=1), model.classes_[found.argmax(axis=1)] == np.concatenate(y)
    assert abs(np.bincount((10 * sure).astype(int), sure - is_right)).sum() / len(sure) < 0.04
