"""How sure a tagger is of each token, each span and each whole sequence."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from margrave._core.blocks import LABELS
from margrave._core.contract import Workspace
from margrave._core.prediction import Packed, warn_of_unproven
from margrave._core.public import public
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._models.labels import split
from margrave._models.probabilities import checked_temperature
from margrave._models.tagger.decoding import decode
from margrave.features.encoder import Batch
from margrave.metrics.schemes import extract_spans, joins
from margrave.structures.automaton import runs as state_runs
from margrave.structures.automaton.higher import HigherOrder
from margrave.structures.automaton.states import Automaton
from margrave.structures.automaton.structure import StateChain
from margrave.structures.chain.structure import TRANSITIONS, Chain
from margrave.structures.rules.constrained import Constrained
from margrave.structures.rules.sums import runs as trellis_runs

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
    temperature = checked_temperature(model.temperature_)
    book = model.rules.book(constraints, len(whole.sequences))
    has_ties = book is not None and book.has_ties
    is_markov = model.is_first_order and not (has_ties or (book and book.patterns))
    rate = _rate_by_products if is_markov else _rate_by_steps
    # Each edge has a marginal for every pair of labels, so sequences go in batches.
    batch_of = whole.starts[:-1] * len(model.classes_) ** 2 // _PARTS_AT_ONCE
    bounds = [*np.flatnonzero(np.diff(batch_of, prepend=-1)).tolist(), len(batch_of)]
    found: list[Confidence] = []
    qualities: list[int] = []
    for batch in itertools.starmap(whole.slice, itertools.pairwise(bounds)):
        packed = model.pack(batch, book, per_edge=is_markov)
        chosen, own = decode(model, packed, model.weights, model.n_jobs)
        rate_runs = functools.partial(rate, model, packed, temperature, chosen)
        found += _by_sequence(model, chosen, batch.starts, rate_runs)
        qualities += own.tolist()
    warn_of_unproven(qualities, "predict with return_quality=True")
    return found


def _by_sequence(
    model: "TaggerModel", chosen: Int32s, starts: Int64s, rate_runs: Callable[[Any], Any]
) -> Iterator[Confidence]:
    """Rate the spans, and then each sequence that is not empty, as runs of tokens."""
    names = model.classes_.tolist()
    places, types = extract_spans(names, chosen, starts, model.tag_scheme_, is_strict=False)
    wholes = np.column_stack([starts[:-1], starts[1:]])[np.diff(starts) > 0]
    tokens, shares = rate_runs(np.concatenate([places[:, :2], wholes]))
    rated = list(zip(places.tolist(), shares.tolist(), strict=False))
    each = split(rated, places[:, 0].searchsorted(starts))
    labels, overall = [names[k] for k in chosen.tolist()], iter(shares[len(places) :].tolist())
    for some, (first, end) in zip(each, itertools.pairwise(starts.tolist()), strict=True):
        spans = [Span(a - first, b - first, types[kind], share) for (a, b, kind), share in some]
        sequence = next(overall) if end > first else 1.0
        yield Confidence(labels[first:end], tokens[first:end].tolist(), spans, sequence)


def _rate_by_products(
    model: "TaggerModel", packed: Packed, temperature: float, chosen: Int32s, runs: Any
) -> tuple[Float64s, Float64s]:
    """Return the probability of each chosen label, and of each run of them as a span."""
    blocks, _ = model.predictor.marginals(
        packed, model.weights, [LABELS, TRANSITIONS], temperature, model.n_jobs
    )
    joined = joins(model.classes_.tolist(), model.tag_scheme_)
    path = _Path(blocks[LABELS], blocks[TRANSITIONS], packed.structure.starts, chosen, joined)
    return path.tokens, path.as_spans(*runs.T)


def _rate_by_steps(
    model: "TaggerModel", packed: Packed, temperature: float, chosen: Int32s, runs: Any
) -> tuple[Float64s, Float64s]:
    """Do the same where a label depends on more than the one before it."""
    starts, names = packed.structure.starts, model.classes_.tolist()
    joined, n_labels = joins(names, model.tag_scheme_).astype(np.int64).ravel(), len(names)
    summed, share_of_run = _summing_for_runs(model, packed.structure)
    tokens, shares, order = np.empty(len(chosen)), np.empty(len(runs)), runs[:, 0].argsort()
    owned = split(order, runs[order, 0].searchsorted(starts))

    def rate(first: int, last: int, work: Workspace) -> None:
        work.bonus_scale = 1 / temperature
        for example in range(first, last):
            begin, labels = starts[example], chosen[starts[example] : starts[example + 1]]
            packed.features.score(example, model.weights, work)
            work.scores.used()[:] /= temperature
            summed.marginalise_for_runs(example, work)
            found = work.marginals.used()[: len(labels) * model.hidden.n_states]
            found = found.reshape(len(labels), n_labels, model.n_states_each).sum(axis=2)
            tokens[begin : begin + len(labels)] = found[np.arange(len(labels)), labels].clip(0, 1)
            for run in owned[example]:
                start, end = (runs[run] - begin).tolist()
                shares[run] = share_of_run(labels, start, end, joined, work)
        work.bonus_scale = 1.0

    model.predictor.share(rate, len(starts) - 1, model.n_jobs)
    return tokens, shares


def _summing_for_runs(model: "TaggerModel", structure: Any) -> tuple[Any, Callable[..., float]]:
    """Return a structure whose sums keep their tables, and what rates a run from those."""
    is_ruled = isinstance(structure, Constrained)
    chain = structure.inner if is_ruled else structure
    if is_ruled and structure.book.has_ties and isinstance(chain, Chain):
        model.hidden.require_none("predict_confidence under rules that count")
        return structure, trellis_runs.share_of_run
    if isinstance(chain, Chain):
        chain = StateChain.over(chain, HigherOrder(), Automaton.of(chain.mask, HigherOrder()))
    summed = structure.but(inner=chain) if is_ruled else chain
    return summed, functools.partial(state_runs.share_of_run, chain)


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
