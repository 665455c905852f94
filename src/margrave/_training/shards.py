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

from margrave._core.contract import Features, Oracle
from margrave._core.warnings import warn
from margrave._models.base import Data, Model, TrainingSet
from margrave._training.problem import Posed, for_steps, pose
from margrave._training.reach import by_class
from margrave._training.scaling import Scaling
from margrave._training.summary import Summary
from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.cluster.runs import check_solver, start_on_cluster
from margrave.solvers.cluster.team import check_client, run_anywhere
from margrave.structures.rules.parsing import as_rules

_SHARDS_A_WORKER, _FEWEST_DEALT = 4, 50  # the latter counts a shard's examples


class Loader(NamedTuple):
    """A shard's name in messages, and what returns its X, its y and perhaps its sample weights."""

    name: str
    load: Callable[[], Any]

    def __call__(self) -> Any:
        return self.load()

    def apply(self, function: Callable[..., Any], *more: Any) -> Any:
        """Return ``function(data, *more)``, naming the shard in any complaint."""
        try:
            data = self.load()
            if not isinstance(data, tuple) or len(data) not in (2, 3):
                raise TypeError("its function must return a tuple (X, y) or (X, y, sample_weight)")
            return function(Data(*data), *more)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            reason = str(error).removeprefix(f"{self.name}: ")  # as after `through`
            raise kind(f"{self.name}: {reason}") from error

    def through(self, function: Callable[..., Any]) -> "Loader":
        """Return the loader of what a function makes of this shard."""
        return Loader(self.name, functools.partial(self.apply, function))


def as_loaders(data: Data, client: Any, solver: Solver) -> list[Loader]:
    """Take functions that load shards, or deal data in memory into shards.

    A worker gets several, so that one which joins later can take some. Mixing would lose by that.
    """
    check_client(client)
    X, y, sample_weight = data.X, data.y, data.sample_weight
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
    if solver.cluster_method != "mixing":
        n *= min(max(sizes[0] // (n * _FEWEST_DEALT), 1), _SHARDS_A_WORKER)
    while n > 1 and len(columns) > 2 and not all(np.any(columns[2][k::n]) for k in range(n)):
        n -= 1  # as every shard needs some weight
    shards = [[_every(given, k, n) for given in columns] for k in range(n)]
    return [Loader(f"shard X[{k}::{n}]", functools.partial(tuple, x)) for k, x in enumerate(shards)]


def _every(given: Any, first: int, step: int) -> Any:
    given = given.tocsr() if hasattr(given, "tocsr") else getattr(given, "iloc", given)
    return given[first::step]


def check_shardable(model: Model, solver: Solver) -> None:
    """Refuse the settings with which shards would not add up to the same objective."""
    check_solver(solver)
    settings = vars(model.settings)
    if settings.get("min_count", 1) != 1:
        raise ValueError("min_count must be 1 on a cluster: a shard knows only its own counts")
    if "constraints" in settings and settings["learning"] == "local":
        raise ValueError(
            "learning='local' calibrates on held-out examples, which a cluster cannot do"
        )
    for rule in as_rules(settings.get("constraints")):
        if rule._example is not None:
            raise ValueError(f"rule {rule} names an example, but shards number their own")
    model.check_shardable()


class Shards(NamedTuple):
    """A training set that stays on a cluster's workers."""

    client: Any
    loaders: list[Loader]
    pack: Callable[[Data], tuple[Model, TrainingSet]]  # in the feature space of all shards

    def start(self, posed: Posed, solver: Solver, max_time: float) -> Run:
        pieces = [functools.partial(_call_on, by_class, piece) for piece in self._pieces(posed)]
        return start_on_cluster(self.client, solver, posed.problem, pieces, max_time)

    def on_first(self, posed: Posed, function: Callable[[Problem], Any]) -> Any:
        task = functools.partial(_call_on, function, self._pieces(posed)[0])
        return run_anywhere(self.client, [task])[0]

    def _pieces(self, posed: Posed) -> list[Callable[[], Problem]]:
        whole = posed.problem, posed.scaling, self.pack
        return [functools.partial(_piece_of, *whole, loader) for loader in self.loaders]


def pose_on_cluster(model: Model, data: Data, solver: Solver, client: Any) -> Posed:
    """Give the model the labels and features of all shards. The problem has no examples."""
    check_shardable(model, solver)
    blank, loaders = type(model)(model.settings), as_loaders(data, client, solver)
    surveys = [functools.partial(loader.apply, blank.survey) for loader in loaders]
    blank.agreed, shared, summary = blank.settle(run_anywhere(client, surveys)), None, Summary()
    for loader in loaders:
        step = functools.partial(_extend, blank, shared, summary, loader, solver)
        [(shared, summary, examples, notes)] = run_anywhere(client, [step])
        for note in dict.fromkeys(notes):
            warn(f"{loader.name}: {note}")
    vars(model).update(vars(shared))  # workers pack with their own copy, which training leaves
    shards = Shards(client, loaders, functools.partial(_pack, shared, solver))
    return pose(model, examples, solver, summary, shards=shards)


def outline(n_weights: int, can_augment: bool = True) -> TrainingSet:
    """Return what stands for the examples on the driver."""
    features = Features(n_weights=n_weights, largest_value=1.0)
    return TrainingSet(
        Oracle(n_examples=0, features=features, can_augment=can_augment), np.zeros(0)
    )


def _call_on(function: Callable[[Problem], Any], piece: Callable[[], Problem]) -> Any:
    return function(piece())


def _extend(
    blank: Model, earlier: Model | None, summary: Summary, loader: Loader, solver: Solver
) -> tuple[Model, Summary, TrainingSet, list[str]]:
    model = copy.copy(blank)
    with warnings.catch_warnings(record=True) as caught:  # nobody reads a worker's log
        warnings.simplefilter("always", UserWarning)
        examples = loader.apply(model.prepare, earlier, solver)
    notes = [str(warning.message) for warning in caught if warning.category is UserWarning]
    shape = outline(examples.oracle.features.n_weights, examples.oracle.can_augment)
    return model, summary.extended(model, examples, weighs_labels=True), shape, notes


def _pack(shared: Any, solver: Solver, data: Data) -> tuple[Model, TrainingSet]:
    model = copy.copy(shared)
    return model, for_steps(model, model.prepare(data, shared, solver), solver)


def _piece_of(
    whole: Problem, scaling: Scaling, pack: Callable[..., Any], loader: Loader
) -> Problem:
    """Read and pack one shard, on its worker."""
    model, examples = loader.apply(pack)
    oracle, importance = examples.oracle, examples.importance
    if oracle.features.n_weights != whole.n_weights:
        raise ValueError(
            f"{loader.name} needs {oracle.features.n_weights} weights, but the model has "
            f"{whole.n_weights}: shards must have one width, and be the same at every reading"
        )
    scaling.apply(model, examples)
    return dataclasses.replace(whole, oracle=oracle, importance=importance, n_threads=1)
