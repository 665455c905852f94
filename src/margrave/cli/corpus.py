"""Read the training files of ``train``: here, or on the workers of a cluster."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from margrave.cli.tasks.base import Examples
from margrave.formats.text import display_name

Reader = Callable[[str, str | None], list[Examples]]  # of a training file and a development file
Like = Callable[[dict[str, Any], str], Examples]  # of a further file, given the first one's layout

_MAY_DIFFER = {"separator": "", "encoding": ""}  # between the layouts of files that are joined


def connect(scheduler: str | None) -> AbstractContextManager[Any]:
    """Open a Dask client, or None without an address."""
    if scheduler is None:
        return nullcontext()
    from margrave.solvers.cluster.team import import_distributed

    return import_distributed().Client(scheduler, set_as_default=False)  # type: ignore[no-any-return]


def read_corpus(
    read: Reader,
    like: Like | None,
    files: list[str],
    dev: str | None,
    client: Any,
    report: Callable[[str], None],
) -> list[Examples]:
    """Return the training data, then any held out. Files that stay on workers become loaders."""
    further = partial(_read_further, read, like)
    if client is None or len(files) == 1:
        first, *held_out = read(files[0], dev)
        parts = [first, *(further(first.layout, path) for path in files[1:])]
        training = _join(parts)
    else:
        from margrave._training.shards import Loader
        from margrave.solvers.cluster.team import run_anywhere

        if "-" in (*files, dev):
            raise ValueError("workers cannot read standard input; name a file")
        paths = list(map(os.path.abspath, files))  # workers have folders of their own
        start = partial(_describe_first, read, paths[0], dev and os.path.abspath(dev))
        [(first, *held_out)] = run_anywhere(client, [start])
        readers = [partial(further, first.layout, path) for path in paths]
        parts = [first, *run_anywhere(client, [partial(_describe, each) for each in readers[1:]])]
        loads = [partial(_load, each) for each in readers]
        training = first._replace(X=list(map(Loader, map(display_name, files), loads)))
    for file, examples in zip(files, parts, strict=True):
        if examples.layout | _MAY_DIFFER != first.layout | _MAY_DIFFER:
            raise ValueError(
                f"{display_name(file)} does not have the columns of {display_name(files[0])}, "
                "or not its format"
            )
        report(f"Read {display_name(file)}: {examples.description}")
    return [training, *held_out]


def _join(files: list[Examples]) -> Examples:
    if len(files) == 1:  # whose X may be a matrix
        return files[0]
    weights = [weight for file in files for weight in file.sample_weight or [1.0] * len(file.y)]
    return files[0]._replace(
        X=[x for file in files for x in file.X],
        y=[y for file in files for y in file.y],
        sample_weight=weights if any(file.sample_weight for file in files) else None,
    )


def _read_further(read: Reader, like: Like | None, layout: dict[str, Any], path: str) -> Examples:
    return like(layout, path) if like else read(path, None)[0]


def _describe_first(read: Reader, path: str, dev: str | None) -> list[Examples]:
    training, *held_out = read(path, dev)
    return [_without_data(training), *held_out]


def _describe(read: Callable[[], Examples]) -> Examples:
    return _without_data(read())


def _without_data(examples: Examples) -> Examples:
    return examples._replace(X=None, y=None, sample_weight=None, places=())


def _load(read: Callable[[], Examples]) -> tuple[Any, Any, Any]:
    examples = read()
    return examples.X, examples.y, examples.sample_weight
