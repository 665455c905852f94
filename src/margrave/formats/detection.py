"""Decide a file's format: the one place that weighs the user's choice, the name and the text."""

import os
import re
from collections.abc import Callable, Collection, Sequence

from margrave.formats.files import StrPath
from margrave.formats.tabular.arff import looks_like_arff
from margrave.formats.tabular.libsvm import looks_like_libsvm
from margrave.formats.text import display_name
from margrave.formats.tokens.conllu import looks_like_conllu
from margrave.formats.tokens.crfsuite import looks_like_crfsuite
from margrave.formats.tokens.svmhmm import looks_like_svmhmm

# Each format's endings and its test of a text and a name, with the surest signs first.
_SIGNS: dict[str, tuple[tuple[str, ...], Callable[[str, str], bool]]] = {
    "arff": ((".arff",), lambda text, name: looks_like_arff(text)),
    "csv": ((".csv", ".tsv"), lambda text, name: False),
    "svmhmm": ((), lambda text, name: looks_like_svmhmm(text)),
    "libsvm": ((), lambda text, name: looks_like_libsvm(text)),
    "conllu": ((".conllu",), lambda text, name: looks_like_conllu(text)),
    "crfsuite": ((), looks_like_crfsuite),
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
    for format, (endings, looks_so) in _SIGNS.items():
        if format in choices and (
            is_named(path, *endings)
            or (format not in unlikely and looks_so(text, display_name(path)))
        ):
            return format
    return choices[0]


def check_format(given: str, choices: Sequence[str]) -> str:
    if given not in choices:
        *others, last = ("csv (any table)" if name == "csv" else name for name in choices)
        listed = f"{', '.join(others)} or {last}" if others else last
        raise ValueError(f"unknown format {given!r}; choose {listed}")
    return given


def is_named(path: StrPath, *endings: str) -> bool:
    """Tell whether a file's name has one of these endings, in any case and even if compressed."""
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", os.fspath(path).lower()).endswith(endings)
