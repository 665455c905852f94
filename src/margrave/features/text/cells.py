"""Number the cells of tokens that are text: a word, or a tuple of columns."""

import numbers
from typing import Any

import numpy as np

from margrave._jit import Record, helper, inline, objects
from margrave._jit.arrays import Bytes, Int32s, Int64s
from margrave._jit.decorators import kernel_with_gil
from margrave.features.encoder import Batch
from margrave.features.text.composition import spelled
from margrave.features.vocabulary import Vocabulary, find_keyed, key_of, number_text, start_finding
from margrave.formats.tokens.spelled import SpelledNumber


class TagSets(Record):
    columns: tuple[Vocabulary, ...]  # the values that each column should have; empty if any


def number_cells(
    batch: Batch, n_columns: int, vocabulary: Vocabulary, learn: bool, tags: TagSets | None = None
) -> tuple[Int32s, list[str], list[str]]:
    """Return the cells' numbers, tokens × columns, and the strings that the vocabulary lacked.

    Unless it learns them, the k-th of those strings is numbered -1 - k. Last come the *strays*,
    the cells that are not in their column's tag set.
    """
    cells = np.empty(batch.starts[-1] * n_columns, np.int32)
    sequences, done = list(batch.sequences), 0
    new: list[str] = []
    strays: list[str] = []
    held, starts, tags = objects.holder(), batch.starts, tags or TagSets(columns=())
    while True:
        done = _number(
            id(sequences),
            starts,
            done,
            vocabulary,
            learn,
            tags,
            id(new),
            id(strays),
            id(held),
            cells,
        )
        if done == len(sequences):
            return cells, new, strays
        sequences[done] = [
            _as_text(token, n_columns, batch.place(done, t))
            for t, token in enumerate(sequences[done])
        ]


def _as_text(token: Any, n_columns: int, place: str) -> tuple[str, ...]:
    """Mend a token that the kernel could not read, or say what is wrong with it."""
    cells = tuple(token) if isinstance(token, tuple | list | np.ndarray) else (token,)
    cells = tuple(map(_as_symbol, cells))
    for column, cell in enumerate(cells):
        if not isinstance(cell, str | numbers.Integral) or isinstance(cell, np.timedelta64):
            raise TypeError(
                f"{place}, column {column} is {cell!r:.40}, but this model takes a string or a "
                "tuple of strings for each token"
            )
        if any("\ud800" <= character <= "\udfff" for character in spelled(cell)):
            raise ValueError(f"{place}, column {column} is not valid Unicode: {cell!r:.40}")
    if len(cells) != n_columns:
        raise ValueError(
            f"{place} is {token!r:.60}, with {len(cells)} column(s); the model's tokens have "
            f"{n_columns}"
        )
    return tuple(map(spelled, cells))


def _as_symbol(cell: Any) -> Any:
    """Undo a conversion to float, by a file's reader or by a data frame."""
    if isinstance(cell, SpelledNumber):
        return cell.text
    return int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell


@kernel_with_gil
def _number(
    sequences: int,
    starts: Int64s,
    first: int,
    vocabulary: Vocabulary,
    learn: bool,
    tags: TagSets,
    new: int,
    strays: int,
    held: int,
    cells: Int32s,
) -> int:
    """Number sequences from ``first`` on; return the first that holds anything unexpected."""
    n_columns = len(cells) // max(starts[-1], 1)
    for k in range(first, len(starts) - 1):
        sequence = objects.item(sequences, objects.LIST, k)
        sequence = objects.steady_list(sequence, held, objects.SEQUENCE)
        _fetch_words(vocabulary, sequence)
        objects.prefetch_items(objects.item(sequences, objects.LIST, min(k + 1, len(starts) - 2)))
        for t in range(starts[k + 1] - starts[k]):
            token = objects.item(sequence, objects.LIST, t)
            kind = objects.kind_of(token)
            if kind == objects.LIST:
                token = objects.steady_list(token, held, objects.TOKEN)
            if n_columns != (
                objects.length(token)
                if kind in (objects.TUPLE, objects.LIST)
                else kind == objects.STRING
            ):
                return k
            for column in range(n_columns):
                cell = token if kind == objects.STRING else objects.item(token, kind, column)
                valid, text = objects.utf8(cell)
                if not valid:
                    return k
                key = key_of(text)
                number = find_keyed(vocabulary, key, text)
                if _is_stray(tags, column, key, text):
                    objects.push(strays, cell)
                if number < 0:
                    objects.push(new, cell)
                    number = number_text(vocabulary, text, True) if learn else -objects.length(new)
                cells[(starts[k] + t) * n_columns + column] = number
    return len(starts) - 1


@helper
def _fetch_words(vocabulary: Vocabulary, sequence: int) -> None:
    """Start fetching the tokens' cells, and then the slots of the first, which are the rarest."""
    for t in range(objects.length(sequence)):
        objects.prefetch_items(objects.item(sequence, objects.LIST, t))
    for t in range(objects.length(sequence)):
        word = objects.item(sequence, objects.LIST, t)
        if objects.kind_of(word) == objects.TUPLE and objects.length(word):
            word = objects.item(word, objects.TUPLE, 0)
        if objects.kind_of(word) == objects.STRING:
            start_finding(vocabulary, objects.utf8(word)[1])


@inline
def _is_stray(tags: TagSets, column: int, key: int, text: Bytes) -> Any:
    if column >= len(tags.columns) or not tags.columns[column].ends.size:
        return False
    return find_keyed(tags.columns[column], key, text) < 0
