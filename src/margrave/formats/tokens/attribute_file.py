"""What files that list each token's attributes have in common: CRFsuite's and SVM-hmm's."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from margrave.formats.text import join_lines
from margrave.formats.tokens.parsed_file import cut


@dataclass(frozen=True)
class AttributeFile(ABC):
    """A parsed file, which keeps its lines so that it can be written back with predictions."""

    format: ClassVar[str]

    name: str
    lines: list[str]
    token_lines: list[int]  # for each token, its index in `lines`
    bounds: list[int]  # sequence i is tokens bounds[i] to bounds[i + 1]
    label_cells: list[str]  # empty where a token has no label
    attributes: list[Any]  # of each token: names, or a dict from name to value
    weights: list[float] | None = None  # of each sequence, if the file gives any

    @abstractmethod
    def spell(self, label: str) -> str:
        """Return a label as this format writes it, or raise ValueError if it cannot."""

    @abstractmethod
    def rewrite(self, token: int, label: str, confidence: str | None) -> str:
        """Return a token's line with another label."""

    def tokens(self) -> list[list[Any]]:
        """Return the sequences."""
        return cut(self.attributes, self.bounds)

    def labels(self) -> list[list[str]]:
        """Return the labels of each sequence."""
        if not self.token_lines:
            raise ValueError(f"{self.name} holds no tokens")
        if "" in self.label_cells:
            line = self.token_lines[self.label_cells.index("")] + 1
            raise ValueError(f"{self.name}, line {line}: the label is missing")
        return cut(self.label_cells, self.bounds)

    def with_predictions(
        self, predictions: Sequence[str], confidences: Sequence[str] | None = None
    ) -> str:
        """Return the file's text with predictions in the place of its labels."""
        lines, spelled = self.lines.copy(), {label: self.spell(label) for label in set(predictions)}
        for token, (index, label) in enumerate(zip(self.token_lines, predictions, strict=True)):
            confidence = confidences[token] if confidences else None
            lines[index] = self.rewrite(token, spelled[label], confidence)
        return join_lines(lines)
