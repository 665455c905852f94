"""The hidden Markov model, on column files and CoNLL-U."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from margrave.cli.options import option
from margrave.cli.tasks.tagger import SequenceTask


@dataclass(frozen=True)
class HMMTask(SequenceTask):
    """Train a hidden Markov model on a column file or CoNLL-U.

    Each input column is a stream of symbols. The solver is rsd, or ml to count.
    """

    name = "hmm"
    estimator = "HMM"

    regularizer: Annotated[
        str | None, option(metavar="NAME", help="What to stay near: ml, uniform or l2.")
    ] = None
    smoothing: Annotated[float | None, option(metavar="X", help="Add this to every count.")] = None
    decoder: Annotated[
        str | None, option(metavar="NAME", help="How the model predicts: viterbi or min-risk.")
    ] = None

    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def adapt(self, model: Any, X: list[list[Any]]) -> list[list[Any]]:
        # A model trained in Python may have numbers as symbols, which a file spells as text.
        spellings = [{str(symbol): symbol for symbol in symbols} for symbols in _alphabets(model)]

        def read(token: Any) -> tuple[Any, ...]:
            cells = [token] if isinstance(token, str) else token
            return tuple(known.get(cell) for known, cell in zip(spellings, cells, strict=True))

        return [list(map(read, sequence)) for sequence in X]

    def describe(self, model: Any) -> dict[str, Any]:
        import numpy as np  # here, so that help does not wait for it

        missing = {name: float(np.max(rows)) for name, rows in model.missing_mass_.items()}
        return {
            "n_features": sum(map(len, _alphabets(model))),
            "n_streams": model.n_columns_,
            "missing_mass": missing,
            "distance_from_ml": model.distance_from_ml() if len(model.counts.values) else None,
        }


def _alphabets(model: Any) -> Any:
    return [model.symbols_] if model.n_columns_ == 1 else model.symbols_
