"""Standard error, for messages that are worth less than the work that they report on."""

import contextlib
import io
from typing import Any, TextIO, cast


class _Forgiving:
    def __init__(self, stream: TextIO | io.TextIOBase) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with contextlib.suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with contextlib.suppress(OSError):
            self._stream.flush()


def forgiving(stream: TextIO | None) -> TextIO:
    """Wrap a stream so that a closed pipe, a lost terminal or a full disk only drops the text.

    So does None, which is what Python makes of a stream that was closed before it started.
    """
    return cast(TextIO, _Forgiving(stream or io.TextIOBase()))
