"""Rules that outputs must obey, stated on label names."""

from margrave.structures.rules.language import Quantity, Rule
from margrave.structures.rules.parsing import parse, read
from margrave.structures.rules.words import (
    arguments,
    at,
    at_least,
    at_most,
    count,
    exactly,
    excludes,
    fix,
    forbid,
    has,
    implies,
    spans,
    transitions,
)

__all__ = [
    "Quantity",
    "Rule",
    "arguments",
    "at",
    "at_least",
    "at_most",
    "count",
    "exactly",
    "excludes",
    "fix",
    "forbid",
    "has",
    "implies",
    "parse",
    "read",
    "spans",
    "transitions",
]
