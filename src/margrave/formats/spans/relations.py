"""Sentences with entities and relations, as a JSON array or as JSON Lines."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from margrave.formats import limits
from margrave.formats.detection import check_format
from margrave.formats.spans.annotations import Annotation, as_annotation, as_spans
from margrave.formats.text import FilePath, display_name, read_text

_FORMATS = ("json", "jsonl")
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_FORM = 'a sentence is an object with "tokens", "entities" and "relations"'


def read_relations(
    path: FilePath, *, encoding: str | None = None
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

    @classmethod
    def read(
        cls, path: FilePath, format: str | None = None, encoding: str | None = None
    ) -> "RelationFile":
        if format is not None:
            check_format(format, _FORMATS)
        name, places, is_array = display_name(path), [], False
        records: list[Any] = []
        for line, value in _values(read_text(path, encoding, has_lines=False), name):
            is_array |= isinstance(value, list)
            where = name if isinstance(value, list) else f"{name}, line {line}"
            for record in value if isinstance(value, list) else [value]:
                places.append(f"{where}, sentence {len(records)}")
                records.append(record)
        return cls(name, records, places, format == "json" if format else is_array)

    def inputs(self, with_mentions: bool = True) -> list[dict[str, Any]]:
        """Return each sentence's tokens, and its mentions if it lists any."""
        X = []
        for record, place in zip(self.records, self.places, strict=True):
            tokens = _tokens(record, place)
            X.append({"tokens": tokens})
            if with_mentions and record.get("entities") is not None:
                spans = _fields(record, "entities", ("start", "end"), place)
                X[-1]["mentions"] = as_spans(spans, len(tokens), place)
        return X

    def labelled(self) -> tuple[list[dict[str, Any]], list[Annotation]]:
        X, y = self.inputs(), []
        if not X:
            raise ValueError(f"{self.name} holds no sentences")
        for record, place in zip(self.records, self.places, strict=True):
            entities = _fields(record, "entities", ("start", "end", "type"), place)
            relations = _fields(record, "relations", ("head", "tail", "type"), place)
            y.append(as_annotation((entities, relations), place))
        return X, y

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
            lines.append(_SURROGATE.sub(lambda half: json.dumps(half[0])[1:-1], line))
        if self.is_array:
            return "[\n" + ",\n".join(lines) + "\n]\n"
        return "".join(line + "\n" for line in lines)


def _values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Yield each JSON value with the line where it begins, however values are spread on lines."""
    decoder, line, begin, end = json.JSONDecoder(object_pairs_hook=_unique), 1, 0, 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        line, begin = line + text.count("\n", begin, space.end()), space.end()
        try:
            value, end = decoder.raw_decode(text, begin)
        except json.JSONDecodeError as error:
            raise ValueError(
                f"{name}, line {error.lineno}, column {error.colno}: this is not JSON or JSON "
                f"Lines ({error.msg.removesuffix(' at')})"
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


def _tokens(record: Any, place: str) -> list[Any]:
    if not isinstance(record, dict) or "tokens" not in record:
        found = f"has the keys {list(record)}" if isinstance(record, dict) else f"is {record!r}"
        raise ValueError(f"{place}: {_FORM}, but this one {found:.80}")
    tokens = record["tokens"]
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        raise ValueError(f'{place}: "tokens" must be a list of strings, not {tokens!r:.60}')
    return tokens


def _fields(record: dict[str, Any], key: str, names: Sequence[str], place: str) -> list[Any]:
    """Return these fields of each object that the record lists under a key."""
    items = record.get(key)
    if not isinstance(items, list):
        raise ValueError(f'{place}: "{key}" must be a list, [] for none, but is {_found(items)}')
    for k, item in enumerate(items):
        if not isinstance(item, dict) or not item.keys() >= set(names):
            wanted = ", ".join(map(json.dumps, names))
            raise ValueError(f"{place}: {key}[{k}] needs {wanted}, but is {_found(item)}")
    return [tuple(item[name] for name in names) for item in items]


def _found(value: Any) -> str:
    return "missing" if value is None else f"{json.dumps(value):.80}"
