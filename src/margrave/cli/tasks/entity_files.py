"""Read a file for an entity model: whole texts with offsets, plain text, or tokens with tags."""

from collections.abc import Callable, Sequence
from itertools import chain
from types import SimpleNamespace
from typing import Any, NamedTuple

from margrave.cli.options import Reading
from margrave.cli.tasks.base import Examples
from margrave.formats.detection import TOKEN_FORMATS, first_lines, is_named
from margrave.formats.pieces import held, require_evidence
from margrave.formats.spans import brat
from margrave.formats.spans.offsets import FORM
from margrave.formats.spans.text_file import TextFile, has_whole_texts, records_in
from margrave.formats.spans.texts import Entity
from margrave.formats.text import decode_file, display_name, reopened
from margrave.formats.tokens.tags import (
    IN_SPAN,
    SPAN_TAG,
    UNTYPED,
    are_bare,
    entity_runs,
    span_tags,
)

_SELF_EVIDENT = ("webanno", "xml", "conllu")  # no plain text looks like these
_FEWEST_WORDS = 10  # in a file of a word a line, to tell it from a list of texts
_FEWEST_WIDTHS = 2  # of lines, beyond which they are no rows of tokens


class EntityFile(NamedTuple):
    X: list[Any]  # texts, or lists of tokens
    y: list[list[Entity]] | None
    with_predictions: Callable[[Sequence[Any], bool], str]  # and whether they have confidences
    describe: Callable[[Examples], Examples]
    layout: dict[str, Any]
    weights: list[float] | None = None


def read_entities(
    reading: Reading, path: str, saved: dict[str, Any] | None, model: Any, *, labelled: bool
) -> EntityFile:
    """``saved`` is the layout of the training file, unless this is that file."""
    fallback = (saved or {}).get("encoding")
    is_brat = brat.is_brat(path) or (labelled and brat.has_marks(path))
    if reading.format == "brat" or (reading.format is None and is_brat):
        return _of_texts(
            TextFile.of_brat(path, reading.encoding, fallback), reading, None, labelled
        )
    name, (text, encoding) = (
        display_name(path),
        decode_file(path, reading.encoding, fallback=fallback),
    )
    require_evidence(name, text.strip())
    known = saved if saved and saved.get("format") in TOKEN_FORMATS else None
    records = records_in(text, name) if reading.format in (None, "json", "jsonl") else None
    if records and (has_whole_texts(records) or not records.values):
        return _of_texts(TextFile.of_records(records), reading, encoding, labelled)
    is_plain = reading.format == "text"
    if not (labelled or records or reading.format or reading.names_columns):
        is_plain = not held(name, "has tokens", lambda: _has_tokens(text, name, known, model))
    if is_plain:
        return _of_texts(TextFile.of_lines(text, name), reading, encoding, labelled)
    try:
        return _of_tokens(reading, reopened(text, name), known, model, encoding, labelled)
    except ValueError as error:
        if records or reading.format or not _is_prose(text):
            raise
        raise ValueError(f"{error}. If it holds texts, they need labels: {FORM}") from None


def _is_prose(text: str) -> bool:
    return len({len(line.split()) for line in first_lines(text)}) > _FEWEST_WIDTHS


def _of_texts(file: TextFile, reading: Reading, encoding: str | None, labelled: bool) -> EntityFile:
    if reading.names_columns or reading.sequence_column or reading.label_names:
        raise ValueError(f"{file.name} has whole texts, so the options for columns do not apply")
    file = file.labelled() if labelled else file

    def describe(examples: Examples) -> Examples:
        places = [place.removeprefix(f"{file.name}, ") for place in file.places]
        return examples._replace(format=file.format, places=places)

    y = [own.entities or [] for own in file.texts] if labelled else None
    layout = {"format": "texts", "encoding": encoding}
    return EntityFile(
        [own.text for own in file.texts],
        y,
        lambda found, _: file.with_predictions(found),
        describe,
        layout,
    )


def _has_tokens(text: str, name: str, known: dict[str, Any] | None, model: Any) -> bool:
    """Tell a file of tokens from plain text, which it is unless it shows otherwise."""
    usual = known["format"] if known else None
    for key in {*_SELF_EVIDENT, usual} - {None, "columns", "segmented"}:
        format = TOKEN_FORMATS[str(key)]
        if is_named(name, *format.endings) or format.module.sureness(text, name) == 1:
            return True
    lines = first_lines(text)
    rows = [words for words in map(str.split, lines) if words and not words[0].startswith("#")]
    n_tagged = sum(any(map(SPAN_TAG.fullmatch, row[1:])) for row in rows)
    if model.tagger.n_columns_ != 1 or n_tagged > 0.9 * len(rows):
        return bool(rows)
    if is_named(name, ".csv", ".tsv"):
        if usual not in ("csv", "columns", "lines"):
            raise ValueError(f"{name} is a table; give its texts one a line, or pass --format text")
        return True
    own = {str(label) for label in model.classes_}
    n_named = sum(len(row) < 4 and _is_tag(row[-1], own) for row in rows)
    if n_named > max(0.9 * len(rows), 1):
        return True
    is_even = len(set(map(len, rows))) == 1
    is_usual = is_even and usual == "columns" and known and len(rows[0]) <= known["n_columns"]
    return is_even and _FEWEST_WORDS * (not is_usual) <= len(rows) < len(lines) < 2 * len(rows) - 1


def _is_tag(cell: str, types: set[str]) -> bool:
    """Say whether a cell could be a tag of one of these types, in any spelling."""
    return cell in ("O", "<other>", "I-<other>") or not types.isdisjoint(
        (cell, cell[2:], cell[:-2])
    )


def _of_tokens(
    reading: Reading,
    path: str,
    known: dict[str, Any] | None,
    model: Any,
    encoding: str | None,
    labelled: bool,
) -> EntityFile:
    from margrave.cli.tasks import token_files
    from margrave.cli.tasks.tagger import require_writable

    layout = known or {}
    if model is not None:
        file = token_files.read_later(_as_tagger(model, known), reading, path, labelled=labelled)
    elif known:
        file = token_files.read_like(known, reading, path)
    else:
        kinds = token_files.ColumnKinds(None, None)
        [file], layout = token_files.read_training(
            reading, path, None, takes_attributes=True, kinds=kinds, words_alone=True
        )
        layout["encoding"] = encoding
        layout["is_bare"] = are_bare(list({*chain.from_iterable(file.labels())} - {None}))

    def write(found: Sequence[Any], is_rated: bool) -> str:
        tags, shares = list[str](), list[str]()
        for tokens, spans in zip(file.X, found, strict=True):
            first = len(tags)
            tags += ["O"] * len(tokens)
            shares += ["0"] * len(tokens)
            for start, end, label, *rated in spans:
                own, size = slice(first + start, first + end), end - start
                spelled = [str(label)] * size if layout.get("is_bare") else span_tags(label, size)
                tags[own] = [tag.removesuffix(f"-{UNTYPED}") for tag in spelled]
                shares[own] = [f"{sum(rated):.4f}"] * size
        require_writable(model.classes_)
        return file.with_predictions(tags, shares if is_rated else None)

    y = [list(map(Entity._make, own)) for own in entity_runs(file.labels())] if labelled else None
    return EntityFile(file.X, y, write, file.describe, layout, file.weights)


def _as_tagger(model: Any, layout: dict[str, Any] | None) -> Any:
    """Return what the readers of tokens ask of a model, with every label that a file may have."""
    import numpy as np

    labels = [*model.tags_, *model.classes_, *(IN_SPAN if UNTYPED in model.classes_ else ())]
    own = {name: getattr(model.tagger, name) for name in ("n_columns_", "encoder", "n_features_")}
    return SimpleNamespace(file_layout_=layout, classes_=np.array(labels, object), **own)
