"""Show training's progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from margrave._core.pulse import stopping_when
from margrave._core.streams import forgiving
from margrave._jit.decorators import working_time
from margrave.solvers.loop import Entry

_SILENCE = 3.0  # seconds


def describe(entry: Entry) -> str:
    words = [f"pass {entry['pass']}", f"training loss {entry['training_loss']:.6g}"]
    if entry["duality_gap"] is not None:
        words.append(f"gap {entry['duality_gap']:.2%}")
    elif entry["estimated_gap"] is not None:
        words.append(f"gap about {entry['estimated_gap']:.2%}")
    if entry["dev_score"] is not None:
        words.append(f"dev score {entry['dev_score']:.4f}")
    return ", ".join(words)


class _Lines:
    """Prints a line for each pass, and more during one that is long."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.began = self.printed = working_time()  # the pass, and the latest line

    def end_pass(self, entry: Entry) -> None:
        print(f"{describe(entry)}, {entry['seconds']:.2f} s", file=self.stream)
        self.began = self.printed = working_time()

    def break_silence(self) -> bool:
        """As a condition for stopping, this is called during all long work. It never holds."""
        if (now := working_time()) - self.printed >= _SILENCE:
            self.printed = now
            print(f"still working after {now - self.began:.0f} s", file=self.stream)
        return False


@contextmanager
def progress(max_iter: int, tol: float) -> Iterator[Callable[[Entry], None]]:
    """Yield a callback that moves a bar or, where there is no terminal, prints a line a pass."""
    stream = forgiving(sys.stderr)
    console = Console(file=stream)
    if not (console.is_terminal or console.is_jupyter):
        lines = _Lines(stream)
        with stopping_when(lines.break_silence):
            yield lines.end_pass
        return
    columns = BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}")
    with Progress(*columns, console=console, redirect_stdout=False) as bar:
        task = bar.add_task("pass 1", total=1.0)

        def show(entry: Entry) -> None:
            # Gaps shrink about as 1 / passes, so tol / gap is the share of the work that is done.
            gap = entry["estimated_gap"]
            done = max(entry["pass"] / max_iter, tol / gap if gap else 0.0)
            bar.update(task, completed=done, description=describe(entry))

        yield show
        bar.update(task, completed=1.0)
