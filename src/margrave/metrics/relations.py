"""Scores for entities and relations."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from margrave.formats.spans.annotations import Annotation, as_annotations
from margrave.metrics.counts import Tally, fact_scores, tally_facts

_GROUPS = "entities", "relations", "strict_relations"


def entity_f1(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """Return the micro-averaged F1 of entities. One is right if its type and both ends are.

    Parameters
    ----------
    y_true, y_pred : iterable of (entities, relations)
        For each sentence, as `EntityRelationExtractor` takes and gives them.

    Returns
    -------
    float
        From 0 to 1; 0 if there are no entities.
    """
    return float(relation_report(y_true, y_pred)["entity_f1"])


def relation_f1(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """Return the micro-averaged F1 of relations.

    One is right if its type, its direction and its two mentions are, whatever their entity types.

    Parameters
    ----------
    y_true, y_pred : iterable of (entities, relations)
        For each sentence, as `EntityRelationExtractor` takes and gives them.

    Returns
    -------
    float
        From 0 to 1; 0 if there are no relations.
    """
    return float(relation_report(y_true, y_pred)["relation_f1"])


def relation_report(y_true: Iterable[Any], y_pred: Iterable[Any]) -> dict[str, Any]:
    """Return the scores of entities and of relations, overall and per type.

    Parameters
    ----------
    y_true, y_pred : iterable of (entities, relations)
        For each sentence. The two sides may have different mentions, in any order.

    Returns
    -------
    dict
        ``entity_f1`` and ``relation_f1``; ``strict_relation_f1``, for which both entities' types
        must be right too; ``accuracy``, the share of true entities that were found and typed
        right; and under ``entities``, ``relations`` and ``strict_relations``, their ``precision``,
        ``recall``, ``f1`` and ``support``, and in ``types`` those four for each type.
    """
    return relation_scores(tally_relations(y_true, y_pred))


def tally_relations(y_true: Iterable[Any], y_pred: Iterable[Any]) -> Tally:
    true, predicted = as_annotations(y_true, "y_true"), as_annotations(y_pred, "y_pred")
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} sentences, but y_pred has {len(predicted)}")
    return sum(map(tally_facts, _facts(true), _facts(predicted), _GROUPS), Counter())


def relation_scores(tally: Tally) -> dict[str, Any]:
    entities, relations, strict = (fact_scores(tally, group) for group in _GROUPS)
    return {
        "accuracy": entities["recall"],
        "entity_f1": entities["f1"],
        "relation_f1": relations["f1"],
        "strict_relation_f1": strict["f1"],
        "entities": entities,
        "relations": relations,
        "strict_relations": strict,
    }


def _facts(y: list[Annotation]) -> tuple[set[Any], set[Any], set[Any]]:
    """Return the facts of each group, as tuples that end in their type."""
    all_entities = {(k, *entity) for k, (entities, _) in enumerate(y) for entity in entities}
    typed = {
        (k, entities[head], entities[tail], kind)
        for k, (entities, relations) in enumerate(y)
        for head, tail, kind in relations
    }
    return all_entities, {(k, head[:2], tail[:2], kind) for k, head, tail, kind in typed}, typed
