"""Generic code finds a structure's labels through its blocks, wherever they lie."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from margrave._core.blocks import LABELS, Block
from margrave._core.contract import Features, Structure, Workspace
from margrave._core.losses import LabelLoss
from margrave._core.oracles.partial import UNKNOWN, PartialOracle
from margrave._core.oracles.parts import PartsOracle
from margrave._core.prediction import Packed, Predictor
from margrave._core.weights import Weights
from margrave.structures.trees.tree import trees

COSTS = np.array([[0, 1, 2], [3, 0, 4], [5, 6, 0.0]])
SCORES = np.array([[0.5, 0.1, 0.2], [0.3, 0.9, 0.4]])
N_UNUSED = 4
NO_WEIGHTS = Weights.zeros(1)


class LabelsLast(Structure):
    """Two independent choices among three labels, after a block that no output uses."""

    def blocks(self):
        return {"unused": Block((N_UNUSED,)), LABELS: Block((3,), self.starts)}

    def decode(self, example, work):
        work.labels.fill(work.scores.used()[N_UNUSED:].reshape(2, 3).argmax(axis=1))
        self.encode(example, work)

    def encode(self, example, work):
        work.output.ids.fill(N_UNUSED + np.array([0, 3]) + work.labels.used())
        work.output.amounts.fill([1, 1])

    def marginalise(self, example, work):
        scores = work.scores.used()[N_UNUSED:].reshape(2, 3)
        work.marginals.fill(np.append(np.zeros(N_UNUSED), softmax(scores, axis=1)))
        return logsumexp(scores, axis=1).sum()


class Given(Features):
    def score(self, example, weights, work):
        work.scores.fill(self.scores[example])

    def spread(self, example, step, weights, work):
        pass


def given(*scores):
    features = Given(n_weights=1, largest_value=1.0)
    features.scores = scores
    return features


def oracle_for(truth, costs=COSTS):
    features = given(np.append(np.full(N_UNUSED, 7), SCORES))
    return PartsOracle.of(features, LabelsLast(starts=[0, 2]), LabelLoss.of(costs), truth)


def test_the_loss_prices_the_block_of_labels():
    work = Workspace()
    oracle_for([0, 1]).find(0, NO_WEIGHTS, 1.0, work)
    assert work.costs.used().tolist() == [0] * N_UNUSED + [0, 1, 2, 3, 0, 4]
    assert (work.loss, work.margin) == pytest.approx((2 + 4, 0.5 + 0.9 - 0.2 - 0.4))


def test_a_loss_for_other_labels_is_refused():
    with pytest.raises(ValueError, match="do not each have 2 labels"):
        oracle_for([0, 1], 1 - np.eye(2))


def test_the_partial_oracle_clamps_the_block_of_labels():
    inner, work = oracle_for([2, 0]), Workspace()
    oracle = PartialOracle.over(inner, inner.structure, np.array([2, UNKNOWN]))
    oracle.find(0, NO_WEIGHTS, 1.0, work)
    assert oracle.truth.tolist() == [2, 1]
    assert (work.loss, work.margin) == pytest.approx((6, 0.2 - 0.1))
    loss = oracle.add_gradient(0, NO_WEIGHTS, 1.0, 1.0, NO_WEIGHTS, work)
    assert loss == pytest.approx(logsumexp(SCORES[0]) - SCORES[0, 2])
    slopes = [*[0] * N_UNUSED, *softmax(SCORES[0]) - [0, 0, 1], 0, 0, 0]
    assert_allclose(work.marginals.used(), slopes, atol=1e-12)


def test_the_predictor_gives_each_block_in_its_shape():
    oracle = oracle_for([0, 1])
    packed, predictor = Packed(oracle.features, oracle.structure), Predictor()
    assert predictor.label_scores(packed, NO_WEIGHTS, np.arange(1)).tolist() == SCORES.tolist()
    assert_allclose(predictor.marginals(packed, NO_WEIGHTS).blocks[LABELS], softmax(SCORES, axis=1))


def test_a_ragged_block_comes_flat():
    packed = Packed(given(np.zeros(2), np.zeros(6)), trees(np.array([0, 1, 3]), False, True))
    found = Predictor().marginals(packed, NO_WEIGHTS).blocks[LABELS]
    assert_allclose(found, [1, 0, 0.5, 0, 0.5, 0.5, 0.5, 0])


def test_importing_the_structures_loads_no_heavy_library():
    program = """
import importlib, pkgutil, sys
import margrave._core, margrave.structures
for package in margrave._core, margrave.structures:
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        importlib.import_module(module.name)
print("margrave.structures.rules.program" in sys.modules)
print({"joblib", "scipy.optimize", "sklearn"} & set(sys.modules))
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["True", "set()"]
