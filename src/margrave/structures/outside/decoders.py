"""Check an outside model's scores, and lay them out as the parts of a structure."""

from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._jit.arrays import Float64s, offsets
from margrave.metrics.schemes import SCHEMES, allowed_transitions
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import TRANSITIONS, Chain
from margrave.structures.graph.relations import ENTITIES, RELATIONS, graph_of_pairs
from margrave.structures.graph.structure import PAIRS, Edges, Graph, Nodes
from margrave.structures.outside.answer import Answer, find_answer, rulebook_for
from margrave.structures.rules.language import plain
from margrave.structures.rules.names import ChainNames, Names, RelationNames, RowNames

_LARGEST_SCORE = 1e6  # beside a larger one, ordinary scores would vanish in HiGHS's tolerances


def decode_chain(
    scores: Any,
    constraints: Any = None,
    *,
    labels: Any = None,
    transitions: Any = None,
    tag_scheme: str | None = None,
    inference: str = "auto",
    time_limit: float | None = 10,
) -> Answer:
    """Find the best legal labels for one sequence.

    Parameters
    ----------
    scores : array of shape (n_tokens, n_labels)
        They are added up, so probabilities need their logarithm taken. -inf forbids a choice, as
        does a mask: a score below -1,000,000, the least of its type, or a masked entry.
    constraints : rule, list of rules or str, optional
    labels : list, optional
        The name of each column; by default its number.
    transitions : array of shape (n_labels, n_labels) or (n_tokens - 1, n_labels, n_labels)
        Scores from × to, for all steps or for each. By default 0.
    tag_scheme : str, optional
        Only give tags that are well formed in this scheme, such as "IOB2" or "BIOES".
    inference : "auto", "fast", "exact", "ilp" or "lp", default="auto"
        "auto" is "exact". "lp" also gives the bound of the linear relaxation.
    time_limit : float or None, default=10
        The most seconds to search for.

    Returns
    -------
    Answer
        With a label for each token.
    """
    scores, names = _labelled("scores", scores, "labels", labels)
    n_tokens, n_labels = scores.shape
    pairs = _pair_scores("transitions", transitions, max(n_tokens - 1, 0), names)
    mask = TransitionMask.free(n_labels)
    if checks.one_of("tag_scheme", tag_scheme, (*SCHEMES, None)):
        allowed = allowed_transitions(names, str(tag_scheme))
        if not any(isinstance(name, str) for name in names):
            raise ValueError("tag_scheme needs labels, such as ['O', 'B-PER', 'I-PER']")
        mask = TransitionMask.allowing(*allowed)
    chain = Chain(starts=offsets([n_tokens]), mask=mask, pairs_per_edge=pairs.ndim == 3)
    book = rulebook_for(constraints, ChainNames, names)
    answer = find_answer(chain, {LABELS: scores, TRANSITIONS: pairs}, book, inference, time_limit)
    return answer._replace(labels=[names[k] for k in answer.labels])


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
    scores, names = _labelled("scores", scores, "labels", labels)
    ends, n_labels = _pairs("edges", edges, len(scores)), len(names)
    pairs = _pair_scores("edge_scores", edge_scores, len(ends), names)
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
    given, scores = scores, _numbers("scores", scores)
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    if scores.shape[1:] != (2,):
        raise ValueError(f"scores must have shape (n_labels,) or (n_labels, 2), not {scores.shape}")
    names = _names("labels", labels, len(scores))
    scores = _by_name(scores, given, names, index=0)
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
    mentions, types = _labelled("entity_scores", entity_scores, "entity_labels", entity_labels)
    links, kinds = _labelled("relation_scores", relation_scores, "relation_labels", relation_labels)
    if shared := [name for name in types if name in kinds and name is not None]:
        raise ValueError(f"{shared[0]!r} names both an entity type and a relation: rename one")
    ends, n = _pairs("pairs", pairs, len(mentions)), len(mentions)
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


def _numbers(what: str, values: Any) -> Float64s:
    try:
        given = np.asarray(values)
        scores = given.astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{what} is not an array of numbers: {error}") from None
    # Neural networks mask with -1e9 or the least float, as -inf would give them NaN gradients.
    least = float(np.finfo(given.dtype).min) if given.dtype.kind == "f" else -np.inf
    scores[(scores < -_LARGEST_SCORE) | (scores == least) | np.ma.getmask(values)] = -np.inf
    if (wrong := ~(scores <= _LARGEST_SCORE)).any():
        at = np.argwhere(wrong)[0].tolist()
        raise ValueError(
            f"{what}{at} is {scores[tuple(at)]}: a score must be a number of at most "
            f"{_LARGEST_SCORE:,.0f}"
        )
    return scores


def _labelled(what: str, values: Any, naming: str, labels: Any) -> tuple[Float64s, tuple[Any, ...]]:
    """Return a matrix of scores, and the names of its columns."""
    scores = _numbers(what, values)
    if scores.shape == (0,):
        scores = scores.reshape(0, 1 if labels is None else len(labels))
    if scores.ndim != 2 or not scores.shape[1]:
        raise ValueError(
            f"{what} must be one example's matrix, with a column for each label, but its shape is "
            f"{scores.shape}"
        )
    names = _names(naming, labels, scores.shape[1])
    return _by_name(scores, values, names, columns=1), names


def _by_name(scores: Float64s, values: Any, names: tuple[Any, ...], **axes: int) -> Float64s:
    """Put in the order of the names each of these axes of a frame or series that has them."""
    for attribute, axis in axes.items():
        own = list(getattr(values, attribute, ())) if hasattr(values, "iloc") else []
        if own != list(range(len(own))) and sorted(map(str, own)) == sorted(map(str, names)):
            scores = scores.take([list(map(str, own)).index(str(name)) for name in names], axis)
    return scores


def _names(what: str, labels: Any, size: int) -> tuple[Any, ...]:
    if labels is None:
        return tuple(range(size))
    if isinstance(labels, dict | set | frozenset):
        raise TypeError(f"{what} must be a list, in the order of the scores")
    names = tuple(None if name is None else plain(name) for name in labels)
    if any(isinstance(name, list) for name in names) or len(set(names)) < len(names):
        raise ValueError(f"{what} must be different strings or integers, not {names!r:.80}")
    if len(names) != size:
        raise ValueError(f"there are {len(names)} {what}, but scores for {size}")
    return names


def _pair_scores(what: str, values: Any, n_edges: int, names: tuple[Any, ...]) -> Float64s:
    square = len(names), len(names)
    scores = np.zeros(square) if values is None else _numbers(what, values)
    if scores.shape not in (square, (n_edges, *square)):
        raise ValueError(
            f"{what} must have shape {square} or {(n_edges, *square)}, not {scores.shape}"
        )
    return _by_name(scores, values, names, index=0, columns=1)


def _pairs(what: str, values: Any, size: int) -> Any:
    ends = np.asarray(values) if len(values) else np.zeros((0, 2), np.int64)
    if ends.shape[1:] != (2,) or ends.dtype.kind not in "iu":
        raise ValueError(f"{what} must be integers in two columns, not {ends.dtype} {ends.shape}")
    if (wrong := ((ends < 0) | (ends >= size)).any(axis=1) | (ends[:, 0] == ends[:, 1])).any():
        raise ValueError(
            f"{what}[{wrong.argmax()}] is {ends[wrong.argmax()].tolist()}: it must be two "
            f"different numbers from 0 to {size - 1}"
        )
    return ends.astype(np.int64)
