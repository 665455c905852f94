"""Rules that outputs must obey, stated on label names, and inference under them."""

from margrave.structures.outside.answer import Answer
from margrave.structures.outside.decoders import (
    decode_chain,
    decode_graph,
    decode_multilabel,
    decode_relations,
)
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
    run_length,
    spans,
    transitions,
)

__all__ = [
    "Answer",
    "Quantity",
    "Rule",
    "arguments",
    "at",
    "at_least",
    "at_most",
    "count",
    "decode_chain",
    "decode_graph",
    "decode_multilabel",
    "decode_relations",
    "exactly",
    "excludes",
    "fix",
    "forbid",
    "has",
    "implies",
    "parse",
    "read",
    "run_length",
    "spans",
    "transitions",
]
