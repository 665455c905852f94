"""Protein secondary structure. Credits and terms are in docs/datasets.md."""

from typing import Any

from margrave._core import checks
from margrave.datasets.fetch import fetch_split
from margrave.formats.text import read_text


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
