"""What a training table's columns meant, so that later tables give the same features."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from margrave._core import spelling
from margrave._core.doubts import doubt
from margrave.formats.pieces import Piece, decisions_of, is_first
from margrave.formats.positions import (
    Column,
    choose_inputs,
    match_names,
    match_positions,
    require_rows,
)
from margrave.formats.tabular import roles
from margrave.formats.tabular.moments import Moments, are_labels, column_moments, find_moved
from margrave.formats.tabular.sheet import Sheet, continue_sheet, parse_sheet
from margrave.formats.tabular.values import (
    count_values,
    is_missing,
    is_number,
    match_cells,
    one_spelling,
    require_known,
)
from margrave.formats.tokens.parsed_file import Count
from margrave.formats.wording import count_of

_UNLIKELY = 0.01  # the chance of an input that passes for the labels, below which it is them


@dataclass(frozen=True)
class Field:
    """An input column: categories, or numbers if `categories` is None."""

    position: Count
    categories: list[str] | None = None
    fill: float | None = None  # for a missing number
    shift: float = 0.0
    scale: float = 1.0
    label_share: float = 1.0  # of its cells that could be labels; measured only beside the label

    @property
    def is_scaled(self) -> bool:
        return (self.shift, self.scale) != (0, 1)

    @property
    def width(self) -> int:
        """Its number of features."""
        return 1 if self.categories is None else len(self.categories)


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
    decimal: str | None = None  # empty if the table did not show it
    labels: list[str] = dataclasses.field(default_factory=list)
    moments: list[Moments] = dataclasses.field(default_factory=list)  # by column, if any are known
    n_rows: Count = 1

    def __post_init__(self) -> None:
        last = max([self.label_column, *self.inputs])
        if len(self.names) not in (0, self.n_columns) or last >= self.n_columns:
            raise ValueError(f"its names or positions do not fit {self.n_columns} columns")
        if not {*map(len, self.moments)} <= {0, 2} or not self.n_rows:
            raise ValueError("its moments are not means and deviations of some rows")

    @classmethod
    def of(
        cls,
        sheet: Sheet,
        label_column: Column | None = None,
        columns: Sequence[Column] | None = None,
        *,
        categorical: Sequence[Column] = (),
        scale: bool = False,
        encoding: str | None = None,
    ) -> Self:
        """Learn from a training table."""
        require_rows(sheet.name, sheet.row_lines)
        width, names = len(sheet.columns), sheet.column_names
        if width < 2:
            raise ValueError(
                f"{sheet.name} has only one column; a labelled table has inputs and a label, "
                "separated by commas, semicolons, tabs or spaces"
            )
        label = roles.default_label(sheet) if label_column is None else sheet.index(label_column)
        texts = {*map(sheet.index, [categorical] if isinstance(categorical, str) else categorical)}
        others = [i for i in sheet.data_columns if i != label]
        others = roles.without_identifiers(sheet, others, texts) if columns is None else others
        inputs = choose_inputs(sheet.name, sheet.index, label, columns, others)
        texts |= {i for i in inputs if i not in texts and roles.holds_text(sheet, i)}
        fields = number_fields(sheet, [i for i in inputs if i not in texts], scale)
        fields |= category_fields(sheet, texts)
        labels = sorted(set(one_spelling(sheet.counts(label)).values()))
        for side in ([i for i in inputs if i < label], [i for i in inputs if i > label]):
            if side:
                nearest = min(side, key=lambda i: abs(i - label))
                places = match_cells(cells := sheet.sample(nearest), labels)
                share = (sum(places[cell] >= 0 for cell in cells) + 1) / (len(cells) + 1)
                fields[nearest] = replace(fields[nearest], label_share=share)
        schema = cls(width, names, label, [fields[i] for i in inputs], sheet.separator, encoding)
        moments, n_rows = column_moments(sheet, [label, *inputs]), len(sheet.row_lines)
        decimal = sheet.decimal or ""
        return replace(schema, decimal=decimal, labels=labels, moments=moments, n_rows=n_rows)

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
        return any(field.is_scaled for field in self.fields)

    @property
    def scales(self) -> list[float]:
        """What each feature was divided by."""
        return [field.scale for field in self.fields for _ in range(field.width)]

    @property
    def field_names(self) -> list[str]:
        """The inputs' names in the header, or their positions unless those tell them apart."""
        names = self._input_names
        is_usable = names and len(set(names)) == len(names)
        return names if is_usable else [f"column {position}" for position in self.inputs]

    def feature_names(self, features: Sequence[int] | None = None) -> list[str]:
        """Return names for these columns of `matrix`, such as "height" or "colour=red"."""
        names: list[str] = []
        for name, values in zip(self.field_names, (f.categories for f in self.fields), strict=True):
            names += [name] if values is None else [f"{name}={value}" for value in values]
        return names if features is None else [names[i] for i in features]

    def moments_of(self, columns: Sequence[int]) -> list[Moments]:
        return [self.moments[k] if k < len(self.moments) else [] for k in columns]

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
        if isinstance(name, Piece) and not is_first(name):
            sheet = continue_sheet(text, name)
        else:
            # A lone input column shows no separator, and its commas or spaces would pass for one.
            separator = self.separator if len(self.fields) == 1 else None
            parse = partial(parse_sheet, text, name, separator=separator, header_if_in_doubt=False)
            sheet = parse(known_names=self._input_names)
            if sheet.header and self._is_example(sheet):
                sheet = parse(header=False)
        return sheet.with_decimal(lambda: self._decimal_for(sheet))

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
        if by_name and (wanted := spelling.loosely(self.names[self.label_column])):
            spare = [i for i in spare if spelling.loosely(sheet.column_names[i]) == wanted]
        elif not by_name and len(sheet.columns) == self.n_columns:
            spare = [i for i in spare if i == self.label_column] or spare
        elif not by_name:
            spare = []
        return (spare[0] if len(spare) == 1 else None), inputs

    def check_positions(self, sheet: Sheet, inputs: Sequence[int], labels: Sequence[int]) -> None:
        """Raise if the values in a table that was matched by position show that it does not fit.

        `labels` are the training table's columns that this one seems to lack.
        """
        if decisions_of(sheet.name).get("is cleared"):
            return
        if (column := self._find_labels(sheet, inputs, labels)) is not None:
            message = (
                f"{sheet.name} seems to lack an input: it has {len(sheet.columns)} of the "
                f"training table's {self.n_columns} columns, and {sheet.title(column)} looks "
                f"like labels. If it lacks no input, pass --label-column {column}; if that "
                "column is an input, list the inputs with --columns"
            )
            doubt(ValueError(message))
        if not self.moments or (self.names and self.names == sheet.column_names):
            return
        own = column_moments(sheet, inputs)
        if moved := find_moved(
            [own[k] for k in inputs], self.moments_of(self.inputs), self._n_compared(sheet)
        ):
            message = (
                f"{sheet.name} seems to have its columns in another order: its "
                f"{sheet.title(inputs[moved[0]])} is like the training table's "
                f"{self.field_names[moved[1]]!r}. List the inputs in their training order with "
                "--columns (columns= in Python), which also confirms the present one"
            )
            doubt(ValueError(message))

    def matrix(self, sheet: Sheet, inputs: Sequence[int]) -> Any:
        """Return the features: an array, or a sparse matrix if any field holds categories."""
        import numpy as np

        from margrave.formats.tabular.entries import Entries

        pairs = list(zip(self.fields, inputs, strict=True))
        if any(field.categories is not None for field in self.fields):
            blocks = [field_entries(sheet, column, field) for field, column in pairs]
            return Entries.side_by_side(blocks).matrix(sheet.name)
        dense = np.empty((len(sheet.row_lines), len(pairs)))
        for k, (field, column) in enumerate(pairs):
            dense[:, k] = _filled(sheet, column, field)
        return dense

    @property
    def _input_names(self) -> list[str]:
        return [self.names[i] for i in self.inputs] if self.names else []

    def _is_example(self, sheet: Sheet) -> bool:
        """Tell whether what passed for a later table's header is its first example."""
        first = set(sheet.column_names)
        if max(spelling.match(first, self.names).values()) >= 0:
            return False
        values = [field.categories for field in self.fields]
        is_alone = not len(sheet.row_lines) and (None not in values or any(map(is_missing, first)))
        return is_alone or any(first.intersection(known or ()) for known in values)

    def _decimal_for(self, sheet: Sheet) -> str | None:
        """Return the mark for a later table that shows none."""
        if self.decimal is not None or all(field.fill is None for field in self.fields):
            return sheet.decimal or self.decimal or None
        # A model that recorded no mark was trained with any comma as one, except between commas.
        cells = (cell for column in sheet.columns for cell in column if "," in cell)
        return "," if sheet.separator != "," and any(map(is_number, cells)) else "."

    def _match_names(self, sheet: Sheet) -> list[int]:
        places = match_names(self._input_names, sheet.column_names)
        if -1 in places:
            raise ValueError(
                f"{sheet.name} has no single column named {self._input_names[places.index(-1)]!r}, "
                "which the model needs; rename it, or list the inputs in their training order "
                "with --columns"
            )
        return places

    def _match_positions(self, sheet: Sheet, label: int | None) -> list[int]:
        width = len(sheet.columns)
        if width == self.n_columns and label in (None, self.label_column):
            self.check_positions(sheet, self.inputs, [])
            return self.inputs
        others = [i for i in range(width) if i != label]
        found = match_positions(self.inputs, [self.label_column], self.n_columns, len(others))
        if found is not None and len(others) != self.n_columns:
            inputs = [others[i] for i in found]
            self.check_positions(sheet, inputs, [self.label_column] * (label is None))
            return inputs
        raise ValueError(
            f"{sheet.name} has {count_of(width, 'column')}, but the model reads "
            f"{count_of(len(self.fields), 'input')} from a table with {self.n_columns}. "
            "For a file laid out otherwise, pass --columns and --label-column"
        )

    def _find_labels(
        self, sheet: Sheet, inputs: Sequence[int], labels: Sequence[int]
    ) -> int | None:
        """Return a column that holds labels, in a table that seems to have none."""
        if not labels:
            return None
        for field, column in zip(self.fields, inputs, strict=True):
            is_telling = field.label_share ** len(sheet.row_lines) < _UNLIKELY
            if is_telling and min(match_cells(sheet.columns[column], self.labels).values()) >= 0:
                return column
        # Where 0/1 labels could pass for 0/1 inputs, only the shares of ones tell them apart.
        usual = dict(zip(inputs, self.moments_of(self.inputs), strict=True))
        for n_lost in (0, self.n_columns - len(sheet.columns)):  # before the labels
            places = [label - n_lost for label in labels]
            if usual.keys() >= set(places):
                own = column_moments(sheet, places)
                columns = [own[k] for k in places], [usual[k] for k in places]
                if are_labels(*columns, self.moments_of(labels), self._n_compared(sheet)):
                    return places[0]
        return None

    def _n_compared(self, sheet: Sheet) -> int:
        return min(self.n_rows, len(sheet.row_lines))


def category_fields(sheet: Sheet, positions: set[int]) -> dict[int, Field]:
    spellings = {i: one_spelling(count_values(sheet.counts(i))) for i in positions}
    return {i: Field(i, sorted(set(usual.values()))) for i, usual in spellings.items()}


def number_fields(sheet: Sheet, positions: list[int], scale: bool) -> dict[int, Field]:
    import numpy as np

    fields = {}
    for position in positions:
        values = sheet.numbers(position)
        values = values[~missing] if (missing := np.isnan(values)).any() else values
        values = values if values.size else np.zeros(1)
        unit = float(np.abs(values).max()) or 1.0  # so that squares cannot overflow
        mean = float((values / unit).mean()) * unit
        scaling = (mean, float((values / unit).std()) * unit or 1.0) if scale else (0.0, 1.0)
        fields[position] = Field(position, None, mean, *scaling)
    return fields


def _filled(sheet: Sheet, column: int, field: Field) -> Any:
    import numpy as np

    values = sheet.numbers(column)
    if (missing := np.isnan(values)).any():
        if field.fill is None:
            raise ValueError(
                f"{sheet.where(int(missing.argmax()))}: {sheet.title(column)} has no value, and "
                "only a model that was trained on a table can fill one in"
            )
        values = np.where(missing, field.fill, values)
    return (values - field.shift) / field.scale if field.is_scaled else values


def category_codes(sheet: Sheet, column: int, known: list[str]) -> list[int]:
    """Return each cell's index among the training values, or -1 if it is missing or unseen."""
    cells = sheet.texts(column)
    places = match_cells(counts := count_values(sheet.counts(column)), known)
    if max(places.values(), default=0) < 0:
        require_known(f"{sheet.title(column)} of {sheet.name}", counts, known)
    return [places.get(cell, -1) for cell in cells]


def field_entries(sheet: Sheet, column: int, field: Field) -> Any:
    """Return the `Entries` of one column's features."""
    import numpy as np

    from margrave.formats.tabular.entries import Entries

    if (known := field.categories) is None:
        return Entries.of_column(_filled(sheet, column, field))
    codes = np.array(category_codes(sheet, column, known), np.int32)
    rows = np.flatnonzero(codes >= 0)
    return Entries(rows, codes[rows], np.ones(len(rows)), (len(codes), len(known)))
