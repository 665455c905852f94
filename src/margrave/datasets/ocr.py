"""Handwritten words, cut into letters. Credits and terms are in docs/datasets.md."""

from collections.abc import Iterable
from string import ascii_lowercase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave.datasets.fetch import fetch_arrays

_FOLDS = range(10)


def load_ocr(
    folds: int | Iterable[int] = _FOLDS,
) -> tuple[list[NDArray[np.float32]], list[list[str]]]:
    """Load the OCR words of Kassel and Taskar. Each word lacks its first, capital letter.

    Parameters
    ----------
    folds : int or iterable of int, default=range(10)
        Which of the ten standard folds, 0 to 9, to load.

    Returns
    -------
    X : list of ndarray of shape (n_letters, 128)
        For each word, one row of 0/1 pixels a letter; ``row.reshape(16, 8)`` is its image.
    y : list of list of str
        The letters, ``"a"`` to ``"z"``.
    """
    wanted = list(folds) if isinstance(folds, Iterable) else [folds]
    if not wanted or any(fold not in _FOLDS for fold in wanted):
        raise ValueError(f"folds must be one or more integers from 0 to 9, not {folds!r}")
    words = _words(fetch_arrays("ocr/letters.npz"))
    chosen = [(pixels, letters) for pixels, letters, fold in words if fold in wanted]
    X = [pixels.astype(np.float32) for pixels, _ in chosen]
    return X, [[ascii_lowercase[i] for i in letters] for _, letters in chosen]


def _words(data: dict[str, Any]) -> Iterable[tuple[Any, Any, Any]]:
    if "lengths" not in data:  # a download, which lists the words
        return zip(data["data"], data["labels"], data["folds"], strict=True)
    cuts = np.cumsum(data["lengths"])[:-1]
    return zip(np.split(data["X"], cuts), np.split(data["y"], cuts), data["folds"], strict=True)
