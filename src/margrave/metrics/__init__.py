"""Scores for tagged sequences, for dependency trees, and for entities and relations."""

from margrave.metrics.relations import entity_f1, relation_f1, relation_report
from margrave.metrics.tagging import span_f1, tagging_report, token_accuracy
from margrave.metrics.trees import las, uas

__all__ = [
    "entity_f1",
    "las",
    "relation_f1",
    "relation_report",
    "span_f1",
    "tagging_report",
    "token_accuracy",
    "uas",
]


def __dir__() -> list[str]:
    return __all__
