"""The PyTorch layer against pytorch-crf, and a batch of chains against a loop in NumPy."""

import itertools
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness.measuring import medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import Row, Table, comparison, cost
from margrave.constraints import decode_chain

MILLISECONDS = "{:.3g} ms"
_CALLS = 30  # in each run


def _compare(title: str, *ways: Any, calls: int = _CALLS) -> Row:
    def repeat(way: Any) -> None:
        for _ in range(calls):
            way()

    for way in ways:
        way()
    runs = medians(*(timing(repeat, way) for way in ways), runs=9)
    return cost(title, MILLISECONDS, *(1e3 * run["seconds"] / calls for run in runs))


@section
def torch_layer() -> Table:
    import torch
    import torchcrf

    from margrave.torch import CRF

    torch.set_num_threads(1)
    torch.manual_seed(0)
    rows = []

    def backward(loss: Any, *given: Any) -> None:
        loss(*given).backward()

    for shape in (32, 30, 9), (32, 128, 37):
        ours, theirs = CRF(shape[2], True), torchcrf.CRF(shape[2], True)
        theirs.load_state_dict(ours.state_dict())
        emissions, tags = torch.randn(shape, requires_grad=True), torch.randint(shape[2], shape[:2])
        mask, size = torch.ones(shape[:2], dtype=torch.bool), " × ".join(map(str, shape))
        for title, ways in {
            "Loss and gradient": (ours, theirs),
            "Hinge and gradient, against the same": (ours.hinge, theirs),
        }.items():
            steps = (partial(backward, way, emissions, tags, mask) for way in ways)
            rows.append(_compare(f"{title}, {size}", *steps))
        with torch.no_grad():
            losses = (partial(way, emissions, tags, mask) for way in (ours, theirs))
            rows.append(_compare(f"Loss alone, {size}", *losses))
            paths = [partial(way.decode, emissions, mask) for way in (ours, theirs)]
            rows.append(_compare(f"Decoding, {size}", *paths))
    return comparison("pytorch-crf", rows)


def _viterbi(scores: Any, transitions: Any) -> list[int]:
    best, sources = scores[0], []
    for row in scores[1:]:
        paths = best[:, None] + transitions
        sources.append(paths.argmax(axis=0))
        best = paths.max(axis=0) + row
    steps = itertools.accumulate(sources[::-1], lambda k, own: own[k], initial=best.argmax())
    return list(steps)[::-1]


@section
def chain_batches() -> Table:
    rng = np.random.default_rng(0)
    X, pairs = [rng.normal(size=(n, 9)) for n in rng.integers(5, 36, 1000)], rng.normal(size=(9, 9))
    ways = {
        "As a batch": lambda: decode_chain(X, transitions=pairs),
        "One by one": lambda: [decode_chain(x, transitions=pairs) for x in X],
    }

    def looped() -> list[list[int]]:
        return [_viterbi(x, pairs) for x in X]

    assert [answer.labels for answer in ways["As a batch"]()] == looped()
    return comparison("NumPy", [_compare(name, way, looped, calls=1) for name, way in ways.items()])
