"""What a run leaves for a warm start or a stream, and when another may use it."""

import copy
import io
import json
import pickle

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import clone

import margrave as mg
from margrave._core.weights import Weights
from margrave._pickles.solver_memory import upgraded_memory
from margrave.solvers.loop import Schedule, train
from margrave.solvers.registry import SOLVERS
from margrave.solvers.rsd import points
from tests.estimators import fits
from tests.fixtures import pickled
from tests.solvers.judge import Outputs
from tests.solvers.problems import candidates, from_lists

pytestmark = pytest.mark.filterwarnings("ignore:.*break a hard rule")

WARM = ["dcd", "ms-dcd", "bcfw", "cutting-plane", "one-slack", "rsd"]
EXPECTED = json.loads(pickled.EXPECTED.read_text())
EXAMPLES = candidates().examples


def is_plain(value):
    if isinstance(value, dict | list):
        return all(map(is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, int | float | str) or type(value) is np.ndarray


def fit(name, examples=EXAMPLES, earlier=None, definition="", is_partial=False):
    problem = from_lists([Outputs(*example) for example in examples]).problem(tol=1e-4)
    problem.definition, problem.is_partial = definition + joblib.hash(examples), is_partial
    run = SOLVERS[name]()._start(problem)
    if earlier:
        run.resume(earlier[0].weights, earlier[1], lambda weights: Weights.of(weights.values))
    return train(run, Schedule(max_iter=1 if is_partial else 1000)), run.memory()


def assert_cold(name, earlier, *data, **options):
    results = (fit(name, *data, earlier=given, **options)[0] for given in (earlier, None))
    assert_equal(*[(len(result.history), result.weights.values) for result in results])


@pytest.mark.parametrize("name", WARM)
@pytest.mark.parametrize("longest_dense", [0, 5000])
def test_a_memory_is_plain_and_outlasts_its_use(name, longest_dense, monkeypatch):
    monkeypatch.setattr(points, "_LONGEST_DENSE", longest_dense)
    cold, memory = fit(name)
    before = copy.deepcopy(memory)
    assert is_plain(memory)
    assert len(fit(name, earlier=(cold, memory))[0].history) == 1 < len(cold.history)
    assert_equal(memory, before)


@pytest.mark.parametrize("name", ["perceptron", "sgd", "pa", "arow"])
def test_a_stream_s_memory_is_plain_and_outlasts_its_use(name):
    first, memory = fit(name, is_partial=True)
    before = copy.deepcopy(memory)
    assert is_plain(memory)
    second = fit(name, earlier=(first, memory), is_partial=True)[1]
    assert not np.array_equal(second["vector"], before["vector"])
    assert_equal(memory, before)


@pytest.mark.parametrize("name", WARM)
def test_any_changed_example_or_definition_starts_afresh(name):
    earlier = fit(name)
    assert_cold(name, earlier, definition="another loss")
    assert_cold(name, earlier, EXAMPLES[1:])
    for k, (differences, losses) in enumerate(EXAMPLES):
        for changed in (differences * (1 + 1e-5), losses), (differences, losses * (1 - 1e-5)):
            assert_cold(name, earlier, [*EXAMPLES[:k], changed, *EXAMPLES[k + 1 :]])


@pytest.mark.parametrize("truth", range(3))
def test_a_changed_cost_that_no_slack_shows_gives_no_false_certificate(truth):
    """Every output is tied at the margin, so only the problem's definition tells of the change."""
    X, y, costs = np.eye(3), [0, 1, 2], 2.0 * (1 - np.eye(3))
    costs[truth, truth - 1] = 1.5
    model = mg.Classifier(C=100, loss=costs.copy(), slack="linear", fit_intercept=False, tol=1e-12)
    model.set_params(warm_start=True).fit(X, y)
    costs[truth, truth - 1] = 1.1
    warm, cold = model.set_params(loss=costs).fit(X, y), clone(model).fit(X, y)
    assert warm.objective_ == pytest.approx(cold.objective_)


class Holder:
    def __new__(cls, *args):
        return super().__new__(cls)

    def __init__(self, *args):
        pass


def held(cls, fields):
    holder = cls()
    vars(holder).update(fields)
    return holder


class Holders(pickle.Unpickler):
    def find_class(self, module, name):
        if not module.startswith("margrave"):
            return super().find_class(module, name)
        return held if name == "_rebuild" else type(name, (Holder,), {"__module__": module})


def with_old_memory(model, name):
    """Give a model that was fitted alike the weights and the memory in a pickle."""
    old = Holders(io.BytesIO((pickled.FOLDER / f"{name}.pickle").read_bytes())).load()
    stored = old._weights.single if len(old._weights.single) else old._weights.double
    model._model.weights.values[:] = stored[:-8]
    model._model.memory = upgraded_memory(old._memory, old.objective_, old.C)
    assert old._memory is None or is_plain(model._model.memory)
    return model


def old_model(name):
    kind, parameters = pickled.WARM[name]
    make, data = fits.FITS[kind]
    model = fits.as_first_release(make(warm_start=True, tol=1e-3, **parameters))
    return with_old_memory(model.fit(*data()), name)


@pytest.mark.parametrize("name", pickled.WARM)
def test_the_first_release_s_memory_starts_warm(name):
    model = old_model(name).fit(*pickled.warm_data(name))
    spare = {"warm-demi-dcd": 12, "warm-hmm": 1}  # threads vary by chance; cold, that one takes 24
    assert model.n_iter_ <= EXPECTED[name]["warm"] + spare.get(name, 0)
    assert model.objective_ == pytest.approx(EXPECTED[name]["objective"], rel=2e-3)


@pytest.mark.parametrize("name", [f"warm-{solver}" for solver in ("dcd", "one-slack", "rsd")])
def test_the_first_release_s_memory_serves_another_c_but_no_other_labels(name):
    (X, y), cold = pickled.warm_data(name), mg.Classifier(tol=1e-3, **pickled.WARM[name][1])
    fits.as_first_release(cold)
    warm = old_model(name).set_params(C=0.101).fit(X, y)
    assert warm.n_iter_ < clone(cold).set_params(C=0.101).fit(X, y).n_iter_
    y = np.where(np.arange(len(y)) == 5, (y + 1) % 3, y)
    assert_equal(old_model(name).fit(X, y).coef_, cold.fit(X, y).coef_)


@pytest.mark.parametrize("name", pickled.STREAMS)
def test_the_first_release_s_stream_goes_on(name):
    first, second = pickled.batches()
    model = mg.SequenceTagger(solver=pickled.STREAMS[name], C=0.1).partial_fit(*first)
    model = with_old_memory(model, name).partial_fit(*second)
    assert_allclose(model.transitions_, EXPECTED[name], atol=1e-6)
