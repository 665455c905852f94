"""Hidden states of a graph's labels, judged by listing every assignment of states."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

import margrave as mg
from margrave.formats import memory
from margrave.formats.model_file import read_model, write_model
from margrave.solvers.registry import SOLVERS

COSTS = np.array([[0, 2], [0.5, 0]])
BY_MARGIN = [name for name, solver in SOLVERS.items() if not solver.is_likelihood]
SHAPES = [
    (4, [(0, 1), (1, 2), (2, 3), (3, 0), (2, 0)]),
    (3, [(0, 1), (1, 0), (2, 1)]),
    (4, [(0, 1), (0, 2), (0, 3)]),
    (2, []),
    (0, []),
]


def xor(n_rounds=3, seed=0):
    """A node's label says whether its two numbers have the same sign."""
    rng, X, y = np.random.default_rng(seed), [], []
    for n, edges in SHAPES * n_rounds:
        signs = rng.choice([-1, 1], (n, 2))
        nodes, on_edges = signs + rng.normal(0, 0.3, (n, 2)), rng.normal(size=(len(edges), 1))
        X.append((nodes, edges, on_edges))
        y.append((signs[:, 0] == signs[:, 1]).astype(int).tolist())
    return X, y


def labeler(**parameters):
    return mg.GraphLabeler(**{"n_hidden": 2, "C": 0.5, "scale": False} | parameters)


def listed(model, graph):
    """Return the labels and the score of every assignment of states."""
    nodes, edges, on_edges = graph
    unary, n = nodes @ model.coef_.T + model.intercept_, len(nodes)
    states = np.array(list(itertools.product(range(len(model.coef_)), repeat=n)), int)
    scores = unary[np.arange(n), states].sum(axis=1)
    for (a, b), row in zip(edges, on_edges, strict=True):
        scores += (model.edge_coef_ @ row + model.transitions_)[states[:, a], states[:, b]]
    return states // model.n_hidden, scores


def against(model, graph, truth):
    """Return all scores, their losses, and which of them agree with the known labels."""
    (labels, scores), known = listed(model, graph), [own is not None for own in truth]
    given = np.array([own for own in truth if own is not None], int)
    costs = 1 - np.eye(2) if isinstance(model.loss, str) else model.loss
    losses = costs[given, labels[:, known]].sum(axis=1)
    return scores, losses, (labels[:, known] == given).all(axis=1)


def half_norm(model):
    pairs = np.dstack([model.edge_coef_, model.transitions_])
    pairs = pairs if model.directed else pairs[np.triu_indices(len(pairs))]
    return sum((own**2).sum() for own in (model.coef_, model.intercept_, pairs)) / 2


def latent_objective(model, X, y):
    slacks = np.array(
        [
            (scores + losses).max() - scores[agrees].max()
            for scores, losses, agrees in map(against, itertools.repeat(model), X, y)
        ]
    )
    return half_norm(model) + model.C * (slacks ** (1 + (model.slack == "squared"))).sum()


def hide_some(y):
    return [[None if t == 1 else label for t, label in enumerate(labels)] for labels in y]


def follow_rounds(model, X, y):
    """Fit, and check each round's objective by enumeration."""
    found = []
    model.fit(X, y, callbacks=lambda own, _: found.append(latent_objective(own, X, y)))
    assert [entry["objective"] for entry in model.history_] == pytest.approx(found, rel=1e-5)
    assert all(later <= earlier for earlier, later in itertools.pairwise(found))
    assert model.objective_ == pytest.approx(latent_objective(model, X, y), rel=1e-5)
    assert model.duality_gap_ is None
    return found


@pytest.mark.parametrize("solver", BY_MARGIN)
def test_the_objective_never_rises_under_any_solver(solver):
    slack = (SOLVERS[solver].slacks or ["auto"])[-1]
    found = follow_rounds(labeler(solver=solver, slack=slack, loss=COSTS, n_jobs=2), *xor())
    assert len(found) > 1


@pytest.mark.parametrize("solver", ["dcd", "sgd"])
def test_later_rounds_improve_on_a_poor_first_guess(solver):
    X, y = xor()
    rng = np.random.default_rng(0)  # a wide column of noise, which the first states follow
    X = [(np.column_stack([x, rng.normal(0, 2, len(x))]), *edges) for x, *edges in X]
    model = labeler(solver=solver, slack="linear", directed=False, tol=1e-3, max_iter=100)
    found = follow_rounds(model, X, y)
    assert found[-1] < 0.9 * found[0]


@pytest.mark.parametrize("solver", ["dcd", "sgd"])
def test_unknown_labels_are_completed_with_the_states(solver):
    X, y = xor(8)
    model = labeler(solver=solver, slack="linear")
    follow_rounds(model, X, hide_some(y))
    assert model.score(X, y) > 0.9


def test_a_time_limit_that_is_not_reached_changes_nothing():
    free, limited = (labeler(max_time=seconds).fit(*xor()) for seconds in (None, 1e6))
    assert [own["value"] for own in limited.history_] == [own["objective"] for own in free.history_]
    assert limited.objective_ == free.objective_


def test_ctrl_c_leaves_the_latest_round():
    def interrupt(model, entry):
        raise KeyboardInterrupt

    model, (X, y) = labeler(slack="linear"), xor()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, callbacks=interrupt)
    assert latent_objective(model, X, y) == pytest.approx(model.history_[0]["objective"])


@pytest.mark.parametrize("solver", ["dcd", "perceptron", "lbfgs", "l2sgd"])
def test_only_hidden_states_solve_xor(solver):
    train, test = xor(12), xor(12, seed=1)
    assert mg.GraphLabeler(solver=solver).fit(*train).score(*test) < 0.7
    assert mg.GraphLabeler(solver=solver, n_hidden=2).fit(*train).score(*test) > 0.95


@pytest.mark.parametrize("hide", [list, hide_some])
@pytest.mark.parametrize("solver", ["lbfgs", "l2sgd"])
def test_likelihood_sums_over_the_states(solver, hide):
    X, y = xor()
    model = labeler(solver=solver, tol=1e-4, max_iter=200).fit(X, y := hide(y))
    risk = sum(
        logsumexp(scores) - logsumexp(scores[agrees])
        for scores, _, agrees in map(against, itertools.repeat(model), X, y)
    )
    assert model.objective_ == pytest.approx(half_norm(model) + model.C * risk, rel=1e-6)
    assert (model.duality_gap_, model.temperature_) == (None, 1)


def test_answers_are_those_of_enumeration():
    c, (X, y) = mg.constraints, xor()
    model = mg.GraphLabeler(n_hidden=3).fit(X, y)
    X = [graph for graph in xor(1, seed=1)[0] if len(graph[0])]
    cases = [
        (None, lambda labels, _: np.ones(len(labels), bool)),
        (c.at_most(1, 1), lambda labels, _: labels.sum(axis=1) <= 1),
        (c.fix(1, 0), lambda labels, _: labels[:, 1] == 0),
        (c.forbid(1, 1), lambda labels, edges: ~labels[:, edges].all(axis=2).any(axis=1)),
    ]
    for rule, is_legal in cases:
        answers = zip(X, model.predict(X, rule), model.predict_proba(X, rule), strict=True)
        for graph, best, probabilities in answers:
            labels, scores = listed(model, graph)
            scores[~is_legal(labels, np.array(graph[1], int).reshape(-1, 2))] = -np.inf
            assert best == labels[scores.argmax()].tolist()
            ones = softmax(scores / model.temperature_) @ labels
            np.testing.assert_allclose(probabilities, np.column_stack([1 - ones, ones]), atol=1e-9)


def test_training_under_a_rule_searches_only_legal_outputs():
    X, y = zip(*[pair for pair in zip(*xor(5), strict=True) if sum(pair[1]) <= 2], strict=True)
    rule = mg.constraints.at_most(2, 1)
    model, risk = labeler(constraints=rule, inference="exact", slack="linear").fit(X, y), 0
    for graph, truth in zip(X, y, strict=True):
        scores, losses, agrees = against(model, graph, truth)
        is_legal = listed(model, graph)[0].sum(axis=1) <= 2
        risk += (scores + losses)[is_legal].max() - scores[agrees].max()
    assert model.objective_ == pytest.approx(half_norm(model) + model.C * risk, rel=1e-5)


def test_a_rules_penalty_is_learned():
    X, y = xor(6)
    y = [[label * (1 not in own[:t]) for t, label in enumerate(own)] for own in y]
    model = labeler(constraints=mg.constraints.at_most(1, 1).soft()).fit(X, y)
    assert next(iter(model.penalties_.values())) > 0.5


@pytest.mark.parametrize("solver", ["dcd", "lbfgs"])
@pytest.mark.parametrize("has_dev", [False, True])
def test_C_is_chosen_and_probabilities_are_calibrated(solver, has_dev):
    (X, y), test = xor(8), xor(8, seed=1)
    model = mg.GraphLabeler(n_hidden=2, solver=solver, C="auto")
    model.fit(X, y, *xor(4, seed=2) if has_dev else ())
    assert len(model.C_path_) > 3
    assert model.score(*test) > 0.95
    ones, truth = np.concatenate(model.predict_proba(test[0]))[:, 1], np.concatenate(test[1])
    assert np.abs(ones - truth).mean() < 0.3


def test_the_same_seed_gives_the_same_states_and_weight_0_is_left_out():
    X, y = xor()
    first = labeler().fit(X, y, sample_weight=[0, *[1] * (len(X) - 1)])
    X[0] = (X[0][0] * 100, *X[0][1:])
    second = labeler().fit(X, y, sample_weight=[0, *[1] * (len(X) - 1)])
    np.testing.assert_allclose(first.coef_, second.coef_, atol=1e-9)


@pytest.mark.parametrize("nodes", [np.zeros((3, 0)), np.ones((3, 1)), np.eye(3)])
@pytest.mark.parametrize("n_hidden", [2, 9])
def test_nodes_may_be_alike_or_fewer_than_the_states(nodes, n_hidden):
    X, y = [(nodes, [(0, 1), (1, 2)])] * 4, [["a", "b", "b"]] * 4
    assert mg.GraphLabeler(n_hidden=n_hidden, C=10).fit(X, y).predict(X) == y


def test_a_copy_keeps_the_states_that_it_was_trained_with(tmp_path):
    X, y = xor()
    model = mg.GraphLabeler(n_hidden=2).fit(X, y).set_params(n_hidden=5)
    model.save(path := tmp_path / "model")
    for copy in mg.load(path), mg.load_predictor(path), pickle.loads(pickle.dumps(model)):
        assert copy.predict(X) == y
        np.testing.assert_equal(copy.predict_proba(X), model.predict_proba(X))
    content = read_model(path)
    for n_hidden, problem in (3, "weights"), (0, "n_hidden"), (10**9, "n_hidden"):
        content["state"]["n_hidden"] = n_hidden
        write_model(path, content)
        with pytest.raises(ValueError, match=problem):
            mg.load(path)


def test_a_model_without_hidden_states_does_not_go_on_from_one_with_them():
    X, y = xor()
    model = labeler(solver="sgd").fit(X, y).set_params(n_hidden=1)
    with pytest.raises(ValueError, match="n_hidden cannot change between batches"):
        model.partial_fit(X, y)
    cold = labeler(solver="sgd", n_hidden=1).fit(X, y)
    np.testing.assert_array_equal(model.set_params(warm_start=True).fit(X, y).coef_, cold.coef_)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"warm_start": True}, {}, "n_hidden above 1 cannot be trained with warm_start"),
        ({"learning": "local"}, {}, "cannot be trained with learning='local'"),
        ({}, {"checkpoint": "state"}, "cannot be trained with a checkpoint"),
        ({}, {"client": object()}, "cannot be trained with a cluster"),
        ({"n_hidden": 0}, {}, "n_hidden must be"),
        ({"n_hidden": 1.5}, {}, "n_hidden must be"),
        ({"n_hidden": 3000}, {}, "labels times n_hidden.*lower n_hidden"),
    ],
)
def test_refusals(parameters, arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((TypeError, ValueError), match=message):
        labeler(**parameters).fit(*xor(1), **arguments)


def test_a_stream_is_refused():
    with pytest.raises(ValueError, match="cannot be trained with partial_fit"):
        labeler(solver="sgd").partial_fit(*xor(1))


@pytest.mark.parametrize(
    ("n_edges", "n_edge_features", "culprit"),
    [(400, 1, "example 0, with 200 states"), (1, 400, r"a model of [\d,]+ weights")],
)
def test_states_that_cannot_fit_in_memory_are_refused(
    n_edges, n_edge_features, culprit, monkeypatch
):
    monkeypatch.setattr(memory, "available_memory", lambda: 10**8)
    X = [(np.eye(2), [(0, 1)] * n_edges, np.ones((n_edges, n_edge_features)))]
    with pytest.raises(ValueError, match=f"{culprit}.* GB of memory.*lower n_hidden"):
        labeler(n_hidden=100).fit(X, [[0, 1]])
