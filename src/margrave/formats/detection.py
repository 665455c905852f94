"""Decide a file's format: the one place that weighs the user's choice, the name and the text.

A format is a module with two functions. `sureness(text, name)` says how sure it is of a text's
start, from 0 to 1, and its parser reads the text.
"""

import re
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any, NamedTuple

from margrave.formats.files import Source
from margrave.formats.pieces import held
from margrave.formats.text import display_name

SURE, LIKELY = 1.0, 0.6
_EXPECTED = 0.8  # how sure it is that a file which shows nothing else is like the training file
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 1 << 16, 100


class Format(NamedTuple):
    home: str  # its module, which is imported only for a task that reads it
    endings: tuple[str, ...] = ()
    has_signs: bool = True  # or else only its name or the user can choose it

    @property
    def module(self) -> Any:
        return import_module(f"margrave.formats.{self.home}")


# The first of a task's formats is the usual one. Of two that are sure, the earlier wins.
ROW_FORMATS = {
    "csv": Format("tabular.sheet", (".csv", ".tsv"), has_signs=False),
    "arff": Format("tabular.arff", (".arff",)),
    "libsvm": Format("tabular.libsvm"),
}
TOKEN_FORMATS = {
    "columns": Format("tokens.columns", has_signs=False),
    "json": Format("tokens.records"),
    "webanno": Format("tokens.webanno"),
    "xml": Format("tokens.elements"),
    "fasta": Format("tokens.fasta", (".fasta", ".3line")),
    "svmhmm": Format("tokens.svmhmm"),
    "conllu": Format("tokens.conllu", (".conllu", ".conllup", ".cupt")),
    "crfsuite": Format("tokens.crfsuite"),
    "lines": Format("tokens.lines"),
    "csv": Format("tokens.delimited"),
    "word-tag": Format("tokens.word_tag"),
    "segmented": Format("tokens.segmented", has_signs=False),
}
ATTRIBUTE_FORMATS = ("crfsuite", "svmhmm")  # the token formats that have no columns


def choose_format(
    path: Source,
    text: str,
    given: str | None,
    formats: Mapping[str, Format],
    unlikely: Collection[str] = (),
    expected: str | None = None,
) -> str:
    """Return the format given, else the one that is surest of the file, else the first.

    The text alone never makes it one of the `unlikely` formats. The `expected` one gives way only
    to one that is sure.
    """
    if given is not None:
        return check_format(given, formats)
    name = display_name(path)

    def decide() -> str:
        if named := [key for key, format in formats.items() if is_named(name, *format.endings)]:
            return named[0]
        scores = {expected: _EXPECTED} if expected else {}
        for key, format in formats.items():
            if format.has_signs and key not in unlikely:
                if (score := float(format.module.sureness(text, name))) == SURE:
                    return key
                scores[key] = max(score, scores.get(key, 0))
        best = [key for key, score in scores.items() if score == max(scores.values()) >= LIKELY]
        if len(best) > 1:
            options = " or ".join(f"--format {key}" for key in best)
            raise ValueError(f"{name} can be read in several ways; pass {options} (format=)")
        return next(iter(best or formats))

    return held(name, f"format among {list(formats)}", decide)


def check_format(given: str, choices: Collection[str]) -> str:
    if given not in choices:
        is_table = "libsvm" in choices
        *others, last = (name + " (any table)" * (is_table and name == "csv") for name in choices)
        listed = f"{', '.join(others)} or {last}" if others else last
        raise ValueError(f"unknown format {given!r}; choose {listed}")
    return given


def is_named(name: str, *endings: str) -> bool:
    """Tell whether a file's name has one of these endings, in any case and even if compressed."""
    return unpacked_name(name).lower().endswith(endings)


def unpacked_name(name: str) -> str:
    return re.sub(r"(?i)\.(gz|bz2|xz|zst)$", "", name)


def first_lines(text: str) -> list[str]:
    """Return a sample for `sureness`: the first whole lines, without blank ones at the ends."""
    end = text.find("\n", _SAMPLE_CHARACTERS)
    lines = text[: None if end < 0 else end].strip("\n").split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES]
    filled = [k for k, line in enumerate(lines) if line.strip()]
    return lines[filled[0] : filled[-1] + 1] if filled else []
