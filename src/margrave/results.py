"""The classes of what Margrave's functions return, for annotations and for pickles."""

import pkgutil
from typing import Any

_HOMES = {
    "Annotation": "formats.spans.annotations",
    "Answer": "structures.outside.answer",
    "Confidence": "_models.tagger.confidence",
    "Contribution": "_models.tagger.explanation",
    "Explanation": "_models.tagger.explanation",
    "Explanations": "_models.tagger.explanation",
    "Info": "compat.tagger",
    "LabelScore": "compat.log",
    "Outputs": "_models.outputs",
    "Scored": "_models.tagger.alternatives",
    "Span": "_models.tagger.confidence",
    "Tagger": "compat.tagger",
    "TrainingLog": "compat.log",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'margrave.results' has no attribute {name!r}")
    return pkgutil.resolve_name(f"margrave.{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
