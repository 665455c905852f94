"""Where a file keeps its rows' sets of labels: in 0/1 columns, or listed in one cell."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, Self, TypeAlias
from xml.etree import ElementTree

from margrave._core import spelling
from margrave._core.doubts import doubt
from margrave._core.warnings import warn
from margrave.formats.detection import unpacked_name
from margrave.formats.files import StrPath
from margrave.formats.memory import require_memory
from margrave.formats.positions import Column
from margrave.formats.tabular.arff import Arff
from margrave.formats.tabular.sheet import Sheet
from margrave.formats.tabular.values import (
    as_flag,
    as_labels,
    count_values,
    is_missing,
    is_number,
    label_text,
    match_cells,
    one_spelling,
)
from margrave.formats.text import read_text

LabelChoice: TypeAlias = int | Sequence[Column] | StrPath | None

# The first of these that occurs separates a cell's labels. Lists vary in length, so a CSV sniffer,
# which seeks rows of one width, would split "Arts, crafts;Sports" at the comma.
_SEPARATORS = ";|,"
_LABEL_NAME = re.compile(r"(?i)(label|class|tag|target|topic|category|genre|output|y)s?[\W_\d]")
_FLAG_BYTES = 10  # what training holds for each row and label
_SPLIT = re.compile(r"(?i)[-_.](?:train|test|dev|valid|val|tra|tst)[a-z]*[0-9]*$")


@dataclass(frozen=True)
class LabelSets:
    """A 0/1 matrix with a column for each label, which estimators read as they do a data frame."""

    flags: Any
    columns: list[Any]

    def with_rows(self, take: Callable[[Any], Any]) -> "LabelSets":
        return LabelSets(take(self.flags), self.columns)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.flags.astype(dtype or self.flags.dtype, copy=bool(copy))

    @classmethod
    def of_columns(cls, sheet: Sheet, columns: Sequence[int], names: Sequence[Any]) -> Self:
        import numpy as np

        flags = np.empty((len(sheet.row_lines), len(columns)), np.int8)
        for label, column in enumerate(columns):
            values = list(map(cache(as_flag), sheet.columns[column]))
            if None in values:
                row = values.index(None)
                raise ValueError(
                    f"{sheet.where(row)}: {sheet.columns[column][row][:40]!r} in "
                    f"{sheet.title(column)} is not 0 or 1, as a label's column must be"
                )
            flags[:, label] = np.array(values)
        return cls(flags, list(names))

    @classmethod
    def of_cells(cls, cells: Sequence[str], separator: str, file: str) -> Self:
        """Read cells such as ``a;b`` or ``['a', 'b']``. An empty one has no labels."""
        import numpy as np

        rows = [_listed(cell, separator) for cell in cells]
        usual = one_spelling(Counter(label for row in rows for label in row))
        names = sorted(as_labels(list(set(usual.values()))))
        if not names:
            doubt(ValueError(f"labels are needed here, but no row of {file} has any"))
        purpose = f"{file}, with {len(rows):,} rows of {len(names):,} labels,"
        require_memory(_FLAG_BYTES * len(rows) * len(names), purpose, "keep fewer labels")
        places = {str(name): place for place, name in enumerate(names)}
        flags = np.zeros((len(rows), len(names)), np.int8)
        for row, labels in enumerate(rows):
            flags[row, [places[usual[label]] for label in labels]] = 1
        return cls(flags, names)

    def spelled_like(self, known: Sequence[Any], file: str) -> "LabelSets":
        """Return a later file's labels as a model spells them."""
        places = match_cells(texts := list(map(str, self.columns)), known)
        if max(places.values(), default=0) < 0:
            doubt(spelling.none_known(f"the labels of {file}", texts, known))
        return LabelSets(self.flags, [known[places[x]] if places[x] >= 0 else x for x in texts])

    def select(self, names: Sequence[Any]) -> "LabelSets":
        """Return the columns of these labels, with zeros for any that the file never has."""
        import numpy as np

        if list(names) == self.columns:
            return self
        places = {str(name): place for place, name in enumerate(names)}
        flags = np.zeros((len(self.flags), len(names)), np.int8)
        for name, column in zip(map(str, self.columns), self.flags.T, strict=True):
            if name in places:
                flags[:, places[name]] |= column
        return LabelSets(flags, list(names))

    def cells(self, separator: str) -> list[str]:
        """Return each row's labels as one cell."""
        names = list(map(str, self.columns))
        if wrong := [name for name in names if separator in name]:
            raise ValueError(f"the label {wrong[0]!r} cannot be listed with {separator!r}")
        return [separator.join(names[k] for k in row.nonzero()[0]) for row in self.flags]


def find_separator(sheet: Sheet, column: int) -> str:
    """Return what separates the labels in a column's cells."""
    text = "".join(sheet.columns[column])
    found = [separator for separator in _SEPARATORS if separator in text]
    if not found and " " in text:
        raise ValueError(
            f"{sheet.title(column)} of {sheet.name} holds spaces; pass --label-separator ' ' if "
            "they separate labels, or --label-separator ';' if labels hold them"
        )
    if len(found) > 1:
        raise ValueError(
            f"{sheet.title(column)} of {sheet.name} holds both {found[0]!r} and {found[1]!r}; pass "
            "the one that separates labels as --label-separator (label_separator= in Python)"
        )
    if not found:
        warn(
            f"{sheet.title(column)} of {sheet.name} has one label a row; if that is wrong, pass "
            "--label-separator, or name 0/1 columns with --labels"
        )
    return (found or [";"])[0]


def label_columns(sheet: Sheet, choice: LabelChoice) -> list[int]:
    """Return a training file's 0/1 label columns, or none if its last column lists labels."""
    width = len(sheet.columns)
    if choice is None and isinstance(sheet, Arff):
        choice = sheet.meka_labels or _xml_beside(sheet.name)
    if choice is None:
        return _guess_columns(sheet)
    if isinstance(choice, int):
        if not 0 < choice < width:
            raise ValueError(
                f"{sheet.name} has {width} columns, so the number of labels must be from 1 to "
                f"{width - 1}, not {choice}"
            )
        return list(range(width - choice, width))
    if not (given := _read_xml(choice) if isinstance(choice, str | os.PathLike) else list(choice)):
        raise ValueError(f"{choice!r:.200} names no labels")
    return sorted({column for item in given for column in _columns_of(sheet, item)})


def _listed(cell: str, separator: str) -> list[str]:
    is_bracketed = cell[:1] + cell[-1:] in ("[]", "{}", "()")
    labels = (label.strip() for label in (cell[1:-1] if is_bracketed else cell).split(separator))
    labels = (label.strip("'\"") if is_bracketed else label for label in labels)
    return [label_text(label) for label in labels if not is_missing(label)]


def _columns_of(sheet: Sheet, item: Column) -> Sequence[int]:
    span = re.fullmatch(r"([0-9]+)-([0-9]+)", str(item))
    if not span or item in sheet.column_names:
        return [sheet.index(item)]
    first, last = sorted(sheet.index(int(end)) for end in span.groups())
    return range(first, last + 1)


def _guess_columns(sheet: Sheet) -> list[int]:
    def holds_flags(column: int) -> bool:  # by majority, so that a slip is reported as one
        counts = count_values(sheet.columns[column])
        n_flags = sum(n for cell, n in counts.items() if as_flag(cell) is not None)
        return 10 * n_flags > 9 * counts.total()

    columns = sorted(takewhile(holds_flags, reversed(range(len(sheet.columns)))))
    advice = "pass --labels with their columns or Mulan's XML file, or --n-labels"
    has_lists = any(
        set(cell) & set(_SEPARATORS) and not is_number(cell) for cell in sheet.columns[-1]
    )
    if len(columns) == len(sheet.columns) or not (columns or has_lists):
        raise ValueError(
            f"{sheet.name} does not show which columns are labels; {advice}; or --label-column "
            "if one column lists them"
        )
    return _labels_among(sheet, columns) if len(columns) > 1 else columns


def _labels_among(sheet: Sheet, columns: list[int]) -> list[int]:
    """Return which of the last 0/1 columns are labels, for the first of them may be inputs."""

    def stem(column: int) -> str | None:  # such as "label" in label_sea
        found = sheet.header and _LABEL_NAME.match(sheet.column_names[column])
        return found[1].lower() if found else None

    def spelled(column: int) -> int:  # the length of "0", "no" or "false"
        cell = next(cell for cell in sheet.columns[column] if as_flag(cell) is not None)
        return {"yes": 2, "no": 2, "true": 5, "false": 5}.get(cell.lower(), 1)

    for sign in (stem, spelled):
        last = sign(columns[-1])
        alike = sorted(takewhile(lambda i: sign(i) == last, reversed(columns)))  # noqa: B023
        if last and len(alike) > 1 and (sign is stem or alike != columns):
            return alike
    raise ValueError(
        f"{sheet.name} does not show where its labels begin: its last {len(columns)} columns, from "
        f"{sheet.title(columns[0])} on, hold 0 and 1. If all are labels, pass --n-labels "
        f"{len(columns)} (labels={len(columns)} in Python); if the first are inputs, a smaller "
        "number, or --labels with the labels' columns"
    )


def _xml_beside(name: str) -> Path | None:
    """Return Mulan's list of labels: emotions.xml for emotions-train.arff."""
    file = Path(unpacked_name(name))
    stems = file.stem, _SPLIT.sub("", file.stem)
    ends = "", ".gz", ".bz2", ".xz"
    options = (file.parent / f"{stem}.xml{end}" for stem in stems for end in ends)
    return next((option for option in options if option.is_file()), None)


def _read_xml(path: StrPath) -> list[str]:
    try:
        root = ElementTree.fromstring(read_text(path).strip())
    except ElementTree.ParseError as error:
        raise ValueError(f"{os.fspath(path)} is not an XML list of labels: {error}") from None
    return [unicodedata.normalize("NFC", e.get("name", "")) for e in root.iterfind(".//{*}label")]
