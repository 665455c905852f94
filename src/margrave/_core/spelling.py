"""Match later values, such as labels and categories, to those that a model was trained on."""

import numbers
import re
import unicodedata
from collections.abc import Collection, Iterable
from enum import Enum
from typing import Any

_WHOLE = re.compile(r"([-+]?[0-9]{1,18})(?:\.0*)?")
_SHOWN = 8  # values of each set, in an error
ENOUGH_TO_DOUBT = 10  # fewer values than this may all be new by chance


def loosely(value: Any) -> str:
    """Spell a value without its type, its case, its spare spaces and its Unicode form."""
    value = value.value if isinstance(value, Enum) else value
    if isinstance(value, numbers.Real) and not isinstance(value, bool | numbers.Integral):
        value = int(float(value)) if float(value).is_integer() else value
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    return str(int(whole[1])) if (whole := _WHOLE.fullmatch(text)) else text


def match(values: Iterable[Any], known: Iterable[Any]) -> dict[Any, int]:
    """Give each distinct value its index among the known ones, or -1.

    A value that is not there stands for the one that it is `loosely` equal to, if only one is.
    """
    exact = {value: index for index, value in enumerate(known)}
    found = {value: exact.get(value, -1) for value in set(values)}
    if new := [value for value, index in found.items() if index < 0 and value is not None]:
        loose: dict[str, int] = {}
        for value, index in exact.items():
            key = loosely(value)
            loose[key] = -1 if key in loose else index
        found |= {value: loose.get(loosely(value), -1) for value in new}
    return found


def none_known(place: str, values: Collection[Any], known: Collection[Any]) -> ValueError:
    """Return the error for a column, or for labels, of which a model knows no value."""
    return ValueError(
        f"the model knows none of the values in {place}: they are {_some(set(values))}, but it "
        f"was trained on {_some(known)}"
    )


def _some(values: Collection[Any]) -> str:
    shown = ", ".join(f"{value!r:.40}" for value in sorted(values, key=str)[:_SHOWN])
    return shown + f" and {len(values) - _SHOWN:,} more" * (len(values) > _SHOWN)
