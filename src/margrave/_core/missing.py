"""The ways in which users say that a value, or a label, is not known."""

import numbers
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

IGNORE_INDEX = -100  # as PyTorch and Hugging Face's data sets mark a token without a label


def masked_type() -> Any:
    """Return `numpy.ma.MaskedArray`; or, until its slow import has been made, no types at all."""
    return getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())


def has_mask(value: Any) -> bool:
    return isinstance(value, masked_type())


def is_masked(value: Any) -> bool:
    """Say whether a value is one masked entry."""
    return has_mask(value) and value is np.ma.masked


def is_missing(value: Any) -> bool:
    """Say whether a value is None, NaN, masked, or pandas's NA or NaT."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    pandas = sys.modules.get("pandas")  # whoever has its values has imported it
    marks = None, getattr(pandas, "NA", None), getattr(pandas, "NaT", None)
    return any(value is mark for mark in marks) or is_masked(value)


def mark_unknown(labels: list[Any], classes: Iterable[Any] = ()) -> list[Any]:
    """Return labels with None for each unknown one. ``classes`` are those of a trained model."""
    try:
        distinct = set(labels)
    except TypeError:  # a masked value has no hash, nor has a bad label, which callers report
        labels = [None if is_masked(label) else label for label in labels]
        if not all(isinstance(label, str | numbers.Number | None) for label in labels):
            return [None if is_missing(label) else label for label in labels]
        distinct = set(labels)
    unknown = set(filter(is_missing, distinct))
    if IGNORE_INDEX in distinct and _is_mark({*classes, *distinct - unknown - {IGNORE_INDEX}}):
        unknown.add(IGNORE_INDEX)
    if unknown <= {None}:
        return labels
    return [None if label in unknown else label for label in labels]


def _is_mark(others: set[Any]) -> bool:
    """On a scale such as -100, -50, 0, or as the opposite of a lone 100, -100 is a real label."""
    is_scale = any(isinstance(label, numbers.Real) and label <= -10 for label in others)
    return not is_scale and (100 not in others or 99 in others)
