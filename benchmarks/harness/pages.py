"""Write a section's table between its markers, with where and how it was measured."""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness.tables import Table

ROOT = Path(__file__).parents[2]


def pages_holding(name: str) -> list[Path]:
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    return [page for page in pages if _slot(name).search(page.read_text("utf-8"))]


def published_rows(name: str) -> dict[str, list[str]]:
    """Return the cells of a section's table, by each row's first."""
    body = _slot(name).search(pages_holding(name)[0].read_text("utf-8"))
    lines = [line for line in (body[0] if body else "").splitlines() if line.startswith("|")]
    return {first: rest for first, *rest in (line[2:-2].split(" | ") for line in lines)}


def publish(name: str, table: Table) -> str:
    """Rewrite the section in every page that holds it, and return its text."""
    text = f"{table.markdown()}\n\n`python -m benchmarks {name}` on {_machine(table.packages)}."
    image = ROOT / "docs" / "figures" / f"{name}.png"
    if table.figure is not None:
        image.parent.mkdir(exist_ok=True)
        table.figure.savefig(image)
    for page in pages_holding(name):
        link = Path(os.path.relpath(image, page.parent)).as_posix()
        body = text if table.figure is None else f"{text}\n\n![Plot of {name}]({link})"
        literal = body.replace("\\", r"\\")
        page.write_text(_slot(name).sub(rf"\1\n{literal}\n\n\2", page.read_text("utf-8")), "utf-8")
    return text


def _slot(name: str) -> re.Pattern[str]:
    # The body holds no opening marker, so a missing closing one cannot swallow the next section.
    body = "(?:(?!<!-- benchmark:).)*?"
    return re.compile(rf"(?ms)^(<!-- benchmark: {name} -->\n){body}^(<!-- /benchmark -->)")


def _machine(peers: Sequence[str]) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    processor = models[0] if models else platform.machine()
    versions = (f"{name} {version(name)}" for name in ("margrave", "numba", "numpy", *peers))
    return (
        f"{processor}, {os.cpu_count()} logical cores, {platform.system()}; "
        f"Python {platform.python_version()}, {', '.join(versions)}"
    )
