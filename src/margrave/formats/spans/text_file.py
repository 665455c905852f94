"""A file of whole texts, in whichever layout it has, and the reader for use in Python."""

import json
import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from margrave._core.warnings import warn
from margrave.formats.faults import Faults
from margrave.formats.files import Source
from margrave.formats.json_records import Records
from margrave.formats.pieces import at_line, held, is_new, require_examples, take
from margrave.formats.spans import brat, offsets, studio
from margrave.formats.spans.annotations import Annotation, tidy_types
from margrave.formats.spans.offsets import Marked
from margrave.formats.spans.texts import Entity, Tokenized
from margrave.formats.text import JSON_START, display_name, read_text, reopened
from margrave.formats.tokens.tags import entity_runs
from margrave.formats.wording import count_of

_TAG_KEYS = {"ner_tags", "tags", "labels", "ner", "label"}
_SAMPLED_RECORDS = 100
_PAIRS = re.compile(r'\s*(\[[\[\s]*"|\{\s*"classes")')


class TextFile(NamedTuple):
    name: str
    format: str  # "jsonl", "json", "brat" or "text"
    texts: list[Marked]
    places: list[str]
    records: Records  # into which predictions go

    @classmethod
    def of_brat(cls, path: Any, encoding: str | None, fallback: str | None = None) -> Self:
        found, name = brat.read_documents(path, encoding, fallback), display_name(path)
        values = [{"file": key, "text": own.text} for key, own in found.items()]
        return cls(
            name, "brat", list(found.values()), list(found), Records(name, values, [], 0, False)
        )

    @classmethod
    def of_lines(cls, text: str, name: str) -> Self:
        """Take each line as a text, so that the n-th answer belongs to the n-th line."""
        lines = text.removesuffix("\n").split("\n") if text else []
        places = [at_line(name, k) for k in range(len(lines))]
        records = Records(name, [{"text": line} for line in lines], [], 0, False)
        return cls(name, "text", [Marked(line, None) for line in lines], places, records)

    @classmethod
    def of_records(cls, records: Records) -> Self:
        places, texts = [records.place(k, "text") for k in range(len(records.values))], []
        key = held(records.name, "key of texts", lambda: studio.usual_key(records.values))
        read_task = partial(studio.read_task, usual=key)
        with Faults(records.name) as faults:
            for record, place in zip(records.values, places, strict=True):
                try:
                    read = read_task if studio.is_task(record) else offsets.read_record
                    texts.append(read(record, place))
                except (ValueError, TypeError) as error:
                    faults.add(error)
        return cls(records.name, "json" if records.is_array else "jsonl", texts, places, records)

    def labelled(self, with_relations: bool = False) -> Self:
        """Return the texts that have their labels, with one spelling for those that print alike."""
        require_examples(self.name, self.texts, "texts")
        kept = [k for k, own in enumerate(self.texts) if own.is_accepted]
        if all(self.texts[k].entities is None for k in kept) and not held(
            self.name, "spans", type(None)
        ):
            raise ValueError(f"{self.name} has no labelled texts: {offsets.FORM}")
        held(self.name, "spans", lambda: True)
        if len(kept) < len(self.texts) and is_new(self.name, "skipping"):
            first = next(
                p for p, own in zip(self.places, self.texts, strict=True) if not own.is_accepted
            )
            skipped = count_of(len(self.texts) - len(kept), "text")
            warn(f"skipped {skipped} marked as rejected or not yet labelled; the first is {first}")
        for note in {self.texts[k].note for k in kept} - {""}:
            places = [self.places[k] for k in kept if self.texts[k].note == note]
            if is_new(self.name, note):
                warn(f"{count_of(len(places), 'text')} {note}; the first is {places[0]}")
        if with_relations:
            with Faults(self.name) as faults:
                for fault in filter(None, (self.texts[k].fault for k in kept)):
                    faults.add(fault)
        y = tidy_types([self.texts[k].annotation() for k in kept])
        texts = [
            Marked(self.texts[k].text, list(map(Entity._make, a)), b)
            for k, (a, b) in zip(kept, y, strict=True)
        ]
        return self._replace(texts=texts, places=[self.places[k] for k in kept])

    def with_predictions(self, found: Sequence[Any]) -> str:
        """Return the file's records with these lists of entities, or these annotations."""
        sample = held(self.name, "shape of spans", lambda: offsets.sample_span(self.records.values))

        def annotated(record: Any, own: Marked, answer: Any) -> Any:
            own = (
                Marked(own.text, *answer)
                if isinstance(answer, Annotation)
                else Marked(own.text, answer)
            )
            return (
                studio.write_task(record, own)
                if studio.is_task(record)
                else offsets.write_record(record, own, sample)
            )

        return self.records.text_of(map(annotated, self.records.values, self.texts, found))


def has_whole_texts(records: Records) -> bool:
    """Tell records of texts from those of tokens, which may have their text too."""

    def lists_tokens(record: Any) -> bool:
        is_tagged = any(_are_scalars(record.get(key)) for key in _TAG_KEYS)
        has_words = any(_are_scalars(record.get(key)) for key in ("tokens", "words", "token"))
        return has_words and (is_tagged or not ("spans" in record or "answer" in record))

    def decide() -> bool | None:
        sample = [own for own in records.values[:_SAMPLED_RECORDS] if isinstance(own, dict)]
        has_text = any(studio.is_task(own) or offsets.text_key(own) for own in sample)
        return has_text and not any(map(lists_tokens, sample)) if sample else None

    return bool(held(records.name, "whole texts", decide))


def _are_scalars(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not isinstance(value[0], list | dict)


def records_in(text: str, name: str) -> Records | None:
    """Return a file's records if it is JSON. spaCy's pairs of text and marks become objects."""
    if (values := studio.rows_of_table(text) or _pairs_in(text, name)) is not None:
        take(name, text, lambda _: 0)  # these are read and written whole
        return Records(name, values, [], 0, True)
    is_json = held(name, "is JSON", lambda: bool(JSON_START.match(text)) if text.strip() else None)
    return Records.parse(text, name) if is_json else None


def _pairs_in(text: str, name: str) -> list[Any] | None:
    if not (_PAIRS.match(text) and name.endswith((".json", ".jsonl"))):
        return None
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if isinstance(whole, dict):  # as the NER Annotator saves them, with null for a skipped text
        whole = [own for own in whole.get("annotations") or () if own is not None]
    pairs = (own for own in whole if isinstance(own, list) and len(own) == 2)
    values = [{"text": a, **b} for a, b in pairs if isinstance(b, dict)]
    return values if values and len(values) == len(whole) else None


def read_spans(
    path: Source, *, encoding: str | None = None, **options: Any
) -> tuple[list[str], list[list[Entity]]]:
    """Read texts and their labelled spans, as training or test data for `EntityRecognizer`.

    Parameters
    ----------
    path : str, path-like or file
        An export of Prodigy, doccano or Label Studio; a brat ``.ann`` file, or a folder of them;
        or any file of tokens and tags that `read_columns` reads.
    encoding : str, optional
        By default it is detected.
    **options
        For a file of tokens, those of `read_columns`, such as ``label_column``.

    Returns
    -------
    texts : list of str
        Given tokens are joined by spaces, in strings that remember their ``tokens``.
    spans : list of lists of named tuples (start, end, label)
        In characters, with exclusive ends.
    """
    if brat.is_brat(path) or brat.has_marks(path):
        file = TextFile.of_brat(path, encoding)
    else:
        name, text = display_name(path), read_text(path, encoding)
        if (records := records_in(text, name)) is None or not has_whole_texts(records):
            return _read_tokens(reopened(text, name), options)
        file = TextFile.of_records(records)
    if options:
        raise ValueError(f"{file.name} has whole texts, so {', '.join(options)} does not apply")
    texts = file.labelled().texts
    return [own.text for own in texts], [own.entities or [] for own in texts]


def _read_tokens(file: Any, options: dict[str, Any]) -> tuple[list[str], list[list[Entity]]]:
    from margrave.formats.tokens.reading import read_columns

    X, y = read_columns(file, **options)
    texts = list(map(as_tokenized, X))
    return list(texts), list(map(Tokenized.in_characters, texts, entity_runs(y)))


def as_tokenized(tokens: Sequence[Any]) -> Tokenized:
    """Keep each token's word, which is its first column."""
    words = (token[0] if isinstance(token, tuple) else token for token in tokens)
    return Tokenized(getattr(word, "text", None) or str(word) for word in words)
