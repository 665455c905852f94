"""Collect a file's faulty lines, so that one error names them all."""

from collections.abc import Iterable
from types import TracebackType
from typing import Self

MOST_FAULTS = 10


class Faults:
    """A block that ends with an error if it noted any fault. Each fault begins with its place."""

    def __init__(self, name: str = "") -> None:
        self._name, self._messages = name, list[str]()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._messages and error is None:
            raise ValueError(self._joined())

    def add(self, fault: object) -> None:
        """Note a fault. One too many ends the block, as the file is then not what it seemed."""
        if len(self._messages) == MOST_FAULTS:
            raise ValueError(f"{self._joined()}.\nThere are more") from None
        self._messages.append(str(fault))

    def _joined(self) -> str:
        """Give the file's name and any advice, which follows a semicolon, only once."""
        first, *others = self._messages
        advice = first[first.rfind("; ") :] if "; " in first else ""
        short = (text.removeprefix(f"{self._name}, ").removesuffix(advice) for text in others)
        return ".\nAlso ".join([first, *short])


def refuse(name: str, faults: Iterable[object]) -> None:
    """Raise one error for these faults, if there are any."""
    with Faults(name) as noted:
        for fault in faults:
            noted.add(fault)
