"""Ask chardet for a file's encoding, and refuse to guess where it is not sure."""

import codecs
import re
from functools import lru_cache

from margrave._core.warnings import warn

_MARKED, _MARK_BYTES = ("utf-8-sig", "utf-16", "utf-32"), 4  # a mark overrides a given encoding
UNICODE = (*_MARKED, "ascii", "utf-8", "utf-16-le", "utf-16-be")
_WESTERN = ("cp1252", "iso8859-1")
_LEGACY = (
    *_WESTERN,
    *("cp932", "euc_jis_2004", "gb18030", "big5hkscs", "cp949"),  # East Asian, as supersets
    *("cp1251", "koi8-r", "cp866", "iso8859-5"),  # Cyrillic
    *("cp1250", "iso8859-2", "cp1254", "cp1257"),  # Central European, Turkish, Baltic
    *("cp1253", "cp1255", "cp1256", "cp874"),  # Greek, Hebrew, Arabic, Thai
)
_SAMPLE_BYTES = 1 << 16
_ASCII = bytes(range(128))
# ASCII letters stay in a word, as Shift-JIS, GBK and Big5 use them for second bytes.
_WORD = re.compile(rb"(?<![@-\xff])[@-\x7f]*+[\x80-\xff][@-\xff]*")
# Any reading but the Western needs this confidence, this ratio to the next one's, and so many
# distinct bytes beyond ASCII: a few bytes spell some word in most code pages.
_LEAST_CONFIDENCE, _LEAST_LEAD, _LEAST_BYTES = 0.03, 1.2, 4


def as_utf8(data: bytes, is_whole: bool = True) -> tuple[str, bytes] | None:
    """Return the text of plain UTF-8, and any unfinished character; or None for other data."""
    try:
        text, size = codecs.utf_8_decode(data, "strict", is_whole)
    except UnicodeDecodeError:
        return None
    return None if "\0" in text else (text, data[size:])


def detect_encoding(data: bytes, name: str, given: str | None, fallback: str | None) -> str:
    """Return the encoding of a mark, or `given`, or Unicode, or `fallback`, or chardet's choice."""
    if as_utf8(data[:_MARK_BYTES] if given else data, not given) and not data.startswith(
        codecs.BOM_UTF8
    ):
        return given or "utf-8"  # most files need not wait for chardet's import
    import chardet

    if given or (fallback and codecs.lookup(fallback).name in UNICODE):
        fallback = None
    legacy = [fallback] if fallback else _WESTERN
    is_ascii = data.isascii()  # as UTF-16 may be too, which its start shows
    found = chardet.detect(
        data[: _SAMPLE_BYTES if is_ascii else None],
        max_bytes=_MARK_BYTES if given else len(data) or 1,
        include_encodings=[*UNICODE, *legacy],
        no_match_encoding=legacy[0],
        prefer_superset=True,
        compat_names=False,
    )
    encoding = found["encoding"] or "utf-8"  # to chardet, a few control characters are binary
    if given:
        return encoding if encoding in _MARKED else given
    if not found["encoding"] and found["mime_type"] != "application/octet-stream":
        raise ValueError(
            f"{name} is not a text file, but {found['mime_type']}; unpack it or save it as plain "
            "text, or if it is text, give its encoding"
        )
    if encoding in UNICODE:
        return encoding
    if is_ascii:
        return "ascii"
    words = b" ".join(dict.fromkeys(_WORD.findall(sample := _sample(data))))
    choices = [fallback] if fallback else _likely(sample, words + b" ", encoding)
    if find_utf8_line(data.decode(choices[0], "replace")) is not None:
        return "utf-8"  # so that decoding stops at the first invalid byte
    if len(choices) > 1:
        telling = (w for w in words.split() if len({w.decode(c, "replace") for c in choices}) > 1)
        words = b" ".join(telling)
        raise ValueError(
            f"{name} is not UTF-8, and may be {', '.join(_shown(c, words) for c in choices)} or "
            "another encoding; pass --encoding (encoding= in Python), or save it as UTF-8"
        )
    warn(
        f"{name} is not UTF-8, so it was read as {_shown(choices[0], words)}; give its encoding "
        "if that is wrong"
    )
    return choices[0]


def _shown(encoding: str, words: bytes) -> str:
    return f"{encoding} ({words.decode(encoding, 'replace')[:30]!r})"


def _sample(data: bytes) -> bytes:
    """Return whole lines from the first that is not ASCII, as chardet weighs only the start."""
    start = data.rfind(b"\n", 0, len(data) - len(data.lstrip(_ASCII))) + 1
    return data[start : data.find(b"\n", start + _SAMPLE_BYTES) + 1 or None]


def _likely(lines: bytes, words: bytes, western: str) -> list[str]:
    """Return the encoding that chardet is sure of, or else those that it hesitates between.

    It misreads some Western files by their lines and others by their words, but seldom by both.
    """
    by_lines, by_words = _ranking(lines, words), _ranking(words, words)
    usual = words.decode(western, "replace")
    firsts = [next(iter(ranking), usual) for ranking in (by_lines, by_words)]
    n_bytes = len(set(words) - set(_ASCII))
    if usual in firsts or n_bytes == 1:
        return [western]
    (best, confidence), *others = by_words.values()
    needed = max([_LEAST_CONFIDENCE, *(_LEAST_LEAD * other for _, other in others)])
    if firsts[0] == firsts[1] and confidence >= needed and n_bytes >= _LEAST_BYTES:
        return [best]
    rivals = [by_lines[firsts[0]], *others[:1]]
    return list(dict.fromkeys([western, best, *(encoding for encoding, _ in rivals)]))


def _ranking(data: bytes, words: bytes) -> dict[str, tuple[str, float]]:
    """Give each distinct reading of the words its encoding and confidence, the likeliest first."""
    import chardet

    ranking: dict[str, tuple[str, float]] = {}
    for found in chardet.detect_all(
        data, True, include_encodings=_LEGACY, prefer_superset=True, compat_names=False
    ):
        if encoding := found["encoding"]:
            ranking.setdefault(words.decode(encoding, "replace"), (encoding, found["confidence"]))
    return ranking


def find_utf8_line(text: str) -> int | None:
    """Return the index of a line that shows a file to be UTF-8 that is damaged or mixed."""
    lines = text.split("\n")
    for line in dict.fromkeys(line for line in lines if not line.isascii()):
        if not _is_sound(line):
            return lines.index(line)
    return None


@lru_cache(1 << 14)  # a token file repeats its lines from piece to piece
def _is_sound(line: str) -> bool:
    from ftfy import fix_encoding_and_explain

    return ("decode", "utf-8") not in (fix_encoding_and_explain(line).explanation or ())
