"""Match a table's columns, by name, to those that a model was trained on.

A table with names is a data frame, or a matrix from one of our readers.
"""

import numbers
from typing import Any

import numpy as np

from margrave._core.spelling import match

Name = str | int | float


def is_from_reader(table: Any) -> bool:
    return bool(getattr(table, "feature_names", None))


def names_of(table: Any, what: str) -> list[Name]:
    """Return the names of a table's columns, if it has any: all strings, or all numbers."""
    if is_from_reader(table):
        return list(table.feature_names)
    given = list(getattr(table, "columns", ()))
    if len({isinstance(name, str) for name in given}) > 1:
        raise TypeError(
            f"only some of {what}'s column names are strings: use its columns.astype(str)"
        )
    if len(set(given)) < len(given):
        raise ValueError(f"{what} has two columns named {max(given, key=given.count)!r}")
    if all(isinstance(name, numbers.Real) for name in given):
        return [np.asarray(name).item() for name in given]
    return [str.__str__(name) if isinstance(name, str) else str(name) for name in given]


def are_text(names: list[Name]) -> bool:
    return bool(names) and isinstance(names[0], str)


def checked_column_names(names: Any, count: int | None) -> list[Name]:
    """Return the names that a model's file gives to so many columns."""
    is_list = isinstance(names, list) and all(isinstance(name, Name) for name in names)
    if not is_list or (names and len(names) != count):
        raise ValueError("its feature names do not fit its features")
    return list(names)


def by_name(table: Any, names: list[Name], what: str, keeps_new: bool = False) -> Any:
    """Return the table's columns of these names, in their order, and perhaps its others after them.

    Where either side has no names, the table stays as it is, and columns go by position.
    """
    own = names_of(table, what)
    if not (own and names) or own == names:
        return table
    if is_from_reader(table):
        wanted = list(dict.fromkeys([*names, *own])) if keeps_new else names
        return table.aligned_to(wanted) if are_text(names) else table
    if set(own) != set(names) and (_are_positions(own) or _are_positions(names)):
        return table
    places = match(names, own)
    taken = set(own) & set(names)
    lost = [x for x in names if x not in taken and (places[x] < 0 or own[places[x]] in taken)]
    new = sorted(set(range(len(own))) - set(places.values()))
    if lost and are_text(own) != are_text(names):
        return table
    if lost:  # in scikit-learn's words
        raise ValueError(
            f"The feature names should match those that were passed during fit: {what} "
            + f"adds {[own[k] for k in new]!r:.200}; {what} " * bool(new)
            + f"lacks {lost!r:.200}"
        )
    columns = list(table.columns)
    return table[[columns[k] for k in [*map(places.__getitem__, names), *new * keeps_new]]]


def _are_positions(names: list[Name]) -> bool:
    """Say whether these are the names that pandas gives to columns which have none."""
    return names == list(range(len(names)))
