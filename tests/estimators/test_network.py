import gzip
import pickle
from itertools import combinations, product

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import CategoricalNB
from sklearn.utils.estimator_checks import check_estimator

import margrave as mg
from margrave import BayesianNetwork
from margrave._models.base import Data
from margrave._models.network import graphs
from margrave._models.network.model import Goal
from margrave._training.regularizers import regularizer_of

NAMES, SIZES = list("abcd"), [2, 3, 2, 3]
EDGES = [("a", "c"), ("b", "c"), ("c", "d"), ("a", "d")]  # a and b are not joined
RNG = np.random.default_rng(0)
CODES = RNG.integers(SIZES, size=(40, 4))
CODES[:25, 3] = CODES[:25, 0] + CODES[:25, 2]
CODES[10:, 2] = CODES[10:, 1] > 0
DATA = pd.DataFrame(CODES, columns=NAMES)


def joint(model):
    """Return the product of a model's tables, with an axis for each of a, b, c and d."""
    families = ["".join(p for p, c in model.edges_ if c == name) + name for name in NAMES]
    return np.einsum(",".join(families) + "->abcd", *map(model.tables_.get, NAMES))


def peer_of(path):
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    return VariableElimination(BIFReader(str(path)).get_model())


def optimum(model, rows, targets, scales):
    """Solve the training problem with every output listed."""
    shapes = [table.shape for table in model.tables_.values()]
    starts = np.cumsum([0, *map(np.prod, shapes)])
    families = [[NAMES.index(p) for p, c in EDGES if c == n] + [NAMES.index(n)] for n in NAMES]

    def counts(row):
        found = np.zeros(starts[-1])
        for start, family, shape in zip(starts, families, shapes, strict=False):
            if (row[family] >= 0).all():
                found[start + np.ravel_multi_index(row[family], shape)] = 1
        return found

    theta, slack = cp.Variable(starts[-1]), cp.Variable(len(rows), nonneg=True)
    rules, even = [], []
    for start, end, size in zip(starts, starts[1:], SIZES, strict=False):
        rules += [cp.log_sum_exp(theta[k : k + size]) <= 0 for k in range(start, end, size)]
        even += [1 / size] * (end - start)
    for k, (row, names) in enumerate(zip(rows, targets, strict=True)):
        ranges = [
            range(SIZES[v]) if NAMES[v] in names and s >= 0 else [s] for v, s in enumerate(row)
        ]
        outputs = np.array(list(product(*ranges)))
        gains = (np.array(list(map(counts, outputs))) - counts(row)) @ theta
        losses = scales[k] * (outputs != row).sum(axis=1)
        is_rescaled = model.rescale == "slack"
        rules.append(
            slack[k] >= (cp.multiply(losses, 1 + gains) if is_rescaled else gains + losses)
        )
    first = {
        "uniform": -np.array(even) @ theta,
        "ml": -(sum(map(counts, rows)) + 1) @ theta,
        "l2": cp.sum_squares(theta) / 2,
    }[model.regularizer]
    risk = cp.sum_squares(slack) if model.slack == "squared" else cp.sum(slack)
    return cp.Problem(cp.Minimize(first + model.C * risk), rules).solve(cp.CLARABEL)


@pytest.mark.parametrize("regularizer", ["uniform", "ml", "l2"])
@pytest.mark.parametrize("variant", [{}, {"slack": "squared"}, {"rescale": "slack"}], ids=str)
def test_the_optimum_is_clarabels(regularizer, variant):
    rows, scales = CODES[:16].copy(), np.linspace(0.5, 2, 16)
    rows[[1, 2, 7], [3, 1, 0]] = -1
    targets = [["a"], ["b", "c"], ["a", "b", "d"], ["d"]] * 4
    model = BayesianNetwork(EDGES, regularizer=regularizer, C=0.7, tol=1e-7, **variant)
    table = pd.DataFrame(np.where(rows < 0, np.nan, rows), columns=NAMES)
    model.fit(table, targets=targets, loss_scale=scales)
    best = optimum(model, rows, targets, scales)
    assert model.objective_ == pytest.approx(best, rel=1e-6)
    assert model.objective_ * (1 - model.duality_gap_) <= best * (1 + 1e-7)


@pytest.mark.parametrize("regularizer", ["uniform", "ml", "l2"])
def test_stopping_leaves_out_the_regularisers_minimum(regularizer):
    options = {"targets": "d", "regularizer": regularizer, "auto_calibrate": False}
    model = BayesianNetwork(EDGES, C=0.02, tol=0.01, **options).fit(DATA)
    arguments = CODES, [["d"]] * 40, np.ones(40)
    found, gap, best = model.objective_, model.duality_gap_, optimum(model, *arguments)
    least = optimum(model.set_params(C=0.0), *arguments)
    assert (found - best) / (found - least) - 1e-5 <= gap <= 0.01


@pytest.mark.parametrize("targets", [["y"], ["y", "z"]])
def test_probabilities_are_calibrated_though_columns_repeat(targets):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=5000)
    signs = np.where(rng.random((5000, 40)) < 0.12, y[:, None], rng.integers(3, size=(5000, 40)))
    table = pd.DataFrame(np.tile(signs, 2)).assign(y=y, z=y > 0)
    model = BayesianNetwork([("y", k) for k in [*range(80), "z"]], targets=targets, tol=0.05)
    if len(targets) == 1:
        table = table.assign(z=0)

    def excess():
        found = model.predict_proba(table[1500:].assign(z=None), "y")
        return np.mean(found.max(axis=1) - (found.argmax(axis=1) == y[1500:]))

    model.fit(table[:1500])
    calibrated, model.temperature_ = excess(), 1.0
    assert abs(calibrated) < excess() / 2


def shortened(model):
    """Take a different share of its mass from every row."""
    rows = model._model.counts.rows.rows
    model._model.weights.values[:] -= np.random.default_rng(1).random(len(rows))[rows]
    return model


@pytest.fixture(scope="module")
def short():
    return shortened(BayesianNetwork(EDGES, targets=["a", "b"], auto_calibrate=False).fit(DATA))


def test_a_large_C_leaves_mass_missing():
    model = BayesianNetwork("naive", targets="a", regularizer="uniform", C=30).fit(DATA)
    assert max(mass.max() for mass in model.missing_mass_.values()) > 0.01
    for name, table in model.tables_.items():
        assert_allclose(table.sum(axis=-1) + model.missing_mass_[name], 1)


def test_inference_is_enumeration(short):
    table = joint(short)
    for row in product(*([None, *range(size)] for size in SIZES[2:])):
        X = {"c": [row[0]], "d": [row[1]]}
        kept = table[:, :, *(slice(None) if s is None else slice(s, s + 1) for s in row)]
        marginal = kept.sum(axis=(2, 3))
        assert marginal[*short.predict(X)[0]] == pytest.approx(marginal.max())
        assert_allclose(short.predict_proba(X, "b")[0], marginal.sum(0) / marginal.sum())
        filled = [column[0] for column in short.impute(X).values()]
        assert table[*filled] == pytest.approx(kept.max())


def test_counting_is_scikit_learns_naive_bayes():
    X, y = CODES[:, :3], CODES[:, 3]
    peer = CategoricalNB(class_prior=(np.bincount(y) + 1) / (len(y) + 3)).fit(X, y)
    model = BayesianNetwork("naive", solver="ml").fit(X, y)
    assert_allclose(model.predict_proba(X), peer.predict_proba(X))
    assert_allclose(model.predict_proba([[1, 99, 0]]), model.predict_proba([[1, None, 0]]))
    assert model.distance_from_ml()["logs"] == 0


def test_the_tree_has_the_most_conditional_information():
    def information(pair):
        groups = [rows for _, rows in DATA.groupby("d")]
        return sum(len(g) * mutual_info_score(g[pair[0]], g[pair[1]]) for g in groups)

    edges = BayesianNetwork(targets="d", solver="ml").fit(DATA).edges_
    tree = {tuple(sorted(edge)) for edge in edges if "d" not in edge}
    assert tree == set(sorted(combinations("abc", 2), key=information)[1:])


@pytest.mark.parametrize("block", [2**20, 100])
def test_information_counts_each_pairs_known_rows(block, monkeypatch):
    monkeypatch.setattr(graphs, "_BLOCK", block)
    rng = np.random.default_rng(0)
    columns, classes = (
        rng.integers(-1, [[2], [5], [0], [3], [9]], (5, 60)),
        rng.integers(3, size=60),
    )
    repeats = rng.integers(1, 4, 60)
    found = graphs.conditional_information(columns, classes, repeats.astype(float))
    for pair in combinations(range(5), 2):
        a, b, c = np.repeat([*columns[list(pair)], classes], repeats, axis=1)
        groups = [own for k in range(3) if (own := (a >= 0) & (b >= 0) & (c == k)).any()]
        wanted = sum(own.sum() * mutual_info_score(a[own], b[own]) for own in groups)
        assert found[pair] == pytest.approx(wanted / max(np.sum(groups), 1), abs=1e-9)


def test_the_root_tells_most_of_the_class():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=300)
    X = (y[:, None] + (rng.random((300, 4)) < [0.4, 0.3, 0.1, 0.2])) % 2
    edges = BayesianNetwork(solver="ml").fit(X, y).edges_
    assert {child for parent, child in edges if parent != "class"} == {0, 1, 3}


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_columns_changes_no_probability(seed):
    """Eight rows make many ties. Named columns may even be equal in training."""
    rng = np.random.default_rng(seed)
    X, later, y = rng.integers(2, size=(8, 6)), rng.integers(2, size=(30, 6)), [0, 1] * 4
    X[:, 5] = X[:, 0]
    distinct = np.unique(X, axis=1, return_index=True)[1]

    def found(order, form):
        model = BayesianNetwork(solver="ml").fit(form(X, order), y)
        return model.predict_proba(form(later, order))

    for columns, form in [
        (distinct, lambda X, order: X[:, order]),
        (range(6), lambda X, order: {f"x{k}": X[:, k] for k in order}),
    ]:
        assert_allclose(found(rng.permutation(columns), form), found(columns, form))


def test_padding_makes_no_new_state():
    model = BayesianNetwork(solver="ml").fit([["a"], [" a"], ["b"]], ["in", "in ", "out"])
    assert model.states_ == {0: ["a", "b"], "class": ["in", "out"]}


def test_a_short_max_time_chooses_the_tree_from_a_sample():
    rng = np.random.default_rng(0)
    codes = (rng.random((2000, 9)) < 0.1).cumsum(axis=1) % 2  # a chain, after the class
    edges = graphs.classifier_edges("tan", codes, np.ones(2000), 0, [*range(1, 9)], 3e-4)
    assert edges[8:] == [(k, k + 1) for k in range(1, 8)]


@pytest.mark.parametrize("targets", ["b", ["a", "c"], ["a", "b"]])
def test_marginals_are_enumeration_with_missing_values_summed_first(short, targets):
    model = BayesianNetwork(EDGES, targets=targets, solver="ml").fit(DATA)._model
    model.weights, places = short._model.weights, model.domain.places(targets)
    packed = model.labelled(Data(DATA[:1].assign(d=None), Goal())).packed
    found = model.predictor.marginals(packed, model.weights, temperature=2.5).blocks["labels"]
    kept = (slice(None) if k in places else CODES[0, k] for k in range(3))
    table = np.atleast_2d(joint(short).sum(axis=3)[*kept] ** (1 / 2.5))
    wanted = [table.sum(axis=1), table.sum(axis=0)][-len(places) :]
    assert_allclose(found.ravel(), np.concatenate(wanted) / table.sum())


def test_a_run_that_holds_rows_out_does_not_count_them():
    model, is_out = BayesianNetwork(EDGES)._new_model(), np.arange(40) % 4 == 0
    model.count(Data(DATA, Goal()))
    rest = BayesianNetwork(EDGES, solver="ml").fit(DATA[~is_out])
    assert_array_equal(regularizer_of(model).without(is_out).counts, rest._model.counts.values)


def test_scikit_learns_checks_pass():
    results = check_estimator(BayesianNetwork(), on_fail=None)
    assert len(results) > 50
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize("selection", [0, 0.5])
def test_selection_leaves_probabilities_calibrated(selection):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    X = (y[:, None] + (rng.random((4000, 4)) < 0.35)) % 2
    model = BayesianNetwork("naive", selection=selection).fit(X[:2000], y[:2000])
    confidence = model.predict_proba(X[2000:]).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X[2000:], y[2000:]), abs=0.03)


def test_selection_keeps_the_rows_that_counting_nearly_gets():
    logs = np.log(BayesianNetwork(targets="a", solver="ml").fit(DATA).predict_proba(DATA))
    trails = logs.max(axis=1) - logs[np.arange(40), CODES[:, 0]]
    for level in (0, 0.5):
        model = BayesianNetwork(targets="a", selection=level).fit(DATA)
        assert model.n_selected_ == (trails <= level + 1e-9).sum() < 40


@pytest.mark.parametrize("graph", ["naive", "tan"])
def test_repair_keeps_the_joint_distribution(graph, tmp_path):
    model = shortened(BayesianNetwork(graph, targets="a").fit(DATA))
    model.to_bif(tmp_path / "x.bif")
    wanted = joint(model) / joint(model).sum()
    assert_allclose(joint(BayesianNetwork.from_bif(tmp_path / "x.bif")), wanted)
    drawn = np.zeros(SIZES)
    np.add.at(drawn, tuple(model.sample(100_000, 0).values()), 1e-5)
    assert_allclose(drawn, wanted, atol=0.005)


def test_no_export_changes_answers_silently(short, tmp_path):
    with pytest.raises(ValueError, match="rows of 'c' lack"):
        short.to_bif(tmp_path / "x.bif")
    short.to_bif(tmp_path / "x.bif", repair="evidence")
    answer = peer_of(tmp_path / "x.bif").query(["a"], {"d": "1", "c_kept": "yes"})
    assert_allclose(short.predict_proba({"d": [1]}, "a")[0], answer.values)


def test_alarm_gives_pgmpys_answers(data_dir, tmp_path):
    model = BayesianNetwork.from_bif(data_dir / "bn/alarm.bif.gz")
    (tmp_path / "in.bif").write_bytes(gzip.decompress((data_dir / "bn/alarm.bif.gz").read_bytes()))
    model.to_bif(tmp_path / "out.bif")
    X = pd.DataFrame(model.sample(4, 0))[["BP", "HRBP", "SAO2", "PRESS"]]
    for peer in peer_of(tmp_path / "in.bif"), peer_of(tmp_path / "out.bif"):
        answers = [peer.query(["INTUBATION"], row).values for row in X.to_dict("records")]
        assert_allclose(model.predict_proba(X, "INTUBATION"), answers, atol=1e-6)


def test_pgmpy_reads_bins_and_numbered_columns(tmp_path):
    X = np.random.default_rng(2).normal(size=(40, 2)) + CODES[:, :1]
    model = BayesianNetwork(regularizer="uniform", C=30, auto_calibrate=False).fit(X, CODES[:, 0])
    model.to_bif(tmp_path / "x.bif")
    answer = peer_of(tmp_path / "x.bif").query(["class"], {"1": model.states_[1][1]})
    assert_allclose(model.predict_proba([[None, model.bins_[1][1]]])[0], answer.values)


def test_a_large_table_is_refused_and_the_approximation_certifies_nothing():
    diamond = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")]
    model = BayesianNetwork(diamond, targets=NAMES, max_cells=6, max_iter=5)
    with pytest.raises(ValueError, match=r"table of 12 cells.*'approximate'"):
        model.fit(DATA)
    with pytest.warns(UserWarning, match="uncertified"):
        assert model.set_params(inference="approximate", tol=0).fit(DATA).duality_gap_ is None
    assert joint(model)[*model.predict(DATA[:1])[0]] > np.median(joint(model))


def test_drawn_targets_cover_the_graph():
    model = BayesianNetwork(EDGES, targets=2).fit(DATA)
    mask = model._model.domain.target_mask(None, 40, model)
    assert (mask.sum(axis=1) == 2).all()
    assert mask.sum(axis=0).min() >= 16
    assert model.score(DATA) > 0.5


def test_numbers_are_binned_and_the_model_survives_saving(tmp_path):
    y = np.array(["low", "high"] * 50)
    X = pd.DataFrame({"x": RNG.normal(size=100) + 5 * (y == "high"), "z": ["u", None] * 50})
    model = BayesianNetwork(loss=[[0, 2], [1, 0]]).fit(X, y, X, y)
    assert np.bincount(np.searchsorted(model.bins_["x"], X.x)).tolist() == [25] * 4
    assert cross_val_score(model, X, y, cv=2).min() > 0.85
    model.save(tmp_path / "m")
    for copy in mg.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_proba(X[["z", "x"]]), model.predict_proba(X))
    assert model.predict(X[:0]).shape == (0,)


def test_a_declared_state_that_is_never_seen_keeps_some_probability():
    model = BayesianNetwork(targets="a", states={"a": [0, 1, 7]}).fit(DATA)
    assert 0 < model.predict_proba(DATA)[:, 2].min() < 0.1


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"graph": [*EDGES, ("d", "b")]}, "cycle: .*'d' -> 'b'"),
        ({"graph": [("a", "e")]}, "'e', which is not among"),
        ({"graph": "tree"}, "graph must be"),
        ({"targets": "e"}, "'e', which is not among"),
        ({"targets": None}, "requires y"),
        ({"loss": np.ones((3, 3))}, r"shape \(3, 3\)"),
        ({"loss": {"a": [[0, -1], [1, 0]]}}, "not negative"),
        ({"states": {"b": [0, 1]}}, r"row \d+: 2 is not a state of 'b'"),
        ({"regularizer": dict.fromkeys(NAMES, (1, 1))}, "table of 'b' has shape"),
        ({"solver": "dcd"}, "solver must be"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        BayesianNetwork(**{"targets": "a"} | parameters).fit(DATA)


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[0], [1]], [0], "2 rows, but y has 1"),
        ([0, 1], [0, 1], "must be a table"),
        (np.zeros((0, 2)), [], "no rows"),
        ([[0.5], [np.inf]], [0, 1], "finite"),
        ([[0], [1]], [0.5, 1.5], "continuous"),
    ],
)
def test_bad_tables_are_named(X, y, message):
    with pytest.raises(ValueError, match=message):
        BayesianNetwork().fit(X, y)


@pytest.mark.parametrize("column", ["no", 1, {0: 1, 1: 0}, {0, 1}, np.ones((2, 2))])
def test_a_column_must_list_its_rows(column):
    model = BayesianNetwork(solver="ml").fit(DATA[["a"]], DATA.d)
    with pytest.raises(ValueError, match=r"X\['a'\] must be a list with a value for each row"):
        model.predict({"a": column})


def test_misspelt_columns_are_not_scored_as_missing():
    X, y = DATA[["a", "b"]], DATA[["c", "d"]]
    with pytest.raises(ValueError, match="X_dev lacks the column 'a'"):
        BayesianNetwork(EDGES).fit(X, y, X.rename(columns={"a": "e"}), y)
    with pytest.raises(ValueError, match="y names 'e'"):
        BayesianNetwork(EDGES, solver="ml").fit(X, y).score(X, y.rename(columns={"c": "e"}))


@pytest.mark.parametrize("states", [["FALSE", "TRUE"], ["false", "true"], ["0", "1"]])
def test_booleans_match_states_that_spell_them(states):
    model = BayesianNetwork(solver="ml").fit({"a": states}, ["off", "on"])
    assert model.predict({"a": np.array([True, False])}).tolist() == ["on", "off"]


def test_one_numbered_column_as_the_target_of_a_prediction():
    model = BayesianNetwork([(0, 3), (2, 3)], solver="ml").fit(CODES)
    assert_array_equal(model.predict(CODES, 3), model.predict(CODES, [3]))
