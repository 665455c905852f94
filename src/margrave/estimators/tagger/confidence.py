"""How sure a tagger is of each token, each span and each whole sequence."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from margrave._core.threads import count_threads
from margrave._jit.arrays import Float64s, Int32s, Int64s, offsets
from margrave.estimators.engine import marginals, predict_labels
from margrave.estimators.joint import name_qualities, warn_of_unproven, warn_of_unsummed
from margrave.estimators.probabilities import check_possible
from margrave.estimators.tagger.model import ChainModel
from margrave.features.encoder import Batch
from margrave.features.sequences import as_batch
from margrave.metrics.schemes import extract_spans, joins
from margrave.structures.rules.rulebook import Rulebook

_PARTS_AT_ONCE = 2**21


class Span(NamedTuple):
    """The tokens from ``start`` up to ``end``, and the probability that they form this span."""

    start: int
    end: int
    type: str
    confidence: float


class Confidence(NamedTuple):
    """A sequence's best labels, with the probability of each, of each span and of them all."""

    labels: list[Any]
    tokens: list[float]
    spans: list[Span]
    sequence: float


class Confidences(ChainModel):
    def predict_proba(self, X: Any, constraints: Any = None) -> list[Float64s]:
        """Return the probability of each label on each token.

        Parameters
        ----------
        X : iterable of sequences
        constraints : rule, list of rules or str, optional
            Rules besides the model's own. Those that tie many parts together are left out.

        Returns
        -------
        list of ndarray of shape (n_tokens, n_labels)
            Columns follow ``classes_``.
        """
        temperature, batch = self._temperature(), as_batch(X)
        warn_of_unsummed(book := self._rulebook(constraints, len(batch.sequences)))
        found = self._probabilities(*self._pack(batch, book), temperature)
        return [found[first:end] for first, end in itertools.pairwise(batch.starts.tolist())]

    def predict_confidence(self, X: Any, constraints: Any = None) -> list[Confidence]:
        """Return the labels of `predict`, with how likely each token, span and sequence is right.

        Parameters
        ----------
        X : iterable of sequences
        constraints : rule, list of rules or str, optional
            Rules besides the model's own. Probabilities leave out those that tie many parts.

        Returns
        -------
        list of named tuples (labels, tokens, spans, sequence)
            ``tokens`` has a probability for each label, and ``sequence`` one for them all.
            ``spans`` lists named tuples (start, end, type, confidence); ``end`` is exclusive.
        """
        temperature, whole = self._temperature(), as_batch(X)
        warn_of_unsummed(book := self._rulebook(constraints, len(whole.sequences)))
        rounds = whole.starts[:-1] * len(self.classes_) ** 2 // _PARTS_AT_ONCE
        bounds = [*np.flatnonzero(np.diff(rounds, prepend=-1)).tolist(), len(rounds)]
        batches = itertools.starmap(whole.slice, itertools.pairwise(bounds))
        found: list[Confidence] = []
        qualities = np.empty(len(rounds), np.int32)
        for batch in batches:
            found += self._confidences(batch, book, temperature, qualities[batch.first :])
        warn_of_unproven(name_qualities(qualities), "predict with return_quality=True")
        return found

    def _confidences(
        self, batch: Batch, book: Rulebook, temperature: float, qualities: Int32s
    ) -> Iterator[Confidence]:
        n, starts, n_threads = len(self.classes_), batch.starts, count_threads(self.n_jobs)
        packed, lengths = self._pack(batch, book, per_edge=True), np.diff(starts)
        chosen = predict_labels(*packed, self._weights, n_threads, qualities)
        sizes = (lengths + 2) * n + np.maximum(lengths - 1, 0) * n * n
        found, log_sums = marginals(*packed, self._weights, sizes, temperature, n_threads)
        check_possible(log_sums, batch.first)
        names = self.classes_.tolist()
        path = _Path(found, offsets(sizes), starts, chosen, joins(names))

        places, types = extract_spans(names, chosen, starts)
        spans: list[list[Span]] = [[] for _ in lengths]
        owners = starts.searchsorted(places[:, 0], "right") - 1
        shares = path.as_spans(places[:, 0], places[:, 1]).tolist()
        places[:, :2] -= starts[owners, None]
        for owner, (start, end, kind), share in zip(owners, places.tolist(), shares, strict=True):
            spans[owner].append(Span(start, end, types[kind], share))
        labels, tokens = self.classes_[chosen].tolist(), path.tokens.tolist()
        for own, (first, end) in zip(spans, itertools.pairwise(starts.tolist()), strict=True):
            whole = float(path.as_spans(first, end)) if end > first else 1.0
            yield Confidence(labels[first:end], tokens[first:end], own, whole)


class _Path:
    """The probabilities along the chosen labels. A chain is Markov, so a run's is their product."""

    def __init__(
        self, found: Float64s, parts: Int64s, starts: Int64s, labels: Int32s, is_joined: Any
    ) -> None:
        n, lengths = len(is_joined), np.diff(starts)
        positions, firsts = (
            np.arange(len(labels)) - starts[:-1].repeat(lengths),
            parts[:-1].repeat(lengths),
        )
        self.tokens = found[firsts + positions * n + labels].clip(0, 1)
        later = np.flatnonzero(positions)  # the tokens with an edge into them
        edges = (firsts + (lengths.repeat(lengths) + 2) * n + (positions - 1) * n * n)[later]
        left, right, every = labels[later - 1], labels[later], np.arange(n)
        before = self.tokens[later - 1].clip(np.finfo(float).tiny)

        steps = np.ones(len(labels))  # p(a token's label | the label before)
        steps[later] = found[edges + left * n + right] / before
        self.logs = np.log(steps.clip(np.finfo(float).tiny, 1)).cumsum()
        self.opens = self.tokens.copy()  # p(a token's label, and that no span runs into it)
        into = found[(edges + right)[:, None] + every * n]
        self.opens[later] = (into * ~is_joined.T[right]).sum(axis=1)
        self.closes = np.ones(len(labels))  # p(no span runs on from a token | its label)
        out = found[(edges + left * n)[:, None] + every]
        self.closes[later - 1] = (out * ~is_joined[left]).sum(axis=1) / before

    def as_spans(self, firsts: Any, ends: Any) -> Any:
        """Return the probability that these runs have their labels, and are joined to no more."""
        inside = np.exp(self.logs[ends - 1] - self.logs[firsts])
        return np.minimum(self.opens[firsts] * inside * self.closes[ends - 1], 1)
