"""Choose C and the slack from the data, where the user gave no C."""

import math

from margrave._training.summary import Summary
from margrave.solvers.base import Solver

LONG = 80  # variables in an example
SENTENCE = 32  # variables
_USUAL_NORM = 30  # the built-in word features', for a model whose features cannot be measured
# C times the squared norm of a variable's features, as chosen on development data.
_BY_MARGIN, _BY_LIKELIHOOD = 3, 30


def choose_slack(solver: Solver, summary: Summary) -> str:
    """Squaring a slack that grows with the length would make long examples count far too much."""
    return "linear" if summary.length > LONG or "squared" not in solver.slacks else "squared"


def choose_C(solver: Solver, slack: str, summary: Summary, squared_norm: float) -> float:
    """Keep the regulariser's strength the same, however many features a variable has."""
    norm = 1 + squared_norm if summary.tables else _USUAL_NORM
    C = (_BY_LIKELIHOOD if solver.is_likelihood else _BY_MARGIN) / norm
    if slack == "squared" and summary.length > LONG:
        C *= SENTENCE / summary.length
    # One of 1, 3, 10 and so on, so that a little more data seldom changes it.
    decade, is_three = divmod(round(2 * math.log10(C)), 2)
    return float(f"{1 + 2 * is_three}e{decade}")
