"""Decode one graph, multilabel row or sentence with relations from an outside model's scores."""

from typing import Any

import numpy as np

from margrave._core.blocks import LABELS
from margrave._jit.arrays import Float64s
from margrave.structures.graph.relations import ENTITIES, RELATIONS, graph_of_pairs
from margrave.structures.graph.structure import PAIRS, Edges, Graph, Nodes
from margrave.structures.outside import arguments
from margrave.structures.outside.answer import Answer, find_answer, rulebook_for
from margrave.structures.rules.names import Names, RelationNames, RowNames


def decode_graph(
    scores: Any,
    constraints: Any = None,
    *,
    edges: Any,
    edge_scores: Any = None,
    labels: Any = None,
    inference: str = "auto",
    time_limit: float | None = 10,
) -> Answer:
    """Find the best legal labels for the nodes of one graph.

    Parameters
    ----------
    scores : array of shape (n_nodes, n_labels)
    constraints : rule, list of rules or str, optional
    edges : array of shape (n_edges, 2)
        Each leads from one node to another, which is the direction that rules see.
    edge_scores : array of shape (n_labels, n_labels) or (n_edges, n_labels, n_labels)
        Scores from × to, for all edges or for each. By default 0.
    labels, inference, time_limit
        As in `decode_chain`.

    Returns
    -------
    Answer
        With a label for each node.
    """
    scores, names = arguments.labelled("scores", scores, "labels", labels)
    ends, n_labels = arguments.index_pairs("edges", edges, len(scores)), len(names)
    pairs = arguments.pair_scores("edge_scores", edge_scores, len(ends), names)
    links = Edges(np.array([len(ends)]), ends, n_labels**2, pairs.ndim == 2)
    graph, book = Graph.of([_nodes(scores)], [links]), rulebook_for(constraints, Names, names)
    answer = find_answer(graph, {LABELS: scores, PAIRS: pairs}, book, inference, time_limit)
    return answer._replace(labels=[names[k] for k in answer.labels])


def decode_multilabel(
    scores: Any,
    constraints: Any = None,
    *,
    labels: Any = None,
    inference: str = "auto",
    time_limit: float | None = 10,
) -> Answer:
    """Find the best legal set of labels for one example.

    Parameters
    ----------
    scores : array of shape (n_labels,) or (n_labels, 2)
        What each label gains by being present, such as a logit; or its scores absent and present.
    constraints : rule, list of rules or str, optional
    labels, inference, time_limit
        As in `decode_chain`.

    Returns
    -------
    Answer
        With 0 or 1 for each label.
    """
    given, scores = scores, arguments.numbers("scores", scores)
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    if scores.shape[1:] != (2,):
        raise ValueError(f"scores must have shape (n_labels,) or (n_labels, 2), not {scores.shape}")
    names = arguments.names_of("labels", labels, len(scores))
    scores = arguments.by_name(scores, given, names, index=0)
    book = rulebook_for(constraints, RowNames, names)
    graph = Graph.of([_nodes(scores)], [Edges(np.array([0]), np.zeros((0, 2)), 4, False)])
    return find_answer(graph, {LABELS: scores}, book, inference, time_limit)


def decode_relations(
    entity_scores: Any,
    relation_scores: Any,
    constraints: Any = None,
    *,
    pairs: Any,
    entity_labels: Any,
    relation_labels: Any,
    inference: str = "auto",
    time_limit: float | None = 10,
) -> Answer:
    """Find the best legal types for the mentions of one sentence, and for pairs of them.

    Parameters
    ----------
    entity_scores : array of shape (n_mentions, n_entity_labels)
    relation_scores : array of shape (n_pairs, n_relation_labels)
    constraints : rule, list of rules or str, optional
    pairs : array of shape (n_pairs, 2)
        The head mention and the tail mention of each row of ``relation_scores``.
    entity_labels, relation_labels : list
        The names of the columns, all different. Every pair gets a label, so one of them should
        mean "no relation"; it may be None.
    inference, time_limit
        As in `decode_chain`.

    Returns
    -------
    Answer
        Its labels are two lists: one with a label for each mention, and one for each pair.
    """
    mentions, types = arguments.labelled(
        "entity_scores", entity_scores, "entity_labels", entity_labels
    )
    links, kinds = arguments.labelled(
        "relation_scores", relation_scores, "relation_labels", relation_labels
    )
    if shared := [name for name in types if name in kinds and name is not None]:
        raise ValueError(f"{shared[0]!r} names both an entity type and a relation: rename one")
    ends, n = arguments.index_pairs("pairs", pairs, len(mentions)), len(mentions)
    if len(ends) != len(links):
        raise ValueError(f"there are {len(ends)} pairs, but {len(links)} rows of relation_scores")
    ends = np.column_stack([n + np.arange(len(ends)), ends])
    graph = graph_of_pairs(np.array([n]), np.array([len(ends)]), ends, len(types), len(kinds))
    book = rulebook_for(constraints, RelationNames, types, tuple((kind,) for kind in kinds))
    answer = find_answer(graph, {ENTITIES: mentions, RELATIONS: links}, book, inference, time_limit)
    chosen = answer.labels
    return answer._replace(labels=([types[k] for k in chosen[:n]], [kinds[k] for k in chosen[n:]]))


def _nodes(scores: Float64s) -> Nodes:
    return Nodes(np.array([len(scores)]), scores.shape[1])
