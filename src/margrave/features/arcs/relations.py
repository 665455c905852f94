"""The features that choose each word's relation, once the whole tree is known."""

import re
from typing import Any

import numpy as np

from margrave._jit.arrays import Int32s
from margrave.features.arcs.words import ParserWords
from margrave.features.hashing import hash_text, mixed
from margrave.features.rows import Rows

# Each lists atoms of some relatives of a word, or facts about its arc. All include its direction.
_TEMPLATES = """
self: word; self: word tag, head: tag; self: tag, head: word; self: tag, head: tag, length
self: fine, head: fine; self: morph, head: tag; self: kind, head: morph; self: word, head: word
self: tag suffix case, head: tag case; self: tag-1 tag tag+1, head: tag
self: tag, head: tag-1 tag tag+1; self: word-1 tag, head: tag; self: tag word+1
self: stem tag, head: kind; self: tag, head: tag, grand: tag; self: tag, head: tag, children
self: tag, head: tag, siblings; self: tag, head: tag, first: word
self: tag, head: tag, second: word; self: tag, head: tag, last: word
self: fine, head: tag, first: fine, second: fine; self: tag, head: word, first: word
self: kind, head: tag, inner: kind; self: tag, head: tag, before: tag, after: tag
self: tag, head: tag, before: word; self: tag, head: fine, after: word
self: tag, head: word, after: tag; self: tag, head: word, before: tag; self: word, first: word
self: tag, head: tag, eldest: word; self: kind, head: morph, children
self: word, head: tag, after: kind
"""
_PARSED = [
    [tuple(map(str.strip, item.partition(":")[::2])) for item in template.split(",")]
    for template in re.split("[;\n]", _TEMPLATES.strip())
]
_SALTS = hash_text(map(repr, _PARSED))


def relation_rows(words: ParserWords, heads: Int32s, bits: int) -> Rows:
    """Return a row of attributes, hashed into 2 ** bits, for each word of these trees."""
    size, own = len(words.is_word), np.flatnonzero(words.is_word)
    above = words.starts[words.owners[own]] + heads
    relatives = _relatives(own, above, words.starts[words.owners])
    # A sum of hashes is the same in any order, so it stands for the bag of a word's children.
    marks, bags = mixed(words.describe("tag")[own], own < above), np.zeros(size, np.uint64)
    np.add.at(bags, above, marks)
    facts = {
        "length": np.minimum(np.abs(own - above), 5).astype(np.uint64),
        "children": bags[own],
        "siblings": bags[above],
    }
    directions = (own < above).astype(np.uint64) + np.uint64(2) * (heads == 0)
    indices = np.empty((len(own), len(_PARSED)), np.int32)
    for k, template in enumerate(_PARSED):
        items = (
            words.describe(atoms)[relatives[who]] if atoms else facts[who]
            for who, atoms in template
        )
        indices[:, k] = mixed(directions + _SALTS[k], *items) >> np.uint64(64 - bits)
    return Rows(indptr=np.arange(len(own) + 1) * len(_PARSED), indices=indices.ravel())


def _relatives(own: Any, above: Any, roots: Any) -> dict[str, Any]:
    """Return the position of each word's relatives; the root stands in for any that is missing."""

    def table(keys: Any, values: Any) -> Any:
        found = roots.copy()
        found[keys] = values
        return found

    def ends(children: Any, end: int) -> Any:
        """Return each position's first (-1) or last (1) among these children, sorted by head."""
        is_end = np.diff(parents[children], **{"append" if end > 0 else "prepend": -1}) != 0
        return table(parents[children[is_end]], children[is_end])

    parents, family = table(own, above), own[np.argsort(above, kind="stable")]
    is_sibling = np.diff(parents[family]) == 0
    elder, younger = family[:-1][is_sibling], family[1:][is_sibling]
    first, after = ends(family, -1), table(elder, younger)
    return {
        "self": own,
        "head": above,
        "grand": parents[above],
        "first": first[own],
        "second": after[first[own]],
        "last": ends(family, 1)[own],
        "inner": ends(family[family < parents[family]], 1)[own],  # the nearest child on the left
        "eldest": first[above],
        "before": table(younger, elder)[own],
        "after": after[own],
    }
