"""Handwriting, proteins and addresses. Credits and terms are in docs/datasets.md."""

from collections.abc import Iterable
from string import ascii_lowercase
from typing import Any
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave.datasets.fetch import fetch, fetch_arrays, fetch_split
from margrave.formats.text import read_text

_FOLDS = range(10)
_ADDRESSES = {"train": "train_labeled", "test": "test_labeled", "us50": "us50_test_tagged"}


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


def load_protein(split: str, window: int = 1) -> tuple[list[list[Any]], list[list[str]]]:
    """Load the globular proteins of Qian and Sejnowski (1988).

    Parameters
    ----------
    split : {"train", "test"}
    window : odd int, default=1
        Above 1, a token is a tuple of so many residues around its own, with "-" past either end.

    Returns
    -------
    X : list of lists of residues, or of tuples of them
    y : list of lists of "h" (helix), "e" (sheet) or "_" (coil)
    """
    if checks.integer("window", window) % 2 == 0:
        raise ValueError(f"window must be odd, not {window}")
    path = fetch_split("protein/protein-secondary-structure.*", split)
    X: list[list[Any]] = []
    y: list[list[str]] = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        match line.partition("#")[0].split():
            case ["<>"]:
                X.append([])
                y.append([])
            case [residue, "h" | "e" | "_" as state] if X:
                X[-1].append(residue)
                y[-1].append(state)
            case [] | ["end" | "<end>"]:
                pass
            case _:
                raise ValueError(f"{path}, line {number}: expected a residue and its structure")
    if window > 1:
        padded = (["-"] * (window // 2) + residues + ["-"] * (window // 2) for residues in X)
        X = [[tuple(p[k : k + window]) for k in range(len(p) - window + 1)] for p in padded]
    return X, y


def load_addresses(split: str) -> tuple[list[list[str]], list[list[str]]]:
    """Load the US addresses of DataMade's usaddress project.

    Parameters
    ----------
    split : {"train", "test", "us50"}
        ``"us50"`` is a second test set, collected by Sunita Sarawagi, with coarser fields.

    Returns
    -------
    X : list of list of str
        The tokens of each address, with their punctuation.
    y : list of list of str
        Their fields, such as "StreetName" and "ZipCode".
    """
    path = fetch(f"addresses/{_ADDRESSES[checks.one_of('split', split, _ADDRESSES)]}.xml")
    try:
        addresses = ElementTree.fromstring(read_text(path))
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML: {error}") from None
    return (
        [[token.text or "" for token in address] for address in addresses],
        [[token.tag for token in address] for address in addresses],
    )
