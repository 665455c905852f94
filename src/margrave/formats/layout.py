"""How a training file was read, so that its model reads later files the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from margrave._core.warnings import warn
from margrave.formats.positions import Column, match_names, match_positions
from margrave.formats.tokens import evidence, roles
from margrave.formats.tokens.fields import UNITS
from margrave.formats.tokens.label_cells import (
    LabelCells,
    LabelNames,
    keys_of,
    read_label_names,
    value_of,
)
from margrave.formats.tokens.measurements import Measurement
from margrave.formats.tokens.named import places_of
from margrave.formats.tokens.parsed_file import Count, Hints, ParsedFile
from margrave.formats.wording import ONE_TOKEN_A_LINE, count_of


@dataclass(frozen=True)
class FileLayout:
    """Which columns of a file were the inputs and the label. Its fields are plain JSON."""

    format: str
    n_columns: Count
    label_column: Count
    columns: list[Count]
    separator: str = "\t"
    encoding: str | None = None
    names: list[str] = field(default_factory=list)  # of the columns
    measurements: list[Measurement] = field(default_factory=list)
    tags: dict[str, list[str]] = field(default_factory=dict)  # few values, by place among inputs
    groups: list[Count] = field(default_factory=list)  # the columns that name a row's sequence
    units: list[str] = field(default_factory=list)  # what text was cut into
    cells: LabelCells = field(default_factory=LabelCells)
    is_numbered: bool = False  # its first column counted tokens
    token_kind: str = ""  # "characters" or "words", if the first input had only such

    def __post_init__(self) -> None:
        if max([self.label_column, *self.columns, *self.groups]) >= self.n_columns:
            raise ValueError("a column is past the last")
        if self.names and len(self.names) != self.n_columns:
            raise ValueError("its names do not fit its columns")
        if any(each.input >= len(self.columns) for each in self.measurements):
            raise ValueError("a measurement is not among its inputs")
        if not set(self.units) <= UNITS.keys() or (self.format == "lines" and not self.units):
            raise ValueError("its units are not known")

    @classmethod
    def of(
        cls,
        table: ParsedFile,
        label_column: Column | None = None,
        columns: Sequence[Column] | None = None,
        encoding: str | None = None,
    ) -> Self:
        """Return the layout of a training file, given the user's choice of columns or None."""
        label, inputs = table.choose(label_column, columns)
        names = list(table.column_names) * (len(set(table.column_names)) == table.width)
        known = table.format, table.width, label, inputs, table.separator, encoding, names
        is_numbered = not table.has_keys and roles.role_of_no_input(table, 0) == "counts"
        groups, units = list(table.groups), list(table.units)
        return cls(*known, groups=groups, units=units, cells=table.cells, is_numbered=is_numbered)

    def hints(self) -> Hints:
        """Return what helps to parse a later file."""
        label = self.names[self.label_column] if self.names else ""
        known = self.separator, self.names, label, self.units, self.groups
        return Hints(self.format, self.n_columns, *known)

    def matches(self, table: ParsedFile) -> bool:
        """Tell whether a later file has the format and the width of the training file."""
        return (table.format, table.width) == (self.format, self.n_columns)

    def locate(self, table: ParsedFile, *, labelled: bool) -> tuple[int | None, list[int]]:
        """Return the label's column in a later file (None if it has none) and the inputs'."""
        is_alike = table.format == self.format or {table.format, self.format} == {"columns", "csv"}
        if is_alike and self.names and table.header:
            return self._locate_by_name(table, labelled)
        if is_alike and self.names and table.column_names:
            return self._locate_by_key(table, labelled)
        if not is_alike or (table.units and table.width != self.n_columns):
            return locate_inputs(table, len(self.columns), labelled=labelled)
        lacks_numbers = self.is_numbered and not table.columns[0][0][:1].isdigit()
        lacks_ids = lacks_numbers or (bool(self.groups) and not table.groups)
        n_spare = table.width - len(self.columns)
        if lacks_ids and n_spare == 1:  # then the spare column holds the labels
            return locate_inputs(table, len(self.columns), labelled=labelled)
        if lacks_numbers and n_spare > 1:
            raise ValueError(
                f"{table.where(0)} does not begin with a token's number, as the training file's "
                "lines did; pass --columns and --label-column, or if it is a sentence: "
                + ONE_TOKEN_A_LINE
            )
        if table.width == self.n_columns:
            return self.label_column, self.columns
        inputs = match_positions(self.columns, [self.label_column], self.n_columns, table.width)
        if inputs is None and max(self.columns) < table.width == self.label_column:
            inputs = self.columns  # it ends before the labels, and what followed them
        if inputs is not None and not labelled:
            return None, inputs
        raise ValueError(
            f"{table.name} has {count_of(table.width, 'column')}, but the model was trained on a "
            f"file with {self.n_columns}, with the label in column {self.label_column}"
            f"{'; labels are needed here' if labelled else ', which may be left out'}. "
            "For a file laid out otherwise, pass --columns and --label-column"
            + (f". If its lines are sentences: {ONE_TOKEN_A_LINE}" * (table.width > self.n_columns))
        )

    def _locate_by_name(self, table: ParsedFile, labelled: bool) -> tuple[int | None, list[int]]:
        places = places_of(self.names, table.header)
        needed = [*self.columns, *[self.label_column] * labelled]
        if lost := [self.names[column] for column in needed if places[column] < 0]:
            raise ValueError(
                f"{table.name} has the columns {table.header!r:.200}, but the model also needs "
                f"{lost!r:.200}; if they have other names, pass --columns and --label-column"
            )
        label = places[self.label_column]
        return None if label < 0 else label, [places[column] for column in self.columns]

    def _locate_by_key(self, table: ParsedFile, labelled: bool) -> tuple[int | None, list[int]]:
        """Never take another key for the labels' when writing, as that would lose its values."""
        places = match_names(self.names, table.column_names)
        inputs = [places[column] for column in self.columns]
        if inputs == [-1]:
            inputs = table.default_inputs(None)
        if (label := places[self.label_column]) < 0 and labelled and table.width > len(inputs):
            label = table.default_label()
        if -1 in inputs or (label < 0 and labelled):
            needed = [self.names[k] for k in (*self.columns, *[self.label_column] * labelled)]
            raise ValueError(
                f"{table.name} has {list(table.column_names)!r:.200}, but the model needs "
                f"{needed!r:.200}; if they have other names, pass --columns and --label-column"
            )
        return None if label < 0 else label, inputs


def choose_labels(
    table: ParsedFile,
    label_column: Column | None,
    names: LabelNames | None,
    usual: LabelCells | None = None,
) -> ParsedFile:
    """Return a table whose cells spell labels as the user says, or else as is `usual`."""
    cells = usual or LabelCells()
    if names is not None:
        cells = replace(cells, names=read_label_names(names))
    if label_column is not None and (key := table.split_key(label_column)[1]) != cells.key:
        column = table.columns[table.index(label_column)]
        values = list(filter(None, (value_of(key or "", cell) for cell in set(column))))
        if key and not values and usual is None:
            keys = sorted({found for cell in set(column) for found in keys_of(cell)})
            raise ValueError(
                f"{table.name} has no {label_column!s:.40}; the keys are {keys!r:.200}"
            )
        # Many corpora leave the key out where a token is in no span.
        cells = replace(cells, key=key, absent="O" if evidence.span_types(values) else "_")
    return replace(table, cells=cells)


def locate_inputs(
    table: ParsedFile, n_inputs: int, *, labelled: bool
) -> tuple[int | None, list[int]]:
    """Return the label's column and the inputs' for a model that knows only their number."""
    if table.width == n_inputs and not labelled:
        return None, list(range(n_inputs))
    is_bare = not (labelled or table.has_keys or table.units)
    if is_bare and len(inputs := table.default_inputs(None)) == n_inputs:  # beside ids or numbers
        return None, inputs
    has_labels = any(map(roles.LABELS.fullmatch, table.column_names))
    if table.format == "json" and n_inputs == 1 and not (labelled or has_labels):
        return None, table.default_inputs(None)  # so that predictions replace no other key
    last = table.width - 1
    if table.has_keys or table.units or table.width > n_inputs + 1:
        label = table.default_label()
        inputs = table.default_inputs(label)
    else:
        is_plain = table.width <= n_inputs or evidence.holds_tags(table.columns[last])
        label, inputs = last if is_plain else table.default_label(), []
    if len(inputs) < n_inputs and not table.has_keys:
        inputs = [column for column in range(table.width) if column != label]
    if len(inputs) < n_inputs:
        raise ValueError(
            f"the model reads {count_of(n_inputs, 'column')} of input, but {table.name} gives "
            f"{len(inputs)} beside its labels; pass --columns to name them"
        )
    if len(inputs) > n_inputs:
        warn(
            f"the model reads only the first {count_of(n_inputs, 'column')} of {table.name}; "
            f"pass --columns to choose others. If its lines are sentences: {ONE_TOKEN_A_LINE}"
        )
    return label, inputs[:n_inputs]


def locate_chosen(
    table: ParsedFile,
    trained_on: FileLayout | None,
    label_column: Column | None,
    columns: Sequence[Column] | None,
    *,
    labelled: bool,
) -> tuple[int | None, list[int]]:
    """Return the label's column and the inputs' when the user has named at least one of them."""
    if trained_on is not None and trained_on.matches(table):
        # The other is as in training, unless that would make the label an input.
        places = places_of(trained_on.names, table.header)
        if sorted(places) != list(range(table.width)):
            places = list(range(table.width))
        label = table.index(
            places[trained_on.label_column] if label_column is None else label_column
        )
        usual = [places[column] for column in trained_on.columns]
        inputs = usual if columns is None else list(map(table.index, columns))
        if label not in inputs:
            return label, inputs
    if label_column is None and columns is not None and not labelled:
        return None, list(map(table.index, columns))
    return table.choose(label_column, columns)
