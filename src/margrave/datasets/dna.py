"""Splice junctions in DNA, a multiclass set. Credits and terms are in docs/datasets.md."""

from typing import Any

from margrave._core import checks
from margrave.datasets.fetch import fetch
from margrave.formats import read_libsvm

_FILES = {"train": "multiclass/dna.scale", "test": "multiclass/dna.scale.t"}


def load_dna(split: str) -> tuple[Any, list[Any]]:
    """Load the Statlog DNA set (Towell, Noordewier and Shavlik).

    Parameters
    ----------
    split : {"train", "test"}

    Returns
    -------
    X : sparse array of shape (n_rows, 180)
        Three 0/1 features for each of 60 nucleotides.
    y : list of int
        The classes, 1 to 3.
    """
    return read_libsvm(fetch(_FILES[checks.one_of("split", split, _FILES)]), 180)
