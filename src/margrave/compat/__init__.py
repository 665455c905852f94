"""Stand-ins for sklearn-crfsuite and python-crfsuite, and models in CRFsuite's format."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from margrave.compat import metrics, pycrfsuite, scorers, utils
    from margrave.compat.crf import CRF
    from margrave.compat.export import export_model, to_attributes
    from margrave.compat.models import import_model

__all__ = [
    "CRF",
    "export_model",
    "import_model",
    "metrics",
    "pycrfsuite",
    "scorers",
    "to_attributes",
    "utils",
]

# Names are imported on first use, so that a `pycrfsuite.Tagger` starts without scikit-learn.
_HOMES = {
    "CRF": "crf",
    "export_model": "export",
    "import_model": "models",
    "to_attributes": "export",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = importlib.import_module(f"{__name__}.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
