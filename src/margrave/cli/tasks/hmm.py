"""The hidden Markov model, on column files and CoNLL-U."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from margrave.cli.options import Reading, option
from margrave.cli.tasks import tagger, token_files
from margrave.cli.tasks.base import Examples, Task


@dataclass(frozen=True)
class Options:
    """Train a hidden Markov model on a column file or CoNLL-U.

    Each input column is a stream of symbols. The solver is rsd, or ml to count.
    """

    regularizer: str | None = option("NAME", "What to stay near: ml, uniform or l2.")
    smoothing: float | None = option("X", "Add this to every count.")
    decoder: str | None = option("NAME", "How the model predicts: viterbi or min-risk.")


def read_training(options: Options, reading: Reading, path: str, dev: str | None) -> list[Examples]:
    files, layout = token_files.read_training(reading, path, dev, takes_attributes=False)
    return [tagger.examples_of(file, layout) for file in files]


def _read(model: Any, reading: Reading, path: str, *, labelled: bool) -> token_files.TokenFile:
    file = token_files.read_later(model, reading, path, labelled=labelled)
    # A model trained in Python may have numbers as symbols, which a file spells as text.
    spellings = [{str(symbol): symbol for symbol in symbols} for symbols in _alphabets(model)]

    def symbols_of(token: Any) -> tuple[Any, ...]:
        cells = [token] if isinstance(token, str) else token
        return tuple(known.get(cell) for known, cell in zip(spellings, cells, strict=True))

    return file._replace(X=[list(map(symbols_of, sequence)) for sequence in file.X])


def describe(model: Any) -> dict[str, Any]:
    import numpy as np  # here, so that help does not wait for it

    return {
        "n_features": sum(map(len, _alphabets(model))),
        "n_streams": model.n_columns_,
        "missing_mass": {name: float(np.max(rows)) for name, rows in model.missing_mass_.items()},
        "distance_from_ml": model.distance_from_ml() if len(model.counts.values) else None,
    }


def _alphabets(model: Any) -> Any:
    return [model.symbols_] if model.n_columns_ == 1 else model.symbols_


predict = partial(tagger.predict, read=_read)
evaluate = partial(tagger.evaluate, read=_read)
TASK = Task("hmm", "HMM", Options, read_training, predict, evaluate, describe)
