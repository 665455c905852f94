"""Check the sentences and trees that a parser is given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from margrave._core.arrays import Int32s, Int64s
from margrave.features.arcs.words import COLUMNS
from margrave.features.encoder import Batch
from margrave.features.sequences import as_batch, flat_labels
from margrave.structures.trees.tree import CROSSING, CYCLIC, MOST_WORDS, shapes_of

Place = Callable[[int], str]  # names a token, given its index among all


class Trees(NamedTuple):
    heads: Int32s
    relations: list[Any] | None
    counts: Int64s  # of sentences with words: all, those with crossing arcs, with several roots


def read_sentences(X: Any, name: str = "X") -> Batch:
    batch = as_batch(X, name)
    if others := [k for k, tokens in enumerate(batch.sequences) if type(tokens) is not list]:
        raise TypeError(f"sequence {others[0]} is a matrix, but a parser takes tokens")
    check_lengths(batch.starts, batch.place_of_row)
    return batch


def check_lengths(starts: Int64s, place: Place) -> None:
    for k in np.flatnonzero(np.diff(starts) > MOST_WORDS)[:1]:
        raise ValueError(
            f"{place(starts[k])}: the sentence has {starts[k + 1] - starts[k]:,} words, and the "
            f"parser takes at most {MOST_WORDS:,}; split it"
        )


def count_columns(batch: Batch) -> int:
    token = next(tokens[0] for tokens in batch.sequences if tokens)
    n_columns = len(token) if isinstance(token, tuple | list | np.ndarray) else 1
    if not 1 <= n_columns <= len(COLUMNS):
        raise ValueError(
            f"{batch.place_of_row(0)} has {n_columns} columns; a parser's tokens are the first "
            f"one or more of {', '.join(COLUMNS)}"
        )
    return n_columns


def read_trees(batch: Batch, y: Any, suffix: str) -> Trees:
    """Take a head, or a pair of a head and a relation, for each token."""
    arcs = flat_labels(batch, y, suffix)
    is_labelled = isinstance(arcs[0], tuple | list)
    for k, arc in enumerate(arcs):
        is_pair = isinstance(arc, tuple | list) and len(arc) == 2
        head = arc[0] if is_pair else arc
        if is_pair != is_labelled or not (type(head) is int or isinstance(head, np.integer)):
            raise TypeError(
                f"{batch.place_of_row(k)} has {arc!r:.40} in y{suffix}: give every token a pair "
                "(head, relation), or every token just a head; a head is an integer"
            )
    heads, relations = zip(*arcs, strict=True) if is_labelled else (arcs, None)
    checked, counts = check_heads(heads, batch.starts, batch.place_of_row)
    return Trees(checked, list(relations) if relations else None, counts)


def check_heads(given: Any, starts: Int64s, place: Place) -> tuple[Int32s, Int64s]:
    """Return integers as heads, if they form trees, with the counts of `Trees`."""
    lengths, heads = np.diff(starts), np.array(given, object)
    limits = lengths.repeat(lengths)
    for k in np.flatnonzero((heads < 0) | (heads > limits))[:1]:
        raise ValueError(
            f"{place(k)}: the head is {given[k]}, but the sentence has {limits[k]} word(s); they "
            "count from 1, and 0 is the root"
        )
    heads = heads.astype(np.int32)
    shapes = shapes_of(heads, starts)
    for k in np.flatnonzero(shapes == CYCLIC)[:1]:
        cycle = _cycle(heads[starts[k] : starts[k + 1]])
        raise ValueError(
            f"{place(starts[k] + cycle[0] - 1)}: the heads form a cycle, "
            f"{' -> '.join(map(str, [*cycle, cycle[0]])):.80}"
        )
    n_roots = np.diff(np.append(0, np.cumsum(heads == 0))[starts])
    return heads, np.count_nonzero([lengths, shapes == CROSSING, n_roots > 1], axis=1)


def _cycle(heads: Int32s) -> list[int]:
    above = np.append(0, heads)
    for _ in range(len(heads).bit_length()):  # far enough up, every word is the root or on a cycle
        above = above[above]
    cycle = [int(above[above > 0].min())]
    while heads[cycle[-1] - 1] != cycle[0]:
        cycle.append(int(heads[cycle[-1] - 1]))
    return cycle
