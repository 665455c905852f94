"""Tell from its methods which way a structure is written."""

from typing import Any

from margrave.structures.user.base import Adapter
from margrave.structures.user.joint import JointAdapter
from margrave.structures.user.parts import PartsAdapter

_WAYS = (PartsAdapter, JointAdapter)  # the faster first


def adapt(structure: Any) -> Adapter[Any]:
    if isinstance(structure, type):
        raise TypeError(f"structure must be an instance: pass {structure.__name__}()")
    lacking = []
    for way in _WAYS:
        missing = [name for name in way.required if not callable(getattr(structure, name, None))]
        if not missing:
            return way(structure)
        lacking.append(f"{', '.join(missing)} to be given by {way.way}")
    raise TypeError(f"the structure, a {type(structure).__name__}, lacks {'; or '.join(lacking)}")
