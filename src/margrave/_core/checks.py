"""Check users' parameters."""

import math
import numbers
from collections.abc import Collection, Hashable
from typing import Any


def positive(name: str, value: Any, *, or_zero: bool = False) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and (value > 0 or (or_zero and value == 0))):
        least = "0 or more" if or_zero else "above 0"
        raise ValueError(f"{name} must be a finite number {least}, not {value!r}")
    return float(value)


def integer(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    is_integer = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not (is_integer and least <= value <= most):
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer {bounds}, not {value!r}")
    return int(value)


def one_of(name: str, value: Any, choices: Collection[Any]) -> Any:
    if not isinstance(value, Hashable) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    return bool(one_of(name, value, (True, False)))


def indices(name: str, values: Any, size: Any, least: int = 0) -> Any:
    """Return a one-dimensional array of integers from ``least`` up to, and without, ``size``."""
    if values.ndim != 1 or values.dtype.kind not in "iu":
        raise ValueError(f"{name} must be a list of integers")
    if ((values < least) | (values >= size)).any():
        raise ValueError(f"{name} hold a number that is out of range")
    return values
