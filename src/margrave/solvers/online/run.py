"""What the solvers share that update on one example and keep nothing of it."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from margrave._core.contract import Oracle, Workspace
from margrave._core.weights import Weights
from margrave._jit import EMPTY, Floats, Record, fresh, inline
from margrave._jit.arrays import Bytes, Float64s, Int64s, unsigned
from margrave._jit.simd import LANES, dot, span
from margrave.solvers.base import Carry, Memory, Problem, Run, Solver
from margrave.solvers.online.averaging import Average, note_update
from margrave.solvers.state import keys


class MistakeSolver(Solver):
    """A solver that updates on mistakes, and minimises no objective."""

    default_max_iter = 10
    is_online = True
    is_svm = False
    needs_loss = False


class Learner(Record):
    """The weights, as scale × vector, with their running mean. Each solver writes its `learn`."""

    oracle: Oracle
    importance: Float64s
    vector: Weights
    average: Average
    scale: float = 1.0
    n_steps: int = 0
    n_updates: int = 0
    overlaps: Floats = fresh(Floats)
    changed: Bytes = EMPTY  # if wanted, a mark for each SIMD vector of weights that was updated

    checkpoint_keys = keys("vector", "average", "scale", "n_steps", "n_updates")
    memory_kind = ""  # as for `Run`
    power = 0  # iterate t counts t to this power in the average

    @classmethod
    def at_zero(cls, problem: Problem, average: bool, dtype: Any = np.float64, **own: Any) -> Self:
        vector = Weights.zeros(problem.n_weights, dtype)
        data: dict[str, Any] = {"oracle": problem.oracle, "importance": problem.importance}
        return cls(vector=vector, average=Average.beside(vector, average), **data, **own)

    def learn(self, examples: Int64s, work: Workspace) -> float:
        """Take a step on each example, and return their summed loss."""
        raise NotImplementedError


@inline
def difference_norm(learner: Learner, work: Workspace) -> Any:
    """Return ‖δφ‖², once the parts of ``work.difference`` are gathered."""
    amounts, overlaps = work.difference.amounts, learner.overlaps
    learner.oracle.features.overlap_gathered(amounts, overlaps, work)
    return dot(span(overlaps.data, 0, overlaps.size), amounts.data)


@inline
def add_difference(learner: Learner, example: int, step: float, work: Workspace) -> None:
    """Add a multiple of δφ to the learner's vector, once its parts are gathered."""
    features, amounts = learner.oracle.features, work.difference.amounts
    features.add_gathered(amounts, step, learner.vector, work)
    note_update(learner.average, features, amounts, step, work)
    learner.n_updates += 1
    if len(learner.changed):
        features.expand(example, work.difference.ids, work.vectors)
        for index in span(work.vectors.indices.data, 0, work.vectors.indices.size):
            learner.changed[unsigned(index) // unsigned(LANES)] = 1


class OnlineRun(Run):
    checkpoint_keys = Run.checkpoint_keys | keys("state")

    def __init__(self, problem: Problem, learner: Learner) -> None:
        super().__init__(problem)
        self.state, self.memory_kind = learner, learner.memory_kind

    def run_pass(self) -> Iterator[None]:
        return self.train_on(self.problem.shuffled(), self.state.learn)

    def weights(self) -> Weights:
        return self.state.average.of(self.state.vector, self.state.scale)

    def conclude(self) -> None:
        state = self.state
        if state.average.is_on and not self.problem.is_partial:  # the mean needs no new vector
            mean = state.average.of(state.vector, state.scale, into=state.average.correction)
            self.state = state.but(vector=mean, average=Average.beside(mean, False), scale=1.0)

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
            return self.follow(memory, carried)
        # Go on as if a pass over the earlier examples had led here, so that they are not forgotten.
        vector, power = carried(weights), self.state.power + 1
        average = Average.beside(vector, is_on)
        average.scale_sum = average.share_sum = problem.n_seen**power / power
        n_steps = problem.n_seen or problem.n_examples
        self.state = self.state.but(vector=vector, average=average, n_steps=n_steps)

    def follow(self, memory: Memory, carry: Carry) -> None:
        """Go on with the stream that left this memory."""
        state, mean = self.state, self.state.average
        state.vector = carry(Weights.of(memory["vector"]))
        state.scale, state.n_steps = memory["scale"], memory["n_steps"]
        mean.scale_sum, mean.share_sum = memory["scale_sum"], memory["share_sum"]
        if mean.is_on:
            mean.correction = carry(Weights.of(memory["correction"]))


class MistakeRun(OnlineRun):
    """It ends when a pass changes nothing, or its mean training loss is below ``epsilon``."""

    def __init__(self, problem: Problem, learner: Learner, epsilon: float = 0.0) -> None:
        super().__init__(problem, learner)
        self.epsilon = epsilon

    def run_pass(self) -> Iterator[None]:
        state, n_updates = self.state, self.state.n_updates
        yield from super().run_pass()
        is_clean = self.training_loss == 0 and state.n_updates == n_updates
        is_near = 0 <= self.training_loss < self.epsilon * self.problem.n_examples
        self.finished = is_near or (is_clean and not state.average.is_on)
