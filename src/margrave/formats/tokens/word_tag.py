"""A sentence a line, each word joined to its tag: ``Rain/NN fell/VBD``, or with ``_`` or ``|``."""

from collections.abc import Iterator
from itertools import chain

from margrave.formats.detection import LIKELY, SURE, first_lines
from margrave.formats.faults import Faults
from margrave.formats.pieces import at_line, held, require_evidence
from margrave.formats.positions import commonest
from margrave.formats.text import rewritten, split_lines
from margrave.formats.tokens.parsed_file import Hints, words_of
from margrave.formats.tokens.sequence_file import Cells, SequenceFile, require_writable
from margrave.formats.tokens.tags import IN_SPAN

_MARKS = "/_|"


def sureness(text: str, name: str) -> float:
    rows = list(map(words_of, first_lines(text)))
    if max(map(len, rows), default=0) < 2:
        return 0
    share = max(_tagged_share(rows, mark) for mark in _MARKS)
    return SURE if share > 0.95 else LIKELY * (share > 0.75)


def parse(text: str, name: str, hints: Hints) -> SequenceFile:
    lines = split_lines(text, name)
    indices = [k for k, line in enumerate(lines) if line.strip()]
    require_evidence(name, indices)
    mark, n_tags = held(name, "mark and tags", lambda: _layout(text, hints))

    def sequences() -> Iterator[tuple[int, list[tuple[str, ...]]]]:
        with Faults(name) as faults:
            for index in indices:
                tokens = [_split(item, mark, n_tags) for item in words_of(lines[index])]
                if bad := [t for t in tokens if len(t) <= n_tags or not all(t)]:
                    faults.add(
                        f"{at_line(name, index)}: {mark.join(bad[0])!r:.40} is not a word with "
                        f"its tag; each is written as word{f'{mark}TAG' * n_tags}"
                    )
                else:
                    yield index, list(zip(*tokens, strict=True))

    def write(predicted: Cells, label: int | None, confidences: Cells | None) -> str:
        require_writable(predicted, rf"([{IN_SPAN}]_)?[^\s{mark}]+", f"word{mark}TAG text")
        at, rows = n_tags + 1 if label is None else label, []
        for index, labels in zip(indices, predicted, strict=True):
            tokens = (_split(item, mark, n_tags) for item in words_of(lines[index]))
            new = ([*t[:at], own, *t[at + 1 :]] for t, own in zip(tokens, labels, strict=True))
            rows.append(" ".join(map(mark.join, new)))
        return rewritten(lines, indices, rows)

    return SequenceFile.of(
        name, sequences(), (), mark, format="word-tag", units=["words"], write=write
    )


def _layout(text: str, hints: Hints) -> tuple[str, int]:
    """Return the mark, and how many tags a word has: none in a text that is yet to be tagged."""
    rows = list(map(words_of, first_lines(text)))
    mark = max(_MARKS, key=lambda mark: _tagged_share(rows, mark))
    if _tagged_share(rows, mark) <= 0.5:
        return hints.separator if hints.format == "word-tag" else "/", 0
    n_tags, share = commonest(item[1:].count(mark) for item in chain(*rows))
    return mark, n_tags if n_tags and share > 0.75 and mark != "_" else 1


def _tagged_share(rows: list[list[str]], mark: str) -> float:
    items = list(chain(*rows))
    return sum(0 < item.rfind(mark) < len(item) - 1 for item in items) / max(len(items), 1)


def _split(item: str, mark: str, n_tags: int) -> list[str]:
    """Split from the right, as a word may hold the mark."""
    word, *tags = item.rsplit(mark, n_tags)
    if tags and mark == "_" and word[1:][-2:-1] == "_" and word[-1] in IN_SPAN:  # as in Ada_B_PER
        word, tags[0] = word[:-2], f"{word[-1]}_{tags[0]}"
    if tags and "]" in tags[-1][1:]:  # the People's Daily brackets names, as in [中央/n 电台/n]nt
        tags[-1] = tags[-1].partition("]")[0]
    return [word[1:] if tags and word[:1] == "[" and not word[1:2].isascii() else word, *tags]
