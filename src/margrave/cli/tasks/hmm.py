"""The hidden Markov model, on the tagger's files."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from margrave.cli.options import Reading, option
from margrave.cli.tasks import tagger, token_files
from margrave.cli.tasks.base import Examples, Task
from margrave.formats.tabular.values import is_missing


@dataclass(frozen=True)
class Options(token_files.ColumnKinds):
    """Train a hidden Markov model on a file of tokens and their labels.

    Each input column is a stream of symbols, or of measurements, which are cut into bins unless
    the emissions are gaussian. The solver is rsd, or ml to count.
    """

    emissions: str | None = option("NAME", "What states emit: categorical or gaussian.")
    covariance_type: str | None = option("NAME", "Of gaussian emissions: diag or full.")
    regularizer: str | None = option("NAME", "What to stay near: ml, uniform or l2.")
    smoothing: float | None = option("X", "Add this to every count.")
    bins: int | None = option("N", "Quantile bins for measurements; by default the states decide.")
    decoder: str | None = option("NAME", "How the model predicts: viterbi or min-risk.")

    @property
    def are_all_numeric(self) -> bool:
        return self.emissions == "gaussian"


def read_training(options: Options, reading: Reading, path: str, dev: str | None) -> list[Examples]:
    if options.are_all_numeric and options.categorical:
        raise ValueError(
            "--emissions gaussian takes no --categorical: choose columns of numbers with --columns"
        )
    files, layout = token_files.read_training(
        reading, path, dev, takes_attributes=False, kinds=options
    )
    return [tagger.examples_of(file, layout) for file in files]


def _read(model: Any, reading: Reading, path: str, *, labelled: bool) -> token_files.TokenFile:
    file = token_files.read_later(model, reading, path, labelled=labelled)
    if hasattr(model, "file_layout_") or not (binned := getattr(model, "bins_", None)):
        return file

    def read(token: Any) -> tuple[Any, ...]:  # for a model that was trained in Python
        cells = [token] if isinstance(token, str) else token
        return tuple(None if k in binned and is_missing(c) else c for k, c in enumerate(cells))

    return file._replace(X=[list(map(read, sequence)) for sequence in file.X])


def describe(model: Any) -> dict[str, Any]:
    import numpy as np  # here, so that help does not wait for it

    has_gaussians = hasattr(model, "means_")
    counts = model.counts.chain if has_gaussians else model.counts
    facts = {
        "n_features": model.n_columns_ if has_gaussians else sum(map(len, model.alphabets.symbols)),
        "n_streams": model.n_columns_,
        "missing_mass": {name: float(np.max(rows)) for name, rows in model.missing_mass_.items()},
        "distance_from_ml": model.distance_from_ml() if len(counts.values) else None,
    }
    if has_gaussians:
        spreads = np.sqrt(model.covars_.diagonal(axis1=1, axis2=2))
        for name, table in ("means", model.means_), ("standard_deviations", spreads):
            facts[name] = dict(zip(map(str, model.classes_), table.tolist(), strict=True))
    return facts


predict = partial(tagger.predict, read=_read)
tally = partial(tagger.tally, read=_read)
TASK = Task(
    "hmm",
    "HMM",
    Options,
    read_training,
    predict,
    tally,
    tagger.report,
    describe,
    judge=partial(tagger.judge, read=_read),
    unlabelled=partial(tagger.unlabelled, read=_read),
    findings="in_sequences",
)
