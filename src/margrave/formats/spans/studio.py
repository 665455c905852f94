"""Label Studio's exports: its tasks in JSON, and its tables."""

import csv
import io
import json
import re
from typing import Any

import msgspec

from margrave.formats.spans.offsets import Mark, Marked, as_keyed, marked, text_key

_ADDRESS = re.compile(r"(\w+://|/data/)\S+")
_TABLE_COLUMNS = {"annotation_id", "annotator"}
_NOT_OF_TEXT = ("hypertextlabels", "paragraphlabels")  # their offsets count within elements


class _Result(msgspec.Struct):
    type: str = "labels"
    id: str | None = None
    to_name: str = "text"
    from_name: str = "label"
    value: dict[str, Any] = {}
    from_id: str | None = None
    to_id: str | None = None
    labels: list[str] | None = None
    direction: str = "right"

    def names(self) -> list[Any]:
        paths = self.value.get("taxonomy") or ()
        return self.value.get("labels") or [own[-1] for own in paths if own] or [None]


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] | None = None
    completions: list[_Annotation] | None = None  # their name before version 1

    def results(self) -> list[_Result] | None:
        """Of several annotations, take the one marked as ground truth, or else the last."""
        done = [own for own in self.annotations or self.completions or () if not own.was_cancelled]
        return max(reversed(done), key=lambda own: own.ground_truth).result if done else None

    def spans(self) -> list[_Result]:
        """A taxonomy gives a span its label, unless it is a detail of one that has a label."""
        results = self.results() or []
        labelled = {own.id for own in results if own.type == "labels"} - {None}
        return [
            own
            for own in results
            if own.type == "labels"
            or (own.type == "taxonomy" and "start" in own.value and own.id not in labelled)
        ]

    def texts(self) -> dict[str, str]:
        return {key: value for key, value in self.data.items() if isinstance(value, str)}

    def text_key(self) -> str | None:
        """Return the field that the spans mark, if they show it."""
        if not (spans := self.spans()):
            return None
        texts, quote = self.texts(), str(spans[0].value.get("text", ""))
        keys = [key for key in texts if quote in texts[key]] or list(texts)
        named = [key for key in (spans[0].to_name, "text") if key in keys]
        return (named or keys)[0] if named or len(keys) == 1 else None


def is_task(record: Any) -> bool:
    return (
        isinstance(record, dict) and isinstance(record.get("data"), dict) and not text_key(record)
    )


def usual_key(records: list[Any]) -> str | None:
    """Return the field that holds a project's texts, if some task's spans show it."""
    for record in filter(is_task, records):
        try:
            if key := _task(record, "").text_key():
                return key
        except ValueError:  # which reading it reports
            continue
    return None


def rows_of_table(text: str) -> list[dict[str, Any]] | None:
    """Return the records in a CSV or TSV export, whose spans are JSON inside cells."""
    header = text.partition("\n")[0]
    if not _TABLE_COLUMNS.issubset(re.split('[,\t"]', header)):
        return None
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    rows = csv.DictReader(io.StringIO(text), delimiter="\t" if "\t" in header else ",", restval="")
    return [
        {
            key: json.loads(cell) if str(cell).startswith('[{"') else cell
            for key, cell in row.items()
        }
        for row in rows
    ]


def _task(record: Any, place: str) -> _Task:
    try:
        return msgspec.convert(record, _Task)
    except msgspec.ValidationError as error:
        raise ValueError(f"{place} is not a task of Label Studio's: {error}") from None


def read_task(record: Any, place: str, usual: str | None) -> Marked:
    task = _task(record, place)
    results, spans = task.results(), task.spans()
    texts = task.texts()
    known = task.text_key(), usual, "text", *(texts if len(texts) == 1 else ())
    if not (keys := [key for key in known if key in texts]):
        raise ValueError(f'{place}: name its text "text", as its data has {list(task.data)!r:.80}')
    if kinds := [own.type for own in results or () if own.type in _NOT_OF_TEXT]:
        raise ValueError(f"{place} has {kinds[0]}, but only the labels of a <Text> can be read")
    if _ADDRESS.fullmatch(texts[keys[0]]) and not all("text" in own.value for own in spans):
        raise ValueError(f"{place} has the address of its text in place of the text itself")
    if results is None:
        was_open = task.annotations is not None or task.completions is not None
        return Marked(texts[keys[0]], None, None, is_accepted=not was_open)
    marks = [
        Mark(own.value.get("start"), own.value.get("end"), label, own.value.get("text"), own.id)
        for own in spans
        for label in own.names()
    ]
    links = [
        (*ends, label)
        for own in results
        if own.type == "relation"
        for direction, ends in (
            ("left", (own.from_id, own.to_id)),
            ("right", (own.to_id, own.from_id)),
        )
        if own.direction != direction
        for label in own.labels or ["related"]
    ]
    return marked(texts[keys[0]], marks, links, place)


def write_task(record: dict[str, Any], found: Marked) -> dict[str, Any]:
    """Give a task the prediction that Label Studio shows as a pre-annotation."""
    usual = next(iter(_task(record, "a task").spans()), _Result())
    results: list[dict[str, Any]] = []
    for k, (start, end, label, *rated) in enumerate(found.entities or ()):
        value = {"start": start, "end": end, "text": found.text[start:end], "labels": [label]}
        own = {"id": f"e{k}", "from_name": usual.from_name, "to_name": usual.to_name}
        results.append(own | {"type": "labels", "value": value} | as_keyed("score", rated))
    results += [
        {
            "type": "relation",
            "from_id": f"e{a}",
            "to_id": f"e{b}",
            "direction": "right",
            "labels": [c],
        }
        for a, b, c in found.relations or ()
    ]
    return record | {"predictions": [{"model_version": "margrave", "result": results}]}
