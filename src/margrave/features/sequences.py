"""Take sequences in every form that users bring, and pick the encoder for them."""

import itertools
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from margrave._core.missing import has_mask
from margrave._core.sparse import is_sparse
from margrave._jit.arrays import Int64s, followers, offsets
from margrave.features.attributes import AttributeEncoder
from margrave.features.encoder import EDGES, TOKENS, Batch, Encoder, require_tokens
from margrave.features.frames import Name, are_text, by_name, names_of
from margrave.features.keys import require_known_keys
from margrave.features.matrices import MatrixEncoder, as_matrix
from margrave.features.mixed import MixedEncoder
from margrave.features.text.templates import with_titles
from margrave.formats import limits
from margrave.formats.memory import require_memory

FEW_SCORES = 2**20  # need no check
_NESTING = "must be a list of sequences, each a list with an item for each token"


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
    if isinstance(X, Batch):
        return X, list(known)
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
    if isinstance(X, Batch):
        return X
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
    """Encode a batch, a sentence at a time."""
    require_tokens(encoder, batch)
    encoded: Sequence[Any] = encoder.encode(sentences := batch.by_sentence(), learn)
    if isinstance(encoder, AttributeEncoder) and not (learn or encoded[TOKENS].indptr[-1]):
        require_known_keys(encoder, batch)
    for rows, (_, kind) in zip(encoded, encoder.sources(), strict=True):
        if kind == EDGES and sentences is not batch:  # an edge between two has a blank row
            places = followers(sentences.starts).searchsorted(batch.breaks)  # type: ignore[arg-type]
            rows.indptr = np.insert(rows.indptr, places, rows.indptr[places])
    return encoded


def titled(names: list[str], encoder: Encoder, columns: Sequence[Name]) -> list[str]:
    """Respell the names of built-in features by the names of their columns, if those have any."""
    titles = list(map(str, columns)) if are_text(list(columns)) else []
    if isinstance(encoder, MatrixEncoder) and len(titles) == encoder.n_attributes()[TOKENS]:
        own = dict(zip(encoder.names(TOKENS, range(len(titles))), titles, strict=True))
        return [own[name] for name in names]
    if len(titles) != encoder.n_columns:
        return names
    measured = encoder.columns if isinstance(encoder, MixedEncoder) else []
    return with_titles(names, [title for k, title in enumerate(titles) if k not in measured])
