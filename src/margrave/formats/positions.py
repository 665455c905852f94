"""Find columns: those that a user chooses, and a training file's in a later table."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence, Sized
from typing import Any, TypeAlias

from margrave._core.spelling import match
from margrave.formats.pieces import require_examples

Column: TypeAlias = int | str


def find_column(file: str, column: Column, width: int, names: Sequence[str]) -> int:
    """Return the position of a column given by name, in any case, or by number from either end."""
    if isinstance(column, str):
        found = [i for i, name in enumerate(names) if name == column]
        found = found or [i for i, name in enumerate(names) if name.casefold() == column.casefold()]
        if len(found) > 1:
            raise ValueError(f"{file} has {len(found)} columns named {column!r}")
        if found:
            return found[0]
    elif -width <= column < width:
        return column % width
    named = f" or named {', '.join(names)}" if names else ""
    raise ValueError(
        f"{file} has no column {column!r}: its columns are numbered 0 to {width - 1}{named}"
    )


def choose_inputs(
    file: str,
    index: Callable[[Column], int],
    label: int,
    columns: Sequence[Column] | None,
    default: list[int],
) -> list[int]:
    """Return the positions of the input columns, given the user's choice or None."""
    if isinstance(columns, str):
        columns = [columns]
    inputs = default if columns is None else list(map(index, columns))
    if not inputs:
        raise ValueError(f"{file}: at least one input column is needed")
    if label in inputs:
        raise ValueError(f"{file}: column {label} cannot be both the label and an input")
    return inputs


def match_names(wanted: Sequence[Any], own: Sequence[Any]) -> list[int]:
    """Return the position of each wanted column among a table's own, or -1 if it has no single one.

    A name that is not there stands for the one that is `loosely` equal, unless that is taken.
    """
    if list(wanted) == list(own):
        return list(range(len(own)))
    places, counts = match(wanted, own), Counter(own)
    repeats, claims = Counter(wanted), Counter(places[name] for name in wanted)

    def is_single(name: Any, k: int) -> bool:
        is_exact = repeats[name] == counts[name] == 1
        return is_exact or (k >= 0 and claims[k] == counts[own[k]] == 1)

    return [places[name] if is_single(name, places[name]) else -1 for name in wanted]


def match_positions(
    inputs: list[int], labels: Sequence[int], full_width: int, width: int
) -> list[int] | None:
    """Return where a training file's inputs are in a later file, if its width shows that.

    The later file may lack the labels, or all but the inputs.
    """
    if width == full_width:
        return inputs
    if width == full_width - len(labels):
        return [column - sum(label < column for label in labels) for column in inputs]
    return list(map(sorted(inputs).index, inputs)) if width == len(inputs) else None


def commonest(widths: Iterable[int]) -> tuple[int, float]:
    """Return the commonest of the rows' widths (the larger on a tie) and its share of them."""
    counts = Counter(widths)
    width = max(counts, key=lambda n: (counts[n], n), default=0)
    return width, counts[width] / max(counts.total(), 1)


def require_rows(file: str, rows: Sized) -> None:
    require_examples(file, rows, "rows")
