"""The hot kernels, each beside a loop that only fetches the same cache lines in the same order."""

import ctypes
import importlib
from collections.abc import Callable
from itertools import chain
from typing import Any

import numba  # type: ignore[import-untyped]
import numpy as np

from benchmarks.chunking import fresh
from benchmarks.crfsuite import chunking_attributes
from benchmarks.harness.measuring import medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import Row, Table
from margrave import SequenceTagger, Templates
from margrave._core.blocks import LABELS, Block
from margrave._core.contract import Workspace, visit
from margrave._core.weights import Weights
from margrave._jit.simd import prefetch
from margrave._models.base import Data
from margrave._models.tagger.model import TaggerModel
from margrave.datasets import load_chunking_template
from margrave.features import sequences
from margrave.features.rows import DenseRows
from margrave.features.tables import Layout, Shape
from margrave.solvers import DCD
from margrave.solvers.base import Problem
from margrave.solvers.dual.run import sweep

LINE = 64  # bytes
SCORE, DECODE, SUM, SPREAD = range(4)

Work = tuple[Any, ...]  # a function and its arguments


@section
def kernels() -> Table:
    importlib.import_module("margrave._jit.compiler")  # which teaches Numba about records
    X, y = fresh()
    model = TaggerModel(SequenceTagger(Templates(load_chunking_template()))._settings())
    oracle: Any = model.prepare(Data(X, y), None, DCD()).oracle
    rng, n_tokens, width = np.random.default_rng(0), len(oracle.truth), len(model.classes_)
    run: Any = DCD()._start(Problem(oracle, np.ones(len(X)), 0.1, True, 0.02, rng))
    run.run_passes(8)
    order, starts, weights = rng.permutation(len(X)), oracle.structure.starts, run.weights()
    attributes = oracle.features.tables[0].rows.indices.reshape(n_tokens, -1)
    tokens = np.concatenate([np.arange(starts[k], starts[k + 1]) for k in order])
    firsts, gradient = attributes[tokens].ravel() * np.int64(width), weights.astype(np.float64)

    def on_each(step: int) -> Work:
        return _each, oracle.features, oracle.structure, weights, gradient, order, Workspace(), step

    def rows_in(values: Any) -> Work:
        return _fetch_runs, values, firsts.astype(np.int32), width

    pairs = np.zeros(width * 24, np.int64)
    rows = [
        _row("Scoring sparse rows", n_tokens, on_each(SCORE), rows_in(weights.values)),
        _row("Viterbi", n_tokens, on_each(DECODE), (_reread, pairs, n_tokens), on_each(SCORE)),
        _row("Sum-product", n_tokens, on_each(SUM), (_reread, pairs, 3 * n_tokens), on_each(SCORE)),
        _row(
            "Adding a gradient", n_tokens, on_each(SPREAD), rows_in(gradient.values), on_each(SUM)
        ),
        _row("A sweep of `dcd`", n_tokens, (sweep, run.state, order, run.work), _swept(run, order)),
        _dense_row(),
        _text_row("Encoding raw columns", model.encoder, X),
        _text_row("Encoding attribute lists", None, list(map(chunking_attributes, X))),
    ]
    return Table(("Kernel", "Time a token", "Only fetching", "Ratio"), rows)


def _row(name: str, n_tokens: int, work: Work, fetching: Work, before: Work = (int,)) -> Row:
    """Leave out the time of what must come before the work."""
    trials = [timing(*own) for own in (work, fetching, before)]
    medians(*trials, runs=1)  # compiles
    whole, floor, earlier = (1e9 * run["seconds"] / n_tokens for run in medians(*trials, runs=5))
    return name, f"{whole - earlier:.0f} ns", f"{floor:.0f} ns", f"{(whole - earlier) / floor:.1f}×"


def _swept(run: Any, order: Any) -> Work:
    """Fetch each block, and the attributes and weights of the tokens in it."""
    sets, table = run.state.sets, run.state.features.tables[0]
    attributes, addresses = table.rows.indices.reshape(len(table.rows), -1), []
    for example in order:
        at, n, size = sets.starts[example], int(sets.n_outputs[example]), sets.n_parts[example]
        block = np.arange(at, at + n * (4 + n + size) + size, LINE // 8)
        parts = sets.arena.data[at + n * (4 + n) :][:size].astype(np.int64)
        rows, labels = np.divmod(parts, table.width)
        is_token = (rows := rows + table.starts[example]) < table.starts[example + 1]
        cells = attributes[rows[is_token]] * np.int64(table.width) + labels[is_token, None]
        own = np.add.outer(np.unique(rows[is_token]) * attributes.shape[1], [0, 15])
        for array, places in (
            (sets.arena.data, block),
            (attributes, own),
            (run.weights().values, cells),
        ):
            addresses.append(np.unique((array.ctypes.data + places * array.itemsize) & -LINE))
    return _at_addresses(np.concatenate(addresses))


def _dense_row(n_tokens: int = 50_000, width: int = 768, n_labels: int = 9) -> Row:
    values = np.random.default_rng(0).standard_normal((n_tokens, width), np.float32)
    layout, starts = Layout({LABELS: Shape(width, n_labels, True)}), np.arange(0, n_tokens + 1, 25)
    features = layout.features({LABELS: Block((n_labels,), starts)}, {LABELS: DenseRows(values)})
    weights, order = Weights.zeros(layout.size, np.float32), np.arange(len(starts) - 1)
    work = _score_each, features, weights, order, Workspace()
    fetching = _fetch, values.ravel(), np.arange(0, values.size, LINE // 4)
    return _row("Scoring 768 dense numbers", n_tokens, work, fetching)


def _text_row(name: str, encoder: Any, X: list[Any]) -> Row:
    """Fetch each token, its strings, and for each attribute a slot in a table of the same size."""
    batch = sequences.as_batch(X)
    if encoder is None:
        (encoder := sequences.choose_encoder("auto", batch, None)).encode(batch, learn=True)
    (rows,) = encoder.encode(batch, learn=False)
    rng, size = np.random.default_rng(0), encoder.n_attributes()[0]
    table = np.ones(2 << size.bit_length(), np.int64)
    slots = table.ctypes.data + 8 * rng.integers(len(table), size=size)[rows.indices]
    objects = np.array([[id(token), *map(id, token)] for token in chain.from_iterable(X)])
    addresses = np.hstack([objects, objects[:, 1:] + 48, slots.reshape(len(objects), -1)])
    return _row(name, len(rows), (encoder.encode, batch, False), _at_addresses(addresses.ravel()))


def _at_addresses(addresses: Any) -> Work:
    first, size = int(addresses.min()), int(np.ptp(addresses)) + 1
    memory = np.frombuffer((ctypes.c_uint8 * size).from_address(first), np.uint8)
    return _fetch, memory, addresses - first


_compiled: Callable[[Callable[..., Any]], Callable[..., Any]] = numba.njit


@_compiled
def _score_each(features: Any, weights: Any, order: Any, work: Any) -> None:
    for position in range(len(order)):
        features.score(visit(order, position, work), weights, work)


@_compiled
def _each(
    features: Any, structure: Any, weights: Any, gradient: Any, order: Any, work: Any, step: int
) -> None:
    for position in range(len(order)):
        example = visit(order, position, work)
        features.score(example, weights, work)
        if step == DECODE:
            structure.decode(example, work)
        if step >= SUM:
            structure.marginalise(example, work)
        if step == SPREAD:
            features.spread(example, 0.0, gradient, work)


@_compiled
def _fetch(memory: Any, places: Any) -> None:
    for place in places:
        prefetch(memory, place)


@_compiled
def _fetch_runs(values: Any, firsts: Any, width: int) -> None:
    step = LINE // values.itemsize
    for at in range(0, len(firsts), 64):  # so that the loops over a run's lines are the outer ones
        some = firsts[at : at + 64]
        for offset in range(0, width + step - 1, step):
            for first in some:
                prefetch(values, first + min(offset, width - 1))


@_compiled
def _reread(table: Any, n_times: int) -> Any:
    found = 0
    for time in range(n_times):
        for k in range(len(table)):
            found ^= table[k]
        table[0] = time  # or the loop would be done once
    return found
