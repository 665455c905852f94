"""What callers pass to every estimator's ``fit``, beside the examples' own form."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from margrave._jit.arrays import Float64s
from margrave.formats.files import StrPath
from margrave.solvers.loop import Entry

Callback = Callable[[Any, Entry], Any]


class FitOptions(NamedTuple):
    """What a call of ``fit`` or ``partial_fit`` asks for, beside the training data."""

    earlier: Any = None  # the model to go on from
    is_partial: bool = False
    dev: tuple[Any, Any] | None = None
    callbacks: Sequence[Callback] = ()
    monitor: bool = False
    checkpoint: StrPath | None = None
    client: Any = None


def rereadable(items: Any) -> Any:
    """Return examples in a form that can be read more than once."""
    if isinstance(items, Iterator) or (type(items) is list and any(map(_is_iterator, items))):
        return [list(item) if _is_iterator(item) else item for item in items]
    return items


def _is_iterator(item: Any) -> bool:
    return isinstance(item, Iterator)


def as_importance(sample_weight: Any, n_examples: int) -> Float64s:
    """Check a user's ``sample_weight``."""
    if sample_weight is None:
        return np.ones(n_examples)
    importance = np.array(sample_weight, np.float64)
    if importance.shape != (n_examples,):
        raise ValueError(
            f"sample_weight has shape {importance.shape}, but there are {n_examples} examples"
        )
    if (wrong := ~np.isfinite(importance) | (importance < 0)).any():
        at = wrong.argmax()
        raise ValueError(
            f"sample_weight[{at}] is {importance[at]}: it must be finite, and 0 or more"
        )
    if not importance.any():
        raise ValueError("every sample weight is zero")
    return importance


def as_generator(random_state: Any, n_seen: int = 0) -> np.random.Generator:
    """Seed a run. Each batch of a stream gets its own order, as a repeated one biases SGD."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    seed = check_random_state(random_state).randint(2**31, dtype=np.int64)
    return np.random.default_rng(seed + n_seen)
