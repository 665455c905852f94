"""Take every request to stop as one Ctrl-C, which a second one does not cut short."""

import math
import signal
import threading
import time
from typing import Any, Self

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]
_SECONDS_TO_STOP = 2.0  # after which a signal counts again, in case the first was lost


class Interrupts:
    """While it is entered, the signals that end a job raise `KeyboardInterrupt`."""

    def __init__(self) -> None:
        self._deaf_until = -math.inf
        self._earlier: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may set handlers
            for number in _SIGNALS:
                if signal.getsignal(number) not in (signal.SIG_IGN, None):  # as under nohup
                    self._earlier[number] = signal.signal(number, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, handler)

    def ignore(self) -> None:
        """Let what remains, such as saving, run to its end."""
        self._deaf_until = math.inf

    def _interrupt(self, *_: object) -> None:
        if time.monotonic() > self._deaf_until:
            self._deaf_until = time.monotonic() + _SECONDS_TO_STOP
            raise KeyboardInterrupt
