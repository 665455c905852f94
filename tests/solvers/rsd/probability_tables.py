"""Tiny models whose weights are log-probabilities, trained by `rsd` and judged by Clarabel."""

import functools
import itertools
import warnings
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from margrave._core.distributions import Distributions
from margrave.solvers import RSD
from margrave.solvers.loop import Schedule, train
from margrave.solvers.regularizers import Divergence, SquaredLogs
from tests.solvers.problems import from_lists, listed

REGULARIZERS = "uniform", "ml", "given", "l2"
SLACKS = "linear", "squared", "rescaled"
SCHEDULES = "joint", "coordinate", "varying"
PENALTIES = 0.05, 5
ROUNDING = 1e-7  # relative; the judge is no more exact


def hmm_cells(states, symbols):
    """List the weights that a path uses: the start, then transitions, then emissions."""
    mask = [2 + 2 * a + b for a, b in itertools.pairwise(states)]
    return [states[0], *mask, *(6 + 3 * s + o for s, o in zip(states, symbols, strict=True))]


def network_cells(hidden, seen):
    """Likewise for a → b → x, with a → x too."""
    (a, b), (x, _) = hidden, seen
    return [a, 2 + 2 * a + b, 6 + 3 * (2 * a + b) + x]


MODELS = {"hmm": (hmm_cells, 3, 2), "network": (network_cells, 2, 4)}


class Variant(NamedTuple):
    model: str
    regularizer: str
    slack: str
    C: float
    seed: int = 0


@functools.cache
def build(variant):
    """Return the listed examples, the regulariser, and Clarabel's optimum."""
    (cells, length, n_wide), rng = MODELS[variant.model], np.random.default_rng(variant.seed)
    rows = np.repeat(np.arange(3 + n_wide), [2] * 3 + [3] * n_wide)
    outputs, examples, counts = list(itertools.product([0, 1], repeat=length)), [], 1.0
    for truth in rng.integers(2, size=(6, length)):
        seen = truth + rng.integers(2, size=length)
        vectors = [np.bincount(cells(y, seen), minlength=len(rows)) for y in [truth, *outputs]]
        rescale = "slack" if variant.slack == "rescaled" else "margin"
        examples.append(listed(np.array(vectors, float), (truth != outputs).sum(axis=1), rescale))
        counts = counts + vectors[0]

    tables = Distributions(rows)
    start, given = np.log(tables.normalised(counts)), rng.uniform(0.1, 2, len(rows))
    c = {"uniform": 1 / np.bincount(rows)[rows], "ml": counts, "given": given}
    theta = cp.Variable(len(rows))
    if variant.regularizer == "l2":
        regularizer, term = SquaredLogs(tables, start), cp.sum_squares(theta) / 2
    else:
        regularizer = Divergence(tables, start, c[variant.regularizer])
        term = -c[variant.regularizer] @ theta
    slacks = cp.Variable(len(examples), nonneg=True)
    rules = [a @ theta >= losses - slacks[k] for k, (a, losses) in enumerate(examples)]
    rules += [cp.sum(cp.exp(theta[rows == row])) <= 1 for row in np.unique(rows)]
    risk = cp.sum_squares(slacks) if variant.slack == "squared" else cp.sum(slacks)
    program = cp.Problem(cp.Minimize(term + variant.C * risk), rules)
    with warnings.catch_warnings(action="ignore"):  # it may stop just short of these tolerances
        program.solve(cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10)
    return examples, regularizer, program.value


def fit(examples, regularizer, C, slack="linear", solver=None, tol=1e-7):
    """Return the result, and the lower and upper bounds after each pass."""
    problem = from_lists(examples).problem(C, slack, tol)
    problem.regularizer = regularizer
    run, bounds = (solver or RSD())._start(problem), []
    settings = Schedule(3000, callbacks=[lambda _: bounds.append((run.dual(), run.upper))])
    return train(run, settings), np.array(bounds)


class Verdict(NamedTuple):
    error: float  # relative
    n_invalid: int  # bounds
    is_certified: bool
    n_passes: int


def judged(variant, schedule):
    examples, regularizer, optimum = build(variant)
    solver = RSD(n_blocks=3, schedule=schedule)
    result, bounds = fit(examples, regularizer, variant.C, variant.slack, solver)
    n_invalid = np.sum((bounds / optimum - 1) * [1, -1] > ROUNDING)
    is_certified = result.stop == "tol" and result.gap is not None
    return Verdict(abs(result.objective / optimum - 1), n_invalid, is_certified, len(bounds))
