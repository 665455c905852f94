"""Check, before any work, that an output can be written and that nothing is lost to it."""

import contextlib
import os
from collections.abc import Iterable

from margrave.formats.files import check_writable


def check_target(path: str, sources: Iterable[str | None]) -> None:
    """Raise if `path` cannot be written, or is one of the files that the command reads."""
    for source in filter(None, sources):
        name, file = ("standard input", "/dev/stdin") if source == "-" else (source, source)
        if os.path.isfile(path) and os.path.isfile(file) and os.path.samefile(path, file):
            raise ValueError(f"the output would replace {name}; choose another name")
    try:
        check_writable(path)
    except OSError as error:
        raise ValueError(f"cannot write {path}: {error.strerror}") from None


def check_result_target(path: str, sources: Iterable[str | None]) -> None:
    """A result may go to standard output, and never replaces a model."""
    if path == "-":
        return
    check_target(path, sources)
    if (content := _content_of(path)) in ("a model", "a checkpoint"):
        raise ValueError(f"the output would replace {path}, {content}; choose another name")


def check_model_target(path: str, sources: Iterable[str | None]) -> None:
    """A model replaces only a model or an empty file."""
    if path == "-":
        raise ValueError("a model cannot go to standard output; give -o a file name")
    check_target(path, sources)
    if (content := _content_of(path)) not in ("nothing", "a model"):
        raise ValueError(
            f"the model would replace {path}, which is {content}; give -o the model's own name, "
            "or delete that file"
        )


def _content_of(path: str) -> str:
    from margrave.formats.model_file import MAGIC, read_model

    if not os.path.isfile(path) or not os.path.getsize(path):
        return "nothing"
    with open(path, "rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            return "not a Margrave model"
    with contextlib.suppress(ValueError, LookupError, TypeError):  # a damaged model is still one
        if read_model(path)["kind"] == "checkpoint":
            return "a checkpoint"
    return "a model"
