"""WebAnno TSV 3, which INCEpTION exports too. Each feature of a layer of spans is a column."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count, groupby, pairwise
from typing import NamedTuple

from margrave._core.warnings import warn
from margrave.formats.faults import Faults
from margrave.formats.pieces import at_line, take
from margrave.formats.text import rewritten, split_lines
from margrave.formats.tokens.parsed_file import Hints
from margrave.formats.tokens.sequence_file import Cells, SequenceFile
from margrave.formats.tokens.tags import span_tags, typed_runs
from margrave.formats.wording import count_of

_START = re.compile(r"\s*#FORMAT=WebAnno TSV 3")
_LAYER = re.compile(r"#T_(SP|CH|RL)=(.*)")
_TOKEN = re.compile(r"([0-9]+)-[0-9]+(\.[0-9]+)?\t")
_ANNOTATION = re.compile(r"((?:[^\\|\[]|\\.)+)(?:\[([0-9]{1,9})\])?")
_RESERVED = re.compile(r"[\\\[\]|_;*]|->")
_FIRST_FEATURE = 3  # after a token's number, its offsets and its text
_NEW_LAYER = "#T_SP=webanno.custom.Predicted|value"


class _Feature(NamedTuple):
    field: int
    kind: str  # of its layer
    layer: str
    name: str


def sureness(text: str, name: str) -> bool:
    return _START.match(text) is not None


def parse(text: str, name: str, hints: Hints) -> SequenceFile:
    lines = split_lines(take(name, text, lambda _: 0), name)  # its spans' numbers must be unique
    features = list(_features(lines))
    rows = dict(_rows(lines, _FIRST_FEATURE + len(features), name))
    words = (k for k, row in rows.items() if "." not in row[0])  # not parts of tokens
    sentences = [list(own) for _, own in groupby(words, lambda k: rows[k][0].partition("-")[0])]
    # A feature that holds only "*" has no values.
    read = [
        own
        for own in features
        if own.kind == "SP"
        and any(re.search(r"[^_*|\[\]0-9]", r[own.field]) for r in rows.values())
    ]
    counts = Counter(own.name for own in read)
    names = [own.name if counts[own.name] == 1 else f"{own.layer}.{own.name}" for own in read]
    columns = [[[_unescaped(rows[k][2]) for k in own] for own in sentences]]
    for own in read:
        tags, n_lost = _tags([[rows[k][own.field] for k in s] for s in sentences])
        columns.append(tags)
        if n_lost := n_lost + sum("." in row[0] and row[own.field] != "_" for row in rows.values()):
            warn(
                f"{name}: left out {count_of(n_lost, 'span')} of {own.layer} that had no value, "
                "lay inside a token, or overlapped a longer one"
            )

    def write(predicted: Cells, label: int | None, confidences: Cells | None) -> str:
        spans = [own for own in features if own.kind in ("SP", "link")]
        named = [own for own in spans if hints.label_name in (own.name, f"{own.layer}.{own.name}")]
        target = read[label - 1] if label else next(iter(named), None)
        new, written = {k: row.copy() for k, row in rows.items()}, lines.copy()
        if target is None:
            target = _Feature(_FIRST_FEATURE + len(spans), "SP", "Predicted", "value")
            declared = [k for k, x in enumerate(lines) if x.startswith(("#T_SP=", "#FORMAT="))]
            written[max(declared, default=0)] += f"\n{_NEW_LAYER}"
            for row in new.values():
                row.insert(target.field, "_")
        _annotate(new, sentences, typed_runs(predicted), target, features)
        return rewritten(written, new, ("\t".join(row) + "\t" for row in new.values()))

    found = zip((own[0] for own in sentences), zip(*columns, strict=True), strict=True)
    return SequenceFile.of(
        name, found, ["FORM", *names], format="webanno", has_keys=True, write=write
    )


def _features(lines: list[str]) -> Iterator[_Feature]:
    fields = count(_FIRST_FEATURE)
    for found in filter(None, map(_LAYER.match, lines)):
        layer, *names = found[2].strip().split("|")
        for before, name in pairwise(["", *(names or [""])]):
            is_link = name.startswith("ROLE_") or before.startswith("ROLE_")  # and its target
            yield _Feature(
                next(fields),
                "link" if is_link and found[1] == "SP" else found[1],
                layer.rpartition(".")[2],
                name,
            )


def _rows(lines: list[str], width: int, name: str) -> Iterator[tuple[int, list[str]]]:
    with Faults(name) as faults:
        for index, line in enumerate(lines):
            if not line.strip() or line[0] == "#":
                continue
            row = line.rstrip("\t ").split("\t")
            if _TOKEN.match(line) and len(row) == width:
                yield index, row
            else:
                faults.add(
                    f"{at_line(name, index)}: expected a token's number, such as 1-2, and "
                    f"{count_of(width - 1, 'field')} after it, but found {line!r:.60}"
                )


def _tags(sentences: Cells) -> tuple[Cells, int]:
    """Return a feature's values: as they are if each token has its own, and else as IOB2 tags.

    The number is that of the spans which tags cannot hold.
    """
    found = [[[] if c == "_" else _ANNOTATION.findall(c) for c in cells] for cells in sentences]
    if all(len(own) == 1 and not own[0][1] for tokens in found for own in tokens):
        return [[_unescaped(own[0][0]) for own in tokens] for tokens in found], 0
    tagged, n_lost = [], 0
    for tokens in found:
        spans: dict[tuple[str, str | int], list[int]] = {}
        for k, own in enumerate(tokens):
            for value, number in own:
                spans.setdefault((value, number or k), []).append(k)
        tags = ["O"] * len(tokens)
        for (value, _), (start, *rest) in sorted(spans.items(), key=lambda span: -len(span[1])):
            end = max([start, *rest]) + 1
            if set(tags[start:end]) == {"O"} and value != "*":
                tags[start:end] = span_tags(_unescaped(value), end - start)
            else:
                n_lost += 1
        tagged.append(tags)
    return tagged, n_lost


def _annotate(
    rows: dict[int, list[str]],
    sentences: list[list[int]],
    spans: list[list[tuple[int, int, str]]],
    target: _Feature,
    features: Sequence[_Feature],
) -> None:
    """Replace a layer's spans. Its other features, and relations between the old spans, go."""
    is_new = target not in features
    fields = [own.field for own in features if own.layer == target.layer and not is_new]
    linked = {
        f.layer for f in features if re.fullmatch(rf"BT_(.*\.)?{re.escape(target.layer)}", f.name)
    }
    stale = fields + [own.field for own in features if own.layer in linked and not is_new]
    used = re.findall(r"\[([0-9]{1,9})\]", "".join(c for row in rows.values() for c in row[3:]))
    numbers = count(max(map(int, used), default=0) + 1)
    for row in rows.values():
        for field in stale:
            row[field] = "_"
    for indices, own in zip(sentences, spans, strict=True):
        for start, end, kind in own:
            number = f"[{next(numbers)}]" if end - start > 1 else ""
            for index in indices[start:end]:
                for field in fields:
                    rows[index][field] = f"*{number}"
                rows[index][target.field] = _RESERVED.sub(r"\\\g<0>", kind) + number


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text) if "\\" in text else text
