"""Turn a file into text: the one place for compression, encodings and line ends.

Split the result with ``text.split("\\n")``. ``str.splitlines`` and a bare ``str.split`` also
break at characters that belong to tokens, such as U+0085, U+2028 and no-break spaces.
"""

import codecs
import gzip
import io
import os
import re
import sys
import warnings
import zlib
from typing import TypeAlias

from margrave.formats import limits
from margrave.formats.memory import require_memory

FilePath: TypeAlias = str | os.PathLike[str]

_GZIP_MAGIC = b"\x1f\x8b"
# The little-endian mark of UTF-32 begins with that of UTF-16, so it comes first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_ARCHIVES = {
    "a ZIP archive or a spreadsheet": re.compile(rb"PK\x03\x04"),
    "compressed with bzip2": re.compile(rb"BZh[1-9]1AY&SY"),
    "compressed with xz": re.compile(rb"\xfd7zXZ\x00"),
    "compressed with Zstandard": re.compile(rb"\x28\xb5\x2f\xfd"),
}
_SAMPLE_BYTES = 1 << 16
_MAX_BYTES_PER_SEPARATOR = 200


def display_name(path: FilePath) -> str:
    """Return what messages call the file at `path`."""
    return "standard input" if path == "-" else os.fspath(path)


def read_text(
    path: FilePath,
    encoding: str | None = None,
    *,
    fallback: str | None = None,
    has_lines: bool = True,
) -> str:
    """Read a text file, however it was saved.

    Parameters
    ----------
    path : str or path-like
        The file, plain or compressed with gzip; ``"-"`` is standard input.
    encoding : str, optional
        The encoding of a file without a byte-order mark. By default UTF-8 and UTF-16 are
        recognised, and anything else is read as Windows-1252 (Latin-1) with a warning.
    fallback : str, optional
        The encoding to guess in place of Windows-1252.
    has_lines : bool, default=True
        False for a format such as JSON, in which one line may hold the whole file.

    Returns
    -------
    str
        The text without byte-order marks, every line end turned into a line feed.
    """
    name = display_name(path)
    data = _read_bytes(path, name)
    marked = next((codec for bom, codec in _BYTE_ORDER_MARKS.items() if data.startswith(bom)), None)
    known = marked or encoding
    text = _decode(data, known, name) if known else _decode_by_guess(data, fallback, name)
    if "\0" in text:
        raise ValueError(f"{name} is not a text file: it holds NUL bytes")
    text = normalise(text)
    if has_lines:
        _check_line_lengths(text, name)
    return text


def normalise(text: str) -> str:
    """Return text with line feeds for line ends, and without the marks that editors add."""
    # Files that were joined with `cat` have marks further down, and DOS tools end with Ctrl-Z.
    text = _unify_line_ends(text).replace("\n\ufeff", "\n")
    return text.lstrip("\ufeff").removesuffix("\x1a")


def _read_bytes(path: FilePath, name: str) -> bytes:
    if path == "-":
        data = sys.stdin.buffer.read()
    else:
        with open(path, "rb") as file:
            _require_room(os.fstat(file.fileno()).st_size, name)
            data = file.read()
    if data.startswith(_GZIP_MAGIC):
        try:
            data = _unpack(data, name)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{name} is a damaged gzip file: {error}") from None
    for kind, magic in _ARCHIVES.items():
        if magic.match(data):
            raise ValueError(f"{name} is {kind}; unpack it or save it as plain text")
    return data


def _unpack(data: bytes, name: str) -> bytes:
    """Measure before keeping anything, as a small file can unpack to any size."""
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        while stream.read(_SAMPLE_BYTES):
            if stream.tell() > limits.UNPACKED_BYTES.most:
                raise limits.UNPACKED_BYTES.error(name)
        _require_room(stream.tell(), name)
        stream.seek(0)
        return stream.read()


def _require_room(size: int, name: str) -> None:
    require_memory(2 * size, f"reading {name}", "split the file")  # its bytes, and its text


def _check_line_lengths(text: str, name: str) -> None:
    start, most = 0, limits.LINE_LENGTH.most
    while len(text) - start > most:
        end = text.rfind("\n", start, start + most + 1)
        if end < 0:
            line = text.count("\n", 0, start) + 1
            raise limits.LINE_LENGTH.error(f"{name}, line {line}")
        start = end + 1


def _unify_line_ends(text: str) -> str:
    if "\r" not in text:
        return text
    # A program that writes CRLF in text mode on Windows doubles the CR.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes, encoding: str, name: str) -> str:
    try:
        return data.decode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    except UnicodeDecodeError as error:
        line = _unify_line_ends(data[: error.start].decode(encoding, "replace")).count("\n") + 1
        raise ValueError(
            f"{name}, line {line}: byte 0x{data[error.start]:02x} is not valid {encoding}; "
            "mend the line or give the file's encoding"
        ) from None


def _decode_by_guess(data: bytes, fallback: str | None, name: str) -> str:
    if b"\0" in data:
        guess = _guess_utf16(data[:_SAMPLE_BYTES], name)
    else:
        try:
            return data.decode("utf-8")
        except UnicodeDecodeError:
            guess = _guess_legacy(data, fallback)
    text = _decode(data, guess, name)
    warnings.warn(
        f"{name} is not UTF-8, so it was read as {guess}; give its encoding if that is wrong",
        stacklevel=3,
    )
    return text


def _guess_utf16(sample: bytes, name: str) -> str:
    """Return the byte order that yields plain separators and no control characters."""

    def evidence(encoding: str) -> int:
        text = sample.decode(encoding, "replace")
        return 0 if re.search("[\0-\x08]", text) else sum(map(text.count, " \t\r\n,;"))

    best = max("utf-16-le", "utf-16-be", key=evidence)
    # A stray NUL beside a tab or a line end also makes one separator, but text has many.
    if evidence(best) * _MAX_BYTES_PER_SEPARATOR < len(sample):
        raise ValueError(f"{name} is not a text file: it holds NUL bytes")
    return best


def _guess_legacy(data: bytes, fallback: str | None) -> str:
    """Return the likeliest encoding of bytes that are not valid UTF-8."""
    valid = data.decode("utf-8", "ignore")
    n_invalid = len(data) - len(valid.encode())
    n_multibyte = len(valid) - len(valid.encode("ascii", "ignore"))
    if n_multibyte >= n_invalid:
        return "utf-8"  # damaged or mixed: any other reading would garble the sound lines
    if fallback and not codecs.lookup(fallback).name.startswith("utf"):
        return fallback
    return "latin-1" if re.search(rb"[\x81\x8d\x8f\x90\x9d]", data) else "cp1252"
