"""Labels that are not their cells: one key of ``key=value|...``, or integers that have names."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from margrave.formats.files import Source
from margrave.formats.text import display_name, read_text

LabelNames: TypeAlias = Source | Sequence[str] | Mapping[Any, Any]


@dataclass(frozen=True)
class LabelCells:
    """How a column's cells spell labels. Its fields are plain JSON."""

    key: str | None = None
    absent: str = "_"  # the label of a cell that lacks the key
    names: dict[str, str] = field(default_factory=dict)  # of integers

    def read(self, cell: str) -> str:
        if self.key is not None:
            cell = value_of(self.key, cell) or self.absent
        if self.names and cell not in self.names and cell.isdecimal():
            raise ValueError(f"the label {cell:.20} has no name; there are {len(self.names)} names")
        return self.names.get(cell, cell)

    def write(self, labels: Sequence[str], cells: Sequence[str], is_in_place: bool) -> list[str]:
        """Spell labels as a file's own `cells` do. In place of those, they keep the other keys."""
        own = (value_of(self.key, cell) if self.key else cell for cell in cells)
        if self.names and not self.names.keys().isdisjoint(own):
            numbers = {name: number for number, name in self.names.items()}
            labels = [numbers.get(label, label) for label in labels]
        if self.key is None or not is_in_place or not cells:
            return list(labels)
        return [with_value(self.key, *pair) for pair in zip(labels, cells, strict=True)]


def keys_of(cell: str) -> list[str]:
    return [item.partition("=")[0] for item in cell.split("|") if "=" in item]


def value_of(key: str, cell: str) -> str | None:
    pairs = (item.partition("=") for item in cell.split("|"))
    return next((value for own, _, value in pairs if own == key), None)


def with_value(key: str, value: str, cell: str) -> str:
    """Return a ``key=value|...`` cell with this value, in its old place; ``_`` removes the key."""
    items = [item for item in cell.split("|") if item not in ("_", "")]
    at = next((k for k, item in enumerate(items) if item.startswith(f"{key}=")), len(items))
    items[at : at + 1] = [f"{key}={value}"] * (value != "_")
    return "|".join(items) or "_"


def read_label_names(given: LabelNames) -> dict[str, str]:
    """Return names by their integers: from a list or a map either way, or a file that holds one.

    The file is JSON, or has a name on each line.
    """
    place, names = "label_names", given
    if isinstance(given, str) or not isinstance(given, Sequence | Mapping):
        place, text = display_name(given), read_text(given).strip()
        try:
            names = json.loads(text) if text[:1] in "[{" else list(map(str.strip, text.split("\n")))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{place} is not a list of labels' names: {error}") from None
    if isinstance(names, Mapping):
        names = names.get("id2label", names)  # as in a Hugging Face model's config.json
    pairs = list(names.items() if isinstance(names, Mapping) else enumerate(names))  # type: ignore[arg-type]
    if not all(str(number).isdecimal() for number, _ in pairs):
        pairs = [(number, name) for name, number in pairs]
    found = {str(number): name for number, name in pairs if isinstance(name, str) and name}
    if not (pairs and len(found) == len(pairs) and all(map(str.isdecimal, found))):
        raise ValueError(
            f'{place} must list the labels\' names, as in ["O", "B-PER"], or map each to its own '
            'number, as in {"O": 0, "B-PER": 1}'
        )
    return found
