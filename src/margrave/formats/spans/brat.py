"""brat's standoff format: a text in NAME.txt, and its marks in NAME.ann."""

import os
import re
from pathlib import Path
from typing import Any

from margrave._core.warnings import warn
from margrave.formats.detection import is_named
from margrave.formats.faults import Faults
from margrave.formats.pieces import Piece
from margrave.formats.spans.offsets import Mark, Marked, marked
from margrave.formats.text import read_text, read_verbatim
from margrave.formats.wording import count_of

_ENTITY = re.compile(r"(T\S*)\s+(\S+)\s+(\d+ \d+(?:;\d+ \d+)*)(?:\s(.*))?")
_RELATION = re.compile(r"R\S*\s+(\S+)\s+\S+:(\S+)\s+\S+:(\S+)\s*")
_OTHER = re.compile(r"[EAMN#*]\S*\s")  # events, attributes, links to databases, notes, equivalences


def is_brat(path: Any) -> bool:
    is_path = not (hasattr(path, "read") or isinstance(path, Piece))
    return is_path and (os.path.isdir(path) or is_named(os.fspath(path), ".ann"))


def has_marks(path: Any) -> bool:
    """Say whether a path names a text that has its .ann file beside it."""
    is_text = isinstance(path, str | os.PathLike) and os.fspath(path).endswith(".txt")
    return is_text and Path(path).with_suffix(".ann").is_file()


def read_documents(path: Any, encoding: str | None, fallback: str | None) -> dict[str, Marked]:
    """Read one .ann file, or each text in a folder and its subfolders. Keys are their paths."""
    path = Path(path)
    found = (
        own for own in path.rglob("*") if own.suffix in (".txt", ".ann") and own.name[0] != "."
    )
    texts = (
        sorted({own.with_suffix(".txt") for own in found})
        if path.is_dir()
        else [path.with_suffix(".txt")]
    )
    documents, n_broken = {}, 0
    with Faults() as faults:
        for own in texts:
            text, marks = read_verbatim(own, encoding, fallback), own.with_suffix(".ann")
            try:
                lines = (
                    read_text(marks, encoding, fallback=fallback)
                    if marks.exists() or marks == path
                    else None
                )
                documents[str(own)], n = _document(text, lines, str(marks))
                n_broken += n
            except (ValueError, TypeError) as error:
                faults.add(error)
    if n_broken:
        warn(f"{path}: {count_of(n_broken, 'span')} with gaps, read as one span for each fragment")
    return documents


def _document(text: str, lines: str | None, name: str) -> tuple[Marked, int]:
    """Return the number of spans with gaps too."""
    if lines is None:
        return Marked(text, None, None, is_accepted=False), 0
    marks, links, n_broken = list[Mark](), list[Any](), 0
    for number, line in enumerate(map(str.strip, lines.split("\n")), 1):
        if found := _ENTITY.fullmatch(line):
            (start, end), *others = [tuple(map(int, own.split())) for own in found[3].split(";")]
            parts, quote = [[start, end]], found[4]
            for start, end in others:  # brat also cuts a span at each line end
                if text[parts[-1][1] : start].strip():
                    parts.append([start, end])
                parts[-1][1] = end
            n_broken += len(parts) > 1
            # A relation refers to the first fragment.
            names = [found[1], *(f"{found[1]} {k}" for k in range(1, len(parts)))]
            quote = quote if len(parts) == 1 else None
            marks += [
                Mark(a, b, found[2], quote, own) for (a, b), own in zip(parts, names, strict=True)
            ]
        elif found := _RELATION.fullmatch(line):
            if found[2][0] == found[3][0] == "T":  # others join events
                links.append((found[2], found[3], found[1]))
        elif line and not _OTHER.match(line):
            raise ValueError(
                f"{name}, line {number} is not brat's, as in 'T1<tab>PER 0 3<tab>Ada': {line!r:.60}"
            )
    return marked(text, marks, links, name), n_broken
