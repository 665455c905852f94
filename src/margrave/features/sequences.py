"""Take sequences in every form that users bring, and pick the encoder for them."""

import itertools
import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from margrave._core.missing import has_mask, is_missing
from margrave._core.sparse import is_sparse
from margrave._jit.arrays import Int64s, offsets
from margrave.features.attributes import AttributeEncoder
from margrave.features.encoder import TOKENS, Batch, Encoder
from margrave.features.frames import Name, are_text, by_name, names_of
from margrave.features.keys import require_known_keys
from margrave.features.matrices import MatrixEncoder, as_matrix
from margrave.features.mixed import MixedEncoder, measured_columns, whole_measurements
from margrave.features.text.columns import ColumnEncoder
from margrave.features.text.templates import Templates, parse_templates, with_titles, word_templates
from margrave.features.vocabulary import Vocabulary
from margrave.formats import limits
from margrave.formats.memory import require_memory

FEW_SCORES = 2**20  # need no check
_NESTING = "must be a list of sequences, each a list with an item for each token"
ENCODERS: dict[str, type[Encoder]] = {
    "attributes": AttributeEncoder,
    "columns": ColumnEncoder,
    "matrices": MatrixEncoder,
    "mixed": MixedEncoder,
}


def as_sequences(given: Any, name: str, columns: Sequence[Name] = ()) -> list[Any]:
    """Return each sequence as a list, or as a matrix if it is one; the input is not changed.

    Of a data frame, or a sequence from a file with a header, it takes these ``columns``.
    """
    sequences = _listed(given, name)
    for k, sequence in enumerate(sequences):
        if type(sequence) is list:
            continue
        if _is_single(sequence) and not is_sparse(sequence):  # which may be a dict
            raise TypeError(
                f"{name} {_NESTING}, but {name}[{k}] is {sequence!r:.40}. To pass one sequence, "
                "put it in a list; to pass text, split it into tokens"
            )
        place = f"{name}[{k}]"
        sequences[k] = _as_sequence(by_name(sequence, list(columns), place), place)
    return sequences


def _listed(given: Any, name: str) -> list[Any]:
    """Return a new list of the sequences, each as it came."""
    is_table = is_sparse(given) or hasattr(given, "columns")
    if is_table or _is_single(given):
        advice = "; a tagger takes a row for each token with groups=" * hasattr(given, "iloc")
        raise TypeError(f"{name} {_NESTING}, not a {type(given).__name__}{advice}")
    return list(given)


def learn_columns(X: Any, known: Sequence[Name] = ()) -> tuple[Batch, list[Name]]:
    """Read training sequences, and the columns of the first that has names, known ones first."""
    X = _listed(X, "X")
    first = next((s for s in X if type(s) is not list and names_of(s, "a sequence")), None)
    names = names_of(by_name(first, list(known), "X", keeps_new=True), "X") or list(known)
    return as_batch(X, "X", names), names


def _as_sequence(sequence: Any, place: str) -> Any:
    if is_sparse(sequence):
        return sequence
    if not hasattr(sequence, "__array__"):
        return list(sequence)
    array = sequence if has_mask(sequence) else np.asarray(sequence)
    if array.dtype.kind in "Mm":  # as lists they would be integers
        raise TypeError(f"{place} holds dates or durations: convert them to numbers or to text")
    if array.ndim != 2:
        return array.tolist()
    if array.dtype.kind in "biufc":
        return array
    if not (array.size and type(array[0, 0]) is str) and _holds_numbers(sequence):
        return as_matrix(array, place)
    return list(map(tuple, array.tolist()))


def _holds_numbers(frame: Any) -> bool:
    """NumPy makes objects of a frame that has nullable columns, or both flags and numbers."""
    return {getattr(t, "kind", "O") for t in getattr(frame, "dtypes", [None])} <= set("biuf")


def _is_single(value: Any) -> bool:
    return isinstance(value, str | bytes | Mapping | Set) or not isinstance(value, Iterable)


def as_batch(X: Any, name: str = "X", columns: Sequence[Name] = ()) -> Batch:
    sequences = as_sequences(X, name, columns)
    lengths = [len(s) if type(s) is list else s.shape[0] for s in sequences]
    if (longest := max(lengths, default=0)) > limits.SEQUENCE_LENGTH.most:
        raise limits.SEQUENCE_LENGTH.error(f"sequence {lengths.index(longest)}", longest)
    return Batch(sequences, offsets(lengths))


def require_scores(starts: Int64s, n_each: int) -> None:
    """Refuse sequences if the longest, with this many scores a token, is too much to decode."""
    if int(starts[-1]) * n_each > FEW_SCORES:
        longest = int(np.diff(starts).max())
        place, limit = f"a sequence of {longest:,} tokens", limits.SEQUENCE_SCORES
        limit.check(longest * n_each, place)
        require_memory(8 * longest * n_each, place, limit.advice)


def flat_labels(batch: Batch, y: Any, suffix: str, advice: str = "") -> list[Any]:
    """Return all tokens' labels, after checking that there is one for each."""
    inputs, name = f"X{suffix}", f"y{suffix}"
    y = as_sequences(y, name)
    if len(y) != len(batch.sequences):
        raise ValueError(
            f"{inputs} has {len(batch.sequences)} sequences, but {name} has {len(y)}{advice}"
        )
    n_tokens, n_labels = np.diff(batch.starts), np.array([len(labels) for labels in y], np.int64)
    if (n_tokens != n_labels).any():
        k = int((n_tokens != n_labels).argmax())
        raise ValueError(
            f"sequence {k} has {n_tokens[k]} tokens in {inputs}, but {n_labels[k]} labels in {name}"
            + advice
        )
    if not n_tokens.any():
        raise ValueError(f"{inputs} holds no tokens")
    return list(itertools.chain.from_iterable(y))


def encode(encoder: Encoder, batch: Batch, learn: bool) -> Any:
    """Encode a batch, after making sure that kernels which expect lists get them."""
    if not isinstance(encoder, MatrixEncoder) and set(map(type, batch.sequences)) - {list}:
        k = next(k for k, sequence in enumerate(batch.sequences) if type(sequence) is not list)
        raise TypeError(f"sequence {batch.first + k} is a matrix, but the model takes tokens")
    encoded: Sequence[Any] = encoder.encode(batch, learn)
    if isinstance(encoder, AttributeEncoder) and not (learn or encoded[TOKENS].indptr[-1]):
        require_known_keys(encoder, batch)
    return encoded


def choose_encoder(
    features: Any,
    batch: Batch,
    hash_bits: int | None,
    composes: bool = True,
    names: Sequence[Name] = (),
    whole: Sequence[int] = (),
) -> Encoder:
    """Return a new encoder for the ``features`` parameter and the first token of the data.

    ``names`` are those of the columns, if they have any. ``whole`` lists the columns whose
    integers are measurements.
    """
    is_own = isinstance(features, Templates)
    if not (is_own or (isinstance(features, str) and features in ("auto", "words"))):
        raise ValueError(
            f"features must be 'auto', 'words' or mg.Templates(text), not {features!r}"
        )
    bucket_mask = (1 << hash_bits) - 1 if hash_bits else 0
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


def titled(names: list[str], encoder: Encoder, columns: Sequence[Name], features: Any) -> list[str]:
    """Respell the names of built-in features by the names of their columns, if those have any."""
    titles = list(map(str, columns)) if are_text(list(columns)) else []
    if isinstance(encoder, MatrixEncoder) and len(titles) == encoder.n_attributes()[TOKENS]:
        own = dict(zip(encoder.names(TOKENS, range(len(titles))), titles, strict=True))
        return [own[name] for name in names]
    if len(titles) != encoder.n_columns or isinstance(features, Templates):
        return names
    measured = encoder.columns if isinstance(encoder, MixedEncoder) else []
    return with_titles(names, [title for k, title in enumerate(titles) if k not in measured])


def measured_integers(features: Any, batch: Batch, labels: Sequence[Any]) -> list[int]:
    """Return the columns beside text whose integers are measurements, given each token's label."""
    _, token = _first_token(batch)
    is_open = isinstance(features, str) and features == "auto" and _may_mix(token)
    return whole_measurements(batch, token, labels) if is_open else []


def _first_token(batch: Batch) -> tuple[int, Any]:
    """Return the first sequence that is not empty, and its first token; None for a matrix."""
    k = int(np.searchsorted(batch.starts, 0, side="right")) - 1
    return k, batch.sequences[k][0] if type(batch.sequences[k]) is list else None


def _may_mix(token: Any) -> bool:
    return isinstance(token, tuple | list | np.ndarray) and not all(map(_is_number, token))


def _is_number(cell: Any) -> bool:
    return isinstance(cell, numbers.Number | np.bool_) or is_missing(cell)
