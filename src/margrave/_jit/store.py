"""The folder of compiled kernels: one file for each, which carries its own checksum.

A name says all that its content depends on, so processes that write it at once write the same
code, and no index or lock is needed.
"""

import hashlib
import os
import uuid
from contextlib import suppress
from pathlib import Path

import platformdirs

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def read(name: str) -> bytes | None:
    """Return what was written under this name, or None if it is missing or damaged."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return content if checksum == _checksum(name, content) else None


def write(name: str, content: bytes) -> None:
    """Replace a file in one step, or raise `OSError`."""
    place = folder()
    place.mkdir(parents=True, exist_ok=True)
    draft = place / f"{name}.{uuid.uuid4().hex[:12]}.tmp"
    try:
        draft.write_bytes(_checksum(name, content) + content)
        with suppress(FileNotFoundError):  # another writer finished first, and cleared the draft
            draft.replace(place / name)
    finally:
        for left in place.glob(f"{name}.*.tmp"):  # by a full disk, or a killed process
            left.unlink(missing_ok=True)


def require_writable() -> None:
    import tempfile

    try:
        folder().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder()).close()
    except OSError as error:
        raise OSError(
            f"cannot keep compiled code in {folder()}: {error.strerror}. "
            "Set NUMBA_CACHE_DIR to a writable folder"
        ) from None


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def folder() -> Path:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return Path(chosen, "margrave")
    try:  # with no home folder, platformdirs either raises or leaves the ~ in place
        return platformdirs.user_cache_path("margrave").expanduser() / "kernels"
    except RuntimeError:
        return Path(os.devnull)  # nothing can be read from it or kept in it
