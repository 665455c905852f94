"""Take attributes apart into the values that their templates read, and put them together again.

An attribute's *origin* is its template's number above the bits of its gram. A gram of one value is
that value's number, and a longer one numbers a key: the gram before, above its last value.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from margrave._jit.arrays import Int64s
from margrave.features.text.expansion import GRAM_BITS, GRAM_MASK
from margrave.features.text.templates import Template
from margrave.features.vocabulary import KeyTable


class TemplateValues(NamedTuple):
    """The attributes of one template, and the values that each one reads."""

    template: int
    attributes: Int64s
    values: Any  # macros × attributes


def take_apart(
    origins: Int64s, templates: list[Template], grams: list[KeyTable]
) -> list[TemplateValues]:
    """Templates with the same literal text share attributes, which go to the first of them."""
    pieces = [template.pieces for template in templates]
    owners = np.array([pieces.index(own) for own in pieces], np.int64)[origins >> GRAM_BITS]
    order, found = np.argsort(owners, kind="stable"), []
    for owner, bounds in enumerate(pairwise(owners[order].searchsorted(range(len(pieces) + 1)))):
        attributes = order[slice(*bounds)]
        values = [origins[attributes] & GRAM_MASK]
        for table in reversed(grams[: len(templates[owner].macros) - 1]):
            values[:1] = np.divmod(table.keys.used()[values[0]], 1 << GRAM_BITS)
        found.append(TemplateValues(owner, attributes, np.array(values)))
    return found


def put_together(
    tables: Sequence[list[TemplateValues]], n_lengths: int
) -> tuple[list[Int64s], list[KeyTable]]:
    """Return each table's origins, and the grams that they need, in the order of their values."""
    every = [group for table in tables for group in table]
    numbers, grams = [group.values[0] for group in every], []
    for macro in range(1, n_lengths + 1):
        keys = {
            k: numbers[k] << GRAM_BITS | group.values[macro]
            for k, group in enumerate(every)
            if len(group.values) > macro
        }
        distinct = distinct_in(keys.values())
        for k, own in keys.items():
            numbers[k] = distinct.searchsorted(own)
        grams.append(KeyTable.of(distinct))
    origins, remaining = [], iter(numbers)
    for table in tables:
        origins.append(np.empty(sum(len(group.attributes) for group in table), np.int64))
        for group in table:
            origins[-1][group.attributes] = group.template << GRAM_BITS | next(remaining)
    return origins, grams


def distinct_in(arrays: Iterable[Any]) -> Int64s:
    """Return the numbers in any of these arrays, sorted."""
    return np.unique(np.concatenate([np.empty(0, np.int64), *map(np.ravel, arrays)]))
