"""The classes of what Margrave's functions return, for annotations and for pickles."""

import pkgutil
from typing import Any

_HOMES = {
    "Annotation": "formats.spans.annotations",
    "Answer": "structures.outside.answer",
    "Confidence": "_models.tagger.confidence",
    "Contribution": "_models.tagger.explanation",
    "Entity": "formats.spans.texts",
    "Explanation": "_models.tagger.explanation",
    "Explanations": "_models.tagger.explanation",
    "Info": "compat.tagger",
    "LabelScore": "compat.log",
    "Mistake": "metrics.spans",
    "Outputs": "_models.outputs",
    "RatedEntity": "_models.entities.model",
    "Scored": "_models.tagger.alternatives",
    "ScoredEntities": "_models.entities.model",
    "Span": "_models.tagger.confidence",
    "Suggestion": "_models.judging",
    "Tagger": "compat.tagger",
    "Tokenized": "formats.spans.texts",
    "TrainingLog": "compat.log",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'margrave.results' has no attribute {name!r}")
    return pkgutil.resolve_name(f"margrave.{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
