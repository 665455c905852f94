"""The graph of a sentence's mentions and the relations between them."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from margrave.structures.graph.structure import Edges, Graph, Nodes

# Its blocks. The last two pair a relation with the type of its head, and with that of its tail.
ENTITIES, RELATIONS, HEADS, TAILS = "entities", "relations", "heads", "tails"


def relation_graph(n_mentions: Sequence[int], n_entities: int, n_relations: int) -> Graph:
    """Join a variable for each ordered pair, by head and then tail, to those of its mentions."""
    counts = np.array(n_mentions, np.int64)
    n_pairs = counts * (counts - 1)
    ends = np.concatenate([_ends(0), *map(_ends, n_mentions)])
    return Graph.of(
        [Nodes(counts, n_entities, ENTITIES), Nodes(n_pairs, n_relations, RELATIONS)],
        [
            Edges(n_pairs, ends[:, [0, role]], n_relations * n_entities, True, name)
            for role, name in enumerate((HEADS, TAILS), 1)
        ],
    )


@functools.lru_cache(maxsize=64)
def _ends(n_mentions: int) -> Any:
    """Return the variables of each pair, its head and its tail."""
    heads, tails = np.nonzero(~np.eye(n_mentions, dtype=bool))
    return np.column_stack([n_mentions + np.arange(len(heads)), heads, tails])
