"""Labels that are members of an Enum. Rules, tag schemes and model files spell them plainly."""

from collections.abc import Iterator
from enum import Enum
from typing import Any


def plain(label: Any) -> Any:
    """Return a member's value, or its name if the value could not be a label."""
    if not isinstance(label, Enum):
        return label
    return label.value if isinstance(label.value, str | int) else label.name


def all_plain(value: Any) -> Any:
    """Apply `plain` throughout nested lists, tuples and the values of dicts."""
    if isinstance(value, dict):
        return {key: all_plain(item) for key, item in value.items()}
    return list(map(all_plain, value)) if isinstance(value, list | tuple) else plain(value)


def address_of(labels: list[Any]) -> str | None:
    """Name the Enum that all these labels belong to, if there is one."""
    kind, *others = set(map(type, labels)) or [object]
    return _address(kind) if issubclass(kind, Enum) and not others else None


def as_members(labels: list[Any], address: str) -> list[Any]:
    """Undo `plain` if the program has defined that Enum. Nothing is ever imported to find it."""
    for kind in reversed(list(_subclasses(Enum))):  # a notebook may have defined it again
        members = {plain(member): member for member in kind} if _address(kind) == address else {}
        if members.keys() >= set(labels):
            return [members[label] for label in labels]
    return labels


def _address(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _subclasses(base: type[Enum]) -> Iterator[type[Enum]]:
    for kind in base.__subclasses__():
        yield kind
        yield from _subclasses(kind)
