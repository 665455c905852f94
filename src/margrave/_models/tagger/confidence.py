"""How sure a tagger is of each token, each span and each whole sequence."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from margrave._core.blocks import LABELS
from margrave._core.public import public
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._models.labels import split
from margrave._models.probabilities import check_possible, checked_temperature
from margrave._models.rules import warn_of_unproven, warn_of_unsummed
from margrave.features.encoder import Batch
from margrave.metrics.schemes import extract_spans, joins
from margrave.structures.chain.structure import TRANSITIONS

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel

_PARTS_AT_ONCE = 2**21


@public("margrave.results")
class Span(NamedTuple):
    """The tokens from ``start`` up to ``end``, and the probability that they form this span."""

    start: int
    end: int
    type: str
    confidence: float


@public("margrave.results")
class Confidence(NamedTuple):
    """A sequence's best labels, with the probability of each, of each span and of them all."""

    labels: list[Any]
    tokens: list[float]
    spans: list[Span]
    sequence: float


def find_confidences(model: "TaggerModel", whole: Batch, constraints: Any) -> list[Confidence]:
    temperature, names = checked_temperature(model.temperature_), model.classes_.tolist()
    warn_of_unsummed(book := model.rules.book(constraints, len(whole.sequences)))
    rounds = whole.starts[:-1] * len(names) ** 2 // _PARTS_AT_ONCE
    bounds = [*np.flatnonzero(np.diff(rounds, prepend=-1)).tolist(), len(rounds)]
    found: list[Confidence] = []
    qualities: list[int] = []
    for batch in itertools.starmap(whole.slice, itertools.pairwise(bounds)):
        packed = model.pack(batch, book, per_edge=True)
        chosen, own = model.predictor.best(packed, model.weights, model.n_jobs)
        blocks, log_sums = model.predictor.marginals(
            packed, model.weights, [LABELS, TRANSITIONS], temperature, model.n_jobs
        )
        check_possible(log_sums, batch.first)
        path = _Path(blocks[LABELS], blocks[TRANSITIONS], batch.starts, chosen, joins(names))
        found += _along(path, names, chosen, batch.starts)
        qualities += own.tolist()
    warn_of_unproven(qualities, "predict with return_quality=True")
    return found


def _along(path: "_Path", names: list[Any], chosen: Int32s, starts: Int64s) -> Iterator[Confidence]:
    places, types = extract_spans(names, chosen, starts)
    shares = path.as_spans(places[:, 0], places[:, 1]).tolist()
    rated = list(zip(places.tolist(), shares, strict=True))
    each = split(rated, places[:, 0].searchsorted(starts))
    labels, tokens = [names[k] for k in chosen.tolist()], path.tokens.tolist()
    for own, (first, end) in zip(each, itertools.pairwise(starts.tolist()), strict=True):
        spans = [Span(a - first, b - first, types[kind], share) for (a, b, kind), share in own]
        whole = float(path.as_spans(first, end)) if end > first else 1.0
        yield Confidence(labels[first:end], tokens[first:end], spans, whole)


class _Path:
    """The probabilities along the chosen labels. A chain is Markov, so a run's is their product."""

    def __init__(
        self, on_tokens: Float64s, on_edges: Float64s, starts: Int64s, labels: Int32s, joined: Any
    ) -> None:
        every, edges = np.arange(len(labels)), np.arange(len(on_edges))
        self.tokens = on_tokens[every, labels].clip(0, 1)
        later = np.flatnonzero(every != starts[:-1].repeat(np.diff(starts)))  # where edges end
        left, right = labels[later - 1], labels[later]
        before = self.tokens[later - 1].clip(np.finfo(float).tiny)

        steps = np.ones(len(labels))  # p(a token's label | the label before)
        steps[later] = on_edges[edges, left, right] / before
        self.logs = np.log(steps.clip(np.finfo(float).tiny, 1)).cumsum()
        self.opens = self.tokens.copy()  # p(a token's label, and that no span runs into it)
        self.opens[later] = (on_edges[edges, :, right] * ~joined.T[right]).sum(axis=1)
        self.closes = np.ones(len(labels))  # p(no span runs on from a token | its label)
        self.closes[later - 1] = (on_edges[edges, left] * ~joined[left]).sum(axis=1) / before

    def as_spans(self, firsts: Any, ends: Any) -> Any:
        """Return the probability that these runs have their labels, and are joined to no more."""
        inside = np.exp(self.logs[ends - 1] - self.logs[firsts])
        return np.minimum(self.opens[firsts] * inside * self.closes[ends - 1], 1)
