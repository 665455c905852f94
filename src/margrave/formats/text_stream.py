"""Read a file or a pipe as `decode_file` does, but a stretch at a time."""

import codecs
import io
import os
import queue
import sys
import threading
import time
from collections.abc import Generator
from typing import Any

from margrave.formats.charsets import UNICODE, as_utf8, detect_encoding, find_utf8_line
from margrave.formats.files import StrPath
from margrave.formats.pieces import at_line
from margrave.formats.text import (
    check_unpacked,
    decoding,
    display_name,
    normalise,
    refuse_nul,
    unpacking,
)

_BLOCK_BYTES = 1 << 16
_BLOCKS_AHEAD = 32
# Seconds to wait for the rest of a stretch. The first decides how the file is read.
_FIRST_PATIENCE, _PATIENCE = 0.25, 0.01


class TextStream:
    """A file's text. Its encoding stays open while it is ASCII, and is then decided once."""

    def __init__(self, path: StrPath, encoding: str | None, fallback: str | None) -> None:
        self.name = display_name(path)
        self.has_ended = False
        self.is_paused = False  # the last read ended because a pipe had no more
        self._given, self._fallback = encoding, fallback
        self._encoding: str | None = None
        self._decoder: codecs.IncrementalDecoder | None = None
        self._undecoded, self._unfinished, self._n_lines = b"", "", 0
        self._stored = _Stored(path)
        self._blocks = _unpacked(self._stored, self.name)
        self._queue: queue.Queue[bytes | Exception] | None = None
        self._patience = _FIRST_PATIENCE
        if path == "-" or not os.path.isfile(path):  # only a thread waits alike on every system
            self._queue = queue.Queue(_BLOCKS_AHEAD)
            threading.Thread(target=self._read_ahead, args=[self._queue], daemon=True).start()

    def read(self, size: int, unused: int = 0) -> str:
        """Return the text of about `size` bytes, or what a pipe has; more if much is `unused`."""
        check_unpacked(unused, self._stored.n_read, self.name)
        data = self._undecoded + self._gather(max(size, unused))
        if self._decoder is None and not self._given and (found := as_utf8(data, self.has_ended)):
            if not found[0].isascii():
                self._decide("utf-8")
            text, self._undecoded = found
        else:
            text, self._undecoded = self._decode(data, size), b""
        refuse_nul(text, self.name, self._n_lines)
        text = self._unfinished + text
        whole = text if self.has_ended else text.rstrip("\r\x1a")  # what follows gives the meaning
        self._unfinished = text[len(whole) :]
        self._n_lines += normalise(whole).count("\n")
        return whole

    def goes_on_within(self, seconds: float) -> bool:
        """Wait for a pipe that has paused, and tell whether it brought more, or its end."""
        if self._queue is None or not self.is_paused:
            return False
        with self._queue.not_empty:
            return bool(self._queue.queue) or self._queue.not_empty.wait(seconds)

    def close(self) -> None:
        if self._queue is None:  # or else the thread has the file, and may be waiting on it
            self._blocks.close()

    def _decide(self, encoding: str) -> None:
        self._encoding, self._decoder = encoding, codecs.getincrementaldecoder(encoding)()

    def _decode(self, data: bytes, size: int) -> str:
        is_first = self._decoder is None
        if is_first and not (self._given or self.has_ended or self.is_paused):
            data += self._gather(size)  # as the evidence may have begun in the last line
        with decoding(self.name, lambda: self._encoding or self._given, self._n_lines):
            if is_first:
                lines = data if self.has_ended else data[: data.rfind(b"\n") + 1 or None]
                self._encoding = detect_encoding(lines, self.name, self._given, self._fallback)
                data.decode(self._encoding, "replace")  # refuses a codec that is not for text
                self._decide(self._encoding)
            assert self._decoder is not None
            text = self._decoder.decode(data, self.has_ended)
        is_guess = not (is_first or self._given or self._encoding in UNICODE)
        if is_guess and (index := find_utf8_line(text)) is not None:
            raise ValueError(
                f"{at_line(self.name, self._n_lines + index)} is UTF-8, but earlier lines were "
                f"read as {self._encoding}; mend the line or give the file's encoding"
            )
        return text

    def _gather(self, size: int) -> bytes:
        blocks: list[bytes] = []
        deadline, self.is_paused = None, False
        while size > 0 and not self.has_ended:
            try:
                blocks.append(block := self._next_block(deadline))
            except queue.Empty:
                self.is_paused = True
                break
            deadline = deadline or time.monotonic() + self._patience
            size, self.has_ended = size - len(block), not block
        self._patience = _PATIENCE
        return b"".join(blocks)

    def _next_block(self, deadline: float | None) -> bytes:
        if self._queue is None:
            return next(self._blocks)
        block = self._queue.get(timeout=deadline and max(deadline - time.monotonic(), 0))
        if isinstance(block, Exception):
            raise block
        return block

    def _read_ahead(self, blocks: "queue.Queue[bytes | Exception]") -> None:
        try:
            for block in self._blocks:
                blocks.put(block)
        except Exception as error:
            blocks.put(error)


class _Stored(io.RawIOBase):
    """A file's bytes, counted. It has no name, so that xopen goes by the content."""

    def __init__(self, path: StrPath) -> None:
        self.n_read, self._owns_file = 0, False
        # Python aborts if it exits while a thread holds the lock of standard input's buffer.
        self._file: Any = (
            getattr(sys.stdin.buffer, "raw", sys.stdin.buffer) if path == "-" else io.FileIO(path)
        )
        self._owns_file = path != "-"

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.n_read += (count := int(self._file.readinto(buffer)))
        return count

    def close(self) -> None:
        if self._owns_file:
            self._file.close()
        super().close()


def _unpacked(stored: _Stored, name: str) -> Generator[bytes, None, None]:
    """Yield blocks as soon as they come, and an empty one at the end."""
    with (
        io.BufferedReader(stored, _BLOCK_BYTES) as file,
        unpacking(file, file.peek(), name) as data,
    ):
        while block := data.read1(_BLOCK_BYTES):
            yield block
    yield b""
