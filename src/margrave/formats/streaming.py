"""Run a job on a file a piece at a time, so that memory does not grow with the file."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, Generic, TypeVar

from margrave._core.doubts import deferring_doubts
from margrave.formats.files import StrPath
from margrave.formats.pieces import NoExamplesError, Piece, is_first
from margrave.formats.text import normalise
from margrave.formats.text_stream import TextStream

_Result = TypeVar("_Result")

PIECE_BYTES = 1 << 20  # a job takes some 50 times this
_MOST_WITHHELD = 16  # results, while a check doubts the file
_SECONDS_TO_EXPLAIN = 3.0  # in which a pipe may bring what makes sense of its first lines


def map_pieces(
    job: Callable[[str], _Result],
    without_examples: Callable[[str], _Result],
    path: StrPath,
    encoding: str | None = None,
    fallback: str | None = None,
) -> Iterator[_Result]:
    """Yield the result of `job`, which reads a path, for each piece of a file.

    `without_examples` gives the result for any text after the last example. A piece ends early
    where a pipe pauses. The encodings are those of `decode_file`.
    """
    text, line, decisions, results = "", 0, dict[str, Any](), []
    trial = _Trial(job)
    with closing(TextStream(path, encoding, fallback)) as stream:
        while not stream.has_ended:
            text = normalise(text + stream.read(PIECE_BYTES, unused=len(text)))
            piece = Piece(stream.name, text, line, stream.has_ended, decisions)
            if piece.is_last and is_first(piece):
                yield job(piece)
                return
            try:
                result, doubts = _attempt(job, piece)
            except NoExamplesError:
                if not piece.is_last:
                    continue
                result, doubts = without_examples(text), None
            except ValueError:
                if is_first(piece) and stream.goes_on_within(_SECONDS_TO_EXPLAIN):
                    continue
                raise
            trial.hear(Piece(piece, piece.text, line, True, decisions), doubts, piece.is_last)
            results.append(result)
            if trial.is_cleared or not doubts or stream.is_paused or len(results) > _MOST_WITHHELD:
                yield from results
                results = []
            text, line = text[len(piece.text) :], line + piece.text.count("\n")
            decisions = piece.decisions | {"is cleared": trial.is_cleared}


class _Trial(Generic[_Result]):
    """Settles doubts. A file is cleared by any long stretch that passes all checks."""

    def __init__(self, job: Callable[[str], _Result]) -> None:
        self.is_cleared = False
        self._job = job
        self._first_doubt: ValueError | None = None
        self._doubted: list[Piece] = []  # the last stretch that failed
        self._unheard: list[Piece] = []  # short pieces, which prove nothing one by one
        self._n_unheard = 0  # characters

    def hear(self, piece: Piece, doubts: list[ValueError] | None, is_last: bool) -> None:
        """Weigh a piece with its own doubts, if it had examples. Raise if the file has failed."""
        if self.is_cleared:
            return
        self._unheard.append(piece)
        self._n_unheard += len(piece.text)
        is_short = self._n_unheard < PIECE_BYTES / 2
        if is_short and not is_last:
            return
        first, *others = stretch = self._doubted * (is_short or doubts is None) + self._unheard
        if others or doubts is None:
            text = "".join(each.text for each in stretch)
            _, doubts = _attempt(
                self._job, Piece(first, text, first.first_line, True, first.decisions)
            )
        self.is_cleared = not doubts
        self._doubted, self._unheard, self._n_unheard = self._unheard * bool(doubts), [], 0
        if doubts:
            self._first_doubt = self._first_doubt or doubts[0]
            if is_last:
                raise self._first_doubt


def _attempt(job: Callable[[str], _Result], piece: Piece) -> tuple[_Result, list[ValueError]]:
    with deferring_doubts() as doubts:
        try:
            return job(piece), doubts
        except ValueError as error:
            if is_first(piece) or piece in str(error):
                raise
            # A model numbers the examples that it was given.
            raise ValueError(f"{piece}, from line {piece.first_line + 1} on: {error}") from error
