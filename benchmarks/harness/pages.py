"""Write tables between their markers in the manual, and say on what they were measured."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness.tables import Table

ROOT = Path(__file__).parents[2]
PAGE, README = ROOT / "docs" / "benchmarks.md", ROOT / "README.md"
PACKAGES = (
    *("margrave", "numba", "numpy", "scikit-learn"),
    *("python-crfsuite", "sklearn-crfsuite", "hmmlearn", "pgmpy", "distributed"),
)


def block_names(page: Path = PAGE) -> list[str]:
    return re.findall(r"(?m)^<!-- benchmark: (\S+) -->$", page.read_text("utf-8"))


def published_rows(name: str) -> dict[str, list[str]]:
    """Return the cells of a section's table, by each row's first."""
    lines = [line for line in _read(name).splitlines() if line.startswith("|")]
    return {first: rest for first, *rest in (line[2:-2].split(" | ") for line in lines)}


def publish(page: Path, name: str, table: Table) -> None:
    text = f"{table}\n\n`{name}`" if page == PAGE else str(table)
    if table.figure is not None:
        image = PAGE.parent / "figures" / f"{name}.png"
        image.parent.mkdir(exist_ok=True)
        table.figure.savefig(image)
        text += f"\n\n![{name}]({image.relative_to(page.parent).as_posix()})"
    _write(page, name, text)


def record_machine() -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    _write(PAGE, "machine", f"{_hardware()}; Python {platform.python_version()}, {versions}.")
    _write(README, "machine", f"Measured on {_hardware()}.")


def is_from_another_machine() -> bool:
    recorded = _read("machine").strip()
    return bool(recorded) and not recorded.startswith(_hardware())


def clear() -> None:
    for page in PAGE, README:
        for name in block_names(page):
            _write(page, name, "")


def _read(name: str) -> str:
    ((_, body, _),) = _block(name).findall(PAGE.read_text("utf-8"))
    return str(body)


def _write(page: Path, name: str, text: str) -> None:
    body = f"\n{text}\n\n" if text else ""
    changed = _block(name).sub(lambda old: old[1] + body + old[3], page.read_text("utf-8"))
    page.write_text(changed, "utf-8")


def _block(name: str) -> re.Pattern[str]:
    # The body holds no opening marker, so a missing closing one cannot swallow the next section.
    body = "(?:(?!<!-- benchmark:).)*?"
    return re.compile(rf"(?ms)^(<!-- benchmark: {name} -->\n)({body})^(<!-- /benchmark -->)")


def _hardware() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = models[0] if models else platform.machine()
    return f"{processor}, {os.cpu_count()} logical cores, {platform.system()}"
