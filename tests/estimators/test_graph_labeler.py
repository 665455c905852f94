import itertools
import pickle

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import clone

import margrave as mg
from tests.solvers import judge

COSTS = np.array([[0, 1, 3], [2, 0, 1], [0.5, 1, 0]])
ONE = np.eye(3), [(0, 1), (1, 2)]


def graphs(n_edge_features=2):
    """Graphs with loops, an edge given twice and both ways, no edges, and no nodes."""
    rng = np.random.default_rng(0)
    shapes = [
        (4, [(0, 1), (1, 2), (2, 3), (3, 0), (2, 0)]),
        (3, [(0, 1), (1, 0), (0, 1), (2, 1)]),
        (2, []),
        (0, []),
        (4, list(itertools.combinations(range(4), 2))),
    ]
    X = [
        (rng.normal(size=(n, 3)), e, rng.normal(size=(len(e), n_edge_features))) for n, e in shapes
    ]
    return X, [rng.permutation(4)[:n] % 3 for n, _ in shapes]


def outputs(graph):
    return map(np.array, itertools.product(range(3), repeat=len(graph[0])))


def joint_feature(graph, labels, directed):
    nodes, edges, on_edges = graph
    unary, pairs = np.zeros((3, 4)), np.zeros((3, 3, on_edges.shape[1] + 1))
    for row, label in zip(nodes, labels, strict=True):
        unary[label] += [*row, 1]
    for edge, row in zip(edges, on_edges, strict=True):
        pair = labels[list(edge)]
        pairs[tuple(pair if directed else sorted(pair))] += [*row, 1]
    return np.append(unary, pairs)


def weights_of(model):
    unary = np.column_stack([model.coef_, model.intercept_])
    return np.append(unary, np.dstack([model.edge_coef_, model.transitions_]))


@pytest.mark.parametrize("directed", [True, False])
@pytest.mark.parametrize("n_edge_features", [0, 2])
def test_it_reaches_the_optimum_and_predicts_the_best_output(directed, n_edge_features):
    X, y = graphs(n_edge_features)
    listed = []
    for graph, truth in zip(X, y, strict=True):
        rows = np.array([joint_feature(graph, z, directed) for z in outputs(graph)])
        losses = [sum(COSTS[pair] for pair in zip(truth, z, strict=True)) for z in outputs(graph)]
        listed.append(judge.Outputs(joint_feature(graph, truth, directed) - rows, np.array(losses)))
    model = mg.GraphLabeler(directed=directed, loss=COSTS, C=0.5, scale=False, tol=1e-6).fit(X, y)
    assert model.objective_ == pytest.approx(judge.solve(listed, 0.5, "squared")[0], rel=1e-5)
    assert (model.transitions_ == model.transitions_.T).all() != directed

    predicted, qualities = model.predict(X, return_quality=True)
    assert qualities == ["exact"] * len(X)
    for graph, labels in zip(X, predicted, strict=True):
        scores = {
            tuple(z): weights_of(model) @ joint_feature(graph, z, directed) for z in outputs(graph)
        }
        assert scores[tuple(labels)] == pytest.approx(max(scores.values()))


def test_every_form_of_input_gives_the_same_model():
    X, y = graphs()
    model = mg.GraphLabeler().fit(X, y)
    sparse = ((scipy.sparse.coo_array(a), iter(b), scipy.sparse.csc_matrix(c)) for a, b, c in X)
    lists = [[a.tolist(), np.array(b, float), c.tolist()] for a, b, c in X]
    for form in (sparse, lists):
        np.testing.assert_array_equal(weights_of(clone(model).fit(form, y)), weights_of(model))
    assert model.predict([]) == []
    assert model.predict([([], []), X[2][:2]]) == [[], model.predict(X)[2]]


@pytest.mark.parametrize("learning", ["global", "local"])
def test_rules_and_labels_survive_saving(tmp_path, learning):
    X, y = graphs()
    y = [[["a", "б", 7][k] for k in labels] for labels in y]
    rule = mg.constraints.at_most(2, "a")
    model = mg.GraphLabeler(directed=False, constraints=rule, learning=learning).fit(X, y)
    model.save(tmp_path / "model")
    extra = mg.constraints.fix(0, "б")
    for copy in (mg.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.predict(X) == model.predict(X)
        assert [labels[0] for labels in copy.predict(X, extra) if labels] == ["б"] * 4
        with pytest.raises(ValueError, match="no output can meet"):
            copy.predict(X[:1], mg.constraints.at_least(3, "a"))


@pytest.mark.parametrize("directed", [True, False])
def test_a_new_label_leaves_the_earlier_weights_in_place(directed):
    X, y = graphs()
    model = mg.GraphLabeler(directed=directed, solver=mg.solvers.Perceptron(average=False))
    before = model.partial_fit(X, [2 * labels for labels in y]).edge_coef_
    model.partial_fit([X[2]], [[1, 1]])  # it has no edges, so their weights cannot change
    assert before.any()
    np.testing.assert_array_equal(model.edge_coef_[np.ix_([0, 2, 3], [0, 2, 3])], before)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ((np.eye(3), [(0, 1), (1, 3)]), r": edge 1 is \[1, 3\], but there are 3 nodes"),
        ((np.eye(3), [(-1, 1)]), ": edge 0 .* numbered from 0"),
        ((np.eye(3), [(0, 1), (2, 2)]), ": edge 1 .* to itself"),
        ((np.eye(3), [(0, 1.5)]), ".* must be whole"),
        ((np.eye(3), [(0, np.nan)]), ".* must be whole"),
        ((np.eye(3), [("a", "b")]), ".* pairs of node numbers"),
        ((np.eye(3), [(0, 1), (1,)]), ".* pairs of node numbers"),
        ((np.eye(3), [(0, 1, 2), (1, 2, 0)]), ".* transpose"),
        ((np.eye(3), scipy.sparse.eye(3)), ".* adjacency"),
        ((*ONE, np.ones((3, 1))), " has 2 edges, but 3 rows"),
        ((*ONE, np.ones((2, 1))), " has 1 edge features, but .* has 0"),
        ((np.ones((3, 2)), []), " has 2 node features, but .* has 3"),
        ((np.diag([1, 1, np.inf]), []), ", node 2, feature 2 is inf"),
        (np.eye(3), " must be .* put it in a list"),
    ],
)
def test_a_bad_graph_is_named(graph, message):
    model = mg.GraphLabeler().fit([ONE], [[0, 1, 2]])
    for use in (model.predict, lambda X: model.fit(X, [[0, 1, 2]] * 2)):
        with pytest.raises((TypeError, ValueError), match=r"X\[1\]" + message):
            use([ONE, graph])


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([ONE], [], "1 graphs, but y has 0"),
        ([ONE], [[0, 1]], r"3 nodes, but y\[0\] has 2"),
        ([ONE], [0, 1, 2], "a list of labels for each graph"),
        ([ONE], [[0, 1, 0.5]], r"y\[0\], node 2"),
        ([], [], "no nodes"),
    ],
)
def test_bad_labels_are_named(X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.GraphLabeler().fit(X, y)


@pytest.mark.parametrize("shape", [(3, 4), (1, 3), (3, 1), (2, 2), (1, 1), (0, 2)])
@pytest.mark.parametrize("neighbours", [4, 8])
def test_a_grid_joins_each_pair_of_neighbours_once(shape, neighbours):
    cells, steps = list(np.ndindex(shape)), [(0, 1), (1, 0), (1, 1), (1, -1)][: neighbours // 2]
    expected = [
        (a, b, steps.index(step))
        for a, b in itertools.combinations(range(len(cells)), 2)
        if (step := tuple(np.subtract(cells[b], cells[a]))) in steps
    ]
    edges, directions = mg.grid_edges(shape, neighbours)
    assert sorted(zip(*edges.T, directions.argmax(axis=1), strict=True)) == expected


@pytest.mark.usefixtures("data_dir")
def test_snakes_are_learned():
    X, y = mg.datasets.load_snakes("train")
    assert (len(X), sum(map(len, y))) == (200, 7566)
    assert mg.GraphLabeler().fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.99
