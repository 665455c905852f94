"""Sequences that carry the names in their file's header, by which a model matches their columns."""

from collections.abc import Iterable, Sequence
from typing import Any

from margrave.formats.positions import match_names


class NamedTokens(list[Any]):
    def __init__(self, tokens: Iterable[Any], names: list[str], file: str) -> None:
        super().__init__(tokens)
        self.feature_names, self._file = names, file

    def aligned_to(self, names: Sequence[str]) -> "NamedTokens":
        """Return the tokens with the columns of these names, in their order."""
        places = places_of(names, self.feature_names)
        if -1 in places:
            raise ValueError(
                f"the inputs read from {self._file} are {self.feature_names!r:.200}, but the "
                f"model needs {list(names)!r:.200}; choose them with columns= and label_column="
            )
        if len(self.feature_names) == 1:
            return self
        rows = (tuple(token[k] for k in places) for token in self)
        tokens = (row[0] if len(row) == 1 and isinstance(row[0], str) else row for row in rows)
        return NamedTokens(tokens, list(names), self._file)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)  # so that no pickle names this class


def places_of(names: Sequence[str], header: Sequence[str]) -> list[int]:
    """Return where each of a training file's columns is in a later file, or -1.

    If the columns are as many, and none has moved, those with new names were only renamed.
    """
    places = match_names(names, header)
    is_renamed = len(names) == len(header) and all(to in (k, -1) for k, to in enumerate(places))
    return list(range(len(names))) if is_renamed else places
