"""The helper of ``sklearn_crfsuite.utils``."""

from collections.abc import Iterable
from typing import Any

__all__ = ["flatten"]


def flatten(y: Iterable[Iterable[Any]]) -> list[Any]:
    """Return the items of all sequences in one list.

    Parameters
    ----------
    y : iterable of sequences
    """
    return [item for sequence in y for item in sequence]


def __dir__() -> list[str]:
    return __all__
