"""Read tokens as python-crfsuite does."""

import itertools
from collections.abc import Iterator
from typing import Any

from margrave.features.sequences import as_sequences


def as_tokens(X: Any, name: str = "X") -> list[Any]:
    """Return sequences in which tuples, iterators and even strings are lists of attributes."""
    sequences = as_sequences(X, name)
    for k, sequence in enumerate(sequences):
        if type(sequence) is not list:
            raise TypeError(
                f"{name}[{k}] is a matrix, but a CRF takes a dict or a list of attribute strings "
                "for each token; margrave.SequenceTagger takes matrices"
            )
    if set(map(type, itertools.chain.from_iterable(sequences))) <= {dict, list}:
        return sequences
    return [
        [list(token) if isinstance(token, str | tuple | Iterator) else token for token in sequence]
        for sequence in sequences
    ]
