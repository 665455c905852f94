"""Identify the source that a module's compiled code depends on."""

import functools
import hashlib
import re
from pathlib import Path

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (margrave[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


@functools.cache
def _source(module: str) -> bytes:
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()


@functools.cache
def _imports(module: str) -> list[str]:
    found = []
    for parent, names in _IMPORT.findall(_source(module)):
        found.append(parent.decode())
        folder = _SOURCE_ROOT.joinpath(*found[-1].split("."))
        if folder.is_dir():
            words = re.findall(r"\w+", names.decode())
            found += [f"{parent.decode()}.{w}" for w in words if (folder / f"{w}.py").exists()]
    return list(dict.fromkeys(found))


@functools.cache
def fingerprint(module: str) -> str:
    """Hash a module with all that its top level imports from this package, directly or not.

    A file is read only once. Call this on import, while the files hold the code that runs.
    """
    modules = [module]
    for name in modules:
        modules.extend([other for other in _imports(name) if other not in modules])
    return hashlib.sha256(b"".join(map(_source, modules))).hexdigest()[:16]
