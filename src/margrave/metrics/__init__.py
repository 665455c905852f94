"""Scores for tagged sequences, for dependency trees, and for entities and relations."""

from typing import TYPE_CHECKING

from margrave._core.lazy import on_first_use

if TYPE_CHECKING:
    from margrave.metrics.relations import entity_f1 as entity_f1
    from margrave.metrics.relations import relation_f1 as relation_f1
    from margrave.metrics.relations import relation_report as relation_report
    from margrave.metrics.spans import span_mistakes as span_mistakes
    from margrave.metrics.spans import span_report as span_report
    from margrave.metrics.tagging import span_f1 as span_f1
    from margrave.metrics.tagging import tagging_report as tagging_report
    from margrave.metrics.tagging import token_accuracy as token_accuracy
    from margrave.metrics.trees import las as las
    from margrave.metrics.trees import uas as uas

# A tagger needs `schemes` alone.
_HOMES = {
    "entity_f1": "relations",
    "las": "trees",
    "relation_f1": "relations",
    "relation_report": "relations",
    "span_f1": "tagging",
    "span_mistakes": "spans",
    "span_report": "spans",
    "tagging_report": "tagging",
    "token_accuracy": "tagging",
    "uas": "trees",
}
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
