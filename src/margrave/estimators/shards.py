"""Give the shards of a training set one feature space, without bringing them to the driver."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import clone

from margrave._core.contract import Features, Oracle
from margrave.solvers.base import Problem

Loader = Callable[[], tuple[Any, ...]]
"""Returns a shard's X and y, and perhaps its sample weights."""


def as_loaders(X: Any, y: Any, sample_weight: Any, client: Any) -> list[Loader]:
    """Take functions that load shards, or cut data in memory into a shard for each worker."""
    if y is None:
        loaders = list(X)
        if not loaders or not all(map(callable, loaders)) or sample_weight is not None:
            raise TypeError("without y, X must list functions that each return a shard's (X, y)")
        return loaders
    columns = [given if hasattr(given, "shape") else list(given) for given in (X, y)]
    columns += [] if sample_weight is None else [np.asarray(sample_weight)]
    sizes = [given.shape[0] if hasattr(given, "shape") else len(given) for given in columns]
    if len(set(sizes)) > 1 or not sizes[0]:
        raise ValueError(f"X, y and any sample_weight need one length above 0, not {sizes}")
    n_shards = min(max(len(client.nthreads()), 1), sizes[0])
    shards = [[_every(given, k, n_shards) for given in columns] for k in range(n_shards)]
    return [functools.partial(tuple, shard) for shard in shards]


def _every(given: Any, first: int, step: int) -> Any:
    given = given.tocsr() if hasattr(given, "tocsr") else getattr(given, "iloc", given)
    return given[first::step]


def share_features(model: Any, loaders: list[Loader], client: Any) -> tuple[Any, Oracle]:
    """Pass an untrained model from shard to shard, learning labels and features on the way.

    Return it, with an oracle that has its weights but no examples.
    """
    blank, outline = clone(model), None
    for number, loader in enumerate(loaders):
        is_last = number == len(loaders) - 1
        step = functools.partial(_extend, blank, outline, loader, number, is_last)
        outline, oracle = client.submit(step, pure=False).result()
    return outline, oracle


def _extend(blank: Any, earlier: Any, loader: Loader, number: int, is_last: bool) -> Any:
    model = copy.copy(blank)
    if not is_last:  # costs and rules may name labels that only later shards have
        lenient = {"loss": "hamming", "constraints": None}
        model.set_params(**{k: v for k, v in lenient.items() if k in model.get_params(False)})
    oracle, _ = _prepare(model, earlier, loader, number)
    features = Features(n_weights=oracle.features.n_weights, largest_value=1.0)
    return model, Oracle(n_examples=0, features=features, can_augment=oracle.can_augment)


def _prepare(model: Any, earlier: Any, loader: Loader, number: int) -> Any:
    try:
        X, y, *weights = loader()
        return model._prepare(X, y, weights[0] if weights else None, earlier)
    except (TypeError, ValueError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"shard {number}: {error}"
        ) from None


def piece_of(whole: Problem, outline: Any, number: int, loader: Loader) -> Problem:
    """Read and pack one shard, on its worker, in the shared feature space."""
    oracle, importance = _prepare(copy.copy(outline), outline, loader, number)
    if oracle.features.n_weights != whole.n_weights:
        raise ValueError(f"shard {number} changed between two readings")
    return Problem(oracle, importance, whole.C, whole.squared, whole.tol, whole.rng)
