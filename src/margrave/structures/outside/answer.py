"""Decode given scores under rules, and say what each answer is worth."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.contract import QUALITIES, RELAXED
from margrave._core.public import public
from margrave._jit.arrays import Float64s, runs_of
from margrave.features.given import GivenScores
from margrave.structures.chain.structure import Chain
from margrave.structures.factors import FactorStructure
from margrave.structures.outside.batch import GivenBatch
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


def rulebook_for(
    constraints: Any, kind: type, *labels: tuple[Any, ...], n_examples: int | None = None
) -> Rulebook:
    """Return a user's rules as arrays, given a class of `Names` and its arguments.

    Only a batch, which has ``n_examples``, takes rules for single examples.
    """
    book = _rulebook(tuple(as_rules(constraints)), kind, labels)
    if n_examples is None and len(book.examples) and book.examples[-1] >= 0:
        raise ValueError(f"rule {book.rules[-1]}: only_in() is for a call that takes a batch")
    book.require_examples(n_examples or 0)
    return book


@functools.lru_cache(maxsize=16)  # callers pass the same rules with one example after another
def _rulebook(rules: tuple[Rule, ...], kind: type, labels: tuple[Any, ...]) -> Rulebook:
    for rule in rules:
        if rule._penalty is None:
            raise ValueError(f"rule {rule}: nothing is learned here, so give soft() a penalty")
    return Rulebook(rules, kind(*labels))


class Inference(NamedTuple):
    book: Rulebook
    method: str
    time_limit: float | None

    def batch(self, structure: FactorStructure, scores: GivenScores) -> GivenBatch:
        """A chain with no rules needs no search."""
        method = checks.one_of("inference", self.method, INFERENCES).replace("auto", "exact")
        if self.time_limit is not None:
            checks.positive("time_limit", self.time_limit)
        is_free = not (self.book.rules or self.book.patterns) and method in ("exact", "fast")
        if is_free and type(structure) is Chain:
            return GivenBatch(structure, scores)
        return GivenBatch(Constrained.of(structure, self.book, method, self.time_limit), scores)

    def answers(self, structure: FactorStructure, scores: GivenScores) -> list[Answer]:
        """Return the numbers of each example's best labels."""
        values, qualities, labels = self.batch(structure, scores).best()
        bounds = values.tolist() if self.method == "lp" else [None] * len(values)
        if (is_relaxed := qualities == RELAXED).any():  # a fractional answer has no labels
            again = self._replace(method="fast").batch(structure, scores)
            whole = again._replace(examples=np.flatnonzero(is_relaxed)).best()
            values = np.where(is_relaxed, whole.values, values)
            qualities = np.where(is_relaxed, np.minimum(whole.qualities, RELAXED), qualities)
            labels = np.where(is_relaxed.repeat(np.diff(structure.starts)), whole.labels, labels)
        each = runs_of(labels.tolist(), structure.starts)
        return list(
            map(Answer, each, values.tolist(), map(QUALITIES.__getitem__, qualities), bounds)
        )


@contextlib.contextmanager
def naming_no_example(unless: bool = False) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if unless:
            raise
        raise ValueError(str(error).removeprefix("example 0: ")) from None


def find_answer(
    structure: FactorStructure,
    scores: Mapping[str, Float64s],
    book: Rulebook,
    inference: str,
    time_limit: float | None,
) -> Answer:
    """Decode one example, given its scores by block; any other scores 0."""
    each = [
        scores[name].ravel() if name in scores else np.zeros(block.sizes(np.array([0])))
        for name, block in structure.blocks().items()
    ]
    given = GivenScores.packed(np.empty((0, 0)), np.zeros(2, np.int64), np.concatenate(each))
    with naming_no_example():
        return Inference(book, inference, time_limit).answers(structure, given)[0]
