"""Between spans of characters and the BIOES tags of tokens."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._core.enums import plain
from margrave._jit.arrays import Int32s, Int64s
from margrave._models.labels import number_labels, split
from margrave.features.text.tokenizer import Tokens, origins_of
from margrave.formats.spans.texts import Entity, cuts_word
from margrave.formats.wording import count_of

_PREFIXES = "SBEI"  # by whether a token lacks a follower in its span, and a predecessor
_UNKNOWN = -1
_MOSTLY = 0.25  # a share of spans that cut words, beyond which the offsets are likely wrong


def tags_of(types: Any) -> list[str]:
    return ["O", *(f"{prefix}-{plain(kind)}" for kind in types for prefix in _PREFIXES)]


class Spans(NamedTuple):
    """The spans of some texts. Their places count through all the texts, as in `Tokens`."""

    begins: Int64s
    ends: Int64s
    labels: list[Any]
    owners: Int64s  # the text of each

    @classmethod
    def of(cls, texts: Sequence[Any], entities: list[list[Entity]]) -> Self:
        rows = [(k, *span) for k, own in enumerate(entities) for span in dict.fromkeys(own)]
        owners, begins, ends = np.array([row[:3] for row in rows], np.int64).reshape(-1, 3).T
        origins = origins_of(texts)[owners]
        return cls(origins + begins, origins + ends, [row[3] for row in rows], owners)

    def edges(self) -> Int64s:
        return np.append(self.begins, self.ends)


class Tagged(NamedTuple):
    truth: Int32s  # of each token, among `tags_of`; -1 if it is not known
    notes: list[str]  # on the spans that the tags do not hold exactly

    @classmethod
    def of(
        cls,
        texts: Sequence[Any],
        tokens: Tokens,
        spans: Spans,
        types: Any,
        tolerance: float = _MOSTLY,
    ) -> Self:
        """Of spans that overlap, the longest is kept, and of equals the first.

        Those that cut words get a note if their share is over the ``tolerance``.
        """
        firsts, ends = tokens.covering(spans.begins, spans.ends)
        kinds, truth = number_labels(spans.labels, types), np.zeros(len(tokens.words), np.int32)
        is_blank, is_kept = firsts >= ends, np.zeros(len(kinds), bool)
        order = np.lexsort((spans.begins, spans.begins - spans.ends, kinds < 0))
        for k, first, end, kind in (
            np.array([np.arange(len(kinds)), firsts, ends, kinds]).T[order].tolist()
        ):
            if kind < 0:
                truth[first:end][truth[first:end] == 0] = _UNKNOWN
            elif first < end and not truth[first:end].any():
                single = 1 + len(_PREFIXES) * kind
                truth[first:end], is_kept[k] = single + _PREFIXES.index("I"), True
                truth[first] -= 2
                truth[end - 1] -= 1
        kept, is_trimmed = np.flatnonzero(is_kept), np.zeros(len(kinds), bool)
        is_trimmed[kept] = tokens.begins[firsts[kept]] > spans.begins[kept]
        is_trimmed[kept] |= tokens.ends[ends[kept] - 1] < spans.ends[kept]
        faults = {
            "left out, as the longest of those that overlap is kept": ~(is_kept | is_blank),
            "left out for holding only white space": is_blank,
            "trimmed of white space": is_trimmed,
        }
        is_cut = _cut_words(texts, spans, tokens.origins)
        if is_cut.sum() > tolerance * len(is_cut):
            faults["learned with a word split, which may mean that the offsets are off"] = is_cut
        notes = [
            _note(fault, np.flatnonzero(applies & (kinds >= 0)), texts, spans, tokens.origins)
            for fault, applies in faults.items()
        ]
        return cls(truth, list(filter(None, notes)))

    def tags(self, types: Sequence[Any], starts: Int64s) -> list[list[Any]]:
        return split(np.array([*tags_of(types), None], object)[self.truth].tolist(), starts)

    def kinds(self) -> Int32s:
        """Return each token's type, counted from 1, with 0 for none and -1 for not known."""
        return np.where(self.truth < 0, -1, -(-self.truth // len(_PREFIXES))).astype(np.int32)


def _cut_words(texts: Sequence[Any], spans: Spans, origins: Int64s) -> Any:
    def cuts(owner: int, *places: int) -> bool:
        return any(cuts_word(texts[owner], at) for at in places)

    rows = (
        np.array([spans.owners, spans.begins, spans.ends]) - [[0], [1], [1]] * origins[spans.owners]
    )
    return np.array(
        [isinstance(texts[row[0]], str) and cuts(*row) for row in rows.T.tolist()], bool
    )


def _note(fault: str, found: Int64s, texts: Sequence[Any], spans: Spans, origins: Int64s) -> str:
    if not len(found):
        return ""
    owner = int(spans.owners[k := found[0]])
    start, end = (int(own[k] - origins[owner]) for own in (spans.begins, spans.ends))
    return (
        f"{len(found):,} of {count_of(len(spans.labels), 'span')} {fault}; the first is "
        f"{texts[owner][start:end]!r:.40} at {start} to {end} of text {owner}"
    )


def entities_at(tokens: Tokens, rows: Any, labels: Sequence[Any]) -> list[list[Entity]]:
    """Return each text's entities, given rows of a first token, an end and an index of a label."""
    begins, ends = tokens.begins[rows[:, 0]], tokens.ends[rows[:, 1] - 1]
    bounds = begins.searchsorted(tokens.origins)
    origins = tokens.origins[:-1].repeat(np.diff(bounds))
    kinds = [labels[kind] for kind in rows[:, 2].tolist()]
    return split(
        list(map(Entity, (begins - origins).tolist(), (ends - origins).tolist(), kinds)), bounds
    )
