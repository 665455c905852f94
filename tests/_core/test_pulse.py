"""One long example hears Ctrl-C and limits. Beats follow from estimated cost, not the clock."""

import signal
import threading

import numpy as np
import pytest

import margrave as mg
from margrave._core import threads
from margrave._core.contract import HEURISTIC, Workspace
from margrave._core.pulse import Pulse, stop_if_due, stopping_when
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from margrave.structures.graph.structure import Edges, Graph, Nodes
from margrave.structures.trees.tree import trees


def chain(n_tokens, n_labels, **options):
    anywhere = np.ones(n_labels, bool)
    mask = TransitionMask.allowing(anywhere, np.outer(anywhere, anywhere), anywhere)
    return Chain(starts=[0, n_tokens], mask=mask, **options)


def grid(side, n_labels=4):
    ends = mg.grid_edges((side, side))[0]
    edges = Edges(np.array([len(ends)]), ends, n_labels**2, is_shared=False)
    return Graph.of([Nodes(np.array([side**2]), n_labels)], [edges])


def scored(structure):
    n_parts = sum(block.sizes(np.array([0]))[0] for block in structure.blocks().values())
    work = Workspace()
    work.scores.fill(np.random.default_rng(0).normal(size=n_parts))
    return work


LONG = {
    "viterbi": (lambda: chain(2000, 800), "decode"),
    "sum-product": (lambda: chain(1000, 800), "marginalise"),
    "sums in logarithms": (lambda: chain(1000, 100), "marginalise_in_logs"),
    "eisner": (lambda: trees(np.array([0, 600]), True, True), "decode"),
    "inside-outside": (lambda: trees(np.array([0, 400]), True, True), "marginalise"),
    "matrix-tree": (lambda: trees(np.array([0, 400]), False, True), "marginalise"),
    "message passing": (lambda: grid(64), "decode"),
}


@pytest.mark.parametrize("name", LONG)
def test_ctrl_c_is_heard_within_one_example(name):
    build, method = LONG[name]
    work = scored(structure := build())
    with (
        pytest.raises(KeyboardInterrupt),
        stopping_when(lambda: signal.raise_signal(signal.SIGINT)),
    ):
        getattr(structure, method)(0, work)


def test_a_short_example_never_calls_python():
    work, beats = scored(structure := chain(30, 20)), []
    with stopping_when(lambda: beats.append(1)):
        for _ in range(1000):
            structure.decode(0, work)
    assert not beats


def test_only_the_block_whose_condition_holds_is_left():
    reached = []
    with stopping_when(lambda: False):
        with stopping_when(lambda: True):
            with stopping_when(lambda: False):
                stop_if_due()
            reached.append("inner")
        reached.append("outer")
    stop_if_due()
    assert reached == ["outer"]


def test_ctrl_c_ends_a_long_example_on_another_thread():
    structure, has_begun, ended = chain(2000, 800), threading.Event(), []

    def task(thread):
        if thread == 0:
            has_begun.wait(30)
            raise KeyboardInterrupt
        has_begun.set()
        for _ in range(100):
            structure.decode(0, scored(structure))
        ended.append(thread)

    with pytest.raises(KeyboardInterrupt):
        threads.run_threads(task, 2)
    assert not ended


def test_a_condition_reaches_every_thread():
    done = []
    with stopping_when(lambda: len(done) > 0):
        threads.share_range(lambda thread, first, last: done.append(last - first), 1000, 3)
    assert 1 <= sum(done) <= 3


def decode_within(graph, seconds, work):
    grid(1).decode(0, work)  # which gives the workspace its pulse
    (pulse,) = [record for record in work.scratches.records if isinstance(record, Pulse)]
    pulse.seconds = seconds
    graph.decode(0, work)


def test_a_graph_keeps_its_time_limit_and_a_large_one_its_budget():
    beats = {}
    for side, seconds in (64, 0.0), (128, np.inf):
        work, heard = scored(graph := grid(side)), beats.setdefault(side, [])
        with stopping_when(lambda heard=heard: heard.append(1)):
            decode_within(graph, seconds, work)
        assert (work.quality, work.labels.size) == (HEURISTIC, side**2)
    assert len(beats[64]) == 1
    assert len(beats[128]) <= 20
