"""Hold the columns of a later token file to what the training file had in them."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

from margrave._core.doubts import doubt
from margrave._core.spelling import ENOUGH_TO_DOUBT, match, none_known
from margrave.formats.tokens.parsed_file import ParsedFile
from margrave.formats.wording import ONE_TOKEN_A_LINE

_SAMPLED_TOKENS = 2000
_MOST_TAGS = 200
_REPEATS = 10  # of the average tag; words repeat less


def tags_in(cells: list[str]) -> list[str]:
    """Return a column's values if they are a small closed set, as parts of speech are."""
    values = set(cells)
    return sorted(values) if len(values) <= min(_MOST_TAGS, len(cells) / _REPEATS) else []


def as_trained_tags(table: ParsedFile, column: int, tags: list[str]) -> list[str]:
    """Return a column of tags in training's spelling, or raise if it holds something else."""
    cells = table.columns[column]
    places = match(cells, tags)
    known = _share_among(cells, tags)
    # Punctuation is often its own tag, so even a column of words has some known values.
    if known < 1 / 4 and len(cells) >= ENOUGH_TO_DOUBT:
        place = f"{f'{1 - known:.0%} of ' * bool(known)}column {column} of {table.name}"
        error = none_known(place, [cell for cell, k in places.items() if k < 0], tags)
        doubt(ValueError(f"{error}. If the file is laid out otherwise, pass --columns"))
    spelled = {cell: cell if k < 0 else tags[k] for cell, k in places.items()}
    return list(map(spelled.__getitem__, cells))


def as_trained_labels(y: list[list[Any]], known: Sequence[Any], place: str) -> list[list[Any]]:
    """Return labels in training's spelling, as text, or raise if the model knows none."""
    places = match(chain.from_iterable(y), known)
    given = places.keys() - {None}
    if given and max(places.values()) < 0:
        error = none_known(place, given, known)
        doubt(ValueError(f"{error}. If the file is laid out otherwise, pass --label-column"))
    spelled = {label: label if k < 0 else str(known[k]) for label, k in places.items()}
    return [list(map(spelled.__getitem__, labels)) for labels in y]


def refuse_labels_as_input(
    table: ParsedFile, column: int, labels: Collection[Any], tags: Collection[str]
) -> None:
    """Catch a file that lacks an input, not its labels. Training had `tags` in this input."""
    cells = table.columns[column]
    if _share_among(cells, labels) > max(0.8, _share_among(cells, tags)):
        message = (
            f"column {column} of {table.name} holds the model's labels, so the file lacks one of "
            "its inputs; if that column is an input, name them all with --columns"
        )
        doubt(ValueError(message))


def token_kind(cells: list[str]) -> str:
    """Return "characters" or "words" if nearly all tokens are such, and else nothing."""
    sample = cells[:_SAMPLED_TOKENS]
    if sum(len(cell) > 1 for cell in sample) <= len(sample) / 100:
        return "characters" * (len(sample) >= ENOUGH_TO_DOUBT)
    return "words" * (sum(" " in cell for cell in sample) <= len(sample) / 20)


def refuse_sentences(table: ParsedFile, column: int, kind: str) -> None:
    """Catch raw text, in which each line would pass for one token of this `kind`."""
    sample = table.columns[column][:_SAMPLED_TOKENS]
    long = [x for x in sample if (len(x) > 3 if kind == "characters" else x.count(" ") > 1)]
    if kind and 2 * len(long) > len(sample):
        message = (
            f"{table.name} has tokens such as {long[0]!r:.40}, but the model was trained on "
            f"{kind}; {ONE_TOKEN_A_LINE}"
        )
        doubt(ValueError(message))


def _share_among(cells: list[str], known: Collection[Any]) -> float:
    counts = Counter(cells)
    return sum(counts[cell] for cell, k in match(counts, known).items() if k >= 0) / len(cells)
