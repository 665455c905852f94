"""Where a file keeps its rows' sets of labels: in 0/1 columns, or listed in one cell."""

import os
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, Self, TypeAlias
from xml.etree import ElementTree

from margrave._core.warnings import warn
from margrave.formats.files import StrPath
from margrave.formats.tabular.arff import Arff
from margrave.formats.tabular.sheet import Sheet
from margrave.formats.tabular.values import (
    as_flag,
    as_labels,
    is_missing,
    is_number,
    label_text,
    lookalikes,
)
from margrave.formats.text import read_text
from margrave.formats.tokens.parsed_file import Column

LabelChoice: TypeAlias = int | Sequence[Column] | StrPath | None

# The first of these that occurs separates a cell's labels. Lists vary in length, so a CSV sniffer,
# which seeks rows of one width, would split "Arts, crafts;Sports" at the comma.
_SEPARATORS = ";|,"
_SPLIT = re.compile(r"(?i)[-_.](?:train|test|dev|valid|val|tra|tst)[a-z]*[0-9]*$")


@dataclass(frozen=True)
class LabelSets:
    """A 0/1 matrix with a column for each label, which estimators read as they do a data frame."""

    flags: Any
    columns: list[Any]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.flags.astype(dtype or self.flags.dtype)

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
        texts = sorted({label for row in rows for label in row})
        if pair := lookalikes(texts):
            warn(f"{file}: {pair[0][:40]!r} and {pair[1][:40]!r} were read as different labels")
        names = sorted(as_labels(texts))
        if not names:
            raise ValueError(f"labels are needed here, but no row of {file} has any")
        places = {str(name): place for place, name in enumerate(names)}
        flags = np.zeros((len(rows), len(names)), np.int8)
        for row, labels in enumerate(rows):
            flags[row, [places[label] for label in labels]] = 1
        return cls(flags, names)

    def select(self, names: Sequence[Any]) -> "LabelSets":
        """Return the columns of these labels, with zeros for any that the file never has."""
        import numpy as np

        places = {str(name): place for place, name in enumerate(self.columns)}
        padded = np.pad(self.flags, [(0, 0), (0, 1)])
        return LabelSets(padded[:, [places.get(str(name), -1) for name in names]], list(names))

    def cells(self, separator: str) -> list[str]:
        """Return each row's labels as one cell."""
        names = list(map(str, self.columns))
        if wrong := [name for name in names if separator in name]:
            raise ValueError(f"the label {wrong[0]!r} cannot be listed with {separator!r}")
        return [separator.join(names[k] for k in row.nonzero()[0]) for row in self.flags]


def label_separator(sheet: Sheet, column: int) -> str:
    """Return what separates the labels in a column's cells."""
    text = "".join(sheet.columns[column])
    found = [separator for separator in _SEPARATORS if separator in text]
    if len(found) != 1:
        reading = f"was split at {found[0]!r} only" if found else "has one label a row"
        warn(
            f"{sheet.title(column)} of {sheet.name} {reading}; if that is wrong, pass "
            "--label-separator, or name 0/1 columns with --labels"
        )
    return (found or [";"])[0]


def label_columns(sheet: Sheet, choice: LabelChoice, path: StrPath) -> list[int]:
    """Return a training file's 0/1 label columns, or none if its last column lists labels."""
    width = len(sheet.columns)
    if choice is None and isinstance(sheet, Arff):
        choice = sheet.meka_labels or _xml_beside(path)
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
        cells = [cell for cell in sheet.columns[column] if not is_missing(cell)]
        return 10 * sum(as_flag(cell) is not None for cell in cells) > 9 * len(cells)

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
    if columns:
        warn(
            f"the 0/1 columns at the end of {sheet.name}, from {sheet.title(columns[0])} on, were "
            f"taken as labels; to choose them, {advice}"
        )
    return columns


def _xml_beside(path: StrPath) -> Path | None:
    """Return Mulan's list of labels: emotions.xml for emotions-train.arff."""
    file = Path(os.fspath(path).removesuffix(".gz"))
    stems = file.stem, _SPLIT.sub("", file.stem)
    options = (file.parent / f"{stem}.xml{end}" for stem in stems for end in ("", ".gz"))
    return next((option for option in options if option.is_file()), None)


def _read_xml(path: StrPath) -> list[str]:
    try:
        root = ElementTree.fromstring(read_text(path).strip())
    except ElementTree.ParseError as error:
        raise ValueError(f"{os.fspath(path)} is not an XML list of labels: {error}") from None
    return [unicodedata.normalize("NFC", e.get("name", "")) for e in root.iterfind(".//{*}label")]
