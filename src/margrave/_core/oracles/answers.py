"""A pass of loss-augmented inference at fixed weights, on several threads or processes."""

import weakref

import numpy as np

from margrave._core.contract import Features, Oracle, Workspace, visit
from margrave._core.processes import Workers
from margrave._core.weights import Weights
from margrave._jit import Parts, compiled, kernel
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._jit.buffers import copy_parts

_FEWEST_PASSES = 2  # that training asks for
_WORKERS: weakref.WeakKeyDictionary[Oracle, Workers] = weakref.WeakKeyDictionary()


class Answers(Oracle):
    """The answers of one pass. As an oracle it repeats them, whatever the weights."""

    keeps_outputs: bool
    stores: tuple[Parts, ...]  # a thread's differences, one after another
    owners: Int32s
    starts: Int64s
    sizes: Int64s
    losses: Float64s
    slacks: Float64s

    @classmethod
    def room_for(cls, oracle: Oracle, n_threads: int, keeps_outputs: bool) -> "Answers":
        n_kept = oracle.n_examples * keeps_outputs
        return cls(
            n_examples=oracle.n_examples,
            features=oracle.features,
            keeps_outputs=keeps_outputs,
            stores=tuple(Parts() for _ in range(n_threads)),
            owners=np.zeros(n_kept, np.int32),
            starts=np.zeros(n_kept, np.int64),
            sizes=np.zeros(n_kept, np.int64),
            losses=np.zeros(n_kept),
            slacks=np.zeros(oracle.n_examples),
        )

    def ask(self, oracle: Oracle, weights: Weights, examples: Int64s, verdict: Workspace) -> None:
        """Replace the answers for these examples, and note their quality in ``verdict``.

        That is also the first thread's workspace, as one can be large.
        """
        spaces = [verdict, *(Workspace() for _ in self.stores[1:])]
        for store in self.stores:
            store.ids.size = 0

        def ask_some(thread: int, some: Int64s) -> None:
            _ask(oracle, weights, some, self, thread, spaces[thread])

        workers = _WORKERS.setdefault(
            oracle, Workers(_ask_apart, _FEWEST_PASSES * oracle.n_examples)
        )
        asked_apart = workers.share(ask_some, oracle, weights, examples, len(spaces))
        for some, (found, work) in asked_apart:
            _ask(found, weights, some, self, 0, work)  # which copies their outputs
            self.slacks[some] = found.slacks[some]
            spaces.append(work)
        for work in spaces[1:]:
            verdict.absorb(work)

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        store = self.stores[self.owners[example]]
        copy_parts(store, self.starts[example], self.sizes[example], work.difference, 0)
        work.loss, work.margin = self.losses[example], np.nan  # the weights may have moved since


def _ask_apart(oracle: Oracle, weights: Weights, examples: Int64s) -> tuple[Answers, Workspace]:
    """Answer in a worker process. The features are large, and need not travel back."""
    answers, verdict = Answers.room_for(oracle, 1, keeps_outputs=True), Workspace()
    answers.ask(oracle, weights, examples, verdict)
    return answers.but(features=Features(n_weights=0, largest_value=0.0)), verdict


@kernel
def _ask(
    oracle: Oracle,
    weights: Weights,
    examples: Int64s,
    answers: Answers,
    thread: int,
    work: Workspace,
) -> None:
    store = answers.stores[thread]
    for position in range(len(examples)):
        example = visit(examples, position, work)
        oracle.find(example, weights, 1.0, work)
        answers.slacks[example] = work.loss - work.margin
        if answers.keeps_outputs:
            at, size = store.ids.size, work.difference.ids.size
            copy_parts(work.difference, 0, size, store, at)
            answers.owners[example], answers.losses[example] = thread, work.loss
            answers.starts[example], answers.sizes[example] = at, size
