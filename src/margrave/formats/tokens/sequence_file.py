"""The common form of files that give a whole sequence, not a token, a line or a record."""

import re
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self, TypeAlias

from margrave.formats.tokens.parsed_file import ParsedFile, cut

Cells: TypeAlias = list[list[str]]  # of each sequence
# (predictions, the column that they replace if there is one, any confidences) -> the file's text
Writer: TypeAlias = Callable[[Cells, int | None, Cells | None], str]

UNKNOWN_LABEL = "-100"  # as PyTorch has it, among integers


@dataclass(frozen=True)
class SequenceFile(ParsedFile):
    """A file that does not give each token a row. Its first column holds the words."""

    write: Writer
    has_confidence: bool = False  # there is a place for it

    @classmethod
    def of(
        cls,
        name: str,
        sequences: Iterable[tuple[int, Sequence[Sequence[str]]]],
        names: Sequence[str] = (),
        separator: str = "",
        **fields: Any,
    ) -> Self:
        """Take each sequence's line, and its cells in each column."""
        token_lines, bounds, columns, pool = array("q"), [0], list[list[str]](), dict[str, str]()
        for line, parts in sequences:
            columns = columns or [[] for _ in parts]
            for column, cells in zip(columns, parts, strict=True):
                column += map(pool.setdefault, cells, cells)
            token_lines.extend(repeat(line, len(parts[0])))
            bounds.append(len(token_lines))
        return cls(name, [], token_lines, bounds, columns, names, separator, **fields)

    @property
    def header(self) -> list[str]:
        return []

    def default_inputs(self, label: int | None) -> list[int]:
        return [int(label == 0)]  # the other columns are annotation, absent from new text

    def label_in(self, column: int, cell: str) -> str | None:
        return None if cell == UNKNOWN_LABEL else cell.strip() or cell

    def with_predictions(
        self,
        predictions: Sequence[str],
        label: int | None,
        confidences: Sequence[str] | None = None,
    ) -> str:
        if confidences and not self.has_confidence:
            raise ValueError(f"{self.name} is read as {self.format}, which cannot hold confidences")
        shares = cut(confidences, self.bounds) if confidences else None
        return self.write(cut(predictions, self.bounds), label, shares)


def require_writable(predicted: Cells, pattern: str, format: str) -> None:
    """Raise unless each label matches the `pattern` of what a format can hold."""
    for label in {label for labels in predicted for label in labels}:
        if not re.fullmatch(pattern, label):
            raise ValueError(f"the model has the label {label!r:.40}, which {format} cannot hold")
