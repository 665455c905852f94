"""Take sentences with mentions as users bring them, and pack a row for each mention and pair."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from margrave._jit.arrays import offsets
from margrave.features.attributes import AttributeEncoder
from margrave.features.encoder import Batch
from margrave.features.mentions.words import MentionContext
from margrave.features.rows import Rows
from margrave.features.text.composition import composed
from margrave.formats.spans.annotations import Annotation, Span, as_annotations, as_spans, is_list

_KEYS = ("tokens", "mentions", "mention_features", "pair_features", "text")
_ROWS_AT_ONCE = 5000  # bounds the memory that attribute strings take


class Sentence(NamedTuple):
    place: str  # for messages
    tokens: list[Any]
    mentions: list[Span]
    has_mentions: bool  # or they are still to be found
    mention_features: Any
    pair_features: Any
    raw: Any = None  # a `CutText`, if it came as one string

    @property
    def n_columns(self) -> int:
        return 1 if isinstance(self.tokens[0], str) else len(self.tokens[0])


def ordered_pairs(n_mentions: int) -> list[tuple[int, int]]:
    """Return each (head, tail), in the order of a sentence's relation variables."""
    return list(itertools.permutations(range(n_mentions), 2))


def as_sentences(X: Any, name: str = "X", tokenizer: Any = None) -> list[Sentence]:
    """Raw texts are cut by the tokeniser that this function returns, or by the plain rules."""
    if not is_list(X) or hasattr(X, "columns"):
        raise TypeError(f"{name} must be a list of sentences, not a {type(X).__name__}")
    return [
        _as_sentence(given, f"{name}[{k}]", tokenizer or _by_rules) for k, given in enumerate(X)
    ]


def as_labelled(
    X: Any, y: Any, suffix: str, tokenizer: Any = None
) -> tuple[list[Sentence], list[Annotation]]:
    """Check sentences against their outputs, from which those without mentions take them."""
    inputs, name = f"X{suffix}", f"y{suffix}"
    sentences, y = as_sentences(X, inputs, tokenizer), as_annotations(y, name)
    if len(y) != len(sentences):
        raise ValueError(f"{inputs} has {len(sentences)} sentences, but {name} has {len(y)}")
    for k, (sentence, annotation) in enumerate(zip(sentences, y, strict=True)):
        raw, place = sentence.raw, f"{name}[{k}]"
        mentions = as_spans(annotation.mentions, len(raw.text if raw else sentence.tokens), place)
        if sentence.has_mentions and (own := raw.given if raw else sentence.mentions) != mentions:
            raise ValueError(
                f"{sentence.place} has the mentions {own!r:.80}, but the entities "
                f"of {name}[{k}] are at {mentions!r:.80}"
            )
        if raw:
            raw = raw._replace(
                tokens=raw.tokens.split_at(np.array(mentions, np.int64).ravel()), given=mentions
            )
            sentence, mentions = (
                sentence._replace(tokens=raw.tokens.words, raw=raw),
                raw.mentions(place),
            )
            y[k] = annotation._at(mentions)
        sentences[k] = sentence._replace(mentions=mentions)
    if not any(sentence.tokens for sentence in sentences):
        raise ValueError(f"{inputs} holds no tokens")
    return sentences, y


@functools.cache
def _by_rules() -> Any:
    from margrave.features.text.tokenizer import Tokenizer

    return Tokenizer()


def _as_sentence(given: Any, place: str, tokenizer: Any) -> Sentence:
    if is_list(given):
        items = list(given)
        is_pair = len(items) == 2 and is_list(items[1]) and not _is_token(items[1])
        given = dict(zip(_KEYS, items if is_pair else [items], strict=False))
        given = (
            {"text": given.pop("tokens"), **given}
            if is_pair and isinstance(items[0], str)
            else given
        )
    given = {"text": given} if isinstance(given, str) else given
    is_text = (
        isinstance(given, Mapping) and isinstance(given.get("text"), str) and "tokens" not in given
    )
    if not (is_text or (isinstance(given, Mapping) and is_list(given.get("tokens")))):
        raise TypeError(
            f"{place} must be a text or a list of tokens, that and its mentions, or a dict with "
            f"'text' or 'tokens', not {given!r:.40}"
        )
    if unknown := [key for key in given if key not in _KEYS]:
        raise ValueError(f"{place} has the key {unknown[0]!r}; the keys are {', '.join(_KEYS)}")
    tokens, mentions, raw = (
        given["text"] if is_text else _as_tokens(given["tokens"], place),
        given.get("mentions"),
        None,
    )
    spans = [] if mentions is None else as_spans(mentions, len(tokens), place)
    if is_text:
        from margrave.features.mentions.texts import CutText

        raw = CutText.of(given["text"], spans, tokenizer())
        tokens, spans = raw.tokens.words, raw.mentions(place)
    on_mentions, on_pairs = given.get("mention_features"), given.get("pair_features")
    if mentions is None and not (on_mentions is None and on_pairs is None):
        raise ValueError(f"{place} has features for mentions or pairs, but no 'mentions'")
    if on_mentions is not None and len(on_mentions := list(on_mentions)) != len(spans):
        raise ValueError(
            f"{place} has {len(spans)} mentions, but mention_features for {len(on_mentions)}"
        )
    if on_pairs is not None and not (
        isinstance(on_pairs, Mapping) and set(on_pairs) <= set(ordered_pairs(len(spans)))
    ):
        raise ValueError(
            f"{place}: pair_features must be a dict whose keys are (head, tail), two different "
            f"ones of the {len(spans)} mentions, counted from 0"
        )
    return Sentence(place, tokens, spans, mentions is not None, on_mentions, on_pairs, raw)


def _is_token(value: Any) -> bool:
    if isinstance(value, tuple | list | np.ndarray):
        return len(value) > 0 and all(isinstance(cell, str) for cell in value)
    return isinstance(value, str)


def _as_tokens(given: Any, place: str) -> list[Any]:
    tokens = list(given)
    for k, token in enumerate(tokens):
        if not _is_token(token):
            raise TypeError(
                f"{place}: token {k} must be a string or a tuple of strings, not {token!r:.40}"
            )
        if not isinstance(token, str):
            tokens[k] = tuple(token) if len(token) > 1 else token[0]
    if len({1 if isinstance(token, str) else len(token) for token in tokens}) > 1:
        raise ValueError(f"{place}: its tokens differ in their number of columns")
    return tokens


class _Mentions(Batch):
    """Attribute lists that can say which of the user's mentions they belong to."""

    def place(self, sequence: int, token: int) -> str:
        return f"sentence {self.first + sequence}, mention {token}"


class _Pairs(Batch):
    def place(self, sequence: int, token: int) -> str:
        n_mentions = int(len(self.sequences[sequence]) ** 0.5) + 1
        return f"sentence {self.first + sequence}, pair {ordered_pairs(n_mentions)[token]}"


def encode_sentences(
    encoders: Sequence[AttributeEncoder], sentences: list[Sentence], built_in: bool, learn: bool
) -> list[Rows]:
    """Return the rows of all mentions, and of all ordered pairs."""
    packed: list[list[Rows]] = [[Rows.blank(0)], [Rows.blank(0)]]
    is_new = encoders[0].composes  # or it reads as release 0.1 did
    for first, some in _chunks(sentences):
        some = list(map(_composed, some)) if built_in and is_new else some
        attributes = zip(
            *(_attributes(sentence, built_in, is_new) for sentence in some), strict=True
        )
        for kind, (batch, lists) in enumerate(zip((_Mentions, _Pairs), attributes, strict=True)):
            starts = offsets(list(map(len, lists)))
            packed[kind] += encoders[kind].encode(batch(list(lists), starts, first), learn)
    return [_stacked(rows) for rows in packed]


def _chunks(sentences: list[Sentence]) -> Iterator[tuple[int, list[Sentence]]]:
    first = size = 0
    for end, sentence in enumerate(sentences, 1):
        size += len(sentence.mentions) ** 2
        if size >= _ROWS_AT_ONCE or end == len(sentences):
            yield first, sentences[first:end]
            first, size = end, 0


def _composed(sentence: Sentence) -> Sentence:
    """Compose accents before words are cut into affixes."""
    tokens = [
        composed(token) if isinstance(token, str) else tuple(map(composed, token))
        for token in sentence.tokens
    ]
    return sentence._replace(tokens=tokens)


def _attributes(sentence: Sentence, built_in: bool, conceals: bool) -> tuple[list[Any], list[Any]]:
    mentions, pairs = range(len(sentence.mentions)), ordered_pairs(len(sentence.mentions))
    on_mentions: list[Any] = [[]] * len(mentions)
    on_pairs: list[Any] = [[]] * len(pairs)
    if built_in and mentions:
        context = MentionContext(sentence.tokens, sentence.mentions, conceals)
        on_mentions = [context.of_mention(mention) for mention in mentions]
        on_pairs = [context.of_pair(*pair) for pair in pairs]
    if sentence.mention_features is not None:
        on_mentions = list(map(_joined, on_mentions, sentence.mention_features))
    if sentence.pair_features is not None:
        own = [sentence.pair_features.get(pair, []) for pair in pairs]
        on_pairs = list(map(_joined, on_pairs, own))
    return on_mentions, on_pairs


def _joined(built_in: list[str], own: Any) -> Any:
    if isinstance(own, Mapping):
        return dict.fromkeys(built_in, 1.0) | dict(own.items())
    if isinstance(own, list | tuple | Set):
        return [*built_in, *(sorted(own, key=str) if isinstance(own, Set) else own)]
    return {**dict.fromkeys(built_in, 1.0), "value": own}  # such as an embedding


def _stacked(parts: list[Rows]) -> Rows:
    values = [part.values if len(part.values) else np.ones(len(part.indices)) for part in parts]
    return Rows(
        indptr=offsets(np.concatenate([np.diff(part.indptr) for part in parts])),
        indices=np.concatenate([part.indices for part in parts]),
        values=np.concatenate(values) if any(len(part.values) for part in parts) else np.zeros(0),
    )
