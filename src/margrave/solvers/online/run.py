"""What the solvers share that update on one example and keep nothing of it."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from margrave._core.threads import stretches
from margrave._core.weights import Weights
from margrave._jit.arrays import Int64s
from margrave._jit.records import Record
from margrave.solvers.base import Problem, Run
from margrave.solvers.online.averaging import Average


class Iterate(Record):
    """The weights, as scale × vector, with their running mean."""

    vector: Weights
    average: Average
    scale: float = 1.0
    n_steps: int = 0
    n_updates: int = 0

    lasting = ("vector", "average", "scale", "n_steps", "n_updates")


class OnlineRun(Run):
    power: ClassVar[int] = 0  # iterate t counts t to this power in the average

    lasting = (*Run.lasting, "state")

    def __init__(self, problem: Problem, dtype: Any, average: bool) -> None:
        super().__init__(problem)
        vector = Weights.zeros(problem.n_weights, dtype)
        self.state = Iterate(vector=vector, average=Average.beside(vector, average))

    def train(self, examples: Int64s) -> float:
        """Take a step on each example, and return their summed loss."""
        raise NotImplementedError

    def run_pass(self) -> Iterator[None]:
        order, self.training_loss = self.problem.shuffled(), 0.0
        for first, last in stretches(0, len(order)):
            self.training_loss += self.train(order[first:last])
            yield

    def weights(self) -> Weights:
        return self.state.average.of(self.state.vector, self.state.scale)

    def conclude(self) -> None:
        state = self.state
        if state.average.is_on and not self.problem.is_partial:  # the mean needs no new vector
            mean = state.average.of(state.vector, state.scale, into=state.average.lateness)
            self.state = Iterate(vector=mean, average=Average.beside(mean, False))

    def memory(self) -> Any:
        kind = type(self), self.state.average.is_on
        return (kind, self.state) if self.problem.is_partial else None

    def follows(self, memory: Any) -> bool:
        """Say whether this run is the next batch of the stream that left this memory."""
        kind = type(self), self.state.average.is_on
        return bool(self.problem.is_partial and memory and memory[0] == kind)

    def resume(self, weights: Weights, memory: Any, carry: Callable[[Weights], Weights]) -> None:
        problem, dtype, is_on = self.problem, self.state.vector.dtype, self.state.average.is_on

        def carried(old: Weights) -> Weights:
            return carry(old).astype(np.promote_types(old.dtype, dtype))

        if self.follows(memory):
            state = self.state = copy.copy(memory[1])
            state.vector, state.average = carried(state.vector), copy.copy(state.average)
            if is_on:
                state.average.lateness = carried(state.average.lateness)
            return
        # Go on as if a pass over the earlier examples had led here, so that they are not forgotten.
        vector = carried(weights)
        average = Average.beside(vector, is_on)
        average.reach = average.mass = problem.n_seen ** (self.power + 1) / (self.power + 1)
        n_steps = problem.n_seen or problem.n_examples
        self.state = Iterate(vector=vector, average=average, n_steps=n_steps)
