"""Propose mentions with a sequence tagger."""

from collections.abc import Sequence
from typing import Any

from margrave._core.warnings import warn
from margrave._jit.arrays import offsets
from margrave._models.base import Data
from margrave._models.labels import number_labels, split
from margrave._models.relations.labels import checked, unified
from margrave._models.tagger.model import TaggerModel
from margrave.formats.spans.annotations import Span
from margrave.formats.wording import count_of
from margrave.metrics.schemes import extract_spans


def tagged(data: Data) -> tuple[list[Any], list[list[str]], Any]:
    """Return the X, y and sample weights on which the tagger learns to find these mentions."""
    sentences, y, *_ = checked(data)
    tokens = [sentence.tokens for sentence in sentences]
    tags = list(map(_as_tags, map(len, tokens), [entities for entities, _ in unified(y)]))
    n_found = sum(tag[0] in "BS" for own in tags for tag in own)
    if n_lost := sum(len(set(own.mentions)) for own in y) - n_found:
        warn(
            f"{count_of(n_lost, 'mention')} will not be learned where mentions are proposed, as "
            "the longest of those that overlap is kept"
        )
    return tokens, tags, data.sample_weight


def _as_tags(n_tokens: int, entities: Sequence[tuple[int, int, Any]]) -> list[str]:
    """Return BIOES tags. Of entities that overlap, the longest is kept."""
    tags = ["O"] * n_tokens
    for start, end, kind in sorted(entities, key=lambda entity: (entity[0] - entity[1], entity[0])):
        if set(tags[start:end]) == {"O"}:
            marks = "S" if end - start == 1 else "B" + "I" * (end - start - 2) + "E"
            tags[start:end] = [f"{mark}-{kind!r}" for mark in marks]
    return tags


def propose(tagger: TaggerModel, sentences: Sequence[list[Any]]) -> list[list[Span]]:
    """Return the mentions that a tagger finds among each sentence's tokens."""
    tags = [tag for labels in tagger.predict(sentences) for tag in labels]
    starts = offsets(list(map(len, sentences)))
    spans, _ = extract_spans(tagger.classes_.tolist(), number_labels(tags, tagger.classes_), starts)
    each = split(spans.tolist(), spans[:, 0].searchsorted(starts))
    return [
        [(start - first, end - first) for start, end, _ in own]
        for own, first in zip(each, starts[:-1].tolist(), strict=True)
    ]
