"""Turn the first release's rules and quantities into today's."""

from typing import Any

from margrave.structures.rules.language import Quantity, Rule

_CLASSES: dict[str, Any] = {"Rule": Rule, "Quantity": Quantity}


def upgraded_rule(old: Any) -> Any:
    """Take the holder of a Rule or a Quantity, whose attributes are the keys of today's state."""
    new = object.__new__(_CLASSES[type(old).__name__])
    new.__setstate__({name: _as_tuples(value) for name, value in vars(old).items()})
    return new


def _as_tuples(value: Any) -> Any:
    """Replace the holders of a formula's named tuples by their values."""
    items = getattr(value, "args", value)
    return tuple(map(_as_tuples, items)) if isinstance(items, tuple) else value
