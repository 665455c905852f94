"""What files that list each token's attributes have in common: CRFsuite's and SVM-hmm's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

from margrave.formats.pieces import at_line, require_examples
from margrave.formats.text import rewritten
from margrave.formats.tokens.parsed_file import cut


@dataclass(frozen=True)
class AttributeFile:
    """A parsed file, which keeps its lines so that it can be written back with predictions."""

    name: str
    lines: list[str]
    token_lines: list[int]  # for each token, its index in `lines`
    bounds: list[int]  # sequence i is tokens bounds[i] to bounds[i + 1]
    label_cells: list[str]  # empty where a token has no label
    attributes: list[Any]  # of each token: names, or a dict from name to value
    rewrite: Callable[[str, str, str | None], str]  # a line, given its new label and confidence
    weights: list[float] | None = None  # of each sequence, if the file gives any

    def tokens(self) -> list[list[Any]]:
        return cut(self.attributes, self.bounds)

    def labels(self) -> list[list[str]]:
        require_examples(self.name, self.token_lines, "tokens")
        if "" in self.label_cells:
            line = self.token_lines[self.label_cells.index("")]
            raise ValueError(f"{at_line(self.name, line)}: the label is missing")
        return cut(self.label_cells, self.bounds)

    def with_predictions(
        self, predictions: Sequence[str], confidences: Sequence[str] | None = None
    ) -> str:
        """Return the file's text with predictions in the place of its labels."""
        old = (self.lines[index] for index in self.token_lines)
        new = map(self.rewrite, old, predictions, confidences or repeat(None))
        return rewritten(self.lines, self.token_lines, new)
