"""Tell what the lines of a column file are.

The format has no standard, so the separator, the number of columns and whether a line that
begins with ``#`` is a token or a comment are all judged from the rest of the file.
"""

import re
from array import array
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import chain, compress, count, islice, pairwise, repeat

from margrave._core.warnings import warn
from margrave.formats import limits
from margrave.formats.faults import Faults
from margrave.formats.memory import require_memory
from margrave.formats.pieces import at_line, held, is_first, is_new
from margrave.formats.positions import commonest
from margrave.formats.tokens import evidence
from margrave.formats.tokens.headers import is_header
from margrave.formats.tokens.parsed_file import split_columns
from margrave.formats.tokens.tags import SPAN_TAG
from margrave.formats.wording import ONE_TOKEN_A_LINE, count_of

DOCUMENT_START = "-DOCSTART-"

_ELEMENT = re.compile(r"</?(doc|text|p|s|sentence)(\s[^<>]*)?/?>")  # as in vertical files
_PADDED_TAB = re.compile(r"(?<! ) *\t[ \t]*")
_BLANKS = re.compile(r"[ \t]+")
_COMMENT_MARK = re.compile(r"#+([ \t]|$)")  # unlike a hashtag
_SAMPLE_ROWS = 2000
_TITLES, _ROWS_UNDER_HEADER = 5, 20


def _is_element(row: str) -> bool:
    return row[:1] == "<" and _ELEMENT.fullmatch(row.strip()) is not None


def _sample(rows: list[str]) -> list[str]:
    """Return rows from all over the file that cannot be comments, if it has any."""
    for spread in (rows[:: len(rows) // _SAMPLE_ROWS + 1], rows):
        if plain := [row for row in spread if row and row[0] != "#" and not _is_element(row)]:
            return plain
    return [row for row in rows if row and not _COMMENT_MARK.match(row)]


def _usual_width(rows: list[str]) -> tuple[int, float]:
    """Return the commonest number of cells (the larger on a tie) and its share of the rows."""
    n_tabs, share = commonest(map(str.count, rows, repeat("\t")))
    return n_tabs + 1, share


def _width(rows: list[str], separator: str) -> int:
    """Return the number of columns. Between spaces, a tag such as "B-First Name" is one."""
    sample = _sample(rows)
    usual, _ = _usual_width(sample)
    cells = [row.split("\t") for row in sample] if separator == " " else []
    if ends := [len(row) for row in cells if SPAN_TAG.fullmatch(row[-1])]:
        least, _ = commonest(ends)
        if 1 < least < usual and all(_spills(row, least) for row in cells if len(row) > least):
            return least
    return usual


def _spills(cells: list[str], width: int) -> bool:
    """Tell whether a row is too wide only because its span's type holds spaces."""
    first, *rest = cells[width - 1 :]
    return (
        first != "O" and bool(SPAN_TAG.fullmatch(first)) and not any(map(SPAN_TAG.fullmatch, rest))
    )


def _choose_separator(rows: list[str], name: str, spaces_in_tokens: bool) -> str:
    """Return a tab if only tabs separate columns, and a space if spaces do too.

    A CSV sniffer cannot tell, as a dialect has one separator and these files may mix the two.
    """
    sample = _sample(rows)
    by_tabs, _ = _usual_width(_separate_by_tabs(sample, "\t"))
    by_blanks, share = _usual_width(_separate_by_tabs(sample, " "))
    if by_tabs == 1:
        # Tokens such as "New York" are short; longer lines are raw sentences, and an error.
        are_short = sum(len(_BLANKS.split(row)) for row in sample) < 3 * len(sample)
        one_word_a_line = are_short and (by_blanks == 1 or share < 0.9)
        return "\t" if spaces_in_tokens and one_word_a_line else " "
    if by_blanks > by_tabs and share >= 0.9 and len(sample) > 2:
        warn(
            f"{name} has both tabs and spaces on its lines; both were read as separators, "
            f"which gives {by_blanks} columns"
        )
        return " "
    return "\t"


def _separate_by_tabs(rows: list[str], separator: str) -> list[str]:
    """Return the rows with exactly one tab between cells, working on them all at once."""
    text = "\n".join(rows).replace(separator, "\t")
    if "\t\t" in text or " \t" in text or "\t " in text:
        text = _PADDED_TAB.sub("\t", text)
    return text.split("\n") if rows else []


class RowReader:
    """Judges the few doubtful rows of a file by its many plain ones."""

    def __init__(self, name: str, lines: list[str], spaces_in_tokens: bool) -> None:
        distinct = list(dict.fromkeys(lines))
        rows = ["" if r.isspace() or DOCUMENT_START in r else r.strip(" \t") for r in distinct]
        self.name, self.lines = name, lines
        self.separator = held(
            name,
            "separator",
            lambda: _choose_separator(self._each(distinct, rows), name, spaces_in_tokens),
        )
        self.rows = self._each(distinct, _separate_by_tabs(rows, self.separator))
        self.width = held(
            name, "width", lambda: self._exact_width() or _width(self.rows, self.separator)
        )
        # A short piece has too few plain rows of its own.
        self._first_rows = held(name, "rows", lambda: self.rows)
        limits.COLUMNS.check(self.width, name)
        n_cells = self.width * sum(map(bool, self.rows))
        require_memory(8 * n_cells, f"reading {name}", "split the file")
        self._has_warned = False

    def _each(self, distinct: list[str], rows: list[str]) -> list[str]:
        """Return a row for each line, given one for each distinct line."""
        return list(map(dict(zip(distinct, rows, strict=True)).__getitem__, self.lines))

    def _exact_width(self) -> int | None:
        """Return the number of columns if all lines have as many tabs, though cells are empty."""
        pairs = zip(self.rows[:_SAMPLE_ROWS], self.lines, strict=False)
        widths = {
            (line.rstrip(" \t").count("\t"), row.count("\t"))
            for row, line in pairs
            if row and row[0] != "#"
        }
        is_steady = self.separator == "\t" and len({exact for exact, _ in widths}) == 1
        return next((exact + 1 for exact, filled in widths if is_steady and exact == filled), None)

    def find_tokens(self, header_line: int | None) -> tuple[Sequence[int], list[int]]:
        """Return the rows that are tokens, mending any that need it, and the sequences' bounds."""
        odd = {row for row in set(self.rows) if not row or row[0] in "#<" or not self._fits(row)}
        odd |= set() if header_line is None else {self.rows[header_line]}
        doubtful = compress(count(), map(odd.__contains__, self.rows))
        token_lines, bounds = array("q"), [0]
        with Faults(self.name) as faults:
            for previous, index in pairwise(chain([-1], doubtful, [len(self.rows)])):
                token_lines.extend(range(previous + 1, index))
                at_start = bounds[-1] == len(token_lines)
                if index == len(self.rows) or self._is_break(index):
                    if not at_start:
                        bounds.append(len(token_lines))
                elif index != header_line and not self._is_comment(index, at_start):
                    if (row := self._refit(index)) is None:
                        faults.add(self._misfit(index))
                    self.rows[index] = row or ""
                    token_lines.append(index)
        return token_lines, bounds

    def find_header(self, known: Collection[str] = ()) -> int | None:
        """Return the index of the first full row if it names the columns. Titles may be above."""
        firsts = list(
            islice((k for k, x in enumerate(self.rows) if x and x[0] != "#"), _TITLES + 1)
        )
        index = next((k for k in firsts if self._refit(k)), None)
        if index is None or (row := self._refit(index)) is None:
            return None
        cells = [cell.strip('"') for cell in row.split("\t")]
        later = (k for k in range(index + 1, len(self.rows)) if self.rows[k][:1] not in ("", "#"))
        rows = map(self._refit, islice(later, _ROWS_UNDER_HEADER))
        if not is_header(cells, [own.replace('"', "").split("\t") for own in rows if own], known):
            return None
        column, tags = self._tags
        is_tag = tags[row.split("\t")[column]] > 1 or (len(tags) == 1 and self._fits(row))
        if is_tag and not set(cells) & set(known):
            return None
        self.rows[: index + 1] = [""] * index + [row]
        return index

    def _is_break(self, index: int) -> bool:
        return not self.rows[index] or (self.width > 1 and _is_element(self.lines[index]))

    def _is_comment(self, index: int, at_start: bool) -> bool:
        row = self.rows[index]
        if row[0] != "#":
            return False
        marked = _COMMENT_MARK.match(row) is not None
        if not self._fits(row):
            spaced = _BLANKS.split(row)
            if self.separator == "\t" and len(spaced) == self.width and self._has_tag(spaced):
                return False
            return (at_start or row != "#") if marked else at_start and len(spaced) > 1
        if self.width == 1:
            return marked and row.strip("#") != ""
        if at_start and not marked and self._is_marker(row.split("\t")):
            return True
        # Prose has no tabs, so only in a space-separated file can a comment fit the columns.
        in_doubt = at_start and marked and self.separator == " "
        if not in_doubt or self._has_tag(row.split("\t")):
            return False
        if not self._has_warned and is_new(self.name, "warned of comments"):
            self._has_warned = True
            warn(
                f"{at_line(self.name, index)}: {self.lines[index][:60]!r} and any lines like "
                "it were read as comments, not as the token '#'"
            )
        return True

    def _is_marker(self, cells: list[str]) -> bool:
        """Tell a row such as "#doc 17" from a hashtag, by what it has in place of a tag."""
        column, tags = self._tags_of_words
        is_odd = re.search("[0-9]", cells[column]) or self._has_spans
        is_tag = (
            cells[column] in tags or evidence.span_types([cells[column]]) or cells[column] == "O"
        )
        return bool(is_odd and tags and column and not is_tag)

    def _refit(self, index: int) -> str | None:
        """Return a row with the usual number of cells, split another way if need be."""
        row, line = self.rows[index], self.lines[index]
        if self._fits(row):
            return row
        exact = line.rstrip(" \t").split("\t")  # keeps empty cells
        if len(exact) == self.width:
            return "\t".join(cell.strip(" ") or cell for cell in exact)
        spaced = _BLANKS.split(row)
        if self.separator == " " and len(spaced) > self.width > 1 and _spills(spaced, self.width):
            return "\t".join([*spaced[: self.width - 1], " ".join(spaced[self.width - 1 :])])
        lacks_word = self.separator == " " == line[0] and len(spaced) == self.width - 1
        if lacks_word and not self._is_indented and self._has_tag([" ", *spaced]):
            return f" \t{row}"  # the token is a space
        if len(spaced) == self.width and held(
            self.name, "mixes separators", lambda: self._mixes_separators or None
        ):
            return "\t".join(spaced)
        return None

    def _misfit(self, index: int) -> str:
        found = self.rows[index].count("\t") + 1
        return (
            f"{at_line(self.name, index)}: found {count_of(found, 'column')} in "
            f"{self.lines[index][:60]!r}, but other lines have {self.width}; {ONE_TOKEN_A_LINE}"
            + (", with tabs between columns if tokens hold spaces" if found > self.width else "")
        )

    def _evidence(self) -> list[str]:
        return self.rows if is_first(self.name) else [*self._first_rows, "", *self.rows]

    def _fits(self, row: str) -> bool:
        return row.count("\t") == self.width - 1

    def _is_surely_token(self, row: str) -> bool:
        return bool(row) and self._fits(row) and not _COMMENT_MARK.match(row)

    def _has_tag(self, cells: list[str]) -> bool:
        if cells[-1] == "#" or SPAN_TAG.fullmatch(cells[-1]):
            return True
        column, tags = self._tags
        return cells[column] in tags

    @cached_property
    def _tags(self) -> tuple[int, Counter[str]]:
        """The least varied column, which holds the labels or other tags, and its values."""
        return self._least_varied(
            [
                row
                for previous, row in pairwise(["", *self._evidence()])
                if self._is_surely_token(row)
                or (self._is_surely_token(previous) and self._fits(row))
            ]
        )

    @cached_property
    def _tags_of_words(self) -> tuple[int, Counter[str]]:
        """The same, of the rows that do not begin with a hash."""
        return self._least_varied(
            [r for r in self._evidence() if r and r[0] != "#" and self._fits(r)]
        )

    @cached_property
    def _has_spans(self) -> bool:
        return bool(evidence.span_types(list(self._tags_of_words[1])))

    def _least_varied(self, rows: list[str]) -> tuple[int, Counter[str]]:
        values = [Counter(column) for column in split_columns(rows, self.width)]
        column = min(reversed(range(self.width)), key=lambda column: len(values[column]))
        return column, values[column]

    @cached_property
    def _is_indented(self) -> bool:
        pairs = zip(self.rows, self.lines, strict=True)
        return any(line[:1] == " " != row[:1] and row and self._fits(row) for row, line in pairs)

    @cached_property
    def _mixes_separators(self) -> bool:
        """Whether some rows use spaces for tabs, as opposed to "New York" without its label."""
        misfits = (_BLANKS.split(row) for row in self._evidence() if row and not self._fits(row))
        return any(len(cells) == self.width and self._has_tag(cells) for cells in misfits)
