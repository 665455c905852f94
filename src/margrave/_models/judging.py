"""What a model makes of examples: where it differs from their labels, and where it is unsure.

It serves the models that give each token or row a label with a probability.
"""

import heapq
import itertools
from typing import Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.missing import mark_unknown
from margrave._core.public import public
from margrave._jit.arrays import Float64s, Int64s, offsets
from margrave._models.arguments import rereadable
from margrave._models.base import Data
from margrave._models.labels import number_labels, split
from margrave._models.probabilities import label_probabilities
from margrave.metrics.spans import Mistake, label_mistakes, plain_mistakes, span_mistakes

_KINDS = ("EntityRecognizer", "SequenceTagger", "HMM", "Classifier")


@public("margrave.results")
class Suggestion(NamedTuple):
    """An example that is worth labelling, and the mistakes that the model expects to make in it."""

    example: int
    expected_mistakes: float


class _Beliefs(NamedTuple):
    probabilities: Float64s  # variables × labels
    starts: Int64s  # of each example's variables
    words: list[Any]  # of the variables, if they are words


def require_judge(kind: str, job: str) -> None:
    if kind not in _KINDS:
        raise ValueError(f"{job} takes a model of these kinds: {', '.join(_KINDS)}; not {kind}")


def doubted(model: Any, data: Data) -> list[Mistake]:
    """List the mistakes on held-out examples, each with how sure the model is of its own answer.

    How unlikely it finds the given label says less, as that is so for every rare name.
    """
    probabilities, starts, _ = _beliefs(model, data.X)
    sureness = probabilities.max(axis=1)
    if model.kind == "EntityRecognizer":
        texts, true = model.respelled(data)
        mistakes, tokens = span_mistakes(true, model.predict(texts)), model.cut(texts)
        origins = tokens.origins[[own.example for own in mistakes]]
        places = np.array([(own.start, own.end) for own in mistakes], np.int64).reshape(-1, 2)
        firsts, ends = tokens.covering(*places.T + origins)
    else:
        are_rows = model.kind == "Classifier"
        given, found = (
            [[x] for x in y] if are_rows else y for y in (data.y, model.predict(data.X))
        )
        true = split(_respelled(list(itertools.chain(*given)), model.classes_), starts)
        mistakes = (plain_mistakes if are_rows else label_mistakes)(true, list(map(list, found)))
        firsts, ends = ([starts[m.example] + m[side] for m in mistakes] for side in (2, 3))
    return [
        own._replace(confidence=float(sureness[first:end].min() if first < end else 0))
        for own, first, end in zip(mistakes, firsts, ends, strict=True)
    ]


def _respelled(labels: list[Any], classes: Any) -> list[Any]:
    labels, known = mark_unknown(labels, classes.tolist()), classes.tolist()
    places = number_labels(labels, classes).tolist()
    return [label if k < 0 else known[k] for label, k in zip(labels, places, strict=True)]


def _beliefs(model: Any, X: Any) -> _Beliefs:
    if model.kind == "EntityRecognizer":
        tokens = model.cut(X)
        packed = model.tagger.pack(batch := tokens.batch(), model.rules.book())
        return _Beliefs(label_probabilities(model, packed), batch.starts, tokens.words)
    if isinstance(found := model.predict_proba(X), np.ndarray) and found.ndim == 2:
        return _Beliefs(found, np.arange(len(found) + 1), [])
    stacked = np.concatenate([np.empty((0, len(model.classes_))), *found])
    tokens = itertools.chain.from_iterable(own for own in X if isinstance(own, list))
    words = [token[0] if isinstance(token, tuple) else token for token in tokens]
    return _Beliefs(stacked, offsets(list(map(len, found))), words)


def suggest(model: Any, X: Any, n: int = 100) -> list[Suggestion]:
    """Choose the unlabelled examples that are most worth labelling.

    Those are the ones in which the model expects most mistakes for their length. A word counts
    only in the first example chosen for it, so the examples differ.

    Parameters
    ----------
    model : EntityRecognizer, SequenceTagger, HMM or Classifier
        Fitted, or its plain model.
    X : iterable of examples
    n : int, default=100

    Returns
    -------
    list of named tuples (example, expected_mistakes)
        Best first; ``example`` is an index into ``X``.
    """
    model, n = model._fitted() if hasattr(model, "_fitted") else model, checks.integer("n", n)
    require_judge(model.kind, "suggest")
    probabilities, starts, words = _beliefs(model, rereadable(X))
    risks, bounds = 1 - probabilities.max(axis=1), starts.tolist()
    keys = np.arange(len(risks))
    if len(words) == len(keys) and {str}.issuperset(map(type, words)):
        index: dict[str, int] = {}
        keys = np.array([index.setdefault(word.lower(), len(index)) for word in words], np.int64)
    covered = np.zeros(len(keys))  # of each word: its highest risk in an example that was chosen

    def gain(example: int) -> float:
        own = slice(*bounds[example : example + 2])
        return float(
            (risks[own] - covered[keys[own]]).clip(0).sum() / (own.stop - own.start) ** _POWER
        )

    # Gains only fall, so one that is still the best after an update is the best.
    queue = [(-gain(k), k) for k in np.flatnonzero(np.diff(starts)).tolist()]
    heapq.heapify(queue)
    chosen: list[Suggestion] = []
    while queue and len(chosen) < n:
        _, k = heapq.heappop(queue)
        if queue and (updated := (-gain(k), k)) > queue[0]:
            heapq.heappush(queue, updated)
            continue
        own = slice(*bounds[k : k + 2])
        np.maximum.at(covered, keys[own], risks[own])
        chosen.append(Suggestion(k, float(risks[own].sum())))
    return chosen


_POWER = 0.5  # of an example's length, as its cost: some of the work of labelling is for each
suggest.__module__ = "margrave"
