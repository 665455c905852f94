"""The common form of files of tokens: a list of cells for each column, cut into sequences."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from itertools import count, pairwise
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar

import msgspec

from margrave._core.doubts import doubt
from margrave.formats.faults import refuse
from margrave.formats.pieces import at_line, line_number, require_examples
from margrave.formats.positions import Column, choose_inputs, find_column
from margrave.formats.tokens import roles
from margrave.formats.tokens.label_cells import LabelCells
from margrave.formats.wording import unguarded

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]  # or a position, in a layout
Token: TypeAlias = str | float | tuple[str | float, ...]
LabelledSequences: TypeAlias = tuple[list[list[Any]], list[list[Any]]]

_Value = TypeVar("_Value")
_BATCH_ROWS = 256  # split in one call, yet few enough to stay in the cache
_SEQUENCES = re.compile(r"(?s).*\S[^\S\n]*+\n[^\S\n]*+\n")
_QUOTED = re.compile(r'"(?:[^"]|"")++"')
_WORD = re.compile(r"[^ \t]+")


class Hints(NamedTuple):
    """What settles the doubts of a parser: how the training file was read, and the user's word."""

    format: str = ""
    width: int = 0
    separator: str = ""
    names: Sequence[str] = ()
    label_name: str = ""
    units: Sequence[str] = ()
    groups: Sequence[int] = ()
    sequence_column: Column | None = None


@dataclass(frozen=True)
class ParsedFile(ABC):
    """A parsed file, which keeps its lines so that it can be written back with predictions."""

    name: str
    lines: list[str]
    token_lines: Sequence[int]  # for each token, its index in `lines`
    bounds: list[int]  # sequence i is tokens bounds[i] to bounds[i + 1]
    columns: list[list[str]]  # one list a column: far cheaper to build than one a token
    column_names: Sequence[str]
    separator: str
    _: KW_ONLY
    format: str
    has_keys: bool = False  # columns go by their names alone, and predictions replace the labels
    groups: Sequence[int] = ()  # the columns that name each row's sequence
    units: Sequence[str] = ()  # what each column's text was cut into, if it lists tokens
    cells: LabelCells = field(default_factory=LabelCells)

    def default_label(self) -> int:
        """Return the column to learn when the user names none."""
        return roles.find_label(self)

    def default_inputs(self, label: int | None) -> list[int]:
        """Return the columns to learn from when the user names none."""
        return roles.find_inputs(self, label)

    def label_in(self, column: int, cell: str) -> str | None:
        """Return the label that a cell of this column spells, or None if it is not known."""
        return unguarded(cell.strip() or cell)

    @abstractmethod
    def with_predictions(
        self,
        predictions: Sequence[str],
        label: int | None,
        confidences: Sequence[str] | None = None,
    ) -> str:
        """Return the file's text with one prediction a token for the column `label`."""

    @property
    def header(self) -> list[str]:
        """The names that the user gave to the columns, if any."""
        return [] if self.has_keys else list(self.column_names)

    @property
    def width(self) -> int:
        return len(self.columns)

    def where(self, token: int) -> str:
        """Return the file and line of a token, for a message."""
        return at_line(self.name, self.token_lines[token])

    def sequence_lines(self) -> list[int]:
        """Return the number of each sequence's first line."""
        last = len(self.token_lines) - 1
        return [line_number(self.name, self.token_lines[min(k, last)]) for k in self.bounds[:-1]]

    def index(self, column: Column) -> int:
        column, _ = self.split_key(column)
        return find_column(self.name, column, self.width, self.column_names)

    def split_key(self, column: Column | None) -> tuple[Any, str | None]:
        """Return the column and the key in a name such as "MISC:name" or "3:name"."""
        names = map(str.casefold, self.column_names)
        if not isinstance(column, str) or column.casefold() in names or ":" not in column:
            return column, None
        field, _, key = column.partition(":")
        return int(field) if re.fullmatch("-?[0-9]{1,9}", field) else field, key

    def choose(
        self, label_column: Column | None, columns: Sequence[Column] | None
    ) -> tuple[int, list[int]]:
        """Return the positions of the label and the inputs, given the user's choice or None."""
        self.require_tokens()
        if self.width < 2:
            raise ValueError(
                f"{self.name} has only one column; a labelled file has one token a line and its "
                "label beside it. For words with spaces between them, pass --format segmented"
                if self.format == "columns"
                else f"{self.name} has tokens but no labels, if its format is {self.format}"
            )
        label = self.default_label() if label_column is None else self.index(label_column)
        default = self.default_inputs(label) if columns is None else []
        return label, choose_inputs(self.name, self.index, label, columns, default)

    def require_tokens(self) -> None:
        """Raise ValueError if the file is empty, comments aside."""
        require_examples(self.name, self.token_lines, "tokens")

    def tokens(self, inputs: Sequence[int]) -> list[list[Token]]:
        """Return the sequences: of strings for one input column, of tuples for several."""
        return as_tokens([self.columns[column] for column in inputs], self.bounds)

    def labels(self, column: int) -> list[list[Any]]:
        """Return a column as the labels of each sequence, with None for those not known."""
        cells = self.columns[column]
        labels, faults = dict[str, str | None](), {"": "the label is missing"}
        for cell in set(cells) - {""}:
            try:
                labels[cell] = self.label_in(column, self.cells.read(cell))
            except ValueError as error:
                faults[cell] = str(error)
        if len(faults) > 1 or "" in cells:
            found = ((k, faults[cell]) for k, cell in enumerate(cells) if cell in faults)
            refuse(self.name, (f"{self.where(k)}: {fault}" for k, fault in found))
        if self.has_keys and cells.count("_") == len(cells):
            fault = f"column {column} is '_' throughout"
            doubt(ValueError(f"{self.name} has no labels: {fault}"))
        return cut(list(map(labels.__getitem__, cells)), self.bounds)


def words_of(line: str) -> list[str]:
    """Split at spaces and tabs alone, as other blanks may belong to tokens."""
    return _WORD.findall(line)


def unquoted(cell: str) -> str:
    """Undo a spreadsheet's quoting, if a cell has it."""
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def new_columns(
    predictions: Sequence[str], confidences: Sequence[str] | None
) -> dict[str, Sequence[str]]:
    """Return what a table gains, by the headings."""
    return {"predicted": predictions} | ({"confidence": confidences} if confidences else {})


def sequences_end(text: str) -> int:
    """Return the offset after the blank line that ends the last whole sequence, or 0."""
    return found.end() if (found := _SEQUENCES.match(text)) else 0


def as_tokens(columns: Sequence[Sequence[Any]], bounds: list[int]) -> list[list[Token]]:
    """Return the sequences: of cells for one column, and of tuples, equal ones shared, for more."""
    if len(columns) == 1:
        return cut(columns[0], bounds)
    pool: dict[Token, Token] = {}
    return cut([pool.setdefault(token, token) for token in zip(*columns, strict=True)], bounds)


def cut(values: Sequence[_Value], bounds: list[int]) -> list[list[_Value]]:
    """Return the values of all tokens as a list for each sequence."""
    return [list(values[start:stop]) for start, stop in pairwise(bounds)]


def split_columns(rows: list[str], width: int) -> list[list[str]]:
    """Return the columns of rows that each hold `width` cells, separated by tabs."""
    numbers = dict(zip(dict.fromkeys(rows), count()))  # equal rows are split once
    distinct = list(numbers)
    columns: list[list[str]] = [[] for _ in range(width)]
    pool: dict[str, str] = {}  # equal cells share one string
    for start in range(0, len(distinct), _BATCH_ROWS):
        cells = "\t".join(distinct[start : start + _BATCH_ROWS]).split("\t")
        cells = list(map(pool.setdefault, cells, cells))
        for position, column in enumerate(columns):
            column += cells[position::width]
    if len(distinct) == len(rows):
        return columns
    order = list(map(numbers.__getitem__, rows))
    return [[column[k] for k in order] for column in columns]


def restore(kind: type[_Value], saved: Any) -> _Value:
    """Return the layout that `dataclasses.asdict` turned into `saved`."""
    try:
        return msgspec.convert(saved, kind)
    except msgspec.ValidationError as error:
        record = "the model's record of how its training file was read"
        raise ValueError(f"{record} is not valid: {error}") from None
