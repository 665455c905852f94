"""How a training file was read, so that its model reads later files the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

from margrave._core.warnings import warn
from margrave.formats.detection import choose_format
from margrave.formats.files import StrPath
from margrave.formats.positions import Column, match_positions
from margrave.formats.text import display_name
from margrave.formats.tokens.columns import parse_columns
from margrave.formats.tokens.conllu import parse_conllu
from margrave.formats.tokens.measurements import Measurement
from margrave.formats.tokens.named import places_of
from margrave.formats.tokens.parsed_file import Count, ParsedFile
from margrave.formats.wording import ONE_TOKEN_A_LINE, count_of

TABLE_FORMATS = ("columns", "conllu")


@dataclass(frozen=True)
class FileLayout:
    """Which columns of a file were the inputs and the label. Its fields are plain JSON."""

    format: str
    n_columns: Count
    label_column: Count
    columns: list[Count]
    separator: str = "\t"
    encoding: str | None = None
    names: list[str] = field(default_factory=list)  # in the header
    measurements: list[Measurement] = field(default_factory=list)
    tags: dict[str, list[str]] = field(default_factory=dict)  # few values, by place among inputs

    def __post_init__(self) -> None:
        if max([self.label_column, *self.columns]) >= self.n_columns:
            raise ValueError("a column is past the last")
        if self.names and len(self.names) != self.n_columns:
            raise ValueError("its names do not fit its columns")
        if any(each.input >= len(self.columns) for each in self.measurements):
            raise ValueError("a measurement is not among its inputs")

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
        names = table.header if len(set(table.header)) == table.width else []
        return cls(table.format, table.width, label, inputs, table.separator, encoding, names)

    def matches(self, table: ParsedFile) -> bool:
        """Tell whether a later file has the format and the width of the training file."""
        return (table.format, table.width) == (self.format, self.n_columns)

    def locate(self, table: ParsedFile, *, labelled: bool) -> tuple[int | None, list[int]]:
        """Return the label's column in a later file (None if it has none) and the inputs'."""
        if table.format != self.format:
            return locate_inputs(table, len(self.columns), labelled=labelled)
        if self.names and table.header:
            return self._locate_by_name(table, labelled)
        if self.matches(table):
            return self.label_column, self.columns
        inputs = match_positions(self.columns, [self.label_column], self.n_columns, table.width)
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


def locate_inputs(
    table: ParsedFile, n_inputs: int, *, labelled: bool
) -> tuple[int | None, list[int]]:
    """Return the label's column and the inputs' for a model that knows only their number."""
    if table.width == n_inputs and not labelled:
        return None, list(range(n_inputs))
    label = table.default_label() if table.width > n_inputs else table.width - 1
    inputs = table.default_inputs(label)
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


def parse_table(
    text: str, path: StrPath, format: str | None = None, trained_on: FileLayout | None = None
) -> ParsedFile:
    """Parse a column or CoNLL-U file, told apart by name and content unless `format` is given.

    What the file leaves in doubt is settled by `trained_on`, the layout of the training file.
    """
    name = display_name(path)
    # A training file with ten columns may have been declared not to be CoNLL-U.
    overruled = trained_on and (trained_on.format, trained_on.n_columns) == ("columns", 10)
    format = choose_format(path, text, format, TABLE_FORMATS, ["conllu"] if overruled else [])
    if format == "conllu":
        return parse_conllu(text, name)
    spaces_in_tokens = trained_on is not None and trained_on.separator == "\t"
    names = trained_on.names if trained_on else []
    return parse_columns(text, name, spaces_in_tokens=spaces_in_tokens, known_names=names)
