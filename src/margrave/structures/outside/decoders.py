"""Decode chains, a graph, a multilabel row or relations from an outside model's scores."""

from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._jit.arrays import Float64s, offsets, runs_of
from margrave.features.given import GivenScores
from margrave.structures.chain.structure import Chain
from margrave.structures.graph.relations import ENTITIES, RELATIONS, graph_of_pairs
from margrave.structures.graph.structure import PAIRS, Edges, Graph, Nodes
from margrave.structures.outside import arguments, chains
from margrave.structures.outside.answer import (
    Answer,
    Inference,
    find_answer,
    naming_no_example,
    rulebook_for,
)
from margrave.structures.rules.names import ChainNames, Names, RelationNames, RowNames


def decode_chain(
    scores: Any,
    constraints: Any = None,
    *,
    lengths: Any = None,
    labels: Any = None,
    transitions: Any = None,
    tag_scheme: str | None = None,
    inference: str = "auto",
    time_limit: float | None = 10,
    return_marginals: bool = False,
) -> Any:
    """Find the best legal labels for one sequence, or for each in a batch.

    Parameters
    ----------
    scores : array of shape (n_tokens, n_labels), or a batch of them
        They are added up, so probabilities need their logarithm taken. -inf forbids a choice, as
        does a mask: a score below -1,000,000, the least of its type, or a masked entry. A batch is
        a list of such arrays, or one of shape (n_sequences, n_tokens, n_labels).
    constraints : rule, list of rules or str, optional
    lengths : array of shape (n_sequences,), optional
        How many of each sequence's rows count. The rest are padding, and are not read.
    labels : list, optional
        The name of each column; by default its number.
    transitions : array of shape (n_labels, n_labels) or (n_tokens - 1, n_labels, n_labels)
        Scores from × to, for all steps or, in one sequence, for each. By default 0.
    tag_scheme : str, optional
        Only give tags that are well formed in this scheme, such as "IOB2" or "BIOES".
    inference : "auto", "fast", "exact", "ilp" or "lp", default="auto"
        "auto" is "exact". "lp" also gives the bound of the linear relaxation.
    time_limit : float or None, default=10
        The most seconds to search for, in each sequence.
    return_marginals : bool, default=False

    Returns
    -------
    answer : Answer, or for a batch a list of them
        With a label for each token.
    marginals : ndarray of shape (n_tokens, n_labels), or for a batch a list of them
        Only with ``return_marginals``: each label's probability, where that of a legal output is
        proportional to exp(its score).
    """
    is_batch = lengths is not None or chains.is_batch(scores)
    if is_batch:
        each, names = chains.sequences(scores, lengths, labels)
    else:
        *each, names = arguments.labelled("scores", scores, "labels", labels)
    starts, n = offsets(list(map(len, each))), len(names)
    n_edges = None if is_batch else max(starts[-1] - 1, 0)
    pairs = arguments.pair_scores("transitions", transitions, n_edges, names)
    mask = chains.mask_for(names, tag_scheme)
    chain = Chain(starts=starts, mask=mask, pairs_per_edge=pairs.ndim == 3)
    rows = np.concatenate([np.empty((0, n)), *each])
    given = GivenScores.packed(rows, starts, np.append(np.zeros(2 * n), pairs))
    book = rulebook_for(constraints, ChainNames, names, n_examples=len(each) if is_batch else None)
    way, results = Inference(book, inference, time_limit), list[Any]()
    with naming_no_example(unless=is_batch):
        found = way.answers(chain, given)
        results.append([own._replace(labels=[names[k] for k in own.labels]) for own in found])
        if checks.flag("return_marginals", return_marginals):
            results.append(runs_of(way.batch(chain, given).marginals(), starts))
    results = results if is_batch else [own for (own,) in results]
    return tuple(results) if return_marginals else results[0]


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
