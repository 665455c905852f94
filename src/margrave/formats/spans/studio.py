"""Label Studio's tasks, as its JSON export has them."""

from typing import Any

import msgspec

from margrave.formats.spans.offsets import Mark, Marked, as_keyed, marked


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


def is_task(record: Any) -> bool:
    return isinstance(record, dict) and isinstance(record.get("data"), dict)


def _task(record: Any, place: str) -> _Task:
    try:
        return msgspec.convert(record, _Task)
    except msgspec.ValidationError as error:
        raise ValueError(f"{place} is not a task of Label Studio's: {error}") from None


def read_task(record: Any, place: str) -> Marked:
    task = _task(record, place)
    results = task.results()
    spans = [own for own in results or () if own.type == "labels"]
    texts = {key: value for key, value in task.data.items() if isinstance(value, str)}
    keys = [key for key in (*(own.to_name for own in spans), "text") if key in texts] or list(texts)
    if not keys or (keys[0] != "text" and len(texts) > 1 and keys == list(texts)):
        raise ValueError(f'{place}: name its text "text", as its data has {list(task.data)!r:.80}')
    if results is None:
        was_open = task.annotations is not None or task.completions is not None
        return Marked(texts[keys[0]], None, None, is_accepted=not was_open)
    marks = [
        Mark(own.value.get("start"), own.value.get("end"), label, own.value.get("text"), own.id)
        for own in spans
        for label in own.value.get("labels") or [None]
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
    usual = next(
        (x for x in _task(record, "a task").results() or () if x.type == "labels"), _Result()
    )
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
