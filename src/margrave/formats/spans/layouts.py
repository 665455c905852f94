"""How a JSON record lays out sentences with entities and relations.

Each layout reads a record as sentences in our own, and writes predictions back into its keys.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from margrave.formats.json_records import field_of
from margrave.formats.spans.annotations import NO_RELATION, Annotation

FORM = 'a sentence is an object with "tokens", "entities" and "relations"'

_Sentence = dict[str, Any]


class Layout(NamedTuple):
    key: str  # which shows it
    read: Callable[[Any, str], list[_Sentence]]  # given a record and its place
    # (a record, the annotations of its sentences, whether they have its mentions) -> its new keys
    write: Callable[[Any, Sequence[Annotation], bool], dict[str, Any]]


def layout_of(record: Any) -> Layout:
    keys = record if isinstance(record, dict) else ()
    return next((layout for layout in _OTHERS if layout.key in keys), _OWN)


def _write_own(record: Any, found: Sequence[Annotation], keeps_mentions: bool) -> dict[str, Any]:
    [(entities, relations)] = found
    given = (keeps_mentions and record.get("entities")) or [{}] * len(entities)
    return {
        "entities": [
            old | {"type": kind, "start": start, "end": end}
            for old, (start, end, kind) in zip(given, entities, strict=True)
        ],
        "relations": [{"type": kind, "head": h, "tail": t} for h, t, kind in relations],
    }


# SciERC's and DyGIE's: offsets run through a document, and ends are inclusive.


def _read_document(record: Any, place: str) -> list[_Sentence]:
    form = 'a document is an object with "sentences", "ner" and "relations"'
    field = partial(field_of, record, place=place, form=form)
    tokens = field("sentences", list[list[str]])
    sentences: list[_Sentence] = [{"tokens": own} for own in tokens]
    shapes = {"ner": tuple[int, int, Any], "relations": tuple[int, int, int, int, Any]}
    given = {key: field(key, list[list[shape]]) for key, shape in shapes.items() if key in record}  # type: ignore[valid-type]
    for key, lists in given.items():
        if len(lists) != len(tokens):
            raise ValueError(f'{place}: "{key}" has {len(lists)} lists for {len(tokens)} sentences')
    if "ner" not in given:
        return sentences
    for k, (sentence, first) in enumerate(zip(sentences, _firsts(tokens), strict=False)):
        sentence["entities"] = [
            {"start": start - first, "end": last + 1 - first, "type": kind}
            for start, last, kind in given["ner"][k]
        ]
        if "relations" in given:
            indices = {entity[:2]: index for index, entity in enumerate(given["ner"][k])}
            sentence["relations"] = [_link(own, indices, place) for own in given["relations"][k]]
    return sentences


def _link(relation: tuple[Any, ...], indices: dict[Any, int], place: str) -> dict[str, Any]:
    if not {relation[:2], relation[2:4]} <= indices.keys():
        raise ValueError(
            f"{place}: the relation {list(relation)!r:.60} links no two entities of its sentence"
        )
    return {"head": indices[relation[:2]], "tail": indices[relation[2:4]], "type": relation[4]}


def _write_document(record: Any, found: Sequence[Annotation], _: bool) -> dict[str, Any]:
    ner, links = [], []
    for (entities, relations), first in zip(found, _firsts(record["sentences"]), strict=False):
        ner.append(own := [[first + start, first + end - 1, kind] for start, end, kind in entities])
        links.append([[*own[head][:2], *own[tail][:2], kind] for head, tail, kind in relations])
    return {"ner": ner, "relations": links}


def _firsts(sentences: list[list[str]]) -> list[int]:
    return list(accumulate(map(len, sentences), initial=0))


# TACRED's: a sentence has one pair of mentions, whose ends are inclusive.

_ARGUMENTS = "subj", "obj"


def _read_pair(record: Any, place: str) -> list[_Sentence]:
    form = 'a sentence is an object with "token", "subj_start", "subj_end" and the same for "obj"'
    field = partial(field_of, record, place=place, form=form)
    entities = [
        {"start": field(f"{role}_start", int), "end": field(f"{role}_end", int) + 1}
        | ({"type": record[f"{role}_type"]} if f"{role}_type" in record else {})
        for role in _ARGUMENTS
    ]
    sentence = {"tokens": field("tokens" if "tokens" in record else "token", list[str])}
    if "relation" in record:
        sentence["relations"] = [{"head": 0, "tail": 1, "type": record["relation"]}]
    return [sentence | {"entities": entities}]


def _write_pair(record: Any, found: Sequence[Annotation], keeps_mentions: bool) -> dict[str, Any]:
    if not keeps_mentions:  # which only our own keys can hold
        return _write_own(record, found, keeps_mentions)
    [(entities, relations)] = found
    types = {f"{role}_type": kind for role, (_, _, kind) in zip(_ARGUMENTS, entities, strict=True)}
    kinds = (kind for head, tail, kind in relations if (head, tail) == (0, 1))
    return types | {"relation": next(kinds, NO_RELATION)}


_OWN = Layout("tokens", lambda record, place: [record], _write_own)
_OTHERS = (
    Layout("sentences", _read_document, _write_document),
    Layout("subj_start", _read_pair, _write_pair),
)
