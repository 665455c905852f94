"""The best legal output found so far, which branching and prices improve in turn."""

import math

from margrave._core.contract import Workspace
from margrave._core.scores import score_of_output
from margrave._core.scratch import copy
from margrave._jit import Ids, Record, fresh, inline
from margrave.structures.factors import FactorStructure

IMPOSSIBLE, NOTHING, LEGAL, BEST = range(4)  # what was found, or proved


class Incumbent(Record):
    score: float = -math.inf  # while there is none
    labels: Ids = fresh(Ids)


@inline
def offer(best: Incumbent, score: float, work: Workspace) -> None:
    """Keep ``work.labels`` if their score is higher."""
    if score > best.score:
        best.score = score
        copy(work.labels.data, best.labels.data, best.labels.size)


@inline
def score_if_allowed(inner: FactorStructure, example: int, work: Workspace) -> float:
    """Score a decoder's answer, which is arbitrary if it had no legal one to give."""
    return score_of_output(work) if inner.allows(example, work) else -math.inf
