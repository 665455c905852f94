"""Declare sections, and find them in the modules of this folder's parent."""

import importlib
import pkgutil
from collections.abc import Callable

import benchmarks
from benchmarks.harness.tables import Table

Section = Callable[[], Table]

_SECTIONS: dict[str, Section] = {}


def section(function: Section) -> Section:
    """Make a function a section, named after it with hyphens for underscores."""
    name = function.__name__.replace("_", "-")
    if _SECTIONS.setdefault(name, function) is not function:
        raise ValueError(f"two sections are called {name!r}")
    return function


def find_sections() -> dict[str, Section]:
    for module in pkgutil.iter_modules(benchmarks.__path__):
        if not module.name.startswith("_"):
            importlib.import_module(f"benchmarks.{module.name}")
    return _SECTIONS
