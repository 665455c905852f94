"""Match a table's columns, by name, to those that a model was trained on.

A table with names is a data frame, or a matrix from one of our readers.
"""

from collections import Counter
from typing import Any

import numpy as np

from margrave._core.enums import plain
from margrave.formats.positions import match_names

Name = str | int | float


def is_from_reader(table: Any) -> bool:
    return isinstance(names := getattr(table, "feature_names", None), list) and bool(names)


def names_of(table: Any, what: str) -> list[Name]:
    """Return the names of a table's columns, if it has any."""
    if is_from_reader(table):
        return list(table.feature_names)
    columns: Any = getattr(table, "columns", ())
    names: list[Name] = columns.tolist() if hasattr(columns, "tolist") else list(columns)
    if not {str}.issuperset(map(type, names)):
        names = list(map(_as_name, names))
    if len(set(names)) < len(names):
        raise ValueError(f"{what} has two columns named {Counter(names).most_common(1)[0][0]!r}")
    return names


def _as_name(given: Any) -> Name:
    name = given.item() if isinstance(given, np.number) else plain(given)
    return name if type(name) in (int, float) else str(name)


def are_text(names: list[Name]) -> bool:
    return bool(names) and all(isinstance(name, str) for name in names)


def checked_column_names(names: Any, count: int | None = None) -> list[Name]:
    """Return the names that a model's file gives to so many columns."""
    is_list = isinstance(names, list) and all(isinstance(name, Name) for name in names)
    if not is_list or (names and count not in (None, len(names))):
        raise ValueError("its feature names do not fit its features")
    return list(names)


def by_name(
    table: Any, names: list[Name], what: str, keeps_new: bool = False, kind: str = "feature"
) -> Any:
    """Return the table's columns of these names, in their order, and perhaps its others after them.

    Where either side has no names, the table stays as it is, and columns go by position.
    """
    own = names_of(table, what)
    if not (own and names) or own == names:
        return table
    if is_from_reader(table):
        wanted = list(dict.fromkeys([*names, *own])) if keeps_new else names
        return table.aligned_to(wanted) if are_text(names) else table
    if _are_positions(own) and _are_positions(names):
        return table
    places = match_names(names, own)
    lost = [name for name, k in zip(names, places, strict=True) if k < 0]
    new = sorted(set(range(len(own))) - set(places))
    if not lost:
        columns = list(table.columns)
        return table[[columns[k] for k in [*places, *new * keeps_new]]]
    is_unrelated = len(lost) == len(names) and are_text(own) != are_text(names)
    if is_unrelated or _are_positions(own) or _are_positions(names):
        return table
    raise ValueError(  # in scikit-learn's words
        f"The {kind} names should match those that were passed during fit: {what} "
        + f"adds {[own[k] for k in new]!r:.200}; {what} " * bool(new)
        + f"lacks {lost!r:.200}"
    )


def _are_positions(names: list[Name]) -> bool:
    """Say whether these are the names that pandas gives to columns which have none."""
    return names == list(range(len(names)))
