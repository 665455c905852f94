"""Show training's progress on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from margrave._core.streams import forgiving
from margrave.solvers.loop import Entry


def describe(entry: Entry) -> str:
    words = [f"pass {entry['pass']}", f"training loss {entry['training_loss']:.6g}"]
    if entry["duality_gap"] is not None:
        words.append(f"gap {entry['duality_gap']:.2%}")
    elif entry["estimated_gap"] is not None:
        words.append(f"gap about {entry['estimated_gap']:.2%}")
    if entry["dev_score"] is not None:
        words.append(f"dev score {entry['dev_score']:.4f}")
    return ", ".join(words)


@contextmanager
def progress(max_iter: int, tol: float) -> Iterator[Callable[[Entry], None]]:
    """Yield a callback that moves a bar or, where there is no terminal, prints a line a pass."""
    stream = forgiving(sys.stderr)
    console = Console(file=stream)
    if not (console.is_terminal or console.is_jupyter):
        yield lambda entry: print(f"{describe(entry)}, {entry['seconds']:.2f} s", file=stream)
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
