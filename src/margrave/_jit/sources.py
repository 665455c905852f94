"""Identify the source that a module's compiled code depends on."""

import functools
import hashlib
import os
import re

_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))  # pathlib is slower
_IMPORT = re.compile(rb"from (margrave[\w.]*) import (\([^)]*|.*)")


def _path(module: str) -> str:
    return os.path.join(_ROOT, *module.split("."))


@functools.cache
def _is_package(module: str) -> bool:
    return os.path.isdir(_path(module))


@functools.cache
def source(module: str) -> bytes:
    with open(_path(module) + ("/__init__.py" if _is_package(module) else ".py"), "rb") as file:
        return file.read()


def is_unchanged(module: str) -> bool:
    """Say whether a module's file is still as `source` first read it."""
    return source(module) == source.__wrapped__(module)


@functools.cache
def imports(module: str, in_functions: bool = False) -> list[str]:
    """List the modules of this package that a module imports at its top level, or anywhere."""
    found, text = [], source(module)
    for match in _IMPORT.finditer(text):
        margin = text[text.rfind(b"\n", 0, match.start()) + 1 : match.start()]
        if not margin or (in_functions and margin.isspace()):
            found.append(parent := match[1].decode())
            words = re.findall(r"\w+", match[2].decode()) if _is_package(parent) else ()
            inner = (f"{parent}.{word}" for word in words)
            found += [name for name in inner if os.path.exists(f"{_path(name)}.py")]
    return list(dict.fromkeys(found))


def all_modules() -> list[str]:
    return [
        os.path.relpath(os.path.join(folder, name[:-3]), _ROOT).replace(os.sep, ".")
        for folder, _, names in os.walk(_path("margrave"))
        for name in sorted(names)
        if name.endswith(".py") and name != "__init__.py"
    ]


@functools.cache
def _digest(module: str) -> bytes:
    return hashlib.sha256(source(module)).digest()


@functools.cache
def fingerprint(module: str) -> str:
    """Hash a module with all that its top level imports from this package, directly or not.

    A file is read only once. Call this on import, while the files hold the code that runs.
    """
    modules, seen = [module], {module}
    for name in modules:
        modules += [other for other in imports(name) if other not in seen]
        seen.update(imports(name))
    return hashlib.sha256(b"".join(map(_digest, modules))).hexdigest()[:16]
