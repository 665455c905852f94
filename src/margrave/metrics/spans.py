"""Scores and mistakes for spans that are given by their offsets."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from margrave._core.public import public
from margrave.formats.spans.texts import Entity, as_entities
from margrave.formats.tokens.tags import UNTYPED
from margrave.metrics.counts import Tally, fact_scores, tally_facts
from margrave.metrics.schemes import extract_spans
from margrave.metrics.tagging import tagging_report

KINDS = ("missed", "spurious", "wrong type", "wrong boundary", "wrong label")


@public("margrave.results")
class Mistake(NamedTuple):
    """A place where given and predicted labels differ.

    Attributes
    ----------
    example : int
    kind : str
        For spans: "missed", "spurious", "wrong type" or "wrong boundary". Else "wrong label".
    start, end : int
        The characters or tokens that it covers.
    given, predicted : list of named tuples (start, end, label)
    confidence : float or None
        From `margrave.review`: how sure the model is of what it predicted here.
    """

    example: int
    kind: str
    start: int
    end: int
    given: list[Entity]
    predicted: list[Entity]
    confidence: float | None = None


def span_report(y_true: Iterable[Any], y_pred: Iterable[Any]) -> dict[str, Any]:
    """Score spans, overall and for each label. One is right if its label and both offsets are.

    Parameters
    ----------
    y_true, y_pred : iterable of lists of (start, end, label)
        For each text. Where a true span's label is None, predictions do not count.

    Returns
    -------
    dict
        ``precision``, ``recall``, ``f1`` and ``support``, and in ``types`` those for each label.
    """
    return fact_scores(tally_spans(*_paired(y_true, y_pred)))


def span_mistakes(y_true: Iterable[Any], y_pred: Iterable[Any]) -> list[Mistake]:
    """List where predicted spans differ from true ones. Wrong spans that overlap are one mistake.

    Parameters
    ----------
    y_true, y_pred : iterable of lists of (start, end, label)

    Returns
    -------
    list of named tuples (example, kind, start, end, given, predicted, confidence)
    """
    pairs = enumerate(zip(*_paired(y_true, y_pred), strict=True))
    return [mistake for k, pair in pairs for mistake in _mistakes(k, *_judged(*pair))]


def label_mistakes(true: list[list[Any]], predicted: list[list[Any]]) -> list[Mistake]:
    """List the wrong spans if labels mark spans, and else the wrong labels. None is not known."""
    flat = list(itertools.chain(*true))
    if flat.count(None) < len(flat) and (scheme := tagging_report(true, predicted).get("scheme")):
        return span_mistakes(_spans(true, scheme), _spans(predicted, scheme))
    return plain_mistakes(true, predicted)


def plain_mistakes(true: list[list[Any]], predicted: list[list[Any]]) -> list[Mistake]:
    return [
        Mistake(k, "wrong label", t, t + 1, [Entity(t, t + 1, a)], [Entity(t, t + 1, b)])
        for k, pair in enumerate(zip(true, predicted, strict=True))
        for t, (a, b) in enumerate(zip(*pair, strict=True))
        if a is not None and a != b
    ]


def _spans(y: list[list[Any]], scheme: str) -> list[list[tuple[int, int, Any]]]:
    flat, starts = list(itertools.chain(*y)), np.cumsum([0, *map(len, y)])
    index = {label: k for k, label in enumerate(dict.fromkeys(flat))}
    ids = np.array([index[label] for label in flat])
    rows, types = extract_spans(list(index), ids, starts, scheme, is_strict=False)
    each = [own.tolist() for own in np.split(rows, rows[:, 0].searchsorted(starts[1:-1]))]
    return [
        [(a - first, b - first, types[kind] or UNTYPED) for a, b, kind in own]
        + [(t, t + 1, None) for t, label in enumerate(labels) if label is None]
        for own, first, labels in zip(each, starts.tolist(), y, strict=False)
    ]


def tally_spans(true: list[list[Entity]], predicted: list[list[Entity]]) -> Tally:
    tally: Tally = Counter()
    for pair in zip(true, predicted, strict=True):
        tally.update(tally_facts(*_judged(*pair)))
    return tally


def weighted_f1(true: list[list[Entity]], predicted: list[list[Entity]], weights: Any) -> float:
    n_right = n_both = 0.0
    for weight, (a, b) in zip(weights.tolist(), map(_judged, true, predicted), strict=True):
        n_right, n_both = n_right + weight * len(a & b), n_both + weight * (len(a) + len(b))
    return 2 * n_right / n_both if n_both else 0.0


def _paired(y_true: Any, y_pred: Any) -> tuple[list[list[Entity]], list[list[Entity]]]:
    true, predicted = as_entities(y_true, "y_true"), as_entities(y_pred, "y_pred")
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} texts, but y_pred has {len(predicted)}")
    return true, predicted


def _judged(true: Sequence[Entity], predicted: Sequence[Entity]) -> tuple[set[Entity], set[Entity]]:
    """Return the spans that count: not the unlabelled stretches, nor guesses that touch those."""
    if not (unknown := [span for span in true if span.label is None]):
        return set(true), set(predicted)
    known = set(true).difference(unknown)
    return known, {
        span
        for span in predicted
        if span in known or not any(a < span.end and span.start < b for a, b, _ in unknown)
    }


def _mistakes(example: int, true: set[Entity], predicted: set[Entity]) -> Iterator[Mistake]:
    groups: list[list[Entity]] = []
    end = 0
    for span in sorted(true ^ predicted, key=lambda span: (span[:2], str(span.label))):
        if span.start >= end:
            groups.append([])
        groups[-1].append(span)
        end = max(end, span.end)
    for group in groups:
        given, found = ([span for span in group if span in side] for side in (true, predicted))
        is_aligned = len({span[:2] for span in group}) == 1
        kind = KINDS[0 if not found else 1 if not given else 2 if is_aligned else 3]
        yield Mistake(example, kind, group[0].start, max(s.end for s in group), given, found)
