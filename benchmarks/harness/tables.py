"""A section's result, and the rows that set a figure beside a peer's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Row = Sequence[str]

SECONDS, MEGABYTES, PERCENT, TIMES = "{:.3g} s", "{:,.1f} MB", "{:.2%}", "{:.2f}×"


@dataclass
class Table:
    header: Row
    rows: Sequence[Row]
    figure: Any = None  # a Matplotlib figure to show under the table

    def __str__(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def comparison(peer: str, rows: Sequence[Row]) -> Table:
    """Return a table of `cost` and `value` rows."""
    return Table(("Measure", "Margrave", peer, "Ratio"), rows)


def cost(measure: str, unit: str, ours: float, theirs: float) -> Row:
    """Compare times or sizes. The ratio is theirs over ours."""
    return measure, unit.format(ours), unit.format(theirs), TIMES.format(theirs / ours)


def value(measure: str, unit: str, ours: float, theirs: float | None = None) -> Row:
    """Report a figure, such as an accuracy, for which a ratio means nothing."""
    return measure, unit.format(ours), "" if theirs is None else unit.format(theirs), ""


def percent(share: float | None) -> str:
    return "none" if share is None else PERCENT.format(share)
