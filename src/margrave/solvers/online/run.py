"""What the solvers share that update on one example and keep nothing of it."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from margrave._core import checks
from margrave._core.weights import Weights
from margrave._jit.arrays import Int64s
from margrave._jit.records import Record
from margrave.solvers.base import Carry, Memory, Problem, Run, Solver, chunks
from margrave.solvers.online.averaging import Average
from margrave.solvers.state import Keys


class MistakeSolver(Solver):
    """A solver that updates on mistakes, and minimises no objective."""

    default_max_iter = 10
    is_online = True
    is_svm = False
    needs_loss = False


class Iterate(Record):
    """The weights, as scale × vector, with their running mean."""

    vector: Weights
    average: Average
    scale: float = 1.0
    n_steps: int = 0
    n_updates: int = 0

    checkpoint_keys = Keys(
        vector="vector", average="average", scale="scale", n_steps="n_steps", n_updates="n_updates"
    )


class OnlineRun(Run):
    power: ClassVar[int] = 0  # iterate t counts t to this power in the average
    checkpoint_keys = Keys(Run.checkpoint_keys, state="state")

    def __init__(self, problem: Problem, dtype: Any, average: bool) -> None:
        super().__init__(problem)
        vector = Weights.zeros(problem.n_weights, dtype)
        self.state = Iterate(vector=vector, average=Average.beside(vector, average))

    def train(self, examples: Int64s) -> float:
        """Take a step on each example, and return their summed loss."""
        raise NotImplementedError

    def run_pass(self) -> Iterator[None]:
        self.training_loss = 0.0
        for examples in chunks(self.problem.shuffled()):
            self.training_loss += self.train(examples)
            yield

    def weights(self) -> Weights:
        return self.state.average.of(self.state.vector, self.state.scale)

    def conclude(self) -> None:
        state = self.state
        if state.average.is_on and not self.problem.is_partial:  # the mean needs no new vector
            mean = state.average.of(state.vector, state.scale, into=state.average.correction)
            self.state = Iterate(vector=mean, average=Average.beside(mean, False))

    def conditions(self) -> Memory:
        return super().conditions() | {"is_averaged": self.state.average.is_on}

    def memory(self) -> Memory | None:
        state, mean = self.state, self.state.average
        kept = {"vector": state.vector.values, "scale": state.scale, "n_steps": state.n_steps}
        sums = {"scale_sum": mean.scale_sum, "share_sum": mean.share_sum}
        memory = self.conditions() | kept | sums | {"correction": mean.correction.values}
        return memory if self.problem.is_partial else None

    def resume(self, weights: Weights, memory: Memory | None, carry: Carry) -> None:
        problem, dtype, is_on = self.problem, self.state.vector.dtype, self.state.average.is_on

        def carried(old: Weights) -> Weights:
            return carry(old).astype(np.promote_types(old.dtype, dtype))

        if problem.is_partial and memory and self.matches(memory):
            return self.follow(memory, lambda values: carried(Weights.of(values)))
        # Go on as if a pass over the earlier examples had led here, so that they are not forgotten.
        vector, power = carried(weights), self.power + 1
        average = Average.beside(vector, is_on)
        average.scale_sum = average.share_sum = problem.n_seen**power / power
        n_steps = problem.n_seen or problem.n_examples
        self.state = Iterate(vector=vector, average=average, n_steps=n_steps)

    def follow(self, memory: Memory, carried: Callable[[Any], Weights]) -> None:
        """Go on with the stream that left this memory; ``carried`` lays an array out anew."""
        state, mean = self.state, self.state.average
        state.vector = carried(memory["vector"])
        state.scale, state.n_steps = memory["scale"], memory["n_steps"]
        mean.scale_sum, mean.share_sum = memory["scale_sum"], memory["share_sum"]
        if mean.is_on:
            mean.correction = carried(memory["correction"])


class MistakeRun(OnlineRun):
    """Its training loss sums each mistake's cost: by how much the truth lacks its margin."""

    def __init__(self, problem: Problem, average: bool, epsilon: float) -> None:
        super().__init__(problem, np.float64, average)
        self.epsilon = checks.positive("epsilon", epsilon, or_zero=True)

    def run_pass(self) -> Iterator[None]:
        yield from super().run_pass()
        is_settled = self.training_loss == 0 and not self.state.average.is_on
        self.finished = is_settled or self.training_loss < self.epsilon * self.problem.n_examples
