"""Read the training files of ``train``: here, or on the workers of a cluster."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from margrave.cli.tasks.base import Examples
from margrave.formats.text import display_name

Reader = Callable[[str, str | None], list[Examples]]  # of a training file and a development file


def connect(scheduler: str | None) -> AbstractContextManager[Any]:
    """Open a Dask client, or None without an address."""
    if scheduler is None:
        return nullcontext()
    from margrave.solvers.cluster.team import import_distributed

    return import_distributed().Client(scheduler, set_as_default=False)  # type: ignore[no-any-return]


def read_corpus(
    read: Reader, files: list[str], dev: str | None, client: Any, report: Callable[[str], None]
) -> list[Examples]:
    """Return the training data, then any held out. Files that stay on workers become loaders."""
    devs = [dev] + [None] * (len(files) - 1)
    X: list[Any]
    if client is None or len(files) == 1:
        found = list(map(read, files, devs))
        parts = [examples for examples, *_ in found]
        X, y, weights = parts[0].X, parts[0].y, _join_weights(parts)
        for later in parts[1:]:
            X, y = [*X, *later.X], [*y, *later.y]
    else:
        from margrave._training.shards import Loader
        from margrave.solvers.cluster.team import run_anywhere

        if "-" in (*files, dev):
            raise ValueError("workers cannot read standard input; name a file")
        paths = list(map(os.path.abspath, files))  # workers have folders of their own
        calls = [
            partial(_describe, read, path, other and os.path.abspath(other))
            for path, other in zip(paths, devs, strict=True)
        ]
        found, y, weights = run_anywhere(client, calls), None, None
        loads = [partial(_load, read, path) for path in paths]
        X = list(map(Loader, map(display_name, files), loads))
    first, *held_out = found[0]
    for file, (examples, *_) in zip(files, found, strict=True):
        if examples.layout | {"separator": ""} != first.layout | {"separator": ""}:
            raise ValueError(
                f"{display_name(file)} does not have the columns of {display_name(files[0])}, "
                "or not its format"
            )
        report(f"Read {display_name(file)}: {examples.summary}")
    return [first._replace(X=X, y=y, sample_weight=weights), *held_out]


def _join_weights(files: list[Examples]) -> list[float] | None:
    if not any(file.sample_weight for file in files):
        return None
    return [weight for file in files for weight in file.sample_weight or [1.0] * len(file.y)]


def _describe(read: Reader, path: str, dev: str | None) -> list[Examples]:
    training, *held_out = read(path, dev)
    return [training._replace(X=None, y=None, sample_weight=None), *held_out]


def _load(read: Reader, path: str) -> tuple[Any, Any, Any]:
    [examples] = read(path, None)
    return examples.X, examples.y, examples.sample_weight
