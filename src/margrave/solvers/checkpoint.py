"""Write a run's state between passes, and put it back into a run that was started afresh."""

import contextlib
import os
import time
from typing import Any, NamedTuple

from margrave._core.warnings import warn
from margrave.formats.files import StrPath
from margrave.formats.model_file import read_model, write_model
from margrave.solvers.state import restore, snapshot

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
        self.has_failed = False

    def save(self, loop: Any, *, is_last: bool) -> None:
        began = time.perf_counter()
        if is_last or began >= self.due:
            content = {"kind": _KIND, "of": self.identity, "state": snapshot(loop)}
            try:
                write_model(self.path, content)
            except OSError as error:  # the run itself is worth more, and a later write may succeed
                if not self.has_failed:
                    warn(f"cannot write {os.fspath(self.path)}: {error.strerror}; training goes on")
                self.has_failed = True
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
            restore(content["state"], loop)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise ValueError(
                f"{name}: this checkpoint cannot be resumed: {error}. Delete it to start afresh"
            ) from None


def read_identity(path: StrPath) -> Identity | None:
    """Return what a checkpoint was made with. `Checkpoint.restore` says what is wrong with one."""
    with contextlib.suppress(OSError, LookupError, TypeError, ValueError):
        return dict(read_model(path)["of"])
    return None


def _agree(own: str | Measure, saved: Any) -> bool:
    if isinstance(own, Measure) and not isinstance(saved, str):
        return bool(abs(own.value - saved[0]) <= own.tolerance)
    return bool(own == saved)
