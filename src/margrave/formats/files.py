"""Writing files so that a failure never damages the one already there."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block has succeeded.

    Symbolic links are followed, and a replaced file keeps its permissions. A device or a pipe
    cannot be replaced, so it is written directly.
    """
    mode = _writable_mode(path)
    if _is_stream(mode):
        with open(path, "wb") as stream:
            yield stream
        return
    with _draft(path) as file:
        if mode is not None:
            os.chmod(file.name, stat.S_IMODE(mode))
        yield file
        file.flush()
        os.fsync(file.fileno())
        file.close()  # Windows cannot rename an open file
        os.replace(file.name, os.path.realpath(path))


def check_writable(path: StrPath) -> None:
    """Raise the `OSError` with which `atomic_write` would refuse `path`, changing nothing."""
    if not _is_stream(_writable_mode(path)):
        with _draft(path):
            pass


def _writable_mode(path: StrPath) -> int | None:
    """Return the mode of the file at `path`, or None if it is new; refuse a forbidden one."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        if not os.path.basename(path):  # "", or "missing/"
            raise
        return None
    if stat.S_ISDIR(mode):
        raise _os_error(errno.EISDIR, path)
    if not os.access(path, os.W_OK):  # renaming alone would ignore a read-only flag
        raise _os_error(errno.EACCES, path)
    return mode


def _is_stream(mode: int | None) -> bool:
    return mode is not None and not stat.S_ISREG(mode)


@contextmanager
def _draft(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a new file beside `path`, and remove it afterwards unless it was renamed."""
    # Not tempfile: its files are private to their owner, whatever the umask.
    draft = Path(os.path.realpath(path)).with_name(f".margrave-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            yield file
    except OSError as error:
        if error.errno and error.filename in (draft, str(draft)):  # a name the user never gave
            raise _os_error(error.errno, path) from None
        raise
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _os_error(code: int, path: StrPath) -> OSError:
    return OSError(code, os.strerror(code), os.fspath(path))
