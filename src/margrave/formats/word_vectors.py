"""Files of word vectors: word2vec's, as text or binary, and GloVe's."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from margrave.formats.files import StrPath
from margrave.formats.text import unpacking

_BLOCK_BYTES = 1 << 16
_WIDEST = 10_000


def read_word_vectors(path: StrPath, most: int, wanted: set[str]) -> tuple[list[str], Any]:
    """Return the first ``most`` words, any later ones that are ``wanted``, and their vectors."""
    name, kept = os.fspath(path), dict[str, Any]()
    fault = None
    with open(path, "rb") as file:
        start = file.read(_BLOCK_BYTES)
        file.seek(0)
        with unpacking(file, start, name) as stream:
            try:
                for number, (spelled, numbers) in enumerate(_entries(stream)):
                    word = spelled.decode(errors="replace")  # word2vec cuts long words anywhere
                    if (number < most or word in wanted) and word not in kept:
                        kept[word] = numbers()
            except ValueError as error:  # which is no sign of a damaged archive
                fault = error
    if fault or not kept:
        raise ValueError(f"{name} is no word2vec or GloVe file: {fault or 'it holds no words'}")
    return list(kept), np.array(list(kept.values()), np.float32)


def _entries(stream: Any) -> Iterator[tuple[bytes, Any]]:
    """Yield each word, and what gives its vector, as most of a large file is skipped."""
    first = stream.readline(_WIDEST * 32).removeprefix(b"\xef\xbb\xbf")
    if len(first.split()) == 1:
        raise ValueError("its first line has no numbers")
    if not (len(fields := first.split()) == 2 and all(map(bytes.isdigit, fields))):
        yield from _lines(itertools.chain([first], stream), len(fields) - 1, 1)
        return
    n_words, width = map(int, fields)
    if not 0 < width <= _WIDEST:
        raise ValueError(f"its first line gives a word {width} numbers")
    second, n_found = stream.readline(_WIDEST * 32), 0
    is_text = len(cells := second.split()) > width and all(map(_is_number, cells[-width:]))
    rest = itertools.chain([second], stream)
    for entry in _lines(rest, width, 2) if is_text else _records(rest, width):
        n_found += 1
        yield entry
    if n_found != n_words:
        raise ValueError(f"its first line counts {n_words:,} words, but it holds {n_found:,}")


def _lines(lines: Iterator[bytes], width: int, first_number: int) -> Iterator[tuple[bytes, Any]]:
    for number, line in enumerate(lines, first_number):
        if line.isspace() or not line:
            continue

        def numbers(line: bytes = line, number: int = number) -> Any:
            # GloVe has a few words that hold spaces, such as ". . .".
            word, *cells = line.rsplit(None, width)
            if 0 < len(cells) == width and not any(map(_is_number, word.split()[1:][-1:])):
                try:
                    return _finite(np.array(cells, np.float32), f"line {number}")
                except ValueError:
                    pass
            raise ValueError(
                f"line {number} is not a word and {width} finite numbers: {line[:40]!r}"
            )

        n_spaces = line.rstrip().count(b" ")
        is_plain = n_spaces == width and b"\t" not in line
        yield line[: line.index(b" ")] if is_plain else line.rsplit(None, width)[0].strip(), numbers


def _records(blocks: Iterator[bytes], width: int) -> Iterator[tuple[bytes, Any]]:
    """Each is a word, a space and float32 numbers; some programs end it with a line feed."""
    data, size = b"", 4 * width
    for block in blocks:
        data, at = data + block, 0
        while 0 <= (space := data.find(b" ", at)) < len(data) - size:
            word, raw = data[at:space].lstrip(b"\n"), data[space + 1 : space + 1 + size]
            yield (
                word,
                lambda raw=raw, word=word: _finite(np.frombuffer(raw, "<f4"), repr(word[:40])),
            )
            at = space + 1 + size
        data = data[at:]
    if data.strip():
        raise ValueError("it ends within a vector")


def _finite(vector: Any, place: str) -> Any:
    if not np.isfinite(vector).all():
        raise ValueError(f"{place} has a number that is not finite")
    return vector


def _is_number(cell: bytes) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True
