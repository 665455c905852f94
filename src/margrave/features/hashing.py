"""Hash strings and arrays of hashes. Saved models depend on both functions."""

import zlib
from collections.abc import Iterable
from typing import Any

import numpy as np


def mixed(*hashes: Any) -> Any:
    """Hash arrays of hashes together, in order."""
    result: Any = np.zeros(1, np.uint64)
    for values in hashes:
        result = (result + values) * np.uint64(0x9E3779B97F4A7C15)
        result ^= result >> np.uint64(29)
    return result


def hash_text(strings: Iterable[str | None]) -> Any:
    return np.array([zlib.crc32((text or "").encode()) for text in strings], np.uint64)
