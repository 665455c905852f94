"""Writing files so that a failure never damages the one already there."""

import errno
import os
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, BinaryIO

StrPath = str | os.PathLike[str]
Source = StrPath | IO[Any]  # what a reader takes: a path, or an open file of bytes or text

_DRAFT_PREFIX = ".margrave-"


def is_source(given: object) -> bool:
    return isinstance(given, str | os.PathLike) or hasattr(given, "read")


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block has succeeded.

    Symbolic links are followed, and a replaced file keeps its permissions. A device or a pipe
    cannot be replaced, so it is written directly.
    """
    if not _is_replaceable(path):
        with naming(path), open(path, "wb") as stream:
            yield stream
        return
    with naming(path), _draft(path) as draft:
        with open(draft, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if os.path.exists(path):
            os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode))
        os.replace(draft, os.path.realpath(path))


@contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """Name the file in the system's errors that lack one, as that of a full disk does."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.strerror:
            error.filename = os.fspath(path)
        raise


def check_writable(path: StrPath) -> None:
    """Raise the `OSError` with which `atomic_write` would refuse `path`, changing nothing."""
    if _is_replaceable(path):
        with _draft(path):
            pass


def _is_replaceable(path: StrPath) -> bool:
    """Tell a new or regular file from a device or a pipe; refuse what cannot be written."""
    try:
        os.stat(path)
    except FileNotFoundError:
        if not os.path.basename(path):  # "", or "missing/"
            raise
        return True
    # Renaming alone would ignore a read-only flag.
    if os.path.isdir(path) or not os.access(path, os.W_OK):
        code = errno.EISDIR if os.path.isdir(path) else errno.EACCES
        raise OSError(code, os.strerror(code), os.fspath(path))
    return os.path.isfile(path)


@contextmanager
def _draft(path: StrPath) -> Iterator[str]:
    """Yield a name in a temporary folder beside `path`.

    A temporary file would be private to its owner, but one made in the folder follows the umask.
    """
    import shutil
    import tempfile
    from pathlib import Path

    target = Path(os.path.realpath(path))
    prefix = f"{_DRAFT_PREFIX}{zlib.crc32(os.fsencode(target.name)):08x}-"
    for old in target.parent.glob(f"{prefix}*.tmp"):
        if _is_abandoned(old):
            shutil.rmtree(old, ignore_errors=True)
    try:
        with tempfile.TemporaryDirectory(
            ".tmp", f"{prefix}{os.getpid()}-", target.parent
        ) as folder:
            yield os.path.join(folder, "draft")
    except OSError as error:
        if _DRAFT_PREFIX in str(error.filename):  # a name the user never gave
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise


def _is_abandoned(folder: StrPath) -> bool:
    """Tell whether the process that made a draft is gone. A later one may have its number."""
    import psutil

    try:
        began = psutil.Process(int(os.path.basename(folder).split("-")[2])).create_time()
        return bool(began > os.stat(folder).st_mtime + 2)  # both clocks are coarse
    except psutil.NoSuchProcess:
        return True
    except (OSError, ValueError, psutil.Error):
        return False
