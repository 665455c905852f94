"""Feature templates: CRF++'s syntax, Wapiti's, and the built-in word features."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from margrave._core.public import public
from margrave.features.encoder import EDGES, TOKENS
from margrave.features.extractors.base import Extractor
from margrave.features.text.views import view_named
from margrave.formats import limits

FARTHEST_ROW = 100


class Macro(NamedTuple):
    row: int  # relative to the token
    column: int
    view: str = "text"
    position: int | None = None  # in place of a row: from 1, or from -1 at the sequence's end


class Template(NamedTuple):
    """An attribute is the literal pieces with the macros' values between them."""

    table: int  # TOKENS or EDGES
    pieces: tuple[str, ...]
    macros: tuple[Macro, ...]

    def spell(self, values: list[str]) -> str:
        return "".join(a + b for a, b in zip(self.pieces, [*values, ""], strict=True))


_MACRO = re.compile(r"%x\[\s*([-+]?\d{1,9})\s*,\s*(\d{1,9})\s*\]")
_BROKEN_MACRO = re.compile(r"%[a-zA-Z]\s*[\[(]|%x")
_COMMAND = re.compile(
    r"%(?P<name>[xXtTmM])\[\s*(?P<at>@?)\s*+(?P<row>[-+]?\d{1,9})\s*,\s*(?P<column>\d{1,9})\s*"
    r'(?:,\s*"(?P<regex>(?:[^"\\]|\\.)*+)"\s*)?\]'
)
_ONLY_IN_WAPITI = re.compile(r"^[ub*]|%[XtTmM]\[|%x\[\s*@")
_TABLES = {"U": [TOKENS], "B": [EDGES], "*": [TOKENS, EDGES]}


@public("margrave")
@dataclass(frozen=True)
class Templates(Extractor):
    """Feature templates in CRF++'s or Wapiti's syntax, for ``SequenceTagger(features=...)``.

    Parameters
    ----------
    text : str
        A template a line. One that starts with ``U`` scores labels, and one that starts with ``B``
        scores label pairs. ``%x[row,column]`` reads the token ``row`` places away. A line that
        starts with ``#`` is a comment. A text with anything that only Wapiti has (``u``, ``b`` or
        ``*`` lines, ``%X``, ``%t``, ``%m``, ``@``) is read as Wapiti's patterns.

    Examples
    --------
    >>> templates = Templates("U00:%x[0,0]\\nU01:%x[-1,0]/%x[0,0]\\nB")
    """

    text: str

    def __post_init__(self) -> None:
        parse_templates(self.text)


def parse_templates(text: str) -> list[Template]:
    from margrave.formats.text import normalise  # a saved model has its templates parsed

    if not isinstance(text, str):
        raise TypeError(f"Templates takes the templates' text, not a {type(text).__name__}")
    numbered = enumerate(map(str.strip, normalise(text).split("\n")), 1)
    lines = {number: line for number, line in numbered if line and not line.startswith("#")}
    limits.TEMPLATES.check(len(lines))
    is_wapiti = any(map(_ONLY_IN_WAPITI.search, lines.values()))
    templates = []
    for number, line in lines.items():
        try:
            limits.TEMPLATE_LENGTH.check(len(line))
            templates += _parse_wapiti(line) if is_wapiti else _parse_crfpp(line)
        except ValueError as error:
            raise ValueError(f"template line {number}, {line!r:.60}: {error}") from None
    if not any(template.macros for template in templates):
        raise ValueError(f"no template reads the input with %x[row,column] in {text!r:.60}")
    return templates


def _parse_crfpp(line: str) -> list[Template]:
    split = _MACRO.split(line)
    pieces = tuple(split[::3])
    if any(map(_BROKEN_MACRO.search, pieces)):
        raise ValueError("a macro is written %x[row,column], with a column from 0")
    return _templates(pieces, tuple(map(Macro, map(int, split[1::3]), map(int, split[2::3]))))


def _parse_wapiti(line: str) -> list[Template]:
    rest, pieces, macros = line[0].lower() + line[1:], [], []
    while (start := re.search("[%#]", rest)) and start[0] == "%":
        found = _COMMAND.match(rest, start.start())
        if not found or (found["regex"] is None) != (found["name"] in "xX"):
            raise ValueError(
                'a macro is written %x[row,column], %t[row,column,"regex"] or '
                '%m[row,column,"regex"], with a column from 0'
            )
        view = f"%{found['name']}{found['regex'] or ''}"
        view_named(view)  # checks the expression
        row, column = int(found["row"]), int(found["column"])
        macros.append(Macro(0, column, view, row) if found["at"] else Macro(row, column, view))
        pieces.append(rest[: found.start()])
        rest = rest[found.end() :]
    last, _, comment = rest.partition("#")
    if last == last.rstrip() and _COMMAND.search(comment):
        raise ValueError("in Wapiti's syntax # starts a comment; put a space before it, or drop it")
    return _templates((*pieces, last.rstrip()), tuple(macros))


def _templates(pieces: tuple[str, ...], macros: tuple[Macro, ...]) -> list[Template]:
    tables = _TABLES.get(pieces[0][:1].upper())
    if tables is None:
        raise ValueError("a template starts with U, B or *")
    limits.TEMPLATE_MACROS.check(len(macros))
    if any(abs(macro.row) > FARTHEST_ROW for macro in macros):
        raise ValueError(f"a row may be at most {FARTHEST_ROW} tokens away")
    return [Template(table, pieces, macros) for table in tables]


def word_templates(n_columns: int, titles: Sequence[str] = ()) -> list[Template]:
    """Return the built-in features, for a word in column 0 and tags in any further columns.

    Their names use the columns' `titles`, if any are given.
    """
    groups = [[Macro(0, 0, view)] for view in ("text", "shape")]
    groups += [[Macro(0, 0, f"prefix{n}")] for n in (1, 2, 3, 4)]
    groups += [[Macro(0, 0, f"suffix{n}")] for n in (1, 2, 3, 4, 5)]
    groups += [[Macro(row, 0, "suffix3")] for row in (-1, 1)]
    groups += _ngrams(0, "lower", n=1, reach=2) + _ngrams(0, "lower", n=2, reach=1)
    groups += _ngrams(0, "case", n=1, reach=1) + _ngrams(0, "case", n=3, reach=1)
    for column in range(1, n_columns):
        for n in 1, 2, 3:
            groups += _ngrams(column, "text", n, reach=2)
    return [Template(EDGES, ("B",), ()), *(_named(macros, titles) for macros in groups)]


def _ngrams(column: int, view: str, n: int, reach: int) -> list[list[Macro]]:
    firsts = range(-reach, reach - n + 2)
    return [[Macro(first + k, column, view) for k in range(n)] for first in firsts]


def _named(macros: list[Macro], titles: Sequence[str]) -> Template:
    def subject(macro: Macro) -> str:
        if not titles:
            return f"column{macro.column}" if macro.column else macro.view
        return titles[macro.column] + f".{macro.view}" * (macro.view != "text")

    read = [f"{subject(macro)}[{macro.row}]" for macro in macros]
    return Template(TOKENS, ("|".join(read) + "=", *["|"] * (len(macros) - 1), ""), tuple(macros))


def with_titles(names: list[str], titles: Sequence[str]) -> list[str]:
    """Respell the names of built-in features by the titles of their columns."""
    pairs = zip(word_templates(len(titles)), word_templates(len(titles), titles), strict=True)
    starts = {plain.pieces[0]: titled.pieces[0] for plain, titled in pairs}
    parts = (name.partition("=") for name in names)
    return [starts.get(start + mark, start + mark) + rest for start, mark, rest in parts]
