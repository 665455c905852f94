"""Find the columns that only tell rows apart, which a classifier must not learn from."""

import numbers
from typing import Any

from numpy.typing import NDArray

from margrave._core.identifiers import ID_NAME
from margrave._core.spelling import ENOUGH_TO_DOUBT
from margrave._core.warnings import warn
from margrave._models.network.columns import Columns
from margrave._models.network.variables import Variable
from margrave._models.values import MOST_LEVELS


def identifiers(columns: Columns, kept: set[Any]) -> dict[Any, Variable]:
    """Return a variable that ignores its values for each column that only tells the rows apart."""
    inputs = {name: column for name, column in columns.items() if name not in kept}
    found = [name for name in inputs if _is_index(name, inputs[name]) or _are_names(inputs[name])]
    if len(found) == len(inputs):  # then they are all there is to learn from
        return {}
    if 0 in inputs and len(inputs) > len(found) + 1 and _counts_rows(inputs[0]):
        raise ValueError(
            "X has no names to say whether column 0, which counts up, only numbers the rows. If "
            "it does, pass X[:, 1:]; if it is an input, name the columns in a data frame or a dict"
        )
    for name in found:
        if _are_names(inputs[name]):
            warn(
                f"column {name!r} was left out, as its values hardly repeat; in Python, "
                "states can keep it"
            )
    return {name: Variable.binned(name, []) for name in found}


def _is_index(name: Any, column: NDArray[Any]) -> bool:
    return (name == "" or bool(ID_NAME.fullmatch(str(name)))) and _never_repeats(column)


def _counts_rows(column: NDArray[Any]) -> bool:
    return (
        _never_repeats(column) and min(column) in (0, 1) and max(column) - min(column) < len(column)
    )


def _never_repeats(column: NDArray[Any]) -> bool:
    """Tell whether a column holds whole numbers, each once."""
    if len(column) < ENOUGH_TO_DOUBT or not _is_whole(column[:1].tolist()[0]):
        return False
    distinct = set(column.tolist())
    return len(distinct) == len(column) and all(map(_is_whole, distinct))


def _is_whole(value: Any) -> bool:
    return isinstance(value, numbers.Real) and value % 1 == 0


def _are_names(column: NDArray[Any]) -> bool:
    if column.dtype.kind not in "OUT":
        return False
    words = {value for value in column.tolist() if isinstance(value, str)}
    return len(words) > max(MOST_LEVELS, len(column) / 2)
