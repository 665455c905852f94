"""Sentences with entities and relations, as a JSON array or as JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import astuple

from margrave.formats import limits
from margrave.formats.detection import check_format
from margrave.formats.files import StrPath
from margrave.formats.pieces import (
    at_line,
    decisions_of,
    is_first,
    is_last,
    line_number,
    require_evidence,
    require_examples,
    take,
)
from margrave.formats.spans.annotations import Annotation, as_annotation, as_spans, tidy_types
from margrave.formats.text import decode_file, display_name

_FORMATS = ("json", "jsonl")
_SPACE = re.compile(r"\s*")
_FORM = 'a sentence is an object with "tokens", "entities" and "relations"'


# What a sentence must have. Its offsets and types are left for `annotations` to check.
class _Mention(msgspec.Struct):
    start: Any
    end: Any


class _Entity(_Mention):
    type: Any


class _Relation(msgspec.Struct):
    head: Any
    tail: Any
    type: Any


def read_relations(
    path: StrPath, *, encoding: str | None = None
) -> tuple[list[dict[str, Any]], list[Annotation]]:
    """Read sentences with entities and relations from a JSON array or JSON Lines.

    Parameters
    ----------
    path : str or path-like
        Each sentence has ``tokens``, ``entities`` (``type``, ``start`` and an exclusive ``end``)
        and ``relations`` (``type``, and a ``head`` and a ``tail`` that index ``entities``).
    encoding : str, optional
        By default it is detected.

    Returns
    -------
    X : list of dict
        Each sentence's "tokens" and "mentions".
    y : list of (entities, relations)
        Lists of (start, end, type) and of (head, tail, type).
    """
    return RelationFile.read(path, encoding=encoding).labelled()


class RelationFile(NamedTuple):
    name: str
    records: list[Any]
    places: list[str]  # of each record, for messages
    is_array: bool
    encoding: str | None = None  # for a model to remember

    @classmethod
    def read(
        cls,
        path: StrPath,
        format: str | None = None,
        encoding: str | None = None,
        fallback: str | None = None,
    ) -> "RelationFile":
        if format is not None:
            check_format(format, _FORMATS)
        name, places, is_array = display_name(path), [], False
        records: list[Any] = []
        text, encoding = decode_file(path, encoding, fallback=fallback, has_lines=False)
        if format == "json" or (is_first(name) and text.lstrip().startswith("[")):
            take(name, text, lambda _: 0)  # an array is read and written whole
        decisions = decisions_of(name)
        n_before = decisions.get("sentences", 0)
        for line, value in _values(text, name):
            is_array |= isinstance(value, list)
            where = name if isinstance(value, list) else f"{name}, line {line}"
            for record in value if isinstance(value, list) else [value]:
                places.append(f"{where}, sentence {n_before + len(records)}")
                records.append(record)
        require_evidence(name, records)
        decisions["sentences"] = n_before + len(records)
        is_array = format == "json" if format else is_array and is_first(name)
        return cls(name, records, places, is_array, encoding)

    def inputs(self, with_mentions: bool = True) -> list[dict[str, Any]]:
        """Return each sentence's tokens, and its mentions if it lists any."""
        X = []
        for record, place in zip(self.records, self.places, strict=True):
            tokens = _field(record, "tokens", list[str], place)
            X.append({"tokens": tokens})
            if with_mentions and record.get("entities") is not None:
                spans = map(astuple, _field(record, "entities", list[_Mention], place))
                X[-1]["mentions"] = as_spans(spans, len(tokens), place)
        return X

    def labelled(self) -> tuple[list[dict[str, Any]], list[Annotation]]:
        X, y = self.inputs(), []
        require_examples(self.name, X, "sentences")
        for record, place in zip(self.records, self.places, strict=True):
            entities = map(astuple, _field(record, "entities", list[_Entity], place))
            relations = map(astuple, _field(record, "relations", list[_Relation], place))
            y.append(as_annotation((entities, relations), place))
        return X, tidy_types(y)

    def with_predictions(self, predicted: Sequence[Annotation], keeps_mentions: bool) -> str:
        """Return the file's text with these entities and relations in place of its own."""
        lines = []
        for record, (entities, relations) in zip(self.records, predicted, strict=True):
            given = (keeps_mentions and record.get("entities")) or [{}] * len(entities)
            found = {
                "entities": [
                    old | {"type": kind, "start": start, "end": end}
                    for old, (start, end, kind) in zip(given, entities, strict=True)
                ],
                "relations": [{"type": kind, "head": h, "tail": t} for h, t, kind in relations],
            }
            line = json.dumps(record | found, ensure_ascii=False)
            lines.append(line.encode(errors="backslashreplace").decode())  # for lone surrogates
        if self.is_array:
            return "[\n" + ",\n".join(lines) + "\n]\n"
        return "".join(line + "\n" for line in lines)


def _values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with the line where it begins, however values are spread on lines."""
    decoder, begin, end = json.JSONDecoder(object_pairs_hook=_unique), 0, 0
    line = line_number(name, 0)
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, begin = line + text.count("\n", begin, space.end()), space.end()
        try:
            value, end = decoder.raw_decode(text, begin)
        except json.JSONDecodeError as error:
            if not is_last(name) and not text[error.pos :].strip():  # the value goes on
                take(name, text, lambda _: begin)  # noqa: B023
                return
            raise ValueError(
                f"{at_line(name, error.lineno - 1)}, column {error.colno}: this is not JSON or "
                f"JSON Lines ({error.msg.removesuffix(' at')})"
            ) from None
        except RecursionError:
            raise limits.NESTING.error(f"{name}, from line {line}") from None
        except ValueError as error:
            raise ValueError(f"{name}, from line {line}: {error}") from None
        limits.check_nesting(value, _inside, f"{name}, from line {line}")
        yield line, value


def _inside(value: Any) -> list[Any]:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, dict | list)]


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {key!r:.40} twice")
    return found


def _field(record: Any, key: str, shape: Any, place: str) -> Any:
    """Return a sentence's value for a key, which must have this shape."""
    if not isinstance(record, dict) or key not in record:
        found = f"has the keys {list(record)}" if isinstance(record, dict) else f"is {record!r}"
        raise ValueError(f"{place}: {_FORM}, but this one {found:.80}")
    try:
        return msgspec.convert(record[key], shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise ValueError(f'{place}, "{key}": {error}') from None
