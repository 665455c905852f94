"""Check what callers pass to every kind of model, beside the examples' own form."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.enums import plain
from margrave._core.spelling import match
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave.features.matrices import as_floats

_ONE_EACH = (
    "sample_weight takes one real number for each example, such as a whole sequence. To leave "
    "out a token or a node, give it the label None"
)


def rereadable(items: Any) -> Any:
    """Return examples in a form that can be read more than once."""
    is_lazy = type(items) is list and any(isinstance(item, Iterator) for item in items)
    if is_lazy or isinstance(items, Iterator):
        return [list(item) if isinstance(item, Iterator) else item for item in items]
    return items


def as_importance(sample_weight: Any, n_examples: int) -> Float64s:
    """Check a user's ``sample_weight``."""
    if sample_weight is None:
        return np.ones(n_examples)
    try:
        importance = np.array(as_floats(sample_weight), np.float64)
    except (TypeError, ValueError):
        raise ValueError(_ONE_EACH) from None
    if importance.shape != (n_examples,):
        raise ValueError(
            f"sample_weight has shape {importance.shape}, but there are {n_examples} examples"
            + f"; {_ONE_EACH}" * (importance.ndim > 1)
        )
    if (wrong := ~np.isfinite(importance) | (importance < 0)).any():
        at = wrong.argmax()
        raise ValueError(
            f"sample_weight[{at}] is {importance[at]}: it must be finite, and 0 or more"
        )
    if not importance.any():
        raise ValueError("every sample weight is zero")
    return importance


def class_weights(given: Any, labels: list[Any], truth: Int32s, importance: Float64s) -> Any:
    if isinstance(given, dict):
        places = match(map(plain, given), map(plain, labels))
        # Where two names stand for one class, the one that is spelled as it is comes last and wins.
        names = sorted(given, key=set(labels).__contains__)
        weights = {places[plain(name)]: given[name] for name in names}
        # A fold or a batch may lack a class, but one that is left out too suggests a slip.
        if -1 in weights and len(weights) <= len(labels):
            unknown = next(name for name in given if places[plain(name)] < 0)
            raise ValueError(f"class_weight names {unknown!r}, which is not a class")
        listed = (weights.get(k, 1) for k in range(len(labels)))
        return np.array([checks.positive("a class weight", w, or_zero=True) for w in listed])
    if checks.one_of("class_weight", given, (None, "balanced")) is None:
        return np.ones(len(labels))
    totals = np.bincount(truth.clip(0), importance, len(labels))
    return totals[totals > 0].mean() / np.where(totals > 0, totals, 1)


def weigh_variables(sample_weight: Any, starts: Int64s, is_given: Any = None) -> Float64s:
    """Give each variable its example's weight in a score, or none if its label is not given."""
    importance = as_importance(sample_weight, len(starts) - 1).repeat(np.diff(starts))
    importance *= 1 if is_given is None else is_given
    if not importance.any():
        raise ValueError("every example that has a known label has a sample weight of zero")
    return importance


def as_generator(random_state: Any, n_seen: int = 0) -> "np.random.Generator":
    """Seed a run. Each batch of a stream gets its own order, as a repeated one biases SGD."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    source = np.random if random_state is None else random_state  # as in scikit-learn
    if not hasattr(source, "randint"):
        source = np.random.RandomState(checks.integer("random_state", source, 0, 2**32 - 1))
    return np.random.default_rng(source.randint(2**31, dtype=np.int64) + n_seen)
