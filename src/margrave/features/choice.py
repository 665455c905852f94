"""Pick the encoder for the ``features`` parameter and the training input."""

import numbers
from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from margrave._core.missing import is_missing
from margrave.features.attributes import AttributeEncoder
from margrave.features.encoder import Batch, Encoder
from margrave.features.extractors.base import Extractor, Input, Words, terms_of
from margrave.features.extractors.function import FunctionEncoder
from margrave.features.extractors.sums import SumEncoder
from margrave.features.frames import Name
from margrave.features.matrices import MatrixEncoder
from margrave.features.mixed import MixedEncoder, measured_columns, whole_measurements
from margrave.features.text.columns import ColumnEncoder
from margrave.features.text.templates import Templates, parse_templates, word_templates
from margrave.features.vocabulary import Vocabulary


class Reading(NamedTuple):
    """How tokens are to be read, whatever the features."""

    hash_bits: int | None = None
    composes: bool = True
    names: Sequence[Name] = ()  # of the columns, if they have any
    whole: Sequence[int] = ()  # the columns whose integers are measurements
    max_segment: int = 0

    @property
    def bucket_mask(self) -> int:
        return (1 << self.hash_bits) - 1 if self.hash_bits else 0


def choose_encoder(features: Any, batch: Batch, reading: Reading) -> Encoder:
    """Return a new encoder, going by the first token of the data."""
    first, *others = terms = terms_of(features)
    if not others and isinstance(first, str | Words | Templates):
        encoder = _built_in(first, batch, reading)
        if not _on_spans(terms, [encoder], reading):
            return encoder
    _, token = _first_token(batch)
    given = Input(batch.by_sentence(), reading.names, token, reading.max_segment)

    def encoder_for(term: Any) -> Encoder:
        if isinstance(term, str | Words | Templates):
            return _built_in(term, batch, reading)
        if isinstance(term, Extractor):
            return term._encoder(given)
        vocabulary = Vocabulary(bucket_mask=reading.bucket_mask)
        return FunctionEncoder(term, AttributeEncoder(vocabulary, {}))

    encoders = list(map(encoder_for, terms))
    encoders += _on_spans(terms, encoders, reading)
    widths = [own.n_columns for own in encoders if own.n_columns]
    is_text = isinstance(token, str | tuple)
    n_columns = widths[0] if widths else (len(token) if type(token) is tuple else 1) * is_text
    unread = measured_columns(batch, token) if _may_mix(token) else []
    read = {m.column for own in encoders if isinstance(own, ColumnEncoder) for m in own.macros}
    return SumEncoder(encoders, n_columns or None, [k for k in unread if k not in read])


def _on_spans(terms: Sequence[Any], encoders: list[Encoder], reading: Reading) -> list[Encoder]:
    """Extend the built-in features of words to whole spans. Hashing would hide their names."""
    for term, own in zip(terms, encoders, strict=True):
        is_words = isinstance(term, str | Words) and isinstance(own, ColumnEncoder)
        if is_words and reading.max_segment and not reading.hash_bits:
            from margrave.features.text.spans import SpanEncoder, span_templates

            templates = span_templates(own.n_columns or 1)
            return [SpanEncoder(templates, reading.max_segment, Vocabulary())]
    return []


def _built_in(features: Any, batch: Batch, reading: Reading) -> Encoder:
    is_own, (_, composes, names, whole, _) = isinstance(features, Templates), reading
    bucket_mask = reading.bucket_mask
    k, token = _first_token(batch)
    sequence, is_row = batch.sequences[k], isinstance(token, tuple | list | np.ndarray)
    may_mix = _may_mix(token) and not is_own
    measured = sorted({*measured_columns(batch, token), *whole}) if may_mix else []
    if measured and (n_texts := len(token) - len(measured)):
        titles = [str(names[k]) if len(names) == len(token) else f"column{k}" for k in measured]
        text = ColumnEncoder(word_templates(n_texts), n_texts, bucket_mask, composes)
        return MixedEncoder(text, measured, titles)
    if features == "auto":
        if type(sequence) is not list:
            return MatrixEncoder(sequence.shape[-1])
        is_ids = type(token) is tuple and all(isinstance(cell, numbers.Integral) for cell in token)
        if is_row and not is_ids and len(token) and all(map(_is_number, token)):
            return MatrixEncoder(len(token))
        if isinstance(token, list | Mapping | Set):
            return AttributeEncoder(Vocabulary(bucket_mask=bucket_mask), {}, composes)
        if is_ids or isinstance(token, numbers.Number):
            raise TypeError(
                f"{batch.place(k, 0)} is {token!r:.40}. X must be a list of sequences: pass a list "
                "of arrays if numbers are magnitudes, or features='words' if they stand for words"
            )
    n_columns = len(token) if is_row else 1
    templates = parse_templates(features.text) if is_own else word_templates(n_columns)
    return ColumnEncoder(templates, n_columns, bucket_mask, composes)


def measured_integers(features: Any, batch: Batch, labels: Sequence[Any]) -> list[int]:
    """Return the columns beside text whose integers are measurements, given each token's label."""
    _, token = _first_token(batch)
    is_open = "auto" in terms_of(features) and _may_mix(token)
    return whole_measurements(batch, token, labels) if is_open else []


def _first_token(batch: Batch) -> tuple[int, Any]:
    """Return the first sequence that is not empty, and its first token; None for a matrix."""
    k = int(np.searchsorted(batch.starts, 0, side="right")) - 1
    return k, batch.sequences[k][0] if type(batch.sequences[k]) is list else None


def _may_mix(token: Any) -> bool:
    return isinstance(token, tuple | list | np.ndarray) and not all(map(_is_number, token))


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number | np.bool_) or is_missing(cell)
