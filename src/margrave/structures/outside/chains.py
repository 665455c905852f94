"""Read the arguments that only chains have: a tag scheme, and a batch of sequences."""

import functools
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._jit.arrays import Float64s
from margrave.metrics.schemes import SCHEMES, allowed_transitions, require_scheme_of
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.outside import arguments


def mask_for(names: tuple[Any, ...], tag_scheme: str | None) -> TransitionMask:
    return _mask(names, checks.one_of("tag_scheme", tag_scheme, (*SCHEMES, None)))


@functools.lru_cache(maxsize=16)  # callers pass the same labels again and again
def _mask(names: tuple[Any, ...], tag_scheme: str | None) -> TransitionMask:
    if tag_scheme is None:
        return TransitionMask.free(len(names))
    require_scheme_of(names, tag_scheme)
    return TransitionMask.allowing(*allowed_transitions(names, tag_scheme))


def is_batch(scores: Any) -> bool:
    if not isinstance(scores, list | tuple):
        return getattr(scores, "ndim", 0) == 3
    first = next((own for own in scores if not (isinstance(own, list | tuple) and not own)), None)
    is_nested = isinstance(first, list | tuple) and np.ndim(first[0]) == 1
    return is_nested or getattr(first, "ndim", 0) == 2


def sequences(scores: Any, lengths: Any, labels: Any) -> tuple[list[Float64s], tuple[Any, ...]]:
    if not is_batch(scores) and len(scores):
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
