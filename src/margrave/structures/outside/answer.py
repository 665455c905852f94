"""Decode one example whose parts' scores are given, and say what the answer is worth."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.contract import EXACT, QUALITIES, RELAXED
from margrave._core.prediction import SHARED
from margrave._core.public import public
from margrave._jit.arrays import Float64s
from margrave.structures.factors import FactorStructure
from margrave.structures.rules.constrained import INFERENCES, Constrained
from margrave.structures.rules.language import Rule
from margrave.structures.rules.parsing import as_rules
from margrave.structures.rules.rulebook import Rulebook


@public("margrave.results")
class Answer(NamedTuple):
    """A legal output, and what it is worth.

    Attributes
    ----------
    labels : list
        They break no hard rule, and use no score of -inf.
    score : float
        The sum of their scores, less the penalties of the soft rules that they break.
    quality : "exact", "relaxed" or "heuristic"
        Proven the best; known only to be within ``bound - score`` of the best; or neither.
    bound : float or None
        With ``inference="lp"``, the value of the relaxation, which no legal output exceeds.
    """

    labels: Any
    score: float
    quality: str
    bound: float | None = None


def rulebook_for(constraints: Any, kind: type, *labels: tuple[Any, ...]) -> Rulebook:
    """Return a user's rules as arrays, given a class of `Names` and its arguments."""
    return _rulebook(tuple(as_rules(constraints)), kind, labels)


@functools.lru_cache(maxsize=16)  # callers pass the same rules with one example after another
def _rulebook(rules: tuple[Rule, ...], kind: type, labels: tuple[Any, ...]) -> Rulebook:
    for rule in rules:
        if rule._penalty is None:
            raise ValueError(f"rule {rule}: nothing is learned here, so give soft() a penalty")
        if rule._example is not None:
            raise ValueError(f"rule {rule}: there is one example here, so leave out only_in()")
    return Rulebook(rules, kind(*labels))


def find_answer(
    structure: FactorStructure,
    scores: Mapping[str, Float64s],
    book: Rulebook,
    inference: str,
    time_limit: float | None,
) -> Answer:
    """Return the numbers of the best labels, given the scores by block; any other scores 0."""
    checks.one_of("inference", inference, INFERENCES)
    work = SHARED.take()
    work.scores.size = 0
    for name, block in structure.blocks().items():
        given = scores[name].ravel() if name in scores else np.zeros(block.sizes(np.array([0])))
        work.scores.extend(given)

    def decode(method: str) -> float:
        work.quality = EXACT
        try:
            Constrained.of(structure, book, method, time_limit).decode(0, work)
        except ValueError as error:
            raise ValueError(str(error).removeprefix("example 0: ")) from None
        output = work.output
        return float(output.amounts.used() @ work.scores.used()[output.ids.used()] + work.bonus)

    score = decode("exact" if inference == "auto" else inference)
    bound = score if inference == "lp" else None
    if work.quality == RELAXED:  # a fractional answer has no labels
        score = decode("fast")
        work.quality = min(work.quality, RELAXED)
    answer = Answer(work.labels.used().tolist(), score, QUALITIES[work.quality], bound)
    SHARED.give_back(work)
    return answer
