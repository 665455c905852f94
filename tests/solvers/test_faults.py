"""An oracle that claims to be exact, and is not, never earns a certificate."""

import numpy as np
import pytest

import margrave as mg
from tests.estimators.own_structures import Joint, Parts, matchings

X, Y = matchings()

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.parametrize(
        "solver", ["dcd", "ms-dcd", "demi-dcd", "bcfw", "cutting-plane", "one-slack", "rsd"]
    ),
]


class Tiring(Joint):
    """After one pass it gives the truth, which only the cached outputs show to be wrong."""

    n_calls = 0

    def loss_augmented_inference(self, x, y, w):
        self.n_calls += 1
        return super().loss_augmented_inference(x, y, w) if self.n_calls <= len(X) else y


class Stubborn(Joint):
    """It always gives one output, which the truth comes to beat."""

    def loss_augmented_inference(self, x, y, w):
        return np.roll(y, 1)


class StubbornParts(Parts):
    def decode(self, scores, context):
        return np.arange(context[0]) * (context[0] + 1)


@pytest.mark.parametrize("faulty", [Tiring, Stubborn, StubbornParts])
def test_a_faulty_oracle_is_reported_and_not_certified(faulty, solver):
    model = mg.StructuredPredictor(faulty(), solver=solver, max_iter=50)
    with pytest.warns(UserWarning, match=r"on example \d+, inference returned .* not certified"):
        model.fit(X, Y)
    assert model.duality_gap_ is model.objective_ is None


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("sound", [Joint, Parts])
def test_a_sound_oracle_is_not_blamed(sound, solver):
    assert mg.StructuredPredictor(sound(), solver=solver).fit(X, Y).duality_gap_ <= 0.05
