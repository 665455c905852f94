"""A pass of loss-augmented inference at fixed weights, on several threads."""

import numpy as np

from margrave._core.arrays import Float64s, Int32s, Int64s
from margrave._core.buffers import Parts, copy_parts
from margrave._core.contract import Oracle, Workspace, visit
from margrave._core.jit import compiled, kernel
from margrave._core.threads import share_range
from margrave._core.weights import Weights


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
        """Replace the answers for these examples, and note their quality in ``verdict``."""
        spaces = [Workspace() for _ in self.stores]
        for store in self.stores:
            store.ids.size = 0

        def ask_some(thread: int, first: int, last: int) -> None:
            _ask(oracle, weights, examples[first:last], self, thread, spaces[thread])

        share_range(ask_some, len(examples), len(spaces))
        for work in spaces:
            verdict.absorb(work)

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        store = self.stores[self.owners[example]]
        copy_parts(store, self.starts[example], self.sizes[example], work.difference, 0)
        work.loss, work.margin = self.losses[example], np.nan  # the weights may have moved since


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
