"""A section's result, and the rows that compare a figure with a peer's and with a target."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Row = Sequence[str]
Target = tuple[str, float]  # such as ("≥", 8)

SECONDS, MEGABYTES, PERCENT, TIMES = "{:.3g} s", "{:,.1f} MB", "{:.2%}", "{:.2f}×"
_HOLDS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt}


@dataclass
class Table:
    header: Row
    rows: Sequence[Row]
    packages: Sequence[str] = ()  # peers whose versions are reported
    figure: Any = None  # a Matplotlib figure to show under the table

    def markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        cells = ([cell.replace("|", r"\|") for cell in row] for row in rows)
        return "\n".join(f"| {' | '.join(row)} |" for row in cells)


def comparison(peer: str, rows: Sequence[Row]) -> Table:
    """Return a table of `cost`, `value` and `fact` rows; `peer` is a package's name."""
    return Table(("Measure", "Margrave", peer, "Ratio", "Target", "Met"), rows, [peer])


def cost(measure: str, unit: str, ours: float, theirs: float, floor: float | None = None) -> Row:
    """Compare times or sizes. The ratio is theirs over ours, and should be at least `floor`."""
    ratio, target = theirs / ours, None if floor is None else ("≥", floor)
    figures = unit.format(ours), unit.format(theirs), TIMES.format(ratio)
    return measure, *figures, *_judge(ratio, target, "ratio {} {:g}×".format)


def value(
    measure: str, unit: str, ours: float, theirs: float | None = None, target: Target | None = None
) -> Row:
    """Report a figure whose target, if any, does not depend on the peer."""
    figures = unit.format(ours), "" if theirs is None else unit.format(theirs), ""
    return measure, *figures, *_judge(ours, target, f"{{}} {unit}".format)


def fact(measure: str, ours: bool, wanted: bool) -> Row:
    answers = "no", "yes"
    return measure, answers[ours], "", "", answers[wanted], _verdict(ours == wanted)


def _judge(
    figure: float, target: Target | None, spell: Callable[[str, float], str]
) -> tuple[str, str]:
    if target is None:
        return "", ""
    sign, bound = target
    return spell(sign, bound), _verdict(_HOLDS[sign](figure, bound))


def _verdict(met: bool) -> str:
    return "yes" if met else "**no**"
