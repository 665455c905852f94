"""FASTA: a ``>`` line, a sequence of letters, and under it a line with a label for each."""

import re
from collections.abc import Iterator
from itertools import pairwise

from margrave.formats.detection import first_lines
from margrave.formats.faults import Faults
from margrave.formats.pieces import at_line, held, require_evidence, take
from margrave.formats.text import split_lines
from margrave.formats.tokens.parsed_file import Hints
from margrave.formats.tokens.sequence_file import Cells, SequenceFile, require_writable

_START = re.compile(r"\s*>.*\n\s*([A-Z*-]{5,}|[a-z]{20,})[ \t]*(\n|$)")
_SAMPLED_RECORDS = 200


def sureness(text: str, name: str) -> bool:
    return bool(_START.match(text)) and all(
        line[:1] == ">" or len(line.split()) < 2 for line in first_lines(text)
    )


def parse(text: str, name: str, hints: Hints) -> SequenceFile:
    lines = split_lines(take(name, text, lambda text: text.rfind("\n>") + 1), name)
    titles = [k for k, line in enumerate(lines) if line[:1] == ">"]
    for k in range(titles[0] if titles else len(lines)):
        if lines[k].strip() and lines[k][0] not in ";#":
            raise ValueError(f"{at_line(name, k)}: a FASTA record begins with a line such as >name")
    require_evidence(name, titles)
    bodies = [
        [row for line in lines[start + 1 : stop] if (row := line.strip())]
        for start, stop in pairwise([*titles, len(lines)])
    ]
    has_labels = held(name, "has labels", lambda: _has_labels(bodies[:_SAMPLED_RECORDS]))

    def sequences() -> Iterator[tuple[int, tuple[str, ...]]]:
        with Faults(name) as faults:
            for title, body in zip(titles, bodies, strict=True):
                parts = _halves(body) if has_labels else ("".join(body),)
                if len(parts[0]) == len(parts[-1]):
                    yield title, parts
                else:
                    faults.add(
                        f"{at_line(name, title)}: the record has {len(parts[0])} letters, but "
                        f"{len(parts[-1])} labels; a line of labels follows its sequence"
                    )

    def write(predicted: Cells, label: int | None, confidences: Cells | None) -> str:
        require_writable(predicted, r"[^\s>]", "FASTA, with one character a label,")
        rows = lines[: titles[0]] if titles else []
        for title, body, labels in zip(titles, bodies, predicted, strict=True):
            rows += [
                lines[title],
                _halves(body)[0] if has_labels else "".join(body),
                "".join(labels),
            ]
        return "".join(row + "\n" for row in rows)

    return SequenceFile.of(name, sequences(), format="fasta", units=["characters"], write=write)


def _halves(body: list[str]) -> tuple[str, str]:
    middle = (len(body) + 1) // 2
    return "".join(body[:middle]), "".join(body[middle:])


def _has_labels(bodies: list[list[str]]) -> bool:
    """Tell labels from the rest of a wrapped sequence: they are as many, and other characters."""
    even = [pair for pair in map(_halves, bodies) if len(pair[0]) == len(pair[1]) > 0]
    if not even or 2 * len(even) < len(bodies):
        return False
    letters, labels = map("".join, zip(*even, strict=True))
    shared, both = set(letters) & set(labels), letters + labels
    are_few = 2 * len(set(labels)) <= len(labels) or letters.isupper() != labels.isupper()
    return are_few and sum(map(shared.__contains__, both)) < 0.8 * len(both)
