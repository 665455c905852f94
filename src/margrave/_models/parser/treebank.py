"""Check the sentences and trees that a parser is given."""

from typing import Any, NamedTuple

import numpy as np

from margrave._core.oracles.partial import UNKNOWN
from margrave._jit.arrays import Int32s, Int64s
from margrave._models.labels import learn_classes
from margrave.features.encoder import Batch
from margrave.features.sequences import flat_labels
from margrave.formats.tokens.trees import INPUTS, Place, check_heads
from margrave.structures.trees.tree import CROSSING, MOST_WORDS, shapes_of

_FORM = "give every token a pair (head, relation), or every token just a head"


class Trees(NamedTuple):
    heads: Int32s  # UNKNOWN where not given
    relations: list[Any]  # of the words whose head is known; empty if only heads were given
    counts: Int64s  # of sentences with words: all, those with crossing arcs, with several roots


def check_sentences(batch: Batch) -> None:
    if others := [k for k, tokens in enumerate(batch.sequences) if type(tokens) is not list]:
        raise TypeError(f"sequence {others[0]} is a matrix, but a parser takes tokens")
    check_lengths(batch.starts, batch.place_of_row)


def check_lengths(starts: Int64s | list[int], place: Place) -> None:
    for k in np.flatnonzero(np.diff(starts) > MOST_WORDS)[:1]:
        raise ValueError(
            f"{place(starts[k])}: the sentence has {starts[k + 1] - starts[k]:,} words, and the "
            f"parser takes at most {MOST_WORDS:,}; split it"
        )


def count_columns(batch: Batch) -> int:
    token = next(tokens[0] for tokens in batch.sequences if tokens)
    n_columns = len(token) if isinstance(token, tuple | list | np.ndarray) else 1
    if not 1 <= n_columns <= len(INPUTS):
        raise ValueError(
            f"{batch.place_of_row(0)} has {n_columns} columns; a parser's tokens are the first "
            f"one or more of {', '.join(INPUTS)}"
        )
    return n_columns


def as_trees(batch: Batch, y: Any, suffix: str) -> Trees:
    """Take a head, or a pair of a head and a relation, for each token. None is unknown."""
    advice = f"; {_FORM}. Join lists that lie side by side, as in list(zip(heads, relations))"
    given = flat_labels(batch, y, suffix, advice)
    arcs = [arc.tolist() if isinstance(arc, np.ndarray) else arc for arc in given]
    is_labelled = isinstance(next((arc for arc in arcs if arc is not None), None), tuple | list)
    heads, relations, known = list[int | None](), list[Any](), list[int]()
    for k, arc in enumerate(arcs):
        is_pair = isinstance(arc, tuple | list) and len(arc) == 2
        heads.append(head := arc[0] if is_pair else arc)
        if head is None:
            continue
        if is_pair != is_labelled or not (type(head) is int or isinstance(head, np.integer)):
            raise TypeError(
                f"{batch.place_of_row(k)} has {arc!r:.40} in y{suffix}: {_FORM}; a head is "
                "an integer, such as 2 and not '2' or 2.0"
            )
        relations += arc[1:] if is_pair else ()
        known.append(k)
    if not known:
        raise ValueError(f"every head in y{suffix} is unknown")
    check_heads(heads, batch.starts.tolist(), batch.place_of_row)
    learn_classes(relations, lambda k: batch.place_of_row(known[k]))  # so that none is unknown
    checked = np.array([UNKNOWN if head is None else head for head in heads], np.int32)
    return Trees(checked, relations, _count(checked, batch.starts))


def _count(heads: Int32s, starts: Int64s) -> Int64s:
    n_roots, n_unknown = (
        np.diff(np.append(0, np.cumsum(heads == head))[starts]) for head in (0, UNKNOWN)
    )
    crosses = (shapes_of(heads.clip(0), starts) == CROSSING) & (n_unknown == 0)
    return np.array(np.count_nonzero([np.diff(starts), crosses, n_roots > 1], axis=1))
