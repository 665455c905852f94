"""Why a token has its label, as data, as text and as HTML."""

import html
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from margrave._core import checks
from margrave._core.public import public
from margrave.formats.wording import count_of, printable

_HEADINGS = ("Amount", "Token", "Kind", "Feature", "Chosen", "Alternative")
_N_NUMERIC = 2  # the leading columns, aligned on the right
_TOP = 10


@public("margrave.results")
class Contribution(NamedTuple):
    """How much one term of the score favours the chosen labels over the alternative."""

    amount: float
    # Feature, intercept, start, end, transition, edge feature or rule. With order=2 also triple,
    # and with max_segment length, opening, closing and span.
    kind: str
    position: int | None  # of the token; for a pair of labels, the second; None for a rule
    feature: str | None = None  # or the rule
    value: float = 1.0  # of the feature
    chosen: Any = None  # a label, or a pair of them
    alternative: Any = None


class _Shown:
    """Prints as text, and shows as HTML in a notebook."""

    def to_text(self, top: int | None = _TOP) -> str:
        """Return a table, with escapes in place of control characters.

        Parameters
        ----------
        top : int or None, default=10
            How many of a token's contributions to list. One more row sums the rest.

        Returns
        -------
        str
        """
        return "\n\n".join(_as_text(*table) for table in self._tables(top))

    def to_html(self, top: int | None = _TOP) -> str:
        """Return the table of `to_text` as a fragment of HTML, with all text escaped.

        Parameters
        ----------
        top : int or None, default=10

        Returns
        -------
        str
        """
        return "\n".join(_as_html(*table) for table in self._tables(top))

    def _tables(self, top: int | None) -> list[tuple[str, list[list[str]]]]:
        """Return each table's title and rows, all printable."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


@public("margrave.results")
@dataclass(frozen=True, repr=False)
class Explanation(_Shown):
    """The chosen labels, set against the best legal output that differs at one token.

    Attributes
    ----------
    position : int
    token : str or None
        The token, if it is text.
    label, alternative : label
        The token's label in each output. ``alternative`` is None if no such output is legal.
    margin : float
        The difference in score, which is the sum of the contributions; infinite if there is none.
    changes : dict
        The alternative output's label at each position where it differs.
    contributions : list of named tuples
        (amount, kind, position, feature, value, chosen, alternative), largest in magnitude first.
    quality : "exact" or "heuristic"
    """

    position: int
    token: str | None
    label: Any
    alternative: Any
    margin: float
    changes: dict[int, Any]
    contributions: list[Contribution]
    quality: str

    def _tables(self, top: int | None) -> list[tuple[str, list[list[str]]]]:
        n = len(self.contributions) if top is None else checks.integer("top", top, least=0)
        rows = list(map(_row, self.contributions[:n]))
        if rest := [each.amount for each in self.contributions[n:]]:
            rows.append([f"{math.fsum(rest):+.4f}", "", count_of(len(rest), "other"), "", "", ""])
        return [(printable(self._title()), [list(map(printable, row)) for row in rows])]

    def _title(self) -> str:
        token = "" if self.token is None else f' "{self.token}"'
        title = f"Token {self.position}{token} is {self.label}"
        if self.alternative is None:
            title += "; the alternatives are ruled out"
        else:
            title += f" rather than {self.alternative}, by {self.margin:.4f}"
        if len(self.changes) > 1:
            title += f"; {count_of(len(self.changes) - 1, 'other token')} would change too"
        return title if self.quality == "exact" else f"{title} (not proven)"


@public("margrave.results")
class Explanations(_Shown, list[Explanation]):
    """A list with an `Explanation` for each token."""

    def _tables(self, top: int | None) -> list[tuple[str, list[list[str]]]]:
        return [table for each in self for table in each._tables(top)]


def _row(each: Contribution) -> list[str]:
    feature = each.feature if each.value == 1 else f"{each.feature} × {each.value:.4g}"
    cells = each.position, each.kind, feature, each.chosen, each.alternative
    return [f"{each.amount:+.4f}", *map(_cell, cells)]


def _cell(value: Any) -> str:
    if isinstance(value, tuple):
        return " → ".join(map(str, value))
    return "" if value is None else str(value)


def _as_text(title: str, rows: list[list[str]]) -> str:
    from rich.cells import cell_len

    table = [_HEADINGS, *rows] if rows else []
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]

    def pad(column: int, cell: str) -> str:
        room = " " * (widths[column] - cell_len(cell))
        return room + cell if column < _N_NUMERIC else cell + room

    lines = ("  ".join(pad(*cell) for cell in enumerate(row)).rstrip(" ") for row in table)
    return "\n".join([title, *lines])


def _as_html(title: str, rows: list[list[str]]) -> str:
    def line(tag: str, row: Any) -> str:
        cells = (
            f'<{tag} style="text-align: {"right" if k < _N_NUMERIC else "left"}">'
            f"{html.escape(cell)}</{tag}>"
            for k, cell in enumerate(row)
        )
        return f"<tr>{''.join(cells)}</tr>"

    body = "\n".join([line("th", _HEADINGS), *(line("td", row) for row in rows)])
    table = f"\n<table>\n{body}\n</table>" if rows else ""
    # Without these classes, a notebook would set the text between two dollar signs as TeX.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(title)}</p>{table}</div>'
