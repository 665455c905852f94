"""Decode chains from an outside model's scores, one or a batch."""

import functools
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._jit.arrays import Float64s, offsets
from margrave.features.given import GivenScores
from margrave.metrics.schemes import SCHEMES, allowed_transitions, require_scheme_of
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from margrave.structures.outside import arguments
from margrave.structures.outside.answer import Inference, naming_no_example, rulebook_for
from margrave.structures.rules.names import ChainNames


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
    is_batch = lengths is not None or _is_batch(scores)
    if is_batch:
        each, names = _sequences(scores, lengths, labels)
    else:
        *each, names = arguments.labelled("scores", scores, "labels", labels)
    starts, n = offsets(list(map(len, each))), len(names)
    n_edges = None if is_batch else max(starts[-1] - 1, 0)
    pairs = arguments.pair_scores("transitions", transitions, n_edges, names)
    chain = Chain(starts=starts, mask=mask_for(names, tag_scheme), pairs_per_edge=pairs.ndim == 3)
    rows = np.concatenate([np.empty((0, n)), *each])
    given = GivenScores.packed(rows, starts, np.append(np.zeros(2 * n), pairs))
    book = rulebook_for(constraints, ChainNames, names, n_examples=len(each) if is_batch else None)
    way, results = Inference(book, inference, time_limit), list[Any]()
    with naming_no_example(unless=is_batch):
        found = way.answers(chain, given)
        results.append([own._replace(labels=[names[k] for k in own.labels]) for own in found])
        if checks.flag("return_marginals", return_marginals):
            shares = way.batch(chain, given).marginals()
            results.append(np.split(shares, starts[1:])[:-1])
    results = results if is_batch else [own for (own,) in results]
    return tuple(results) if return_marginals else results[0]


def mask_for(names: tuple[Any, ...], tag_scheme: str | None) -> TransitionMask:
    return _mask(names, checks.one_of("tag_scheme", tag_scheme, (*SCHEMES, None)))


@functools.lru_cache(maxsize=16)  # callers pass the same labels again and again
def _mask(names: tuple[Any, ...], tag_scheme: str | None) -> TransitionMask:
    if tag_scheme is None:
        return TransitionMask.free(len(names))
    require_scheme_of(names, tag_scheme)
    return TransitionMask.allowing(*allowed_transitions(names, tag_scheme))


def _is_batch(scores: Any) -> bool:
    if not isinstance(scores, list | tuple):
        return getattr(scores, "ndim", 0) == 3
    first = next((own for own in scores if not (isinstance(own, list | tuple) and not own)), None)
    is_nested = isinstance(first, list | tuple) and np.ndim(first[0]) == 1
    return is_nested or getattr(first, "ndim", 0) == 2


def _sequences(scores: Any, lengths: Any, labels: Any) -> tuple[list[Float64s], tuple[Any, ...]]:
    if not _is_batch(scores) and len(scores):
        raise ValueError("with lengths, scores must have shape (n_sequences, n_tokens, n_labels)")
    each = list(
        scores if isinstance(scores, list | tuple) else np.asanyarray(arguments.detached(scores))
    )
    if lengths is not None:
        sizes = np.asarray(arguments.detached(lengths))
        if sizes.shape != (len(each),) or (len(each) and sizes.dtype.kind not in "iu"):
            raise ValueError(f"lengths must be an integer for each of the {len(each)} sequences")
        for k, size in enumerate(sizes.tolist()):
            each[k] = each[k][: checks.integer(f"lengths[{k}]", size, 0, len(each[k]))]
    found = [arguments.numbers(f"scores[{k}]", own) for k, own in enumerate(each)]
    width = next(
        (own.shape[1] for own in found if own.ndim == 2), 1 if labels is None else len(labels)
    )
    names = arguments.names_of("labels", labels, width or 1)
    for k, own in enumerate(found):
        if own.shape[1:] != (len(names),) and own.shape != (0,):
            raise ValueError(
                f"scores[{k}] must have a row for each token and {len(names)} columns, but its "
                f"shape is {own.shape}"
            )
        found[k] = arguments.by_name(own.reshape(-1, width), each[k], names, columns=1)
    return found, names
