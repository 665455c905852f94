"""JSON or JSON Lines, with lists of tokens and of their tags in each object."""

import re
from collections.abc import Iterator
from typing import Any

from margrave.formats.faults import Faults
from margrave.formats.json_records import Records
from margrave.formats.pieces import held
from margrave.formats.text import JSON_START
from margrave.formats.tokens import roles
from margrave.formats.tokens.parsed_file import Hints
from margrave.formats.tokens.sequence_file import UNKNOWN_LABEL, Cells, SequenceFile

_USUAL_LABELS = ("ner_tags", "labels", "tags", "label", "ner")
_INTEGER = re.compile("-?(0|[1-9][0-9]{0,17})")
_SCALARS = {str, int, float, bool, type(None)}
_SAMPLED_RECORDS = 100


def sureness(text: str, name: str) -> bool:
    return JSON_START.match(text) is not None


def parse(text: str, name: str, hints: Hints) -> SequenceFile:
    file = Records.parse(text, name)
    keys = held(name, "keys", lambda: _keys(file, hints)) if file.values else []

    def sequences() -> Iterator[tuple[int, list[list[str]]]]:
        with Faults(name) as faults:
            for k, record in enumerate(file.values):
                if fault := _fault(record, keys):
                    faults.add(f"{file.place(k)}: {fault}")
                else:
                    yield file.lines[k], [_as_cells(record[key]) for key in keys]

    def write(predicted: Cells, label: int | None, confidences: Cells | None) -> str:
        key = keys[label] if label is not None else hints.label_name or "tags"
        key = "predicted" if label is None and key in keys else key
        has_text = label is not None and any(str in map(type, r[key]) for r in file.values)
        are_integers = not has_text and all(map(_INTEGER.fullmatch, set().union(*predicted)))
        new: list[dict[str, Any]] = [
            {key: list(map(int, labels)) if are_integers else labels} for labels in predicted
        ]
        for own, shares in zip(new, confidences or (), strict=False):
            own["confidence"] = list(map(float, shares))
        return file.text_of(map(dict.__or__, file.values, new))

    fields: dict[str, Any] = {"format": "json", "has_keys": True, "has_confidence": True}
    return SequenceFile.of(name, sequences(), keys, units=["words"], write=write, **fields)


def _keys(file: Records, hints: Hints) -> list[str]:
    """Return the keys whose lists have an item for each token: the words first, the labels last."""
    sample = [record for record in file.values[:_SAMPLED_RECORDS] if isinstance(record, dict)]
    sample = [record for record in sample if any(map(_is_list, record.values()))] or sample
    first = max(sample, key=lambda r: sum(bool(v) and _is_list(v) for v in r.values()), default={})
    lists = [key for key, value in first.items() if _is_list(value)]
    texts = [key for key in lists if {str}.issuperset(map(type, first[key]))]
    named = [key for key in texts if key in hints.names[:1] or roles.WORDS.fullmatch(key)]
    if not named and isinstance(first.get("text", first.get("data")), str | dict):
        raise ValueError(
            f"{file.name} holds whole texts, as for entities with character offsets, which "
            "`margrave train entities` reads; a tagger "
            'reads lists such as {"tokens": ["Ada", "left"], "tags": ["B-PER", "O"]}'
        )
    if "sentences" in first:
        raise ValueError(f"{file.name} holds documents, which `margrave train relations` reads")
    if not texts:
        raise ValueError(
            f'{file.place(0)}: a sentence is an object with lists such as "tokens" and "tags", but '
            f"this one is {file.values[0]!r:.80}"
        )
    words = (named or texts)[0]

    def is_parallel(key: str) -> bool:
        fits = [not _fault(record, [words, key]) for record in sample]
        return key in _USUAL_LABELS or 2 * sum(fits) > len(fits)

    others = [k for k in lists if k not in (words, "confidence") and first[k] and is_parallel(k)]
    rank = {key: len(_USUAL_LABELS) - k for k, key in enumerate(_USUAL_LABELS)}
    return [words, *sorted(others, key=lambda key: rank.get(key, 0))]


def _fault(record: Any, keys: list[str]) -> str | None:
    if not isinstance(record, dict):
        return f"expected an object, but found {record!r:.40}"
    for key in keys:
        if not _is_list(record.get(key)):
            found = f"is {record[key]!r:.40}" if key in record else "is missing"
            return f'"{key}" {found}, but other sentences have a list of strings or numbers'
        if len(record[key]) != len(record[keys[0]]):
            return f'"{keys[0]}" has {len(record[keys[0]])} items, but "{key}" {len(record[key])}'
    return f'"{keys[0]}" holds a null' if None in record[keys[0]] else None


def _is_list(value: Any) -> bool:
    return type(value) is list and _SCALARS.issuperset(map(type, value))


def _as_cells(values: list[Any]) -> list[str]:
    if {str, int}.issuperset(map(type, values)):
        return list(map(str, values))
    # pandas writes integers as floats, once one is missing.
    return [
        UNKNOWN_LABEL if x is None or x != x else str(x).removesuffix(".0" * (type(x) is float))
        for x in values
    ]
