"""Records that mark a text by character offsets, as annotation tools export them.

Here are the shapes of Prodigy, doccano and spaCy. Label Studio and brat have modules of their own.
"""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from margrave.formats.spans.annotations import Annotation, as_rows, without_no_relation
from margrave.formats.spans.texts import cuts_word, entities_in

FORM = 'a record has "text" and "spans", as in {"text": "Ada left", "spans": [[0, 3, "PER"]]}'

_TEXT_KEYS = ("text", "data", "content", "sentence")
_SPAN_KEYS = ("spans", "entities", "label", "labels", "annotations", "ents", "ner")
_STARTS, _ENDS = ("start", "start_offset", "begin", "start_char"), ("end", "end_offset", "end_char")
_LABELS = ("label", "type", "entity_group", "entity", "tag", "labels")
_QUOTES = ("text", "word")
_HEADS, _TAILS = ("from_id", "head_span", "head", "from"), ("to_id", "child_span", "tail", "to")
_ENCODINGS = ("utf-32-le", 4), ("utf-16-le", 2), ("utf-8", 1)  # with the bytes of a unit
_LINE_ENDS: Any = {}, {"\r": 0}, {"\n": 2}  # the widths that are not as encoded


class Marked(NamedTuple):
    """A text, and what a file marks in it; None if the file has no place for that."""

    text: str
    entities: list[Any] | None
    relations: list[Any] | None = None
    is_accepted: bool = True  # or else whoever labelled it set it aside
    note: str = ""  # on how it was read, which a warning counts
    fault: str = ""  # of its relations, which matters only where they are learned

    def annotation(self) -> Annotation:
        return without_no_relation(
            Annotation(list(map(tuple, self.entities or ())), self.relations or [])
        )


class Mark(NamedTuple):
    """A span as a file gives it."""

    start: Any
    end: Any
    label: Any
    quote: Any = None  # its text, which shows what the offsets count
    name: Any = None  # by which relations refer to it


def text_key(record: Any) -> str | None:
    keys = (key for key in _TEXT_KEYS if isinstance(record, dict) and key in record)
    return next((key for key in keys if isinstance(record[key], str)), None)


def read_record(record: Any, place: str) -> Marked:
    if (key := text_key(record)) is None:
        found = f"has the keys {list(record)}" if isinstance(record, dict) else f"is {record!r}"
        raise ValueError(f"{place}: {FORM}, but this one {found:.80}")
    text, is_accepted = record[key], record.get("answer", "accept") == "accept"
    if (key := _span_key(record, place)) is None:
        # Prodigy leaves the key out where a text has no spans.
        return Marked(text, [] if "answer" in record else None, None, is_accepted)
    marks = [_mark(item, f'{place}, "{key}"') for item in record[key] or ()]
    links = record.get("relations")
    links = None if links is None else [_link(item, place) for item in links]
    whole = marked(text, marks, links, place)._replace(is_accepted=is_accepted)
    verdicts = [own.get("answer") if isinstance(own, dict) else None for own in record[key] or ()]
    is_binary = record.get("_view_id") == "ner" or bool(
        {"reject", "ignore"} & {*map(str, verdicts)}
    )
    return _only_accepted(whole, verdicts) if is_binary and links is None else whole


def _only_accepted(found: Marked, verdicts: list[Any]) -> Marked:
    """Prodigy's binary recipes ask about single spans, and say nothing of the rest of a text."""
    pairs = zip(found.entities or (), verdicts, strict=True)
    kept = sorted(span for span, verdict in pairs if verdict in (None, "accept"))
    ends = itertools.accumulate((end for _, end, _ in kept), max, initial=0)
    gaps = zip(ends, [*(start for start, _, _ in kept), len(found.text)], strict=True)
    return found._replace(
        entities=kept + [(start, end, None) for start, end in gaps if start < end],
        note="with answers for single spans, outside which the labels are taken as not known",
    )


def marked(text: str, marks: list[Mark], links: list[Any] | None, place: str) -> Marked:
    """Check marks against their text. A link is the names of two marks, and a type."""
    rows = as_rows([mark[:3] for mark in marks], "span", ("start", "end", "label"), place)
    if any(label is None for *_, label in rows):
        raise ValueError(f"{place}: a span has no label")
    note, quotes = "", [mark.quote for mark in marks]
    if any(isinstance(quote, str) for quote in quotes):
        found = _as_quoted(text, rows, quotes, place)
    elif (found := _between_words(text, rows)) != rows:
        note = "whose offsets fit the words only as UTF-16 units, or with CRLF as one"
    entities = entities_in(text, found, place)
    if links is None:
        return Marked(text, entities, note=note)
    names: dict[Any, int] = {row[:2]: k for k, row in enumerate(rows)}
    names |= {k if mark.name is None else mark.name: k for k, mark in enumerate(marks)}
    for link in links:
        if not all(isinstance(end, str | int | tuple) and end in names for end in link[:2]):
            fault = f"{place}: the relation {link!r:.60} links no two of its entities"
            return Marked(text, entities, [], note=note, fault=fault)
    relations = [(names[head], names[tail], kind) for head, tail, kind in links]
    return Marked(text, entities, relations, note=note)


def _between_words(text: str, rows: list[Any]) -> list[Any]:
    """Convert offsets from a browser's units if only then no span cuts a word or ends in a space.

    Other units differ in most texts, so a span that does lie inside a word could land on another.
    """

    def fits(start: int, end: int, _: Any) -> bool:
        is_bare = 0 <= start < end <= len(text) and text[start:end] == text[start:end].strip()
        return is_bare and not (cuts_word(text, start) or cuts_word(text, end))

    may_differ = "\r" in text or max(text, default="") > "\uffff"
    for convert in _units(text, _ENCODINGS[:2], _LINE_ENDS[:2]) if may_differ else ():
        found = [(convert(start), convert(end), label) for start, end, label in rows]
        if all(itertools.starmap(fits, found)):
            return found
    return rows


def _as_quoted(text: str, rows: list[Any], quotes: list[Any], place: str) -> list[Any]:
    """Convert offsets from the first unit in which every span has the text that it quotes."""
    first_fault = None
    for convert in itertools.chain(_units(text), [lambda at: at - 1]):  # brat counts a BOM
        found = [(convert(start), convert(end), label) for start, end, label in rows]
        faults = (
            (k, text[start:end], quote)
            for k, ((start, end, _), quote) in enumerate(zip(found, quotes, strict=True))
            if isinstance(quote, str) and _bare(text[start:end]) != _bare(quote)
        )
        if (fault := next(faults, None)) is None:
            return found
        first_fault = first_fault or fault
    k, found_text, quote = first_fault  # type: ignore[misc]
    raise ValueError(
        f"{place}: span {k} quotes {quote!r:.40}, but the text from {rows[k][0]} to {rows[k][1]} "
        f"is {found_text!r:.40}; the text has changed, or the ends are not exclusive"
    )


def _units(text: str, encodings: Any = _ENCODINGS, line_ends: Any = _LINE_ENDS) -> Any:
    """Yield conversions from characters, UTF-16 units and bytes, with a line end as one or two."""
    yield int
    for encoding, size in encodings:
        widths = [len(own.encode(encoding, "surrogatepass")) // size for own in text]
        for odd in line_ends:
            ends = list(itertools.accumulate(map(odd.get, text, widths), initial=0))
            yield lambda at, ends=ends: bisect.bisect_left(ends, at)


def _bare(text: str) -> str:
    return "".join(text.replace("\\n", "").split())  # tools quote line ends in several ways


def _span_key(record: dict[str, Any], place: str) -> str | None:
    keys = [key for key in _SPAN_KEYS if key in record and isinstance(record[key], list | None)]
    filled = [key for key in keys if record[key] and not isinstance(record[key][0], str | int)]
    if len(filled) > 1:
        raise ValueError(f'{place} has spans under both "{filled[0]}" and "{filled[1]}"; keep one')
    return next(iter(filled or [key for key in keys if not record[key]]), None)


def _first(item: dict[str, Any], keys: Sequence[str]) -> Any:
    return next((item[key] for key in keys if key in item), None)


def _mark(item: Any, place: str) -> Mark:
    if isinstance(item, dict):
        start, end, label, quote = (_first(item, own) for own in (_STARTS, _ENDS, _LABELS, _QUOTES))
        label = label[0] if isinstance(label, list) and len(label) == 1 else label
        if start is not None and end is not None:
            return Mark(
                start,
                end,
                label,
                quote,
                item.get("id") if isinstance(item.get("id"), str | int) else None,
            )
    elif isinstance(item, list) and len(item) == 3:
        return Mark(*item)
    raise ValueError(f"{place}: a span has a start, an end and a label, but one is {item!r:.80}")


def _link(item: Any, place: str) -> tuple[Any, Any, Any]:
    if not isinstance(item, dict):
        raise ValueError(f"{place}: a relation has two ends and a type, but one is {item!r:.80}")
    head, tail = (_first(item, keys) for keys in (_HEADS, _TAILS))
    head, tail = (
        (x.get("start"), x.get("end")) if isinstance(x, dict) else x for x in (head, tail)
    )
    return head, tail, _first(item, ("type", "label"))


def write_record(record: dict[str, Any], found: Marked, sample: Any) -> dict[str, Any]:
    """Put predictions where a record has its own, in the shape of the file's ``sample`` span."""
    usual, sample = sample or ("spans" if found.relations is None else "entities", None)
    key = _span_key(record, "a record") or usual
    is_linked = isinstance(sample, dict) and "start_offset" in sample
    write: Callable[..., Any] = _as_linked if is_linked else _as_object
    spans = [write(k, found.text, *span) for k, span in enumerate(found.entities or ())]
    if isinstance(sample, dict) and isinstance(sample.get("labels"), list):  # Label Studio's
        spans = [{"labels": [span.pop("label")]} | span for span in spans]
    if isinstance(sample, list) and found.relations is None:
        rated = [span["confidence"] for span in spans if "confidence" in span]
        triples = [list(span[:3]) for span in found.entities or ()]
        return record | {key: triples} | ({"confidence": rated} if rated else {})
    links = [
        {"id": k, "from_id": head, "to_id": tail, "type": kind}
        if is_linked
        else {"head": head, "tail": tail, "type": kind}
        for k, (head, tail, kind) in enumerate(found.relations or ())
    ]
    has_links = found.relations is not None or "relations" in record  # the old ones would dangle
    return record | {key: spans} | ({"relations": links} if has_links else {})


def sample_span(records: list[Any]) -> Any:
    """Return the first span in a file, after the key that holds it."""
    lists = ((key, r[key]) for r in records if text_key(r) and (key := _span_key(r, "a record")))
    return next(((key, own[0]) for key, own in lists if own), None)


def _as_object(
    k: int, text: str, start: int, end: int, label: Any, *rated: float
) -> dict[str, Any]:
    own = {"start": start, "end": end, "label": label, "text": text[start:end]}
    return own | as_keyed("confidence", rated)


def _as_linked(
    k: int, text: str, start: int, end: int, label: Any, *rated: float
) -> dict[str, Any]:
    own = {"id": k, "label": label, "start_offset": start, "end_offset": end}
    return own | as_keyed("confidence", rated)


def as_keyed(key: str, rated: Sequence[float]) -> dict[str, float]:
    """Return a span's confidence under this key, if it has one."""
    return {key: round(rated[0], 4)} if rated else {}
