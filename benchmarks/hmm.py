"""The hidden Markov model: on the ring, on proteins, and against hmmlearn."""

import tracemalloc
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness.measuring import Meter, added_megabytes, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, SECONDS, TIMES, Table, comparison, cost
from margrave import HMM
from margrave.datasets import load_protein, make_ring_hmm
from margrave.solvers import RSD

LENGTH = 50


def _ring_data(q: float, n_sequences: int, seed: int = 0) -> Any:
    return tuple(map(np.array, make_ring_hmm(q).sample(n_sequences, LENGTH, seed)))


def _ring_learner(**options: Any) -> HMM:
    loss = make_ring_hmm().loss
    return HMM(**{"regularizer": "uniform", "C": 0.01, "tol": 1e-4, "loss": loss} | options)


def _warm_up() -> None:
    _ring_learner(tol=0.5).fit(*_ring_data(0.5, 10))


def _met(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def _ring_losses(q: float, run: int) -> dict[str, float]:
    ring, train, (X, y) = make_ring_hmm(q), _ring_data(q, 1000, run), _ring_data(q, 100, 100 + run)
    counted = _ring_learner(solver="ml").fit(*train)
    predictions = {
        "ML, Viterbi": counted.predict(X),
        "Max-margin, uniform, C = 0.01": _ring_learner().fit(*train).predict(X),
        "Max-margin, defaults": HMM(loss=ring.loss).fit(*train).predict(X),
        "ML, minimum risk": counted.predict(X, "min-risk"),
        "True model, minimum risk (the floor)": ring.predict(X, "min-risk"),
    }
    return {name: ring.loss[y, states].sum() / len(y) for name, states in predictions.items()}


@section
def hmm_ring() -> Table:
    runs = [[_ring_losses(q, run) for run in range(10)] for q in (0.5, 1.5)]
    losses = {name: np.array([[run[name] for run in own] for own in runs]) for name in runs[0][0]}
    rows = []
    for name, by_q in losses.items():
        gain = 1 - by_q[1].mean() / losses["ML, Viterbi"][1].mean()
        cells = [f"{own.mean():.1f} ± {own.std(ddof=1):.1f}" for own in by_q]
        target = ("≥ 5%", _met(gain >= 0.05)) if "uniform" in name else ("", "")
        rows.append((name, *cells, f"{gain:.1%}", *target))
    return Table(("Model", "q = 0.5", "q = 1.5", "Gain at q = 1.5", "Target", "Met"), rows)


@section
def hmm_convergence() -> Table:
    def fit(model: HMM, meter: Meter) -> None:
        with meter:
            model.fit(*data)

    _warm_up()
    data = _ring_data(0.5, 1000)
    models = {f"{1000 // n} × {n}": _ring_learner(solver=RSD(n_blocks=n)) for n in (10, 2, 1)}
    times = medians(*(partial(fit, model) for model in models.values()))
    figure = Figure((6.4, 3.6), layout="constrained")
    axes, rows = figure.subplots(), []
    for (name, model), figures in zip(models.items(), times, strict=True):
        axes.semilogy(*zip(*((e["pass"], e["estimated_gap"]) for e in model.history_), strict=True))
        gap, seconds = f"{model.duality_gap_:.1e}", SECONDS.format(figures["seconds"])
        rows.append((name, str(model.n_iter_), gap, seconds))
    axes.set(xlabel="Pass", ylabel="Relative duality gap")
    axes.legend(models, title="Sequences × blocks")
    return Table(("Sequences × blocks", "Passes", "Certified gap", "Whole fit"), rows, (), figure)


def _fit_copies(n_copies: int, meter: Meter, solver: Any = "rsd") -> None:
    X, y = _ring_data(0.5, 1000 * n_copies)
    model = _ring_learner(C=0.01 / n_copies, solver=solver)
    with meter:
        model.fit(X, y, callbacks=lambda _, entry: entry["pass"] == 30)
    meter.figures["pass"] = model.history_[-1]["seconds"] / model.n_iter_


class _TracedRSD(RSD):
    def _start(self, problem: Any) -> Any:
        tracemalloc.start()  # the data is packed by now; kernels allocate only through Python
        return super()._start(problem)


def _solver_megabytes(n_copies: int) -> float:
    try:
        _fit_copies(n_copies, Meter(), _TracedRSD())
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@section
def hmm_more_data() -> Table:
    _warm_up()
    trials = [partial(_fit_copies, n_copies) for n_copies in (1, 10)]
    small, large = (
        figures | {"memory": added_megabytes(trial, _warm_up)}
        for trial, figures in zip(trials, medians(*trials), strict=True)
    )
    small["solver"], large["solver"] = _solver_megabytes(1), _solver_megabytes(10)
    rows = []
    for name, key, unit, most in [
        ("One pass", "pass", SECONDS, 10),
        ("The solver's own memory, at its peak", "solver", MEGABYTES, 1.25),
        ("Memory that the whole fit adds", "memory", MEGABYTES, None),
    ]:
        growth, sizes = large[key] / small[key], (unit.format(small[key]), unit.format(large[key]))
        target = (f"≤ {most}×", _met(growth <= most)) if most else ("", "")
        rows.append((name, *sizes, TIMES.format(growth), *target))
    return Table(("Measure", "1,000 sequences", "10,000", "Growth", "Target", "Met"), rows)


@section
def hmm_protein() -> Table:
    rows = []
    for window in (1, 5, 13):
        (X, y), test = load_protein("train", window), load_protein("test", window)
        kept = [[item for k, item in enumerate(part) if k % 4] for part in (X, y)]
        scores = {C: HMM(C=C).fit(*kept).score(X[::4], y[::4]) for C in (0.3, 1, 3, 10, 30, 100)}
        C = max(scores, key=scores.__getitem__)
        counted = HMM(solver="ml").fit(X, y)
        models = counted, HMM(solver="ml", decoder="min-risk").fit(X, y), HMM(C=C).fit(X, y)
        rows.append((str(window), *(PERCENT.format(m.score(*test)) for m in models), f"{C:g}"))
    return Table(("Window", "ML, Viterbi", "ML, minimum risk", "Max-margin, Viterbi", "C"), rows)


@section
def hmm_viterbi() -> Table:
    def decode(predict: Any, inputs: Any, meter: Meter) -> None:
        with meter:
            predict(*inputs)

    # A trained model, as the true one's symmetry ties many paths.
    model, rows = HMM(solver="ml").fit(*_ring_data(1.5, 1000)), []
    peer = model.to_hmmlearn()
    for n_sequences, length in (1000, 50), (20, 2500):
        X = _ring_data(1.5, 1000, 1)[0].reshape(n_sequences, length)
        packed = model.encode(X)
        if np.mean(np.ravel(model.predict(X)) == peer.predict(*packed)) < 0.999:
            raise RuntimeError("the two sides decode differently")
        trials = partial(decode, model.predict, [X]), partial(decode, peer.predict, packed)
        ours, theirs = (figures["seconds"] for figures in medians(*trials, runs=9))
        rows.append(cost(f"{n_sequences:,} sequences of {length:,}", SECONDS, ours, theirs, 5))
    return comparison("hmmlearn", rows)
