"""The structured SVM as a quadratic program, with every output listed."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np


class Outputs(NamedTuple):
    """All legal outputs of one example."""

    differences: np.ndarray  # a row each: φ(truth) − φ(output)
    losses: np.ndarray


def objective(examples, weights, C, slack, importance=1.0):
    slacks = np.array([max(0, *(losses - rows @ weights)) for rows, losses in examples])
    power = {"linear": 1, "squared": 2}[slack]
    return weights @ weights / 2 + C * np.sum(importance * slacks**power)


def solve(examples, C, slack, importance=1.0):
    """Return the optimum, and the weights that reach it."""
    weights = cp.Variable(examples[0].differences.shape[1])
    slacks = cp.Variable(len(examples), nonneg=True)
    margins = [rows @ weights >= losses - slacks[k] for k, (rows, losses) in enumerate(examples)]
    risk = cp.sum(cp.multiply(importance, cp.square(slacks) if slack == "squared" else slacks))
    program = cp.Problem(cp.Minimize(cp.sum_squares(weights) / 2 + C * risk), margins)
    program.solve(cp.CLARABEL)
    assert program.status == cp.OPTIMAL
    return program.value, weights.value
