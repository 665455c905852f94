"""Time limits and Ctrl-C in a long first pass, on a clock that only inference moves."""

import types

import numpy as np
import pytest

import margrave as mg
from margrave._jit import decorators
from margrave.solvers.registry import HOMES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
SECONDS_EACH = 0.02
Y = np.repeat([0, 1, 2], 1000)  # sorted, so that the leading examples would not do
X = np.eye(3)[Y] + np.random.default_rng(0).normal(0, 0.1, (len(Y), 3))


class Slow:
    """Three classes, each with its own weights."""

    def __init__(self, on_call):
        self.on_call = on_call

    def part_features(self, x):
        return np.kron(np.eye(3), x)

    def to_parts(self, x, y):
        return [y]

    def from_parts(self, x, parts):
        return parts[0]

    def part_costs(self, x, y):
        return 1 - np.eye(3)[y]

    def decode(self, scores, context):
        self.on_call()
        return [scores.argmax()]

    def marginals(self, scores, context):
        self.on_call()
        log_sum = np.logaddexp.reduce(scores)
        return np.exp(scores - log_sum), log_sum


@pytest.fixture
def calls(monkeypatch):
    calls = []
    clock = types.SimpleNamespace(perf_counter=lambda: SECONDS_EACH * len(calls))
    monkeypatch.setattr(decorators, "time", clock)
    monkeypatch.setattr("margrave._core.processes._LEAST_SECONDS", np.inf)
    return calls


def accuracy(model):
    return np.mean((X @ model.coef_.reshape(3, 3).T).argmax(axis=1) == Y)


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("solver", HOMES)
def test_a_first_pass_of_a_minute_is_cut_and_gives_useful_weights(solver, n_jobs, calls):
    # Kernels are loaded first, as that stops the clock even while another thread works.
    mg.StructuredPredictor(Slow(list), solver=solver, max_iter=1).fit(X[::500], Y[::500])
    structure = Slow(lambda: calls.append(1))
    model = mg.StructuredPredictor(structure, solver=solver, max_time=1, n_jobs=n_jobs).fit(X, Y)
    assert SECONDS_EACH * len(calls) < 1 + 2
    assert (model.n_iter_, model.duality_gap_) == (1, None)
    assert accuracy(model) > 0.9


@pytest.mark.parametrize("solver", ["dcd", "ms-dcd", "demi-dcd", "parallel-perceptron", "lbfgs"])
def test_ctrl_c_in_the_first_pass_keeps_what_was_learned(solver, calls):
    def on_call():
        calls.append(1)
        if len(calls) == 300:
            raise KeyboardInterrupt

    model = mg.StructuredPredictor(Slow(on_call), solver=solver, n_jobs=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y)
    assert SECONDS_EACH * (len(calls) - 300) < 2
    assert accuracy(model) > 0.9


@pytest.mark.parametrize("solver", ["cutting-plane", "one-slack", "rsd"])
def test_ctrl_c_before_the_first_step_keeps_the_earlier_model(solver, calls):
    def on_call():
        if calls:
            raise KeyboardInterrupt

    model = mg.StructuredPredictor(Slow(on_call), solver=solver).fit(X[::100], Y[::100])
    calls.append(1)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, (Y + 1) % 3)
    assert accuracy(model) > 0.9
