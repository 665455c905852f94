"""Cut raw text into tokens and sentences, and keep each token's place in it.

The rules cut more finely than most corpora do, as a model can join tokens but cannot split one.
Saved models rely on them, so they must never change: add a version instead.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import regex

from margrave._jit.arrays import Int64s, offsets, runs_of
from margrave.features.encoder import Batch
from margrave.formats.spans.texts import Tokenized

_VERSION = 1
# Korean has spaces, but its particles end the word that holds a name.
_UNSPACED = "".join(
    rf"\p{{{script}}}"
    for script in "Han Hiragana Katakana Hangul Thai Lao Khmer Myanmar Tibetan".split()  # noqa: SIM905
)
_LETTER = rf"[[\p{{L}}\p{{N}}_]--[{_UNSPACED}ー]]"
_WITHIN = rf"[{_LETTER}\p{{M}}\u00ad\u200c\u200d]"
_IN_ADDRESS = rf"[[!-~{_WITHIN}]--[<>\"\[\]{{}}|]]"
_TOKEN = regex.compile(
    rf"""(?i:https?://|www\.){_IN_ADDRESS}*[{_LETTER}/=]
    | {_LETTER}[{_LETTER}.+\-]{{0,63}}@(?:[{_LETTER}\-]{{1,63}}\.){{1,8}}{_LETTER}+
    | \d+(?:[.,:]\d+)+
    | (?:\p{{Lu}}\p{{M}}*\.){{2,}}
    | {_LETTER}(?!\ufe0f){_WITHIN}*
    | ([.!?*=~\-])\1+
    | \X""",
    regex.VERBOSE | regex.V1,
)
# A full stop after a short word with a capital, as in "St. Louis", ends no sentence.
_SENTENCE_END = regex.compile(
    r"""[.!?…](?<!\b\p{Lu}\p{Ll}{0,2}\.)["'”’»)]*+\s++(?![\p{Ll}\d])
    | [。！？।؟][」』”）]*+
    | [\n\r\x85\u2028\u2029]""",
    regex.VERBOSE,
)
_SURROGATE = re.compile("[\ud800-\udfff]")
_FIRST_UNSPACED = "\u0e00"
_LAST_SPACE = 0x3000
_MOST_REMEMBERED = 2**17  # runs of characters between spaces

Joint = tuple[str, str]  # the tokens on each side; "" stands for any word


class Tokens(NamedTuple):
    """The tokens of some texts. Their places count through all texts, with a gap after each."""

    words: list[Any]
    begins: Int64s
    ends: Int64s
    origins: Int64s  # where each text begins, and where one more would
    breaks: Int64s  # the places after which a new sentence begins

    def batch(self) -> Batch:
        starts = self.begins.searchsorted(self.origins)
        sequences = runs_of(self.words, starts)
        begins_one = np.zeros(len(self.words) + 1, bool)
        begins_one[self.begins.searchsorted(self.breaks)] = True
        begins_one[starts] = False
        return Batch(sequences, starts, 0, np.flatnonzero(begins_one))

    def cuts_among(self, places: Int64s) -> tuple[Int64s, Int64s]:
        """Return those of some places that lie inside tokens, sorted, and their tokens."""
        places = np.unique(places)
        owners = self.ends.searchsorted(places, "right")
        is_inside = np.append(self.begins, self.origins[-1])[owners] < places
        return places[is_inside], owners[is_inside]

    def split_at(self, places: Int64s) -> "Tokens":
        places, owners = self.cuts_among(places)
        words, done = [], 0
        for owner, pieces in self.pieces(places, owners):
            words += [*self.words[done:owner], *pieces]
            done = owner + 1
        begins, ends = (
            np.insert(self.begins, owners + 1, places),
            np.insert(self.ends, owners, places),
        )
        return self._replace(words=words + self.words[done:], begins=begins, ends=ends)

    def pieces(self, places: Int64s, owners: Int64s) -> Iterable[tuple[int, tuple[str, ...]]]:
        """Yield each token that `cuts_among` found, with what its cuts make of it."""
        cuts = zip(owners.tolist(), (places - self.begins[owners]).tolist(), strict=True)
        for owner, own in itertools.groupby(cuts, lambda cut: cut[0]):
            bounds = [0, *(at for _, at in own), None]
            yield owner, tuple(self.words[owner][a:b] for a, b in itertools.pairwise(bounds))

    def covering(self, begins: Int64s, ends: Int64s) -> tuple[Int64s, Int64s]:
        """Return the first token that each stretch touches, and the end of those."""
        return self.ends.searchsorted(begins, "right"), self.begins.searchsorted(ends)


class _Remembered(dict[str, tuple[str, ...]]):
    def __init__(self, compute: Callable[[str], tuple[str, ...]]) -> None:
        self.compute = compute

    def __missing__(self, key: str) -> tuple[str, ...]:
        value = self[key] = self.compute(key)
        return value


class Tokenizer:
    """The rules, with the exceptions that a training set showed."""

    def __init__(self, joints: Iterable[Joint] = (), cuts: Iterable[Sequence[str]] = ()) -> None:
        """Tokens join at the ``joints``, and a word falls into any pieces that ``cuts`` lists."""
        self.joints, self.cuts = frozenset(joints), {"".join(own): tuple(own) for own in cuts}
        self._known = _Remembered(self._tokens_of)

    def __reduce__(self) -> Any:
        return type(self), (self.joints, list(self.cuts.values()))

    @classmethod
    def learned(cls, texts: list[Any], edges: Int64s, min_count: int = 1) -> tuple[Self, Tokens]:
        """Follow most of the given tokens, and of the places where spans begin or end.

        Return the texts' tokens too, split at all those ``edges``.
        """
        self = cls(_usual_joints([_given(text) for text in texts if _are_words(text)], min_count))
        tokens = self.cut(texts)
        if seen := Counter(pieces for _, pieces in tokens.pieces(*tokens.cuts_among(edges))):
            uses = Counter(word for word in tokens.words if isinstance(word, str))
            self = cls(
                self.joints,
                [own for own, n in seen.items() if 2 * n > uses["".join(own)] and n >= min_count],
            )
            tokens = self.cut(texts)
        return self, tokens.split_at(edges)

    @classmethod
    def union(cls, learned: Sequence[Self]) -> Self:
        """Make every exception that one of several parts of a training set showed."""
        joints = (joint for own in learned for joint in own.joints)
        return cls(joints, sorted(pieces for own in learned for pieces in own.cuts.values()))

    def cut(self, texts: Sequence[Any]) -> Tokens:
        """Take raw texts, `Tokenized` ones, and lists of tokens, in which a token is one place."""
        if len(known := self._known) > _MOST_REMEMBERED:
            known = self._known = _Remembered(self._tokens_of)  # other threads may read the old
        words: list[Any] = []
        sizes, masks = list[int](), list[str]()
        for text in texts:
            if isinstance(text, list | Tokenized):  # only their layout matters below
                words += (given := _given(text))
                sizes += [1] * len(text) if given is text else map(len, given)
                masks.append(
                    "x" * len(text) if given is text else " ".join("x" * len(w) for w in given)
                )
            else:
                words += (
                    own := [*itertools.chain.from_iterable(map(known.__getitem__, text.split()))]
                )
                sizes += map(len, own)
                masks.append(text)
        whole = " ".join(masks)
        codes = np.frombuffer(whole.encode("utf-32-le", "surrogatepass"), "<u4")
        filled, bounds = np.flatnonzero(_is_filled().take(codes, mode="clip")), offsets(sizes)
        breaks = np.array([found.end() for found in _SENTENCE_END.finditer(whole)], np.int64)
        return Tokens(
            words, filled[bounds[:-1]], filled[bounds[1:] - 1] + 1, origins_of(texts), breaks
        )

    def _tokens_of(self, run: str) -> tuple[str, ...]:
        if len(tokens := _by_rules(run)) == 1 and tokens[0] not in self.cuts:
            return (tokens[0],)
        if self.joints:
            joined = [[tokens[0]]]
            for before, token in itertools.pairwise(tokens):
                if _joint(before, token) not in self.joints:
                    joined.append([])
                joined[-1].append(token)
            tokens = list(map("".join, joined))
        return tuple(piece for token in tokens for piece in self.cuts.get(token, (token,)))

    def state(self) -> dict[str, Any]:
        return {
            "version": _VERSION,
            "joints": sorted(self.joints),
            "cuts": sorted(self.cuts.values()),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        if state["version"] != _VERSION:
            raise ValueError("its tokeniser needs a newer Margrave")
        if not all(type(piece) is str and piece for own in state["cuts"] for piece in own):
            raise ValueError("its tokeniser is damaged")
        return cls(((str(a), str(b)) for a, b in state["joints"]), map(list, state["cuts"]))


def origins_of(texts: Sequence[Any]) -> Int64s:
    return offsets([len(text) + 1 for text in texts])


@functools.cache
def _is_filled() -> Any:
    """Say which characters `str.split` keeps. The last stands for all later ones."""
    return np.array([not chr(code).isspace() for code in range(_LAST_SPACE + 2)])


def _by_rules(run: str) -> list[str]:
    if run.isalnum() and (run.isascii() or (max(run) < _FIRST_UNSPACED and run.isalpha())):
        return [run]
    return [found[0] for found in _TOKEN.finditer(_SURROGATE.sub("\ufffd", run))]


def _given(text: Any) -> Any:
    return text.tokens if isinstance(text, Tokenized) else text


def _are_words(text: Any) -> bool:
    is_list = isinstance(text, list) and {str}.issuperset(map(type, text))
    return is_list or isinstance(text, Tokenized)


def _joint(before: str, after: str) -> Joint:
    """Only before a full stop does the word itself count, as it may be an abbreviation."""
    left = "" if before[:1].isalnum() and after != "." else before
    return left, "" if after[:1].isalnum() else after


def _usual_joints(sequences: list[list[str]], min_count: int) -> list[Joint]:
    """Return the joints that lie inside given tokens more often than between two."""
    counts, inside = Counter(itertools.chain.from_iterable(sequences)), Counter[Joint]()
    for word, count in counts.items():
        for pair in itertools.pairwise(() if word.isalnum() or " " in word else _by_rules(word)):
            inside[_joint(*pair)] += count
    marks = {mark for joint in inside for mark in joint if not mark[:1].isalnum()}
    for words in sequences:
        for k in itertools.compress(range(len(words)), map(marks.__contains__, words)):
            inside.subtract(
                itertools.starmap(_joint, itertools.pairwise(words[max(k - 1, 0) : k + 2]))
            )
    return [joint for joint, excess in inside.items() if excess >= min_count and any(joint)]
