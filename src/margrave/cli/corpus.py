"""Read the training files of ``train``: here, or on the workers of a cluster."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

from margrave.cli.options import Reading
from margrave.cli.tasks.base import Examples, Task
from margrave.formats.text import display_name


@contextlib.contextmanager
def connect(scheduler: str | None) -> Iterator[Any]:
    """Yield a Dask client, or None without an address."""
    if scheduler is None:
        yield None
        return
    from margrave.solvers.cluster.team import import_distributed

    with import_distributed().Client(scheduler, set_as_default=False) as client:
        yield client


def read_corpus(
    task: Task,
    files: list[str],
    reading: Reading,
    dev: str | None,
    client: Any,
    report: Callable[[str], None],
) -> list[Examples]:
    """Return the training data, then any held out. Files that stay on workers become loaders."""
    if len(files) > 1 and not task.reads_many:
        raise ValueError(f"a {task.name} model learns how to read from one file; join them first")
    devs = [dev] + [None] * (len(files) - 1)
    X: list[Any]
    if client is None or len(files) == 1:
        read = [task.read_training(f, reading, d) for f, d in zip(files, devs, strict=True)]
        first = read[0][0]
        X, y, weights = first.X, first.y, _join_weights([examples for examples, *_ in read])
        for later, *_ in read[1:]:
            X, y = [*X, *later.X], [*y, *later.y]
    else:
        from margrave._training.shards import Loader
        from margrave.solvers.cluster.team import run_anywhere

        if "-" in (*files, dev):
            raise ValueError("workers cannot read standard input; name a file")
        paths = list(map(os.path.abspath, files))  # workers have folders of their own
        calls = [
            functools.partial(_describe, task, path, reading, other and os.path.abspath(other))
            for path, other in zip(paths, devs, strict=True)
        ]
        read, y, weights = run_anywhere(client, calls), None, None
        loads = [functools.partial(_load, task, path, reading) for path in paths]
        X = list(map(Loader, map(display_name, files), loads))
    first, *held_out = read[0]
    for file, (examples, *_) in zip(files, read, strict=True):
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


def _describe(task: Task, path: str, reading: Reading, dev: str | None) -> list[Examples]:
    training, *held_out = task.read_training(path, reading, dev)
    return [training._replace(X=None, y=None, sample_weight=None), *held_out]


def _load(task: Task, path: str, reading: Reading) -> tuple[Any, Any, Any]:
    [examples] = task.read_training(path, reading, None)
    return examples.X, examples.y, examples.sample_weight
