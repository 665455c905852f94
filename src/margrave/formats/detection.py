"""Decide a file's format: the one place that weighs the user's choice, the name and the text."""

import os
import pkgutil
import re
from collections.abc import Collection, Sequence

from margrave.formats.files import StrPath
from margrave.formats.pieces import held
from margrave.formats.text import display_name

# Each format's endings and its test of a text and a name, with the surest signs first. A test is
# imported only for a task that reads its format.
_SIGNS = {
    "arff": ((".arff",), "tabular.arff:looks_like_arff"),
    "csv": ((".csv", ".tsv"), ""),
    "svmhmm": ((), "tokens.svmhmm:looks_like_svmhmm"),
    "libsvm": ((), "tabular.libsvm:looks_like_libsvm"),
    "conllu": ((".conllu",), "tokens.conllu:looks_like_conllu"),
    "crfsuite": ((), "tokens.crfsuite:looks_like_crfsuite"),
}


def choose_format(
    path: StrPath,
    text: str,
    given: str | None,
    choices: Sequence[str],
    unlikely: Collection[str] = (),
) -> str:
    """Return the format given, else the one that the file shows, else the first of `choices`.

    The text alone never makes it one of the `unlikely` formats.
    """
    if given is not None:
        return check_format(given, choices)
    name = display_name(path)

    def shows(format: str) -> bool:
        endings, test = _SIGNS[format]
        if (has_ending := is_named(path, *endings)) or format in unlikely or not test:
            return has_ending
        return bool(pkgutil.resolve_name(f"margrave.formats.{test}")(text, name))

    shown = (format for format in _SIGNS if format in choices and shows(format))
    return held(name, f"format among {choices}", lambda: next(shown, choices[0]))


def check_format(given: str, choices: Sequence[str]) -> str:
    if given not in choices:
        *others, last = ("csv (any table)" if name == "csv" else name for name in choices)
        listed = f"{', '.join(others)} or {last}" if others else last
        raise ValueError(f"unknown format {given!r}; choose {listed}")
    return given


def is_named(path: StrPath, *endings: str) -> bool:
    """Tell whether a file's name has one of these endings, in any case and even if compressed."""
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", os.fspath(path).lower()).endswith(endings)
