"""Give the shards of a training set one objective, without bringing them to the driver.

Workers read each shard three times: for a survey of its labels, to add its features to the
vocabulary, and to pack it for training.
"""

import copy
import dataclasses
import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from margrave._core.contract import Features, Oracle
from margrave.solvers.base import Problem
from margrave.solvers.cluster.team import check_client, run_anywhere


class Loader(NamedTuple):
    """A shard's name in messages, and what returns its X, its y and perhaps its sample weights."""

    name: str
    load: Callable[[], Any]

    def __call__(self) -> Any:
        return self.load()

    def apply(self, function: Callable[..., Any], *more: Any) -> Any:
        """Return ``function(X, y, sample_weight, *more)``, naming the shard in any complaint."""
        try:
            data = self.load()
            if not isinstance(data, tuple) or len(data) not in (2, 3):
                raise TypeError("its function must return a tuple (X, y) or (X, y, sample_weight)")
            return function(*(*data, None)[:3], *more)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            reason = str(error).removeprefix(f"{self.name}: ")  # as after `through`
            raise kind(f"{self.name}: {reason}") from error

    def through(self, function: Callable[..., Any]) -> "Loader":
        """Return the loader of what a function makes of this shard."""
        return Loader(self.name, functools.partial(self.apply, function))


def as_loaders(X: Any, y: Any, sample_weight: Any, client: Any) -> list[Loader]:
    """Take functions that load shards, or deal data in memory into a shard for each worker."""
    check_client(client)
    if y is None:
        given = [] if callable(X) else list(X)
        if not given or not all(map(callable, given)) or sample_weight is not None:
            raise TypeError(
                "without y, X must list functions that each return a shard's (X, y) or "
                "(X, y, sample_weight)"
            )
        return [
            f if isinstance(f, Loader) else Loader(f"shard {k}", f) for k, f in enumerate(given)
        ]
    columns = [given if hasattr(given, "shape") else list(given) for given in (X, y)]
    columns += [] if sample_weight is None else [np.atleast_1d(sample_weight)]
    sizes = [given.shape[0] if hasattr(given, "shape") else len(given) for given in columns]
    if len(set(sizes)) > 1 or not sizes[0]:
        raise ValueError(f"X, y and any sample_weight need one length above 0, not {sizes}")
    n = min(max(len(client.nthreads()), 1), sizes[0])
    shards = [[_every(given, k, n) for given in columns] for k in range(n)]
    return [Loader(f"shard X[{k}::{n}]", functools.partial(tuple, x)) for k, x in enumerate(shards)]


def _every(given: Any, first: int, step: int) -> Any:
    given = given.tocsr() if hasattr(given, "tocsr") else getattr(given, "iloc", given)
    return given[first::step]


def share_features(model: Any, loaders: list[Loader], client: Any) -> tuple[Any, Oracle]:
    """Give a model the labels and features of all shards.

    Return the copy of it that workers pack their shards with, and an oracle without examples.
    """
    blank = clone(model)
    surveys = [functools.partial(loader.apply, blank._survey) for loader in loaders]
    settled = blank._settle(run_anywhere(client, surveys))
    vars(blank).update(settled)
    outline = None
    for loader in loaders:
        step = functools.partial(_extend, blank, outline, loader)
        [(outline, oracle, notes)] = run_anywhere(client, [step])
        for note in notes:
            warnings.warn(f"{loader.name}: {note}", stacklevel=4)
    kept = {*settled, *model.get_params(deep=False)}
    vars(model).update({name: x for name, x in vars(outline).items() if name not in kept})
    return outline, oracle


def _extend(blank: Any, earlier: Any, loader: Loader) -> tuple[Any, Oracle, list[str]]:
    model = copy.copy(blank)
    with warnings.catch_warnings(record=True) as caught:  # nobody reads a worker's log
        warnings.simplefilter("always", UserWarning)
        oracle, _ = loader.apply(model._prepare_shard, earlier)
    features = Features(n_weights=oracle.features.n_weights, largest_value=1.0)
    notes = [str(warning.message) for warning in caught if warning.category is UserWarning]
    return model, Oracle(n_examples=0, features=features, can_augment=oracle.can_augment), notes


def piece_of(whole: Problem, outline: Any, loader: Loader) -> Problem:
    """Read and pack one shard, on its worker, in the shared feature space."""
    oracle, importance = loader.apply(copy.copy(outline)._prepare_shard, outline)
    if oracle.features.n_weights != whole.n_weights:
        raise ValueError(
            f"{loader.name} needs {oracle.features.n_weights} weights, but the model has "
            f"{whole.n_weights}: shards must have one width, and be the same at every reading"
        )
    return dataclasses.replace(whole, oracle=oracle, importance=importance, n_threads=1)
