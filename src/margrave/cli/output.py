"""Everything the commands print or write: results to standard output, the rest to standard error.

Text from users' files reaches a terminal only through `printable`.
"""

import contextlib
import errno
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from margrave.cli.interrupts import Interrupts
from margrave.formats.files import atomic_write, naming
from margrave.formats.wording import count_of, printable


class Grid(NamedTuple):
    """A table to show. Columns of numbers, or of `Number`, are aligned on the right."""

    headings: Sequence[str]
    rows: Sequence[Sequence[object]]


class Number(str):
    """A number that is already formatted."""


def percent(fraction: float) -> Number:
    """Return a fraction as a percentage, without the sign."""
    return Number(f"{100 * fraction:.2f}")


def sizes(counts: dict[str, int]) -> str:
    """Return counts by their nouns as "12 sequences, 140 tokens"."""
    return ", ".join(count_of(count, noun) for noun, count in counts.items())


def totals_grid(totals: dict[str, Any]) -> Grid:
    """Return a table of one row, given its cells by their headings."""
    return Grid(list(totals), [list(totals.values())])


def score_grid(heading: str, named: Iterable[tuple[str, dict[str, Any]]]) -> Grid:
    """Return a table with a row of precision, recall, F1 and support for each name."""
    rows = [
        [name, *(percent(row[key]) for key in ("precision", "recall", "f1")), row["support"]]
        for name, row in named
    ]
    return Grid([heading, "Precision %", "Recall %", "F1 %", "Support"], rows)


def note(message: str) -> None:
    """Tell the user something that is not a result, in one line."""
    print(printable(re.sub(r"\n\s*", " ", message)), file=sys.stderr, flush=True)


def reporter(quiet: bool) -> Callable[[str], None]:
    """Return `note`, or a function that says nothing."""
    return (lambda _: None) if quiet else note


def write_all(texts: Iterable[str], path: str) -> None:
    """Write results as they come. A file appears only when all have; ``"-"`` is standard output."""
    if path == "-":
        for text in texts:
            write(text)
        return
    import gzip

    with Interrupts(), atomic_write(path) as file:
        is_packed = path.endswith(".gz")
        with (
            gzip.GzipFile("", "wb", fileobj=file, mtime=0)
            if is_packed
            else contextlib.nullcontext(file) as target
        ):
            for text in texts:
                target.write(_encode(text))
                file.flush()  # it may be a pipe


def write(text: str) -> None:
    """Write a result to standard output as UTF-8, whatever the locale."""
    if sys.stdout.isatty():
        text = printable(text, keep="\t\n")
    remaining = memoryview(_encode(text))
    try:
        with naming("standard output"):
            sys.stdout.flush()
            while remaining:  # unbuffered output may take only a part at a time
                remaining = remaining[sys.stdout.buffer.write(remaining) :]
            sys.stdout.buffer.flush()
    except OSError as error:
        if error.errno != errno.EPIPE:  # or Python would try again, and complain, as it exits
            with contextlib.suppress(OSError):
                sys.stdout.close()
        raise


def _encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        line = text[text.rfind("\n", 0, error.start) + 1 : error.end]
        raise ValueError(
            f"cannot write {line[-40:]!r}: it ends in a lone surrogate, which is not valid "
            "Unicode; train the model on labels that are"
        ) from None


def write_json(result: dict[str, Any]) -> None:
    """Write one JSON object to standard output."""
    write(json.dumps(result, indent=2) + "\n")


def write_grids(grids: Iterable[Grid]) -> None:
    """Write tables to standard output, a blank line between them."""
    write("\n".join(map(_render, grids)))


def _render(grid: Grid) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for position, heading in enumerate(grid.headings):
        numeric = all(isinstance(row[position], int | Number) for row in grid.rows)
        table.add_column(Text(heading), justify="right" if numeric else "left", overflow="fold")
    for row in grid.rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    # In a file or a pipe, a row stays on one line.
    console = Console(color_system=None, width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as capture:
        console.print(table)
    return "".join(line.rstrip(" ") + "\n" for line in capture.get().split("\n")[:-1])
