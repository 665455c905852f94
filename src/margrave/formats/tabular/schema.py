"""What a training table's columns meant, so that later tables give the same features."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from margrave._core.warnings import warn
from margrave.formats.tabular.sheet import Sheet, parse_sheet
from margrave.formats.tabular.values import MISSING, is_missing, is_number, lookalikes
from margrave.formats.tokens.parsed_file import (
    Column,
    Count,
    choose_inputs,
    match_positions,
    require_rows,
)
from margrave.formats.wording import count_of

_MANY_VALUES = 20  # more than a column of categories usually has
_LARGE = 10  # beyond this, numbers slow a solver down and drown the other columns
_AMOUNT = re.compile(r"[-(]?(?:[$€£¥]\s?-?[0-9][0-9., ]*|[0-9][0-9.,\s]*[%$€£¥])\)?")


@dataclass(frozen=True)
class Field:
    """An input column: categories, or numbers if `categories` is None."""

    position: Count
    categories: list[str] | None = None
    fill: float | None = None  # for a missing number
    shift: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Schema:
    """The label and inputs of a table. `dataclasses.asdict` turns it into plain JSON."""

    n_columns: Count
    names: list[str]  # empty without a header
    label_column: Count
    fields: list[Field]
    separator: str | None = None
    encoding: str | None = None
    format: str = "csv"

    def __post_init__(self) -> None:
        last = max([self.label_column, *self.inputs])
        if len(self.names) not in (0, self.n_columns) or last >= self.n_columns:
            raise ValueError(f"its names or positions do not fit {self.n_columns} columns")

    @classmethod
    def of(
        cls,
        sheet: Sheet,
        label_column: Column | None = None,
        columns: Sequence[Column] | None = None,
        *,
        categorical: Sequence[Column] = (),
        scale: bool | None = False,
        encoding: str | None = None,
    ) -> Self:
        """Learn from a training table. With `scale` None, large numbers are standardised."""
        require_rows(sheet.name, sheet.row_lines)
        width, names = len(sheet.columns), sheet.column_names
        if width < 2:
            raise ValueError(
                f"{sheet.name} has only one column; a labelled table has inputs and a label, "
                "separated by commas, semicolons, tabs or spaces"
            )
        label = _default_label(sheet) if label_column is None else sheet.index(label_column)
        others = [i for i in sheet.data_columns if i != label]
        inputs = choose_inputs(sheet.name, sheet.index, label, columns, others)
        texts = {*map(sheet.index, [categorical] if isinstance(categorical, str) else categorical)}
        texts |= {i for i in inputs if i not in texts and _holds_text(sheet, i)}
        for column in (label, *sorted(texts)):
            _warn_of_lookalikes(sheet, column)
        fields = number_fields(sheet, [i for i in inputs if i not in texts], scale)
        fields |= category_fields(sheet, texts)
        return cls(width, names, label, [fields[i] for i in inputs], sheet.separator, encoding)

    @classmethod
    def of_numbers(cls, n_features: int, names: Sequence[str] = ()) -> Self:
        """Return the schema of a model that never saw a table: its features, then the label."""
        fields = [Field(position) for position in range(n_features)]
        return cls(n_features + 1, [*names, ""] if len(names) else [], n_features, fields)

    @property
    def inputs(self) -> list[int]:
        """The fields' columns in the training table."""
        return [field.position for field in self.fields]

    @property
    def is_scaled(self) -> bool:
        return any((field.shift, field.scale) != (0, 1) for field in self.fields)

    def feature_names(self, features: Sequence[int]) -> list[str]:
        """Return names for these columns of `matrix`, such as "height" or "colour=red"."""
        names: list[str] = []
        for field in self.fields:
            name = self.names[field.position] if self.names else f"column {field.position}"
            values = field.categories
            names += [name] if values is None else [f"{name}={value}" for value in values]
        return [names[i] for i in features]

    def summary(self) -> dict[str, Any]:
        """Return what a user needs to know of this schema, as JSON."""
        names = self.names or range(self.n_columns)
        return {
            "format": self.format,
            "label_column": names[self.label_column],
            "columns": [names[i] for i in self.inputs],
            "categorical": [names[f.position] for f in self.fields if f.categories is not None],
            "scaled": self.is_scaled,
            "encoding": self.encoding,
        }

    def parse(self, text: str, name: str) -> Sheet:
        """Parse a later table, settling its doubts by the training table."""
        # A lone input column shows no separator, and its commas or spaces would pass for one.
        separator = self.separator if len(self.fields) == 1 else None
        sheet = parse_sheet(text, name, separator=separator, known_names=self._input_names)
        first = set(sheet.column_names)
        is_example = any(first.intersection(field.categories or ()) for field in self.fields)
        if is_example and first.isdisjoint(self.names):
            return parse_sheet(text, name, separator=separator, header=False)
        return sheet

    def locate(
        self,
        sheet: Sheet,
        label_column: Column | None = None,
        columns: Sequence[Column] | None = None,
    ) -> tuple[int | None, list[int]]:
        """Return a later table's label column (None if it has none) and each field's column."""
        label = None if label_column is None else sheet.index(label_column)
        by_name = bool(self.names and sheet.header and self.names != sheet.column_names)
        if columns is not None:
            inputs = list(map(sheet.index, columns))
            if len(inputs) != len(self.fields):
                needed = count_of(len(self.fields), "column")
                raise ValueError(f"the model reads {needed}, but --columns names {len(inputs)}")
        elif by_name:
            inputs = self._match_names(sheet)
        else:
            inputs = self._match_positions(sheet, label)
        if label in inputs:
            raise ValueError(f"{sheet.name}: column {label} cannot be both the label and an input")
        if label is not None:
            return label, inputs
        spare = sorted(set(range(len(sheet.columns))) - set(inputs))
        if by_name and (wanted := self.names[self.label_column].casefold()):
            spare = [i for i in spare if sheet.column_names[i].casefold() == wanted]
        elif not by_name and len(sheet.columns) == self.n_columns:
            spare = [i for i in spare if i == self.label_column] or spare
        elif not by_name:
            spare = []
        return (spare[0] if len(spare) == 1 else None), inputs

    def matrix(self, sheet: Sheet, inputs: Sequence[int]) -> Any:
        """Return the features: an array, or a sparse matrix if any field holds categories."""
        import numpy as np
        from scipy import sparse

        blocks = []
        for field, column in zip(self.fields, inputs, strict=True):
            encode = _filled if field.categories is None else _one_hot
            blocks.append(encode(sheet, column, field))
        if any(map(sparse.issparse, blocks)):
            return sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr")
        return np.hstack(blocks)

    @property
    def _input_names(self) -> list[str]:
        return [self.names[i] for i in self.inputs] if self.names else []

    def _match_names(self, sheet: Sheet) -> list[int]:
        found = Counter(name.casefold() for name in sheet.column_names)
        for name in self._input_names:
            if not found[name.casefold()] or self.names.count(name) > 1:
                raise ValueError(
                    f"{sheet.name} has no single column named {name!r}, which the model needs; "
                    "rename it, or list the inputs in their training order with --columns"
                )
        return list(map(sheet.index, self._input_names))

    def _match_positions(self, sheet: Sheet, label: int | None) -> list[int]:
        width = len(sheet.columns)
        if width == self.n_columns and label in (None, self.label_column):
            return self.inputs
        others = [i for i in range(width) if i != label]
        found = match_positions(self.inputs, [self.label_column], self.n_columns, len(others))
        if found is not None and len(others) != self.n_columns:
            return [others[i] for i in found]
        raise ValueError(
            f"{sheet.name} has {count_of(width, 'column')}, but the model reads "
            f"{count_of(len(self.fields), 'input')} from a table with {self.n_columns}. "
            "For a file laid out otherwise, pass --columns and --label-column"
        )


def _default_label(sheet: Sheet) -> int:
    """Return the last column, unless its values hardly repeat or never vary."""
    counts = [len(set(column)) for column in sheet.columns]
    last = len(counts) - 1
    has_fractions = any(is_number(c) and re.search("[.,]0*[1-9]", c) for c in sheet.columns[last])
    hardly_repeats = has_fractions or 2 * counts[last] > len(sheet.row_lines)
    if counts[last] == 1 or (counts[last] > _MANY_VALUES and hardly_repeats):
        likelier = min(range(last), key=lambda i: (counts[i] < 2, counts[i]))
        raise ValueError(
            f"{sheet.name}: the last column has {count_of(counts[last], 'distinct value')} "
            f"and does not look like labels. If they are in {sheet.title(likelier)}, pass "
            f"--label-column {likelier} (label_column={likelier} in Python); "
            f"--label-column {last} keeps the last"
        )
    return last


def _holds_text(sheet: Sheet, column: int) -> bool:
    """Tell categories from numbers. A stray word among numbers is left for `numbers` to report."""
    cells = sheet.columns[column]
    counts = Counter(cell for cell in cells if not is_missing(cell))
    words = [cell for cell in counts if not is_number(cell)]
    n_words = sum(counts[word] for word in words)
    if 10 * n_words <= counts.total() or len(counts) - len(words) > _MANY_VALUES:
        return False
    if all(map(_AMOUNT.fullmatch, words)):
        return False  # "$12" and "5%" are no categories
    place = f"{sheet.where(cells.index(words[0]))}: {sheet.title(column)}"
    if len(counts) > max(_MANY_VALUES, len(cells) / 2):
        advice = "but they hardly repeat; leave it out with --columns if it holds names or dates"
    elif len(words) < len(counts):
        advice = "and so were its numbers; --categorical confirms this"
    else:
        return True
    warn(f"{place} has text such as {words[0][:40]!r}, which was read as categories, {advice}")
    return True


def _warn_of_lookalikes(sheet: Sheet, column: int) -> None:
    counts = Counter(cell for cell in sheet.columns[column] if not is_number(cell))
    if pair := lookalikes(cell for cell, _ in counts.most_common()):
        usual, rare = pair
        warn(
            f"{sheet.where(sheet.columns[column].index(rare))}: {rare[:40]!r} and {usual[:40]!r} "
            f"in {sheet.title(column)} were read as different values"
        )


def category_fields(sheet: Sheet, positions: set[int]) -> dict[int, Field]:
    return {i: Field(i, sorted({*sheet.columns[i]} - MISSING)) for i in positions}


def number_fields(sheet: Sheet, positions: list[int], scale: bool | None) -> dict[int, Field]:
    """Learn columns of numbers. With `scale` None, they are standardised if any is large."""
    import numpy as np

    known = {}
    for position in positions:
        values = np.array(sheet.numbers(position))
        values = values[~np.isnan(values)]
        known[position] = values if values.size else np.zeros(1)
    if scale is None:
        scale = any(np.abs(values).max() > _LARGE for values in known.values())
    fields = {}
    for position, values in known.items():
        unit = float(np.abs(values).max()) or 1.0  # so that squares cannot overflow
        mean, deviation = float((values / unit).mean()) * unit, float((values / unit).std()) * unit
        scaling = (mean, deviation or 1.0) if scale else (0.0, 1.0)
        fields[position] = Field(position, None, mean, *scaling)
    return fields


def _filled(sheet: Sheet, column: int, field: Field) -> Any:
    import numpy as np

    values = np.array(sheet.numbers(column))
    if (missing := np.isnan(values)).any():
        if field.fill is None:
            raise ValueError(
                f"{sheet.where(int(missing.argmax()))}: {sheet.title(column)} has no value, and "
                "only a model that was trained on a table can fill one in"
            )
        values[missing] = field.fill
    return ((values - field.shift) / field.scale)[:, None]


def _one_hot(sheet: Sheet, column: int, field: Field) -> Any:
    import numpy as np
    from scipy import sparse

    numbers = {value: i for i, value in enumerate(field.categories or ())}
    codes = np.array([numbers.get(value, -1) for value in sheet.columns[column]], np.int32)
    rows = np.flatnonzero(codes >= 0).astype(np.int32)
    if not rows.size and len(codes) > _MANY_VALUES >= len(numbers) > 0:
        warn(f"the model knows none of the values in {sheet.title(column)} of {sheet.name}")
    return sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), (len(codes), len(numbers)))
