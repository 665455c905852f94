"""A user's own structure, trained in both ways."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numba import njit
from sklearn.base import clone

import margrave as mg
from margrave._core.contract import Workspace
from margrave._core.weights import Weights
from margrave.solvers.registry import SOLVERS
from margrave.structures.user.decoder import Decoder
from margrave.structures.user.ways import adapt
from tests.estimators.own_structures import (
    WAYS,
    CompiledParts,
    Joint,
    Parts,
    altered,
    listed,
    matchings,
)
from tests.solvers import judge

X, Y = matchings()


def fit(structure, **parameters):
    return mg.StructuredPredictor(structure, **parameters).fit(X, Y)


def flat(outputs):
    return np.concatenate(outputs).tolist()


@pytest.mark.parametrize("slack", ["linear", "squared"])
@pytest.mark.parametrize("way", WAYS)
def test_reaches_the_optimum_of_the_listed_problem(way, slack):
    importance = np.arange(len(X)) % 3
    model = mg.StructuredPredictor(way(), C=0.5, slack=slack, tol=1e-5)
    model.fit(X, Y, sample_weight=importance)
    optimum, weights = judge.solve(listed(X, Y), 0.5, slack, importance)
    assert model.duality_gap_ <= 1e-5
    assert model.objective_ == pytest.approx(optimum, rel=2e-5)
    assert model.coef_ == pytest.approx(weights, abs=0.02)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", [name for name, cls in SOLVERS.items() if cls.slacks])
@pytest.mark.parametrize("way", [Joint, CompiledParts])
def test_every_solver_learns_and_reports_its_true_objective(way, solver):
    model = fit(way(), solver=solver, slack="linear", max_iter=30, n_jobs=2)
    objective = judge.objective(listed(X, Y), model.coef_, model.C_, "linear")
    assert model.objective_ == pytest.approx(objective)
    predicted = flat(model.predict(X))
    assert predicted == flat([Joint().inference(x, model.coef_) for x in X])
    assert model.score(X, Y) == pytest.approx(np.mean(np.equal(predicted, flat(Y))))
    assert model.score(X, Y) > 0.6


@pytest.mark.parametrize("scale", [0.0, 0.3, 1.0, 4.0])
@pytest.mark.parametrize("way", WAYS)
def test_the_oracle_maximises_a_scaled_loss(way, scale):
    oracle, work = adapt(way()).oracle(X, Y), Workspace()
    w = np.random.default_rng(1).normal(size=5)
    for example, (differences, losses) in enumerate(listed(X, Y)):
        oracle.find(example, Weights.of(w), scale, work)
        best = np.argmax(scale * losses - differences @ w)
        assert (work.loss, work.margin) == pytest.approx((losses[best], differences[best] @ w))


def test_parts_cost_one_by_default():
    model = fit(altered(Parts, part_costs=None), tol=1e-5)
    doubled = [outputs._replace(losses=2 * outputs.losses) for outputs in listed(X, Y)]
    assert model.objective_ == pytest.approx(judge.solve(doubled, 0.1, "squared")[0], rel=2e-5)


def test_reranking_with_uneven_costs_and_no_context():
    class Reranker(Parts):
        context = marginals = None
        decode = njit(lambda scores, context: [scores.argmax()])

        def part_features(self, x):
            return -x.differences

        def to_parts(self, x, y):
            return [y]

        def part_costs(self, x, y):
            return x.losses

    lists = listed(X, Y)  # the first candidate of each is the truth
    model = mg.StructuredPredictor(Reranker(), tol=1e-5).fit(lists, [0] * len(lists))
    assert model.objective_ == pytest.approx(judge.solve(lists, 0.1, "squared")[0], rel=2e-5)


def test_an_example_may_have_no_parts():
    nothing = np.empty((0, 0, 5))
    model = mg.StructuredPredictor(Parts(), tol=1e-5).fit([nothing, *X], [np.arange(0), *Y])
    assert model.objective_ == pytest.approx(fit(Parts(), tol=1e-5).objective_, rel=2e-5)
    assert flat(model.predict([nothing])) == model.predict([]) == []


def test_a_compiled_decoder_stays_out_of_python_even_after_pickling(monkeypatch):
    calls, in_python = [], Decoder.choose_in_python
    oracle = pickle.loads(pickle.dumps(adapt(CompiledParts()).oracle(X, Y)))

    def counted(self, example: int, work: Workspace) -> None:
        calls.append(example)
        in_python(self, example, work)

    monkeypatch.setattr(Decoder, "choose_in_python", counted)
    for example in range(len(X)):
        oracle.find(example, Weights.zeros(5), 1.0, work := Workspace())
        assert work.loss == len(Y[example])
    assert calls == [0]


@pytest.mark.parametrize("way", WAYS)
def test_saving_pickling_and_cloning(way, tmp_path):
    model = fit(way(), C=0.3)
    model.save(tmp_path / "model")
    loaded = mg.load(tmp_path / "model", structure=way())
    for other in loaded, pickle.loads(pickle.dumps(model)), clone(model).fit(X, Y):
        assert (other.C, other.coef_.tolist()) == (0.3, model.coef_.tolist())
        assert flat(other.predict(X)) == flat(model.predict(X))
    assert isinstance(model.structure, way)


@pytest.mark.parametrize(
    ("structure", "message"),
    [
        (None, r"load\(path, structure=\.\.\.\)"),
        (Parts(), "given by 'joint features', not by 'parts'"),
        (altered(Joint, size_joint_feature=6), "5 weights, but size_joint_feature is 6"),
        (altered(Joint, size_joint_feature=None, initialize=print), "not initialised"),
        (object(), "lacks"),
    ],
)
def test_loading_needs_the_right_structure(structure, message, tmp_path):
    fit(Joint()).save(tmp_path / "model")
    with pytest.raises(ValueError, match=message):
        mg.load(tmp_path / "model", structure=structure)


def test_other_models_take_no_structure(tmp_path):
    mg.SequenceTagger().fit([["a", "b"]], [[0, 1]]).save(tmp_path / "model")
    with pytest.raises(ValueError, match="a SequenceTagger takes no structure"):
        mg.load(tmp_path / "model", structure=Joint())


class Remembering(Joint):
    def __init__(self):
        self.sizes = []

    def initialize(self, X, y):
        self.sizes.append(len(X))


def test_only_a_copy_is_initialised_and_only_once():
    structure = Remembering()
    model = mg.StructuredPredictor(structure, solver="perceptron").partial_fit(X[:5], Y[:5])
    first = model.coef_.copy()
    model.partial_fit(X[5:], Y[5:])
    assert (structure.sizes, model.structure_.sizes) == ([], [5])
    assert (model.coef_ != first).any()


@pytest.mark.parametrize("way", [Joint, CompiledParts])
def test_a_warm_start_follows_changes_in_c_and_in_the_data(way):
    model = fit(way(), warm_start=True, tol=1e-5)
    for inputs, outputs in (X, Y), matchings(seed=1):
        model.set_params(C=1).fit(inputs, outputs)
        optimum, _ = judge.solve(listed(inputs, outputs), 1, "squared")
        assert model.objective_ == pytest.approx(optimum, rel=2e-5)


@pytest.mark.parametrize("way", [Joint, CompiledParts])
def test_duals_are_reused_only_for_the_same_structure_and_data(way):
    def passes(first, second, inputs=X):
        model = fit(first, warm_start=True, tol=1e-4)
        return model.set_params(structure=second).fit(inputs, Y).n_iter_

    assert passes(way(), way(), matchings()[0]) == 1
    assert passes(way(), way(), [2 * x for x in X]) > 1
    assert passes(way(), altered(way, beam=2)) > 1
    unhashable = altered(way, rule=lambda: None)
    assert passes(unhashable, unhashable) > 1


@pytest.mark.parametrize("way", [Joint, Parts])
def test_batches_must_have_the_same_features(way):
    model = mg.StructuredPredictor(way(), solver="perceptron").partial_fit(X, Y)
    with pytest.raises(ValueError, match=r"gives 4 features, but .* has 5"):
        model.partial_fit([x[..., :4] for x in X], Y)


def test_without_loss_augmented_inference_only_the_perceptron_trains():
    structure = altered(Joint, loss_augmented_inference=None)
    model = fit(structure, solver="perceptron")
    assert model.objective_ is None
    assert model.coef_.tolist() == fit(Joint(), solver="perceptron").coef_.tolist()
    for solver in "dcd", "margin-perceptron":
        with pytest.raises((TypeError, ValueError), match=r"loss.augmented"):
            fit(structure, solver=solver)


@pytest.mark.parametrize(
    ("way", "members"),
    [
        (Joint, {"loss_augmented_inference": lambda x, y, w: np.arange(len(x))}),
        (Parts, {"decode": lambda scores, context: np.arange(context[0]) * (context[0] + 1)}),
    ],
)
def test_a_search_that_misses_is_reported_unless_declared(way, members):
    with pytest.warns(UserWarning, match="not exact"):
        assert fit(altered(way, **members), C=10).duality_gap_ is None
    with pytest.warns(UserWarning, match="finds no more to learn from") as caught:
        declared = fit(altered(way, exact=False, **members), C=10)
    assert (declared.objective_, declared.duality_gap_, len(caught)) == (None, None, 1)


def test_score_without_max_loss_is_the_share_of_whole_outputs():
    model = fit(altered(Joint, max_loss=None))
    assert model.score(X, Y) == np.mean(list(map(np.array_equal, model.predict(X), Y))) < 1


def answering(output):
    return {"n_states": 4, "loss_augmented_inference": lambda x, y, w: output(y)}


@pytest.mark.parametrize(
    ("way", "members", "message"),
    [
        (Joint, {"joint_feature": lambda x, y: np.ones((2, 3))}, r"vector .* shape \(2, 3\)"),
        (Joint, {"joint_feature": lambda x, y: None}, "vector of real numbers, not None"),
        (Joint, {"joint_feature": lambda x, y: np.ones(len(x))}, "features, but the model has"),
        (Joint, {"joint_feature": lambda x, y: [1, np.nan]}, "feature 1 is nan"),
        (Joint, {"size_joint_feature": 7}, "5 features, but the model has 7"),
        (Joint, {"loss": lambda y, z: -np.sum(y != z)}, "not negative"),
        (Joint, {"loss": lambda y, z: np.nan}, "finite"),
        (Joint, {"loss": lambda y, z: y != z}, "one finite number"),
        (Joint, {"loss": lambda y, z: 1}, r"loss\(y, y\) must be 0"),
        (Joint, answering(lambda y: y * 0 - 1), "the label -1"),
        (Joint, answering(lambda y: y * 0 + 0.5), "the label 0.5"),
        (Joint, answering(lambda y: y[1:]), "shape"),
        (Joint, answering(lambda y: None), "gave None"),
        (Parts, {"part_features": lambda x: x}, "two dimensions"),
        (Parts, {"part_features": lambda x: [[1, np.inf]]}, "part 0, feature 1 is inf"),
        (Parts, {"part_features": lambda x: x[0].T}, "features, but the model has"),
        (Parts, {"context": lambda x: [0.5]}, "integers"),
        (Parts, {"to_parts": lambda x, y: [99]}, "part 99"),
        (Parts, {"part_costs": lambda x, y: [1]}, "costs, one a part"),
        (Parts, {"part_costs": lambda x, y: -np.ones(len(x) ** 2)}, "part 0 costs -1"),
        (Parts, {"decode": lambda scores, context: scores > 0}, "part numbers, not .* bool"),
        (Parts, {"decode": lambda scores, context: [-1]}, "part -1"),
        (Parts, {"decode": lambda scores, context: [1, 1]}, "part 1 more than once"),
        (Parts, {"decode": njit(lambda scores, context: scores)}, "part numbers"),
    ],
)
def test_a_bad_answer_names_the_example(way, members, message):
    with pytest.raises(ValueError, match=rf"on example \d+ of X: .*{message}"):
        fit(altered(way, **members))


@njit
def obedient(scores, context):
    if context[0] == 1000:
        raise KeyError("no way through", len(scores))
    return context


@pytest.mark.parametrize("decode", [obedient, obedient.py_func])
@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        ([2**40], ValueError, "part 1099511627776"),
        ([-1], ValueError, "part -1"),
        ([0] * 500, ValueError, "more than once"),
        ([1000], KeyError, "no way through"),
    ],
)
def test_a_decoder_that_goes_wrong_later_is_caught(decode, answer, error, message):
    structure = altered(Parts, decode=decode, context=lambda x: answer if x is X[7] else [0])
    with pytest.raises(error, match=message) as caught:
        fit(structure)
    assert caught.match("example 7 of X")


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_errors_keep_their_type_and_the_earlier_model(n_jobs):
    def inference(x, w):
        return Joint().inference(x, w) if x is not X[3] else 1 / 0

    model = fit(Joint(), n_jobs=n_jobs)
    before = model.coef_.tolist()
    with pytest.raises(ZeroDivisionError, match="inference, on example 3 of X_dev"):
        model.set_params(structure=altered(Joint, inference=inference)).fit(X, Y, X, Y)
    assert model.coef_.tolist() == before
    assert len(model.predict(X)) == len(X)


def test_the_weights_are_read_only():
    with pytest.raises(ValueError, match="read-only"):
        fit(altered(Joint, loss_augmented_inference=lambda x, y, w: w.fill(0)))


@pytest.mark.parametrize(
    ("structure", "inputs", "outputs", "message"),
    [
        (Joint, X, Y, r"an instance: pass Joint\(\)"),
        (altered(Parts, decode=None), X, Y, "lacks decode to be given by parts"),
        (Joint(), X, Y[1:], "X has 12 examples, but y has 11"),
        (Joint(), [], [], "X holds no examples"),
        (Joint(), "text", Y, "X must be a list of examples"),
    ],
)
def test_bad_input(structure, inputs, outputs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.StructuredPredictor(structure).fit(inputs, outputs)


@pytest.mark.parametrize("form", [iter, pd.DataFrame, scipy.sparse.coo_matrix])
def test_the_examples_of_a_table_are_its_rows(form):
    class Sign(Joint):
        def joint_feature(self, x, y):
            return x * y

        def inference(self, x, w):
            return 1 if x @ w > 0 else -1

        loss_augmented_inference = None

    rows, signs = np.array([[1.0, 0], [0, 1], [2, 1]]), [1, -1, 1]
    model = mg.StructuredPredictor(Sign(), solver="perceptron").fit(form(rows), iter(signs))
    assert model.predict(form(rows)) == signs


@pytest.mark.parametrize("structure", [Joint(), altered(Joint, max_loss=None), Parts()])
def test_a_weight_in_score_counts_as_repeating_the_example(structure):
    x, y = matchings()
    model = mg.StructuredPredictor(structure, solver="perceptron").fit(x[:2], y[:2])
    weights = np.arange(len(x)) % 3
    repeated = [[items[k] for k in np.arange(len(x)).repeat(weights)] for items in (x, y)]
    assert model.score(x, y, sample_weight=weights) == pytest.approx(model.score(*repeated))
    assert model.score(x, y) != pytest.approx(model.score(*repeated))
