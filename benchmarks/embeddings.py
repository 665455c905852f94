"""Dense float32 rows, as a pretrained encoder gives them."""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from benchmarks.harness.measuring import Meter, added_megabytes, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, SECONDS, Row, Table
from margrave import Classifier, SequenceTagger
from margrave.datasets import load_conll2002

WIDTH, N_SENTENCES = 768, 1500


@section
def embeddings() -> Table:
    rows: list[Row] = []
    for kind in SequenceTagger, Classifier:
        X, y = _embedded(kind, N_SENTENCES)
        whole = np.concatenate(X) if kind is SequenceTagger else X
        added = added_megabytes(partial(_fit, kind), partial(_warm_up, kind))
        _warm_up(kind)
        (fit,) = medians(timing((model := kind()).fit, X, y), runs=1)
        weights = np.ascontiguousarray(model.coef_.T, np.float32)
        trials = timing(model.predict, X), timing(np.matmul, whole, weights)
        ours, product = (run["seconds"] for run in medians(*trials, runs=5))
        size, times = whole.nbytes / 1e6, map(SECONDS.format, (fit["seconds"], ours, product))
        rows.append((kind.__name__, MEGABYTES.format(size), f"{added / size:.2f}×", *times))
    header = "Model", "Input", "Memory that the fit adds", "Fit", "Prediction", "NumPy's product"
    return Table(header, rows)


def _fit(kind: Any, meter: Meter) -> None:
    X, y = _embedded(kind, N_SENTENCES)
    with meter:
        kind().fit(X, y)


def _warm_up(kind: Any) -> None:
    X, y = _embedded(kind, 30)
    kind().fit(X, y).predict(X)


def _embedded(kind: Any, n_sentences: int) -> tuple[Any, Any]:
    """Give each token the sum of random vectors for its word and its label, and some noise."""
    sentences, y = (part[:n_sentences] for part in load_conll2002("train"))
    rng = np.random.default_rng(0)
    draw = partial(rng.standard_normal, dtype=np.float32)
    vectors = {key: draw(WIDTH) for key in dict.fromkeys(chain(*sentences, *y))}
    X = [
        np.array(
            [vectors[t] + vectors[tag] / 5 + draw(WIDTH) for t, tag in zip(*pair, strict=True)]
        )
        for pair in zip(sentences, y, strict=True)
    ]
    return (X, y) if kind is SequenceTagger else (np.concatenate(X), list(chain(*y)))
