"""A sentence's entities and relations, checked in one place for files, models and metrics."""

import numbers
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from margrave._core.doubts import doubt
from margrave._core.public import public
from margrave._core.spelling import loosely, match, none_known

Span = tuple[int, int]

NO_RELATION = "no_relation"
_NAMES = ("type", "label")  # the fields that need not be integers
_NO_RELATION = {NO_RELATION, "no relation", "no-relation", "norelation", "none", "na"}


@public("margrave.results")
class Annotation(NamedTuple):
    """The entities of a sentence, and the relations between them."""

    entities: list[tuple[int, int, Any]]  # start, exclusive end, type
    relations: list[tuple[int, int, Any]]  # head and tail, which index the entities; type

    @property
    def mentions(self) -> list[Span]:
        return [(start, end) for start, end, _ in self.entities]

    def _at(self, mentions: Iterable[Span]) -> "Annotation":
        """Return the same entities at other offsets."""
        pairs = zip(mentions, self.entities, strict=True)
        return self._replace(entities=[(*span, kind) for span, (_, _, kind) in pairs])


def tidy_types(y: list[Annotation]) -> list[Annotation]:
    """Give one spelling to a file's types that print alike, as "person " and "person" do."""
    first: dict[str, Any] = {}

    def tidy(kind: Any) -> Any:
        if kind is None:
            return None
        text = " ".join(unicodedata.normalize("NFC", str(kind)).split())
        return first.setdefault(text, text if isinstance(kind, str) else kind)

    return [Annotation(*([(a, b, tidy(kind)) for a, b, kind in rows] for rows in own)) for own in y]


def without_no_relation(annotation: Annotation) -> Annotation:
    """Drop the relations whose type says that there is none, as files of pairs have."""
    kept = [own for own in annotation.relations if loosely(own[2]) not in _NO_RELATION]
    return annotation._replace(relations=kept)


def as_trained_types(
    y: list[Annotation], entity_types: Sequence[Any], relation_types: Sequence[Any], place: str
) -> list[Annotation]:
    """Return annotations in a model's spelling, or raise if it knows no type of one kind."""

    def respell(noun: str, known: Sequence[Any], sentences: list[Any]) -> list[Any]:
        places = match((kind for rows in sentences for _, _, kind in rows), known)
        if known and places and max(places.values()) < 0:
            doubt(none_known(f"the {noun} types of {place}", places, known))
        spelled = {kind: kind if k < 0 else known[k] for kind, k in places.items()}
        return [[(a, b, spelled[kind]) for a, b, kind in rows] for rows in sentences]

    entities = respell("entity", entity_types, [own.entities for own in y])
    relations = respell("relation", relation_types, [own.relations for own in y])
    return list(map(Annotation, entities, relations))


def is_list(value: Any) -> bool:
    """Say whether a value can stand for a list of items."""
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def as_spans(given: Any, n_tokens: int | None, place: str) -> list[Span]:
    """Return mentions as (start, end), each of one or more of a sentence's tokens."""
    spans = as_rows(given, "mention", ("start", "end"), place)
    for k, (start, end) in enumerate(spans):
        if not 0 <= start < end <= (end if n_tokens is None else n_tokens):
            most = "" if n_tokens is None else f" ≤ {n_tokens}"
            raise ValueError(
                f"{place}: mention {k} runs from {start} to {end}, but needs 0 ≤ start < end"
                f"{most}: offsets count tokens (in a text, characters) from 0, "
                "and the end is exclusive"
            )
    return spans


def as_annotations(given: Any, name: str) -> list[Annotation]:
    if not is_list(given):
        raise TypeError(f"{name} must be a list with (entities, relations) for each sentence")
    return [as_annotation(item, f"{name}[{k}]") for k, item in enumerate(given)]


def as_annotation(given: Any, place: str) -> Annotation:
    parts = list(given) if is_list(given) else []
    if len(parts) != 2:
        raise TypeError(f"{place} must be (entities, relations), not {given!r:.60}")
    annotation = Annotation(
        as_rows(parts[0], "entity", ("start", "end", "type"), place),
        as_rows(parts[1], "relation", ("head", "tail", "type"), place),
    )
    n = len(as_spans(annotation.mentions, None, place))
    for k, (head, tail, _) in enumerate(annotation.relations):
        if head == tail or not (0 <= head < n and 0 <= tail < n):
            raise ValueError(
                f"{place}: relation {k} links {head} to {tail}, but needs two different ones of "
                f"the {n} entities, counted from 0"
            )
    return annotation


def as_rows(given: Any, noun: str, fields: tuple[str, ...], place: str) -> list[Any]:
    """Return tuples of two integers, and a type if there are three fields."""
    form = f"({', '.join(fields)})"
    if not is_list(given):
        raise TypeError(f"{place}: expected a list with {form} for each {noun}, not {given!r:.60}")
    rows = []
    for k, item in enumerate(given):
        row = tuple(item) if is_list(item) else ()
        row = row[:3] if getattr(item, "_fields", ())[:3] == fields else row  # with a confidence
        if len(row) != len(fields):
            raise TypeError(f"{place}: {noun} {k} must be {form}, not {item!r:.60}")
        for field, value in zip(fields, row, strict=True):
            is_name = isinstance(value, str) or (field == "label" and value is None)
            if not (_is_whole(value) or (field in _NAMES and is_name)):
                wanted = "a string or an integer" if field in _NAMES else "an integer"
                raise TypeError(
                    f"{place}: the {field} of {noun} {k} must be {wanted}, not {value!r:.40}"
                )
        if isinstance(row[-1], str) and not row[-1].strip():
            raise ValueError(f"{place}: the {fields[-1]} of {noun} {k} is empty")
        rows.append(tuple(map(_as_plain, row)))
    return rows


def _as_plain(value: Any) -> Any:
    return None if value is None else str.__str__(value) if isinstance(value, str) else int(value)


def _is_whole(value: Any) -> bool:
    is_float = isinstance(value, float) and value.is_integer()
    return is_float or (isinstance(value, int | numbers.Integral) and not isinstance(value, bool))
