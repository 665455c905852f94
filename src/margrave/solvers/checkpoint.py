"""Write a run's state between passes, and put it back into a run that was started afresh.

A class names what must last in ``lasting``. Nothing is built from the file: its numbers are poured
into the objects that the new run already has, which then check them.
"""

import os
import time
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from margrave._core.contract import Workspace
from margrave._core.weights import Vectors, Weights
from margrave._jit.buffers import Buffer
from margrave.formats.files import StrPath
from margrave.formats.model_file import read_model, write_model

_KIND = "checkpoint"
_REST = 5  # times as long as the last write took, before the next


class Measure(NamedTuple):
    """A number that another machine may round otherwise."""

    value: float
    tolerance: float


Identity = dict[str, str | Measure]


class Checkpoint:
    def __init__(self, path: StrPath, identity: Identity) -> None:
        """Take what must be equal for the file to be of this run: the data and each setting."""
        self.path, self.identity, self.due = path, identity, 0.0

    def save(self, loop: Any, *, is_last: bool) -> None:
        began = time.perf_counter()
        if is_last or began >= self.due:
            write_model(self.path, {"kind": _KIND, "of": self.identity, "state": _snapshot(loop)})
            self.due = began + (1 + _REST) * (time.perf_counter() - began)

    def restore(self, loop: Any) -> None:
        """Bring a new loop to where the file left off, if there is a file."""
        if not os.path.exists(self.path):
            return
        name = os.fspath(self.path)
        try:
            content = read_model(self.path)
        except ValueError as error:
            raise ValueError(
                f"{error}; it cannot be resumed, and will not be overwritten"
            ) from None
        if not isinstance(content, dict) or content.get("kind") != _KIND:
            raise ValueError(f"{name} is not a checkpoint, and will not be overwritten")
        try:
            theirs = content["of"]  # which lacks any setting that a later version brought
            if changed := [
                key for key, own in self.identity.items() if not _agree(own, theirs.get(key, own))
            ]:
                raise ValueError(f"it was made with other {', '.join(changed)}")
            _pour(content["state"], loop)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(
                f"{name}: this checkpoint cannot be resumed: {error}. Delete it to start afresh"
            ) from None


def _agree(own: str | Measure, saved: Any) -> bool:
    if isinstance(own, Measure) and not isinstance(saved, str):
        return bool(abs(own.value - saved[0]) <= own.tolerance)
    return bool(own == saved)


def _names(value: Any) -> tuple[str, ...]:
    shared = {Workspace: ("quality", "faulty_example"), Vectors: ("indptr", "indices", "values")}
    return shared.get(type(value)) or getattr(value, "lasting", ())


def _snapshot(value: Any) -> Any:
    if _names(value):
        getattr(value, "before_saving", lambda: None)()
        return {name: _snapshot(getattr(value, name)) for name in _names(value)}
    if isinstance(value, list):
        return list(map(_snapshot, value))
    if isinstance(value, Weights):
        return value.values
    if isinstance(value, Buffer):
        return value.used()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if scipy.sparse.issparse(value):
        return [value.data, value.indices, value.indptr]
    return value


def _pour(saved: Any, value: Any) -> Any:
    """Return the new object with the saved state in it, or the saved value in its place."""
    if _names(value):
        for name in _names(value):
            setattr(value, name, _pour(saved[name], getattr(value, name)))
        getattr(value, "after_loading", lambda: None)()
    elif isinstance(value, list) and value and hasattr(value[0], "lasting"):
        return [_pour(*pair) for pair in zip(saved, value, strict=True)]
    elif isinstance(value, Weights):
        value.values[:] = saved.reshape(len(value.values))
    elif isinstance(value, Buffer):
        value.fill(saved)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = saved
    elif scipy.sparse.issparse(value):
        value = scipy.sparse.csr_array(tuple(saved), (len(saved[2]) - 1, value.shape[1]))
        value.check_format()
    else:
        return saved
    return value
