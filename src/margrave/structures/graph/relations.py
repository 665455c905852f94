"""The graph of a sentence's mentions and the relations between them."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from margrave._jit.arrays import Int64s
from margrave.structures.graph.structure import Edges, Graph, Nodes

# Its blocks. The last two pair a relation with the type of its head, and with that of its tail.
BLOCKS = ENTITIES, RELATIONS, HEADS, TAILS = "entities", "relations", "heads", "tails"


def relation_graph(n_mentions: Sequence[int], n_entities: int, n_relations: int) -> Graph:
    """Join a variable for each ordered pair, by head and then tail, to those of its mentions."""
    counts = np.array(n_mentions, np.int64)
    ends = np.concatenate([_ends(0), *map(_ends, n_mentions)])
    return graph_of_pairs(counts, counts * (counts - 1), ends, n_entities, n_relations)


def graph_of_pairs(
    n_mentions: Int64s, n_pairs: Int64s, ends: Any, n_entities: int, n_relations: int
) -> Graph:
    """Do the same for chosen pairs: a row of ``ends`` has a pair's variable, head and tail."""
    return Graph.of(
        [Nodes(n_mentions, n_entities, ENTITIES), Nodes(n_pairs, n_relations, RELATIONS)],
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
