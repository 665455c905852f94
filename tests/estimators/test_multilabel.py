import itertools
import pickle
import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy.special import expit
from sklearn.metrics import get_scorer, mutual_info_score, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import margrave as mg
from margrave._models.multilabel.label_graph import label_edges
from margrave.formats import memory
from tests.solvers import judge

RNG = np.random.default_rng(0)
X = RNG.normal(size=(20, 3))
Y = (X @ RNG.normal(size=(3, 4)) + RNG.normal(size=(20, 4)) > 0).astype(int)
NAMES = ["sky", "sea", "sand", "city"]
OUTPUTS = np.array(list(itertools.product([0, 1], repeat=4)))
COSTS = np.array([[0, 1], [3, 0]])


def joint_feature(row, flags, edges):
    pairs = [np.eye(4)[2 * flags[a] + flags[b]] for a, b in edges]
    return np.append(np.multiply.outer(np.eye(2)[flags], [*row, 1]), pairs)


def scores_of(model):
    a, b = model.edges_.T
    pairs = model.edge_weights_[np.arange(len(a)), OUTPUTS[:, a], OUTPUTS[:, b]].sum(axis=1)
    return (X @ model.coef_.T + model.intercept_) @ OUTPUTS.T + pairs


@pytest.mark.parametrize(
    ("graph", "n_edges"), [("independent", 0), ("tree", 3), ("full", 6), ([(3, 1)], 1)]
)
def test_it_reaches_the_optimum_and_predicts_the_best_output(graph, n_edges):
    model = mg.MultilabelClassifier(graph, loss=COSTS, C=0.1, scale=False, tol=1e-6).fit(X, Y)
    assert model.edges_.shape == (n_edges, 2)
    listed = []
    for row, truth in zip(X, Y, strict=True):
        rows = np.array([joint_feature(row, flags, model.edges_) for flags in OUTPUTS])
        differences = joint_feature(row, truth, model.edges_) - rows
        listed.append(judge.Outputs(differences, COSTS[truth, OUTPUTS].sum(axis=1)))
    assert model.objective_ == pytest.approx(judge.solve(listed, 0.1, "squared")[0], rel=1e-5)
    np.testing.assert_array_equal(model.predict(X), OUTPUTS[scores_of(model).argmax(axis=1)])
    assert model.score(X, Y) == np.mean(model.predict(X) == Y)


def test_the_tree_has_the_most_mutual_information():
    y = np.column_stack([Y, Y[:, 0], np.zeros(20, int), 1 - Y[:, 2]])
    complete = nx.complete_graph(7)
    for a, b in complete.edges:
        complete[a][b]["weight"] = mutual_info_score(y[:, a], y[:, b])
    edges = mg.MultilabelClassifier(graph="tree").fit(X, y).edges_
    tree = complete.edge_subgraph(map(tuple, edges))
    assert nx.is_tree(tree)
    assert len(tree) == 7
    assert tree.size("weight") == pytest.approx(nx.maximum_spanning_tree(complete).size("weight"))


def test_sparse_and_boolean_input_gives_the_same_model():
    expected = mg.MultilabelClassifier().fit(X, Y).coef_
    for x, y in [(scipy.sparse.csc_array(X), scipy.sparse.coo_matrix(Y)), (iter(X), iter(Y == 1))]:
        np.testing.assert_array_equal(mg.MultilabelClassifier().fit(x, y).coef_, expected)


@pytest.mark.parametrize("graph", ["independent", "tree", "full"])
def test_a_single_label_is_learned(graph):
    assert mg.MultilabelClassifier(graph, C=10).fit(X, X[:, :1] > 0).score(X, X[:, :1] > 0) > 0.9


def test_a_data_frame_names_the_labels_for_rules_and_scores(tmp_path):
    frame = pd.DataFrame(Y, columns=NAMES)
    model = mg.MultilabelClassifier("full", loss=COSTS).fit(X, frame)
    model.save(tmp_path / "model")
    rules = [mg.constraints.excludes("sky", "city"), mg.constraints.exactly(2, NAMES)]
    is_legal = (OUTPUTS.sum(axis=1) == 2) & (OUTPUTS[:, 0] + OUTPUTS[:, 3] < 2)
    best = OUTPUTS[np.where(is_legal, scores_of(model), -np.inf).argmax(axis=1)]
    for copy in (mg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.classes_.tolist() == NAMES
        np.testing.assert_array_equal(copy.predict(X, rules), best)
    assert model.score(X, frame[NAMES[::-1]]) == model.score(X, Y)
    with pytest.raises(ValueError, match=r"y lacks \['sea'\]"):
        model.score(X, frame.rename(columns={"sea": "lake"}))
    label, feature = np.unravel_index(np.abs(model.coef_).argmax(), model.coef_.shape)
    assert model.strongest_weights(1) == [
        (f"x{feature}", NAMES[label], model.coef_[label, feature])
    ]


def test_local_learning_leaves_the_edges_without_weights():
    model = mg.MultilabelClassifier(learning="local").fit(X, Y)
    assert not model.edge_weights_.any()
    np.testing.assert_array_equal(model.predict(X), X @ model.coef_.T + model.intercept_ > 0)


def test_later_batches_keep_the_first_tree():
    model = mg.MultilabelClassifier(graph="tree", solver="perceptron")
    edges = model.partial_fit(X, Y).edges_
    np.testing.assert_array_equal(model.partial_fit(X, Y[:, [0, 0, 0, 0]]).edges_, edges)


def test_scikit_learn_can_score_it():
    assert cross_val_score(mg.MultilabelClassifier(), X, Y, cv=2, scoring="f1_micro").min() > 0.4


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({}, Y[:5], "20 rows, but y has 5"),
        ({}, Y.sum(axis=1), "one dimension and . classes"),
        ({}, Y * np.nan, "every label in y is unknown"),
        ({}, Y[:, :0], "no columns"),
        ({}, 2 * Y - 1, r"y\[0, \d\] is -1"),
        ({}, [["sea"], []] * 10, "MultiLabelBinarizer"),
        ({"graph": "chain"}, Y, "graph must be one of"),
        ({"graph": [(0, 4)]}, Y, "graph: edge 0"),
        ({"label_names": list("abc")}, Y, "4 columns, but the model has 3"),
        ({"label_names": list("abca")}, Y, "two labels are named 'a'"),
    ],
)
def test_bad_input_is_explained(options, y, message):
    with pytest.raises(ValueError, match=message):
        mg.MultilabelClassifier(**options).fit(X, y)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    results = check_estimator(mg.MultilabelClassifier(), on_fail=None)
    assert len(results) > 60
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


@pytest.mark.parametrize("n_labels", [2, 4])
def test_decisions_are_log_odds_that_scorers_take(n_labels):
    y = Y[:, :n_labels]
    model = mg.MultilabelClassifier(solver="lbfgs").fit(X, y)
    probabilities = model.predict_proba(X)
    assert expit(model.decision_function(X)) == pytest.approx(probabilities)
    assert get_scorer("roc_auc")(model, X, y) == roc_auc_score(y, probabilities) > 0.7


def test_a_y_of_one_dimension_has_two_classes(tmp_path):
    names = np.array(["no", "yes"])
    mg.MultilabelClassifier(tol=1e-9).fit(X, names[Y[:, 0]]).save(tmp_path / "model")
    binary, column = mg.load(tmp_path / "model"), mg.MultilabelClassifier(tol=1e-9).fit(X, Y[:, :1])
    assert binary.predict(X).tolist() == names[column.predict(X)[:, 0]].tolist()
    assert {label for _, label, _ in binary.strongest_weights()} == {"yes"}


@pytest.mark.parametrize("column", [list, iter, pd.Series, lambda y: np.fromiter(y, object)])
@pytest.mark.parametrize(
    "pair",
    [
        (["sea"], ["sea", "sky"]),
        (("sea",), ("sky",)),
        ({0}, {1}),
        (frozenset({"sea"}), frozenset()),
        ([0], [0, 1]),
        ([0, 2], [1, 2]),
        ("sea", ["sea", "sky"]),
    ],
)
def test_collections_of_labels_are_never_taken_for_classes(column, pair):
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        mg.MultilabelClassifier().fit(X, column([*pair] * 10))
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        mg.MultilabelClassifier(solver="perceptron").fit(X, Y).score(X, column([*pair] * 10))


def test_a_column_of_rows_of_flags_is_the_matrix():
    model = mg.MultilabelClassifier().fit(X, pd.Series(Y.tolist()))
    np.testing.assert_array_equal(model.coef_, mg.MultilabelClassifier().fit(X, Y).coef_)


def test_label_names_are_not_ignored_for_a_y_of_one_dimension():
    with pytest.raises(ValueError, match="must be a 0/1 matrix"):
        mg.MultilabelClassifier(label_names=["sea", "sky", "sun"]).fit(X, [0, 2] * 10)


@pytest.mark.parametrize("max_time", [None, 1e-9])
def test_a_tree_of_many_labels_needs_no_square_matrix(max_time):
    flags = (np.random.default_rng(0).random((20, 600)) < 0.1).astype(np.int32)
    tracemalloc.start()
    edges = label_edges("auto", flags, np.ones(20), max_time)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert edges.shape == (599, 2)
    assert nx.is_tree(nx.Graph(edges.tolist()))
    assert peak < 2 * 600**2


def test_too_many_flags_are_refused_before_any_is_stored(monkeypatch):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**9)
    with pytest.raises(ValueError, match="1,000,000 rows and 13,000 labels needs at least"):
        mg.MultilabelClassifier().fit(np.ones((10**6, 1)), scipy.sparse.eye_array(10**6, 13_000))
