"""The hidden Markov model: on the ring, on proteins, and against hmmlearn."""

from typing import Any

import numpy as np

from benchmarks.harness.measuring import fit_once, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Table, comparison, cost
from margrave import HMM
from margrave.datasets import load_protein, make_ring_hmm


def _ring_data(q: float, n_sequences: int, seed: int = 0) -> Any:
    return tuple(map(np.array, make_ring_hmm(q).sample(n_sequences, 50, seed)))


def _ring_losses(q: float, run: int) -> dict[str, float]:
    ring, train, (X, y) = make_ring_hmm(q), _ring_data(q, 1000, run), _ring_data(q, 100, 100 + run)
    counted = HMM(solver="ml", loss=ring.loss).fit(*train)
    # The state of least expected loss on the training tokens that show each symbol.
    by_symbol = [
        ring.loss[train[1][train[0] == k]].sum(axis=0).argmin() for k in np.unique(train[0])
    ]
    predictions = {
        "The current symbol alone": np.array(by_symbol)[X],
        "Counting, Viterbi": counted.predict(X),
        "Max-margin, Viterbi": HMM(loss=ring.loss, auto_calibrate=False).fit(*train).predict(X),
        "Counting, minimum risk": counted.predict(X, "min-risk"),
        "True model, minimum risk": ring.predict(X, "min-risk"),
    }
    return {name: ring.loss[y, states].sum() / len(y) for name, states in predictions.items()}


@section
def hmm_ring() -> Table:
    runs = [[_ring_losses(q, run) for run in range(10)] for q in (0.5, 1.5)]
    rows = []
    for name in runs[0][0]:
        by_q = np.array([[run[name] for run in own] for own in runs])
        rows.append((name, *(f"{own.mean():.1f} ± {own.std(ddof=1):.1f}" for own in by_q)))
    return Table(("Model", "q = 0.5", "q = 1.5"), rows)


@section
def hmm_protein() -> Table:
    rows = []
    for window in 1, 5:
        (X, y), test = load_protein("train", window), load_protein("test", window)
        kept = [[item for k, item in enumerate(part) if k % 4] for part in (X, y)]
        scores = {
            C: HMM(C=C, auto_calibrate=False).fit(*kept).score(X[::4], y[::4])
            for C in (1, 3, 10, 30)
        }
        trained = HMM(C=max(scores, key=scores.__getitem__))
        seconds = fit_once(trained, X, y)
        counted = [HMM(solver="ml", decoder=way).fit(X, y) for way in ("viterbi", "min-risk")]
        accuracies = (PERCENT.format(model.score(*test)) for model in (*counted, trained))
        rows.append((str(window), *accuracies, f"{trained.C:g}", SECONDS.format(seconds)))
    return Table(("Window", "Counting", "With minimum risk", "Max-margin", "C", "Fit"), rows)


@section
def hmm_viterbi() -> Table:
    # A trained model, as the true one's symmetry ties many paths.
    model, rows = HMM(solver="ml").fit(*_ring_data(1.5, 1000)), []
    peer = model.to_hmmlearn()
    for n_sequences, length in (1000, 50), (20, 2500):
        X = _ring_data(1.5, 1000, 1)[0].reshape(n_sequences, length)
        packed = model.encode(X)
        if np.mean(np.ravel(model.predict(X)) == peer.predict(*packed)) < 0.999:
            raise RuntimeError("the two sides decode differently")
        runs = medians(timing(model.predict, X), timing(peer.predict, *packed), runs=9)
        name = f"{n_sequences:,} sequences of {length:,}"
        rows.append(cost(name, "{:.3g} ms", *(1e3 * run["seconds"] for run in runs)))
    return comparison("hmmlearn", rows)
