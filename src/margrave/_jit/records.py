"""Records: objects that Python and compiled code share, with methods that either may override.

A record keeps its annotated fields in a block of 64-bit slots, and compiled code sees only a
pointer to that block. Passing one costs nothing, and a kernel compiled for a base class runs on
every subclass. That is how one compiled solver serves all structures.
"""

import ctypes
import functools
import inspect
import struct
from array import array
from typing import Any, ClassVar, Self, dataclass_transform, get_origin

import numpy as np

from margrave._jit.arrays import DTYPES

# The first two slots hold the Python object and its class's table of compiled methods.
OBJECT_SLOT, METHODS_SLOT, _FIRST_FIELD = 0, 1, 2

_PADDING = array("q", [0] * 8)  # a cache line, so that no two threads' records share one
_DOUBLE = struct.Struct("d")
# An array's address is its first C field. Reading it there is several times faster than `ctypes`
# on the array, which matters when tagging one sentence.
_DATA_OFFSET, _pointer_at = object.__basicsize__, ctypes.c_int64.from_address


class Field:
    """Where a field lies among the slots, and how Python reads and writes it."""

    n_slots = 1

    def __init__(self, name: str, annotation: Any, slot: int) -> None:
        self.name, self.annotation, self.slot = name, annotation, slot


class _Integer(Field):
    """Kernels may change a number, so it lives in its slot alone."""

    def __get__(self, record: "Record", owner: type) -> Any:
        return self if record is None else self.annotation(record._slots[self.slot])

    def __set__(self, record: "Record", value: Any) -> None:
        record._slots[self.slot] = value


class _Float(Field):
    def __get__(self, record: "Record", owner: type) -> Any:
        return self if record is None else _DOUBLE.unpack_from(record._slots, 8 * self.slot)[0]

    def __set__(self, record: "Record", value: Any) -> None:
        _DOUBLE.pack_into(record._slots, 8 * self.slot, value)


class _Array(Field):
    n_slots = 2  # address and length

    def __init__(self, name: str, annotation: Any, slot: int) -> None:
        super().__init__(name, annotation, slot)
        self.dtype = DTYPES[annotation]

    def __set__(self, record: "Record", value: Any) -> None:
        value = record.__dict__[self.name] = np.ascontiguousarray(value, self.dtype)
        slots, size = record._slots, value.size
        slots[self.slot] = _pointer_at(id(value) + _DATA_OFFSET).value if size else 0
        slots[self.slot + 1] = size


class _Link(Field):
    def __set__(self, record: "Record", value: "Record") -> None:
        record.__dict__[self.name] = value
        record._slots[self.slot] = value._address


class _Links(Field):
    """A tuple of records; the slot points to their count, which their addresses follow."""

    def __set__(self, record: "Record", value: tuple["Record", ...]) -> None:
        addresses = array("q", [len(value), *[item._address for item in value]])
        record.__dict__[self.name] = value
        record.__dict__[f"_{self.name}_addresses"] = addresses
        record._slots[self.slot] = addresses.buffer_info()[0]


def _field_kind(annotation: Any) -> type[Field]:
    if annotation in (int, float, bool):
        return _Float if annotation is float else _Integer
    if annotation in DTYPES:
        return _Array
    return _Links if get_origin(annotation) is tuple else _Link


@dataclass_transform(kw_only_default=True)
class Record:
    """The base of all records.

    Annotate fields with ``int``, ``float``, ``bool``, an array type of `margrave._jit.arrays`, a
    record class or a tuple of one. A field's default may be a number, an array, or
    ``fresh(RecordClass)``. Attributes without an annotation are for Python alone.

    Kernels may call any method whose arguments are numbers and records. One marked `compiled`
    runs natively; any other runs in Python, with the GIL. Exceptions pass through both.
    """

    _fields: ClassVar[dict[str, Field]] = {}
    _defaults: ClassVar[dict[str, Any]] = {}
    _methods: ClassVar[dict[str, int]] = {}
    _method_addresses: ClassVar["array[int]"]
    _blank: ClassVar["array[int]"] = array("q", [0] * _FIRST_FIELD)

    def __init_subclass__(cls) -> None:
        # A subclass only appends fields and methods, so its base's kernels find theirs in place.
        cls._fields, cls._defaults = dict(cls._fields), dict(cls._defaults)
        cls._methods, cls._blank = dict(cls._methods), cls._blank[:]
        for name, member in vars(cls).items():
            if inspect.isfunction(member):
                cls._methods.setdefault(name, len(cls._methods))
        for name, annotation in inspect.get_annotations(cls).items():
            if name in vars(cls):
                cls._defaults[name] = vars(cls)[name]
            field = cls._fields[name] = _field_kind(annotation)(name, annotation, len(cls._blank))
            cls._blank.extend([0] * field.n_slots)
            setattr(cls, name, field)
        cls._method_addresses = array("q", [0] * len(cls._methods))
        cls._blank[METHODS_SLOT] = cls._method_addresses.buffer_info()[0]

    def __init__(self, **values: Any) -> None:
        self._slots = self._blank + _PADDING
        self._slots[OBJECT_SLOT] = id(self)
        self._address = self._slots.buffer_info()[0]
        for name in self._fields:
            value = values.pop(name) if name in values else self._defaults[name]
            setattr(self, name, value() if isinstance(value, functools.partial) else value)
        if values:
            raise TypeError(f"{type(self).__name__} has no field {', '.join(values)}")

    def fields(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields}

    def but(self, **changes: Any) -> Self:
        """Return a new record that shares all fields but these."""
        return _rebuild(type(self), self.fields() | changes)  # type: ignore[return-value]

    def __reduce__(self) -> tuple[Any, ...]:
        # Addresses mean nothing in a copy, so a record is rebuilt from its values.
        fields = self.fields()
        others = {k: v for k, v in vars(self).items() if k not in fields and k[0] != "_"}
        return _rebuild, (type(self), fields), others


def _rebuild(cls: type[Record], fields: dict[str, Any]) -> Record:
    record = cls.__new__(cls)
    Record.__init__(record, **fields)
    return record


class Downcast:
    """In compiled code, ``Downcast(cls)`` is a function that takes a record to be a ``cls``."""

    def __init__(self, cls: type[Record]) -> None:
        self.cls = cls


def fresh(factory: Any) -> Any:
    """Give a field a default that is made anew for each record."""
    return functools.partial(factory)


EMPTY: Any = np.empty(0)
"""The default of an array field."""
