"""The built-in features of mentions and of pairs of mentions.

Saved models hold these names, so a feature must never change its meaning: add another instead.
"""

import hashlib
from bisect import bisect_left
from itertools import pairwise
from typing import Any

from margrave.features.text.views import VIEWS
from margrave.formats.spans.annotations import Span

_SIZES = (0, 1, 2, 3, 4, 6, 9, 14, 20, 30)
_REACH = 10  # words from each mention, beyond which those between two are left out
_LONGEST_PHRASE = 3  # words; a model file holds only the hash of a longer one


class MentionContext:
    """One sentence. Nothing here knows a language or a set of types."""

    def __init__(self, tokens: list[Any], mentions: list[Span], conceals: bool) -> None:
        """If it ``conceals``, no feature spells out a long phrase. Release 0.1 did not."""
        self.conceals = conceals
        columns = [tokens] if isinstance(tokens[0], str) else list(zip(*tokens, strict=True))
        self.text, self.tags, self.mentions = list(columns[0]), columns[1:], mentions
        self.lower: list[Any] = VIEWS["lower"](self.text)
        self.case: list[Any] = VIEWS["case"](self.text)
        self.masked: list[Any] = list(self.lower)  # a mention is "@", whatever its words
        for start, end in mentions:
            self.masked[start:end] = ["@"] + [None] * (end - start - 1)

    def of_mention(self, mention: int) -> list[str]:
        start, end = self.mentions[mention]
        words, case = self.lower[start:end], self.case[start:end]
        (l1, l2, l3), (r1, r2, r3) = self._before(start, 3), self._after(end, 3)
        found = [
            f"words={self._phrase(words)}",
            f"first={words[0]}",
            f"last={words[-1]}",
            f"case={' '.join(case)}",
            f"first case={case[0]}",
            f"last case={case[-1]}",
            f"shape={VIEWS['shape']([self.text[end - 1]])[0]}",
            f"length={_size(end - start)}",
            *(f"left={l1}", f"left2={l2} {l1}", f"left3={l3} {l2} {l1}", f"far left={l2}"),
            *(f"right={r1}", f"right2={r1} {r2}", f"right3={r1} {r2} {r3}", f"far right={r2}"),
            f"around={l1} {r1}",
            *(f"word={word}" for word in words),
            *(f"has case={kind}" for kind in case),
            *(f"near left={word}" for word in (l1, l2, l3)),
            *(f"near right={word}" for word in (r1, r2, r3)),
        ]
        found += [f"last suffix={words[-1][-n:]}" for n in (1, 2, 3, 4)]
        found += [f"first suffix={words[0][-2:]}", f"first stem={words[0][:4]}"]
        found.append(f"last stem={words[-1][:4]}")
        around = start - 2, start - 1, end, end + 1
        cases = [self.case[k] if 0 <= k < len(self.case) else "" for k in around]
        found += [f"left case={cases[1]}", f"left cases={cases[0]} {cases[1]}"]
        found += [f"right case={cases[2]}", f"right cases={cases[2]} {cases[3]}"]
        kind, size = " ".join(dict.fromkeys(case)), min(end - start, 3)
        found += [f"left, kind={l1} {kind} {size}", f"right, kind={r1} {kind} {size}"]
        letters = f"<{' '.join(self.text[start:end])}>"
        found += [f"letters={letters[k : k + 4]}" for k in range(len(letters) - 3)]
        for word in words:
            found += [f"prefix={word[:n]}" for n in (2, 3, 4)]
            found += [f"suffix={word[-n:]}" for n in (1, 2, 3, 4)]
        for k, tags in enumerate(self.tags, 1):
            found += [f"tags{k}={' '.join(tags[start:end])}", f"last tag{k}={tags[end - 1]}"]
        return list(dict.fromkeys(found))

    def of_pair(self, head: int, tail: int) -> list[str]:
        spans = self.mentions[head], self.mentions[tail]
        (begin, start), (stop, end) = sorted(spans)
        between = [word for word in self.masked[start:stop] if word is not None]
        distance, n_mentions = _size(len(between)), min(between.count("@"), 4)
        last = max(start, end)
        before, after = self._before(begin, 4), self._after(last, 4)
        near = between if len(between) <= 2 * _REACH else between[:_REACH] + between[-_REACH:]
        edged = ["<", *near, ">"]
        skeleton = self._phrase([word for word in near if not word.isalnum()])
        found = [
            f"distance={distance}",
            f"mentions={n_mentions}",
            f"distance, mentions={distance} {n_mentions}",
            f"between={self._phrase(near)}",
            f"skeleton={skeleton}",
            f"begins={' '.join(edged[1:3])}",
            f"ends={' '.join(edged[-3:-1])}",
            f"begins, ends={edged[1]} {edged[-2]}",
            *(f"word={word}" for word in near),
            *(f"stem={word[:4]}" for word in near if len(word) > 3),
            *(f"bigram={a} {b}" for a, b in pairwise(edged)),
            *(f"left={before[0]}", f"left2={before[1]} {before[0]}"),
            *(f"right={after[0]}", f"right2={after[0]} {after[1]}"),
            *(f"near left={word[:5]}" for word in before),
            *(f"near right={word[:5]}" for word in after),
            f"outermost={'@' not in self.masked[:begin]} {'@' not in self.masked[last:]}",
        ]
        if stop < start:
            found.append(f"overlap={begin == stop} {(end > start) - (end < start)}")
        for k, tags in enumerate(self.tags, 1):
            found.append(f"tags{k}={' '.join(tags[start : min(stop, start + _REACH)])}")
        order = ">" if spans[0] <= spans[1] else "<"
        found = [f"{order} {name}" for name in found]
        found.append(f"all mentions={_size(len(self.mentions))}")
        found.append(f"same last word={self.lower[start - 1] == self.lower[end - 1]}")
        for role, span in zip(("head", "tail"), spans, strict=True):
            found += [f"{role} {name}" for name in self._of_argument(*span)]
        return list(dict.fromkeys(found))

    def _of_argument(self, start: int, end: int) -> list[str]:
        return [
            *(f"word={word}" for word in self.lower[start:end]),
            f"case={' '.join(self.case[start:end])}",
            f"suffix={self.lower[end - 1][-3:]}",
            f"left={self._before(start, 1)[0]}",
            f"right={self._after(end, 1)[0]}",
        ]

    def _phrase(self, words: list[str]) -> str:
        phrase = " ".join(words)
        if not self.conceals or len(words) <= _LONGEST_PHRASE:
            return phrase
        return "#" + hashlib.blake2s(phrase.encode(errors="replace"), digest_size=6).hexdigest()

    def _before(self, position: int, n: int) -> list[str]:
        words = [word for word in self.masked[max(position - 8 * n, 0) : position] if word]
        return [*words[::-1], *["^"] * n][:n]

    def _after(self, position: int, n: int) -> list[str]:
        words = [word for word in self.masked[position : position + 8 * n] if word]
        return [*words, *["$"] * n][:n]


def _size(count: int) -> int:
    return bisect_left(_SIZES, count)
