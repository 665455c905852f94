"""Check a later table that is matched by position, by its columns' means and deviations.

Later data may drift, so a column that is unlike its training column is no error. It is one only if
it is also like another. Columns that were distributed alike in training cannot be told apart.
"""

import math
from collections.abc import Collection, Sequence

from margrave._core.spelling import ENOUGH_TO_DOUBT
from margrave.formats.tabular.sheet import Sheet
from margrave.formats.tabular.values import as_flag, as_number, is_number

Moments = list[float]  # a column's mean and standard deviation; empty for text, or too few values

_SAMPLE_ROWS = 2000
_ALIKE = 0.35  # the largest `_distance` of columns that are alike
_NEARER = 3  # times, that another column must be than a column's own
_MOST_COMPARED = 300  # columns; the time is quadratic, and no slip moves so many


def column_moments(sheet: Sheet, columns: Collection[int]) -> list[Moments]:
    """Return the moments of each of a table's columns, or none for those not in `columns`."""
    wanted = set(columns)
    return [_moments(sheet, k) if k in wanted else [] for k in range(len(sheet.columns))]


def find_moved(
    own: Sequence[Moments], trained: Sequence[Moments], n_rows: int
) -> tuple[int, int] | None:
    """Return an input that has changed places with others, and the one that it looks like."""
    odd = [k for k, pair in enumerate(zip(own, trained, strict=True)) if _differ(*pair, n_rows)]
    if not 1 < len(odd) <= _MOST_COMPARED:
        return None
    nearest = {k: min((_distance(own[k], trained[to]), to) for to in odd)[1] for k in odd}
    moved = {k: to for k, to in nearest.items() if _is_rather(own[k], trained[to], trained[k])}
    is_permuted = len(moved.keys() & moved.values()) > max(1, len(odd) / 2)
    return next(iter(moved.items())) if is_permuted else None


def are_labels(
    own: Sequence[Moments], inputs: Sequence[Moments], labels: Sequence[Moments], n_rows: int
) -> bool:
    """Tell whether columns are like the training labels, and some unlike the inputs there."""
    triples = list(zip(own, labels, inputs, strict=True))
    return all(_distance(column, label) <= _ALIKE for column, label, _ in triples) and any(
        _differ(column, usual, n_rows) and _is_rather(column, label, usual)
        for column, label, usual in triples
    )


def _moments(sheet: Sheet, column: int) -> Moments:
    import numpy as np

    if sheet.is_plain(column):
        values = sheet.numbers(column)[:: len(sheet.row_lines) // _SAMPLE_ROWS + 1]
    else:
        cells, mark = sheet.sample(column), sheet.decimal or "."
        numbers = {c: as_number(c, mark) if is_number(c) else as_flag(c) for c in set(cells)}
        values = np.array([numbers[cell] for cell in cells], float)  # None becomes NaN
    values = values[np.isfinite(values)]
    if len(values) < ENOUGH_TO_DOUBT:
        return []
    unit = float(np.abs(values).max()) or 1.0  # so that squares cannot overflow
    return [float((values / unit).mean()) * unit, float((values / unit).std()) * unit]


def _distance(a: Moments, b: Moments) -> float:
    """Return how far two columns' moments are apart, in units of their deviations."""
    if not (a and b):
        return math.inf
    gap, unit = math.dist(a, b), a[1] + b[1]
    return gap / unit if unit else math.inf if gap else 0.0


def _differ(a: Moments, b: Moments, n_rows: int) -> bool:
    """Tell whether a column varies, and differs by more than chance and a slight drift explain."""
    return bool(a and b and a[1]) and _distance(a, b) > 0.15 + 1.5 / math.sqrt(n_rows)


def _is_rather(own: Moments, other: Moments, usual: Moments) -> bool:
    return _distance(own, other) < min(_ALIKE, _distance(own, usual) / _NEARER)
