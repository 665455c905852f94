"""The hidden Markov model: on the ring, on proteins, on handwriting, and against hmmlearn."""

from typing import Any

import numpy as np
from scipy import stats
from sklearn.decomposition import PCA

from benchmarks.harness.measuring import fit_once, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Table, comparison, cost
from margrave import HMM
from margrave.datasets import load_ocr, load_protein, make_ring_hmm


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


def _components(fold: int) -> Any:
    """Return a fold of the OCR words and the next, as the first one's principal components."""
    (X, y), (X_test, y_test) = load_ocr(fold), load_ocr((fold + 1) % 10)
    project = PCA(24, svd_solver="full").fit(np.vstack(X).astype(float)).transform
    return list(map(project, X)), y, list(map(project, X_test)), y_test


def _counted_for_hmmlearn(X: Any, y: Any, kind: str) -> tuple[Any, Any]:
    """hmmlearn takes no labels, so give it their counts and moments, with its least variance."""
    from hmmlearn.hmm import GaussianHMM

    readings, (classes, states) = np.vstack(X), np.unique(np.concatenate(y), return_inverse=True)
    peer, counts = GaussianHMM(len(classes), kind), np.ones((len(classes) + 1, len(classes)))
    for own in np.split(states, np.cumsum(list(map(len, y)))[:-1]):
        np.add.at(counts, (np.append(-1, own[:-1]), own), 1)
    counts /= counts.sum(axis=1, keepdims=True)
    peer.startprob_, peer.transmat_ = counts[-1], counts[:-1]
    groups = [readings[states == state] for state in range(len(classes))]
    peer.means_ = np.array([group.mean(axis=0) for group in groups])
    covars = np.array([np.cov(group.T, bias=True) for group in groups])
    covars += peer.min_covar * np.eye(readings.shape[1])
    peer.covars_ = covars if kind == "full" else covars.diagonal(axis1=1, axis2=2)
    return peer, classes


def _gaussian_accuracies(fold: int) -> dict[str, list[float]]:
    (X, y, whole, truth), rng = _components(fold), np.random.default_rng(fold)
    tests = whole, [np.where(rng.random(x.shape) < 0.3, np.nan, x) for x in whole]
    models = {"Bins, counting": HMM(solver="ml"), "Bins, max-margin": HMM(auto_calibrate=False)}
    for name, kind in ("Diagonal", "diag"), ("Full", "full"):
        own = {"emissions": "gaussian", "covariance_type": kind, "auto_calibrate": False}
        models[f"{name}, maximum likelihood"] = HMM(solver="ml", **own)
        models[f"{name}, max-margin"] = HMM(**own)
    found = {}
    for name, model in models.items():
        model.fit(X, y)
        found[name] = [model.score(test, truth) for test in tests]
    for name, kind in ("diagonal", "diag"), ("full", "full"):
        (peer, classes), lengths = _counted_for_hmmlearn(X, y, kind), list(map(len, whole))
        paths = (peer.predict(np.nan_to_num(np.vstack(test)), lengths) for test in tests)
        found[f"hmmlearn, {name}"] = [np.mean(classes[p] == np.concatenate(truth)) for p in paths]
    return found


def _interval(values: Any) -> str:
    """Show the mean, and half of its 95% confidence interval."""
    half = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{np.mean(values):.1f} ± {half:.1f}"


@section
def hmm_gaussian() -> Table:
    runs, rows = list(map(_gaussian_accuracies, range(10))), []
    for name in runs[0]:
        rows.append((name, *map(_interval, 100 * np.array([run[name] for run in runs]).T)))
    return Table(("Model", "Accuracy, %", "With 30% of the readings missing"), rows)


@section
def hmm_gaussian_speed() -> Table:
    (X, y, test, _), rows = _components(0), []
    for name, kind in ("Diagonal", "diag"), ("Full", "full"):
        model = HMM(emissions="gaussian", covariance_type=kind, solver="ml").fit(X, y)
        peer, ratios = model.to_hmmlearn(), []
        for sequences in test, [np.vstack(test)]:
            packed = model.encode(sequences)
            if (
                np.concatenate(model.predict(sequences)) != model.classes_[peer.predict(*packed)]
            ).any():
                raise RuntimeError("the two sides decode differently")
            trials = timing(model.predict, sequences), timing(peer.predict, *packed)
            pairs = (medians(*trials, runs=1) for _ in range(9))
            ratios.append(
                _interval([theirs["seconds"] / ours["seconds"] for ours, theirs in pairs])
            )
        rows.append((name, *ratios))
    return Table(("Covariances", "Word by word", "As one sequence"), rows)
