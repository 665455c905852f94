"""Feature templates: CRF++'s syntax, and the built-in word features."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from margrave.features.encoder import EDGES, TOKENS

FARTHEST_ROW = 100


class Macro(NamedTuple):
    row: int  # relative to the token
    column: int
    view: str = "text"


class Template(NamedTuple):
    """An attribute is the literal pieces with the macros' values between them."""

    table: int  # TOKENS or EDGES
    pieces: tuple[str, ...]
    macros: tuple[Macro, ...]

    def spell(self, values: list[str]) -> str:
        return "".join(a + b for a, b in zip(self.pieces, [*values, ""], strict=True))


_MACRO = re.compile(r"%x\[\s*([-+]?\d{1,9})\s*,\s*(\d{1,9})\s*\]")
_BROKEN_MACRO = re.compile(r"%[a-zA-Z]\s*[\[(]|%x")


@dataclass(frozen=True)
class Templates:
    """Feature templates in CRF++ syntax, for ``SequenceTagger(features=...)``.

    Parameters
    ----------
    text : str
        A template a line. One that starts with ``U`` scores labels, and one that starts with ``B``
        scores label pairs. ``%x[row,column]`` reads the token ``row`` places away. A line that
        starts with ``#`` is a comment.

    Examples
    --------
    >>> templates = Templates("U00:%x[0,0]\\nU01:%x[-1,0]/%x[0,0]\\nB")
    """

    text: str

    def __post_init__(self) -> None:
        parse_templates(self.text)


def parse_templates(text: str) -> list[Template]:
    if not isinstance(text, str):
        raise TypeError(f"Templates takes the templates' text, not a {type(text).__name__}")
    templates = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), 1):
        line = line.strip()
        if line and not line.startswith("#"):
            try:
                templates.append(_parse_line(line))
            except ValueError as error:
                raise ValueError(f"template line {number}, {line!r:.60}: {error}") from None
    if not any(template.macros for template in templates):
        raise ValueError(f"no template reads the input with %x[row,column] in {text!r:.60}")
    return templates


def _parse_line(line: str) -> Template:
    if line[0] not in "UB":
        raise ValueError("a template starts with U or B")
    split = _MACRO.split(line)
    pieces = tuple(split[::3])
    if any(map(_BROKEN_MACRO.search, pieces)):
        raise ValueError("a macro is written %x[row,column], with a column from 0")
    macros = tuple(map(Macro, map(int, split[1::3]), map(int, split[2::3])))
    if any(abs(macro.row) > FARTHEST_ROW for macro in macros):
        raise ValueError(f"a row may be at most {FARTHEST_ROW} tokens away")
    return Template(TOKENS if line[0] == "U" else EDGES, pieces, macros)


def word_templates(n_columns: int) -> list[Template]:
    """Return the built-in features, for a word in column 0 and tags in any further columns."""
    groups = [[Macro(0, 0, view)] for view in ("text", "shape")]
    groups += [[Macro(0, 0, f"prefix{n}")] for n in (1, 2, 3, 4)]
    groups += [[Macro(0, 0, f"suffix{n}")] for n in (1, 2, 3, 4, 5)]
    groups += [[Macro(row, 0, "suffix3")] for row in (-1, 1)]
    groups += _ngrams(0, "lower", n=1, reach=2) + _ngrams(0, "lower", n=2, reach=1)
    groups += _ngrams(0, "case", n=1, reach=1) + _ngrams(0, "case", n=3, reach=1)
    for column in range(1, n_columns):
        for n in 1, 2, 3:
            groups += _ngrams(column, "text", n, reach=2)
    return [Template(EDGES, ("B",), ()), *map(_named, groups)]


def _ngrams(column: int, view: str, n: int, reach: int) -> list[list[Macro]]:
    firsts = range(-reach, reach - n + 2)
    return [[Macro(first + k, column, view) for k in range(n)] for first in firsts]


def _named(macros: list[Macro]) -> Template:
    name = "|".join(
        f"{f'column{column}' if column else view}[{row}]" for row, column, view in macros
    )
    return Template(TOKENS, (f"{name}=", *["|"] * (len(macros) - 1), ""), tuple(macros))
