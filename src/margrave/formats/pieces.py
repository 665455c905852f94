"""What a reader needs to take a long file a piece at a time, and read it as it would the whole.

A `Piece` stands for both the path and the name that readers are given. With any other name, the
functions here treat the file as its own only piece.
"""

from collections.abc import Callable, Sized
from typing import Any, Self, TypeVar

_Value = TypeVar("_Value")


class Piece(str):
    """A file's name in messages, with some of its text."""

    text: str
    first_line: int  # the number of lines before it
    is_last: bool
    decisions: dict[str, Any]  # what the reader made of the pieces so far

    def __new__(
        cls, name: str, text: str, first_line: int, is_last: bool, decisions: dict[str, Any]
    ) -> Self:
        self = super().__new__(cls, name)
        self.text, self.first_line, self.is_last = text, first_line, is_last
        self.decisions = dict(decisions)  # so that a piece which is read again starts afresh
        return self


class NoExamplesError(ValueError):
    """A file holds no example, or a piece holds no whole one."""


def line_number(name: str, index: int) -> int:
    """Return the number in its file of a line, given its index in the text."""
    return index + 1 + (name.first_line if isinstance(name, Piece) else 0)


def at_line(name: str, index: int) -> str:
    return f"{name}, line {line_number(name, index)}"


def is_first(name: str) -> bool:
    return line_number(name, 0) == 1


def is_last(name: str) -> bool:
    return not isinstance(name, Piece) or name.is_last


def take(name: str, text: str, find_end: Callable[[str], int]) -> str:
    """Return the text up to the end of its last whole example. The rest begins the next piece."""
    if not isinstance(name, Piece) or name.is_last:
        return text
    name.text = text[: find_end(text)]
    require_examples(name, name.text, "whole example")
    return name.text


def require_examples(name: str, examples: Sized, noun: str) -> None:
    if not len(examples):
        raise NoExamplesError(f"{name} holds no {noun}")


def require_evidence(name: str, examples: Sized) -> None:
    """Wait for more text if a piece has no examples, as nothing can be decided by it."""
    if not is_last(name):
        require_examples(name, examples, "examples")


def decisions_of(name: str) -> dict[str, Any]:
    return name.decisions if isinstance(name, Piece) else {}


def held(name: str, question: str, decide: Callable[[], _Value]) -> _Value:
    """Return the answer of the first piece that had one. None leaves the question open."""
    decisions = decisions_of(name)
    if decisions.get(question) is None:
        decisions[question] = decide()
    return decisions[question]  # type: ignore[no-any-return]


def is_new(name: str, event: str) -> bool:
    """Tell whether something, such as a warning, happens for the first time in a file."""
    mark = object()
    return held(name, event, lambda: mark) is mark
