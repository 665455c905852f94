"""The graph of a sentence's mentions and the relations between them."""

from typing import Any

from margrave._jit.arrays import Int64s
from margrave.structures.graph.structure import Edges, Graph, Nodes

# Its blocks. The last two pair a relation with the type of its head, and with that of its tail.
BLOCKS = ENTITIES, RELATIONS, HEADS, TAILS = "entities", "relations", "heads", "tails"


def graph_of_pairs(
    n_mentions: Int64s, n_pairs: Int64s, ends: Any, n_entities: int, n_relations: int
) -> Graph:
    """Join each pair to its mentions: a row of ``ends`` has a pair's variable, head and tail."""
    return Graph.of(
        [Nodes(n_mentions, n_entities, ENTITIES), Nodes(n_pairs, n_relations, RELATIONS)],
        [
            Edges(n_pairs, ends[:, [0, role]], n_relations * n_entities, True, name)
            for role, name in enumerate((HEADS, TAILS), 1)
        ],
    )
