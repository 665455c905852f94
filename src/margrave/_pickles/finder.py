"""Let `pickle` find the first release's names, which it does by importing their modules.

An old module that is gone is imported as an empty one. Gone or not, it gets a ``__getattr__`` for
the old names that it lacks. A private name leads to a holder, which keeps what the pickle gives it
and does nothing else. Where today's module still has a class of that name, `pickle` fills a blank
instance of that class, which is then read like a holder.
"""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Self

from margrave._pickles.names import PACKAGES, PRIVATE, PUBLIC

_TABLES = PUBLIC | PRIVATE
_MODULES = {f"margrave.{name}" for table in (*_TABLES.values(), PACKAGES) for name in table}


class _NamedTuple(tuple[Any, ...]):
    args = property(tuple)

    def __new__(cls, *fields: Any) -> Self:
        return super().__new__(cls, fields)


class _Record:
    def __init__(self, cls: type, fields: dict[str, Any]) -> None:
        vars(self).update(fields)


_HOLDERS = {"object": object, "named tuple": _NamedTuple, "record": _Record}


def _old_name(module: str, name: str) -> Any:
    for key, table in _TABLES.items():
        if name in table.get(module.removeprefix("margrave."), "").split():
            if key in _HOLDERS:
                return type(name, (_HOLDERS[key],), {"__module__": module})
            return getattr(importlib.import_module(key), name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _Loader:
    """Adds the old names to a module, and hands it back to its own loader, if it has one."""

    def __init__(self, spec: ModuleSpec) -> None:
        self.spec, self.own = spec, spec.loader

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(_old_name, self.spec.name)
        if self.own is not None:
            module.__loader__ = self.spec.loader = self.own
            self.own.exec_module(module)


class OldModules:
    """A finder for the front of `sys.meta_path`."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name not in _MODULES:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        found = filter(None, (other.find_spec(name, path, target) for other in others))
        spec: Any = next(found, ModuleSpec(name, None, is_package=True))
        spec.loader = _Loader(spec)
        return spec  # type: ignore[no-any-return]
