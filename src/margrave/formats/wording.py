"""Wording that messages, tables and plots share."""

import re

ONE_TOKEN_A_LINE = "a file has one token a line, and a blank line between sentences"

# Control characters, line separators, marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# What a spreadsheet would compute, after any apostrophes of our guard. Labels such as "=", "-",
# "@SUBJ", "-LRB-", "+ve" and "+1" cannot run, and stay equal to the true labels beside them.
_FORMULA = re.compile(
    r"'*\s*(=.|[-+@].*[(|!]|[-+]+([0-9.]+[-+*/^&]\w|\$?[A-Z]{1,3}\$?[0-9]))", re.DOTALL
)


def inert(cell: str) -> str:
    """Return a cell for a CSV or TSV file, with the apostrophe that keeps a formula as text."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    """Return what `inert` was given."""
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def count_of(count: int, noun: str) -> str:
    """Return "1 column", "3 columns" or "1,200 passes"."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def printable(text: str, keep: str = "") -> str:
    """Return `text` with escapes for what a terminal would act on, except those in `keep`."""
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)
