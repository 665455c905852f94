"""Turn a file into text: the one place for compression, encodings and line ends.

Split the result with ``text.split("\\n")``. ``str.splitlines`` and a bare ``str.split`` also
break at characters that belong to tokens, such as U+0085, U+2028 and no-break spaces.
"""

import io
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from margrave.formats import limits
from margrave.formats.charsets import UNICODE, as_utf8, detect_encoding
from margrave.formats.files import Source
from margrave.formats.memory import require_memory
from margrave.formats.pieces import Piece, at_line, take

JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:')

_BLOCK_BYTES = 1 << 16
_BYTES_A_LINE = 48  # a pointer in each of the lists that a reader makes
_SMALL_BYTES = 1 << 24  # a file of this size is soon read, however well it packs


class Decoded(NamedTuple):
    text: str
    encoding: str | None  # for a model to remember: the one given, or one found that is not Unicode


def display_name(path: Source) -> str:
    """Return what messages call the file at `path`."""
    if hasattr(path, "read"):
        name = getattr(path, "name", None)
        return name if name and isinstance(name, str) else "the open file"
    return "standard input" if path == "-" else os.fspath(path)


def read_text(path: Source, encoding: str | None = None, *, fallback: str | None = None) -> str:
    """Return the text of a file, as `decode_file` does."""
    return decode_file(path, encoding, fallback=fallback).text


def decode_file(
    path: Source,
    encoding: str | None = None,
    *,
    fallback: str | None = None,
) -> Decoded:
    """Return the text of a file, plain or compressed, as `normalise` leaves it, and its encoding.

    With no `encoding`, Unicode is recognised, and anything else is read with a warning as
    `fallback`, the training file's encoding, or as chardet finds. Given a `Piece`, it returns that
    piece's whole lines.
    """
    name, given = display_name(path), encoding
    if isinstance(path, Piece):
        text = path.text
    else:
        with decoding(name, lambda: encoding or getattr(path, "encoding", fallback)):
            if isinstance(data := _read(path, name), bytes):
                encoding = detect_encoding(data, name, given, fallback)
                data = data.decode(encoding)
        text = normalise(data)
        refuse_nul(text, name)
    if not JSON_START.match(text):  # in which one line may hold the whole file
        _check_line_lengths(text, name)
    text = take(name, text, lambda text: text.rfind("\n") + 1)
    return Decoded(text, given or (None if encoding in UNICODE or text.isascii() else encoding))


def read_verbatim(path: Source, encoding: str | None, fallback: str | None) -> str:
    """Return a text with its line ends as they are, since offsets into it count them."""
    name = display_name(path)
    with decoding(name, lambda: encoding or fallback):
        data: Any = _read(path, name)
        return str(data.decode(detect_encoding(data, name, encoding, fallback)))


def reopened(text: str, name: str) -> Any:
    """Return what a reader can take for a file that was read already, and may have been a pipe."""
    return name if isinstance(name, Piece) else Piece(name, text, 0, True, {})


@contextmanager
def decoding(name: str, encoding: Callable[[], str | None], n_lines: int = 0) -> Iterator[None]:
    """Explain the errors of decoding what follows a file's first `n_lines`."""
    try:
        yield
    except LookupError:
        raise ValueError(f"{name}: unknown encoding {encoding()!r}") from None
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        place = at_line(name, n_lines + normalise(before).count("\n"))
        raise ValueError(
            f"{place}: byte 0x{error.object[error.start]:02x} is not valid {encoding()}; "
            "mend the line or give the file's encoding"
        ) from None


def refuse_nul(text: str, name: str, n_lines: int = 0) -> None:
    """Raise if what follows a file's first `n_lines` holds a NUL."""
    if (at := text.find("\0")) >= 0:
        place = at_line(name, n_lines + normalise(text[:at]).count("\n"))
        raise ValueError(f"{place} holds a NUL byte: remove it, or else this is not a text file")


def normalise(text: str) -> str:
    """Return text with line feeds for line ends, and without the marks that editors add."""
    if "\r" in text:  # a program that writes CRLF in text mode on Windows doubles the CR
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    # Files that were joined with `cat` have marks further down, and DOS tools end with Ctrl-Z.
    return text.replace("\n\ufeff", "\n").lstrip("\ufeff").removesuffix("\x1a")


def split_lines(text: str, name: str) -> list[str]:
    """Return ``text.split("\\n")``, with one string for equal lines, as token files have many."""
    require_memory(_BYTES_A_LINE * text.count("\n"), f"reading {name}", "split the file")
    lines: list[str] = []
    pool: dict[str, str] = {}
    start = 0
    while start <= len(text):
        end = found if (found := text.find("\n", start + _BLOCK_BYTES)) >= 0 else len(text)
        block = text[start:end].split("\n")
        lines += map(pool.setdefault, block, block)
        start = end + 1
    return lines


def rewritten(lines: list[str], indices: Iterable[int], new_lines: Iterable[str]) -> str:
    """Return a file's text with new lines at these indices, and its last line ended."""
    lines = lines.copy()
    for index, line in zip(indices, new_lines, strict=True):
        lines[index] = line
    return "\n".join(lines) + ("\n" if lines and lines[-1] else "")


@contextmanager
def unpacking(file: Any, start: bytes, name: str) -> Iterator[Any]:
    """Yield the content of a binary file, which begins with `start` and may be compressed."""
    if as_utf8(start, is_whole=False) and b"\n" in start:  # text need not wait for xopen's import
        yield file
        return
    from xopen import xopen

    # Given no name, xopen goes by the content: browsers unpack files and leave ".gz" on them.
    with xopen(file, "rb", threads=0) as stream:
        try:
            yield stream
        except Exception as error:  # each decompressor has its own
            raise ValueError(f"{name} is a damaged compressed file: {error}") from None


def check_unpacked(size: int, packed_size: int, name: str) -> None:
    """Refuse to hold `size` bytes of a file at once, if that is beyond the limits or the memory."""
    if size > (most := _most_unpacked(packed_size)):
        is_by_size = most >= limits.UNPACKED_BYTES.most
        raise (limits.UNPACKED_BYTES if is_by_size else limits.PACKING_RATIO).error(name)
    _require_room(size, name)


def _most_unpacked(packed_size: int) -> int:
    by_ratio = max(limits.PACKING_RATIO.most * packed_size, _SMALL_BYTES)
    return min(max(limits.UNPACKED_BYTES.most, packed_size), by_ratio)


def _read(path: Source, name: str) -> bytes | str:
    """Return a file's unpacked bytes; or its text, if it was opened as text."""
    if hasattr(path, "read"):
        if isinstance(stored := path.read(), str):
            return stored
    elif path == "-":
        stored = sys.stdin.buffer.read()
    else:
        with open(path, "rb") as file:
            _require_room(os.fstat(file.fileno()).st_size, name)
            stored = file.read()
    start, most = stored[:_BLOCK_BYTES], _most_unpacked(len(stored))
    with unpacking(io.BytesIO(stored), start, name) as stream:
        # Measure before keeping anything, as a small file can unpack to any size.
        while stream.read(_BLOCK_BYTES) and stream.tell() <= most:
            pass
        size = stream.tell()
    check_unpacked(size, len(stored), name)
    with unpacking(io.BytesIO(stored), start, name) as stream:
        return bytes(stream.read())


def _require_room(size: int, name: str) -> None:
    require_memory(2 * size, f"reading {name}", "split the file")  # its bytes, and its text


def _check_line_lengths(text: str, name: str) -> None:
    start, most = 0, limits.LINE_LENGTH.most
    while len(text) - start > most:
        end = text.rfind("\n", start, start + most + 1)
        if end < 0:
            raise limits.LINE_LENGTH.error(at_line(name, text.count("\n", 0, start)))
        start = end + 1
