"""Tell from its methods which way a structure is written."""

from typing import Any

from margrave._core.conditional import UnavailableError
from margrave.structures.user.base import Adapter
from margrave.structures.user.joint import JointAdapter
from margrave.structures.user.parts import PartsAdapter

_WAYS = (PartsAdapter, JointAdapter)  # the faster first


def require_marginals(structure: Any) -> None:
    if not has_marginals(structure):
        raise UnavailableError(
            "probabilities need a structure that is given by parts, and has the method "
            "marginals(scores, context)"
        )


def has_marginals(structure: Any) -> bool:
    return not _missing(structure, (*PartsAdapter.required, "marginals"))


def adapt(structure: Any) -> Adapter[Any]:
    if isinstance(structure, type):
        raise TypeError(f"structure must be an instance: pass {structure.__name__}()")
    lacking = []
    for way in _WAYS:
        if not (missing := _missing(structure, way.required)):
            return way(structure)
        lacking.append(f"{', '.join(missing)} to be given by {way.way}")
    raise TypeError(f"the structure, a {type(structure).__name__}, lacks {'; or '.join(lacking)}")


def _missing(structure: Any, methods: tuple[str, ...]) -> list[str]:
    return [name for name in methods if not callable(getattr(structure, name, None))]
