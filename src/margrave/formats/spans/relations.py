"""Sentences with entities and relations, as a JSON array or as JSON Lines."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import astuple

from margrave.formats.detection import check_format
from margrave.formats.faults import Faults
from margrave.formats.files import Source
from margrave.formats.json_records import Records, field_of
from margrave.formats.pieces import held, require_examples
from margrave.formats.spans import brat
from margrave.formats.spans.annotations import (
    Annotation,
    as_annotation,
    as_spans,
    tidy_types,
    without_no_relation,
)
from margrave.formats.spans.layouts import FORM, layout_of
from margrave.formats.spans.text_file import TextFile, has_whole_texts
from margrave.formats.text import decode_file, display_name

_FORMATS = ("json", "jsonl", "brat", "text")
_Value = TypeVar("_Value")
_field = partial(field_of, form=FORM)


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
    path: Source, *, encoding: str | None = None
) -> tuple[list[dict[str, Any]], list[Annotation]]:
    """Read sentences with entities and relations from a JSON array or JSON Lines.

    Parameters
    ----------
    path : str, path-like or file
        Each sentence has ``tokens``, ``entities`` (``type``, ``start`` and an exclusive ``end``)
        and ``relations`` (``type``, and a ``head`` and a ``tail`` that index ``entities``).
        SciERC's documents and TACRED's pairs are read too. So are whole texts with offsets in
        characters: from doccano, Prodigy, Label Studio, or brat's files or folders.
    encoding : str, optional
        By default it is detected.

    Returns
    -------
    X : list of dict
        Each sentence's "tokens" or "text", and its "mentions".
    y : list of (entities, relations)
        Lists of (start, end, type) and of (head, tail, type).
    """
    return open_relations(path, encoding=encoding).labelled()


def open_relations(
    path: Source,
    format: str | None = None,
    encoding: str | None = None,
    fallback: str | None = None,
    may_be_plain: bool = False,
) -> "RelationFile | RawRelationFile":
    """Open a file of sentences that list their tokens, or of whole texts."""
    if (check_format(format, _FORMATS) if format else None) == "brat" or (
        not format and brat.is_brat(path)
    ):
        return RawRelationFile(TextFile.of_brat(path, encoding, fallback))
    name, (text, encoding) = display_name(path), decode_file(path, encoding, fallback=fallback)
    if format is None and may_be_plain and text.strip():
        is_json = held(name, "is JSON", lambda: bool(re.match(r"\s*(\{|\[\s*[{\]])", text)))
        format = None if is_json else "text"
    if format == "text":
        return RawRelationFile(TextFile.of_lines(text, name), encoding)
    records = Records.parse(text, name, None if format is None else format == "json")
    if has_whole_texts(records):
        return RawRelationFile(TextFile.of_records(records), encoding)
    return RelationFile(records, encoding)


class RawRelationFile(NamedTuple):
    """Whole texts, whose offsets count characters. Its methods are those of `RelationFile`."""

    file: TextFile
    encoding: str | None = None

    @property
    def name(self) -> str:
        return self.file.name

    @property
    def format(self) -> str:
        return self.file.format

    def inputs(self, with_mentions: bool = True) -> list[dict[str, Any]]:
        return [
            {"text": own.text}
            | ({"mentions": own.annotation().mentions} if with_mentions and own.entities else {})
            for own in self.file.texts
        ]

    def labelled(self) -> tuple[list[dict[str, Any]], list[Annotation]]:
        file = self.file.labelled(with_relations=True)
        y = [
            as_annotation(own.annotation(), place)
            for own, place in zip(file.texts, file.places, strict=True)
        ]
        return [
            {"text": own.text, "mentions": x.mentions} for own, x in zip(file.texts, y, strict=True)
        ], y

    def places(self) -> list[str]:
        pairs = zip(self.file.places, self.file.texts, strict=True)
        return [place.removeprefix(f"{self.name}, ") for place, own in pairs if own.is_accepted]

    def with_predictions(self, predicted: Sequence[Annotation], keeps_mentions: bool) -> str:
        return self.file.with_predictions(predicted)


class RelationFile(NamedTuple):
    records: Records
    encoding: str | None = None  # for a model to remember

    @property
    def format(self) -> str:
        return "json" if self.records.is_array else "jsonl"

    @property
    def name(self) -> str:
        return self.records.name

    def inputs(self, with_mentions: bool = True) -> list[dict[str, Any]]:
        """Return each sentence's tokens, and its mentions if it lists any."""
        return self._each(partial(_input, with_mentions=with_mentions))

    def labelled(self) -> tuple[list[dict[str, Any]], list[Annotation]]:
        pairs = self._each(lambda *own: (_input(*own), _annotation(*own)))
        require_examples(self.name, pairs, "sentences")
        return [x for x, _ in pairs], tidy_types([y for _, y in pairs])

    def places(self) -> list[str]:
        return self._each(lambda sentence, place: place.removeprefix(f"{self.name}, "))

    def with_predictions(self, predicted: Sequence[Annotation], keeps_mentions: bool) -> str:
        """Return the file's text with these entities and relations in place of its own."""
        remaining = iter(predicted)

        def annotated(record: Any) -> Any:
            layout = layout_of(record)
            own = list(islice(remaining, len(layout.read(record, self.name))))
            return record | layout.write(record, own, keeps_mentions)

        return self.records.text_of(map(annotated, self.records.values))

    def _each(self, read: Callable[[Any, str], _Value]) -> list[_Value]:
        """Read every sentence, given in our own layout with its place."""
        found = []
        with Faults(self.name) as faults:
            for k, record in enumerate(self.records.values):
                layout = layout_of(record)
                is_document = layout.key == "sentences"
                place = self.records.place(k, "document" if is_document else "sentence")
                try:
                    for own, sentence in enumerate(layout.read(record, place)):
                        found.append(read(sentence, place + f", sentence {own}" * is_document))
                except (ValueError, TypeError) as error:
                    faults.add(error)
        return found


def _input(sentence: Any, place: str, with_mentions: bool = True) -> dict[str, Any]:
    x = {"tokens": _field(sentence, "tokens", list[str], place)}
    if with_mentions and sentence.get("entities") is not None:
        spans = map(astuple, _field(sentence, "entities", list[_Mention], place))
        x["mentions"] = as_spans(spans, len(x["tokens"]), place)
    return x


def _annotation(sentence: Any, place: str) -> Annotation:
    entities = map(astuple, _field(sentence, "entities", list[_Entity], place))
    relations = map(astuple, _field(sentence, "relations", list[_Relation], place))
    return without_no_relation(as_annotation((entities, relations), place))
