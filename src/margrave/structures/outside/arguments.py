"""Check an outside model's scores, and the names and indices that come with them."""

from typing import Any

import numpy as np

from margrave._jit.arrays import Float64s
from margrave.structures.rules.language import plain

_LARGEST_SCORE = 1e6  # beside a larger one, ordinary scores would vanish in HiGHS's tolerances


def detached(values: Any) -> Any:
    """Turn one of PyTorch's tensors into an array. NumPy has no bfloat16."""
    if not hasattr(values, "detach"):
        return values
    return (values.float() if "bfloat" in str(values.dtype) else values).numpy(force=True)


def numbers(what: str, values: Any) -> Float64s:
    try:
        given = np.asarray(detached(values))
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


def labelled(what: str, values: Any, naming: str, labels: Any) -> tuple[Float64s, tuple[Any, ...]]:
    """Return a matrix of scores, and the names of its columns."""
    scores = numbers(what, values)
    if scores.shape == (0,):
        scores = scores.reshape(0, 1 if labels is None else len(labels))
    if scores.ndim != 2 or not scores.shape[1]:
        raise ValueError(
            f"{what} must be one example's matrix, with a column for each label, but its shape is "
            f"{scores.shape}"
        )
    names = names_of(naming, labels, scores.shape[1])
    return by_name(scores, values, names, columns=1), names


def by_name(scores: Float64s, values: Any, names: tuple[Any, ...], **axes: int) -> Float64s:
    """Put in the order of the names each of these axes of a frame or series that has them."""
    for attribute, axis in axes.items():
        own = list(getattr(values, attribute, ())) if hasattr(values, "iloc") else []
        if own != list(range(len(own))) and sorted(map(str, own)) == sorted(map(str, names)):
            scores = scores.take([list(map(str, own)).index(str(name)) for name in names], axis)
    return scores


def names_of(what: str, labels: Any, size: int) -> tuple[Any, ...]:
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


def pair_scores(what: str, values: Any, n_edges: int | None, names: tuple[Any, ...]) -> Float64s:
    square = len(names), len(names)
    scores = np.zeros(square) if values is None else numbers(what, values)
    shapes = [square] if n_edges is None else [square, (int(n_edges), *square)]
    if scores.shape not in shapes:
        raise ValueError(
            f"{what} must have shape {' or '.join(map(str, shapes))}, not {scores.shape}"
        )
    return by_name(scores, values, names, index=0, columns=1)


def index_pairs(what: str, values: Any, size: int) -> Any:
    ends = np.asarray(values) if len(values) else np.zeros((0, 2), np.int64)
    if ends.shape[1:] != (2,) or ends.dtype.kind not in "iu":
        raise ValueError(f"{what} must be integers in two columns, not {ends.dtype} {ends.shape}")
    if (wrong := ((ends < 0) | (ends >= size)).any(axis=1) | (ends[:, 0] == ends[:, 1])).any():
        raise ValueError(
            f"{what}[{wrong.argmax()}] is {ends[wrong.argmax()].tolist()}: it must be two "
            f"different numbers from 0 to {size - 1}"
        )
    return ends.astype(np.int64)
