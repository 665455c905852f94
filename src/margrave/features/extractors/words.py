"""Find the word of each token."""

import itertools
from typing import Any

import numpy as np

from margrave.features.encoder import Batch
from margrave.features.extractors.base import Column
from margrave.features.text.composition import composed
from margrave.features.vocabulary import Vocabulary


def words_in(batch: Batch, column: Column) -> list[str]:
    """Return each token's word: the token itself, or this of its columns or keys."""
    tokens = list(itertools.chain.from_iterable(batch.sequences))
    if column == 0 and {str}.issuperset(map(type, tokens)):
        return tokens
    for row, token in enumerate(tokens):
        try:
            word = ([token] if isinstance(token, str) else token)[column]  # type: ignore[index]
        except (LookupError, TypeError):
            word = None
        if not isinstance(word, str):
            raise TypeError(
                f"{batch.place_of_row(row)} is {token!r:.60}, which has no word in column "
                f"{column!r}; column= names the column or the key of the words"
            )
        tokens[row] = str.__str__(word)
    return tokens


def distinct_words(batch: Batch, column: Column) -> tuple[list[str], Any]:
    """Return the distinct words, with their accents composed, and each token's index among them."""
    return distinct(words_in(batch, column), batch)


def distinct(words: list[str], batch: Batch) -> tuple[list[str], Any]:
    """Do the same, given the word of each of a batch's tokens."""
    numbers = Vocabulary().number(words, learn=True)
    if numbers.min(initial=0) < 0:
        raise ValueError(f"{batch.place_of_row(int(numbers.argmin()))} is not valid Unicode")
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1)).tolist()
    return [
        word if word.isascii() else composed(word) for word in map(words.__getitem__, firsts)
    ], numbers
