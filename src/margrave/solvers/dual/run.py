"""The dual of the structured SVM over working sets, which the block solvers share.

With a dual α ≥ 0 for each cached output, w = Σ α δφ, and the dual value is Σ α Δ − ½‖w‖². For
linear slack an example's duals sum to at most its penalty C. For squared slack they are unbounded,
and the value loses (Σ α)² / 4C for each example.

A visit to a block reads the weights once (`open_block`), takes steps on the block's Gram matrix,
and changes the weights once (`close_block`).
"""

import copy
import functools
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from margrave._core.contract import Features, Oracle, Workspace, is_above, report_fault, visit
from margrave._core.handover import Counter, advance, lock
from margrave._core.oracles.answers import Answers
from margrave._core.scratch import scratch_for
from margrave._core.threads import STRETCH_SECONDS
from margrave._core.weights import Weights
from margrave._jit import Floats, Record, compiled, fresh, helper, inline, kernel, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.decorators import working_time
from margrave._jit.simd import add_scaled, dot, prefetch
from margrave.solvers.base import Memory, Problem, Run, chunks
from margrave.solvers.dual import working_sets
from margrave.solvers.dual.steps import gap_of, mass_of, overshoot, step_one, step_pair
from margrave.solvers.limits import briefly
from margrave.solvers.state import keys, restore, snapshot
from margrave.solvers.warm_start import WarmRun

MOST_TURNS = 5
# A visit ends at this share of its best gain. Among many blocks, others would undo finer steps.
_LITTLE, _LITTLE_IF_RELAXED = 0.01, 0.2
_second = scratch_for(__name__, Workspace)


class Dual(Record):
    features: Features
    sets: working_sets.WorkingSets
    weights: Weights
    penalties: Float64s
    squared: bool
    gaps: Float64s  # each block's share of the duality gap, when it was last opened
    value: float = 0.0  # kept up step by step, so only an estimate
    relaxation: float = 1.0  # how many times as far as is best a visit moves a block; below 2
    writers: Counter = fresh(Counter)  # the lock on weights that are shared
    violations: Floats = fresh(Floats)  # Δ − w·δφ for each output of the open block
    opening_duals: Floats = fresh(Floats)
    per_part: Floats = fresh(Floats)  # its parts' scores, and once it is closed their changes

    checkpoint_keys = keys("sets", "weights", "gaps", "value")

    def after_loading(self) -> None:
        self.sets.check(self.features, len(self.penalties))
        self.gaps = self.gaps.reshape(len(self.penalties))

    @compiled
    def value_without_norm(self) -> float:
        value = 0.0
        for example in self.sets.members:
            block = working_sets.block_of(self.sets, example)
            value += dot(block.duals, block.losses)
            if self.squared and self.penalties[example] > 0:
                value -= mass_of(block.duals) ** 2 / (4 * self.penalties[example])
        return value

    @compiled
    def optimise(self, example: int, work: Workspace) -> None:
        """Take the most promising steps in an open block until they gain little, and close it."""
        block, penalty = working_sets.block_of(self.sets, example), self.penalties[example]
        first_gain, total, violations = 0.0, 0.0, self.violations.data
        for _ in range(2 * len(block.duals)):
            if self.squared:
                gain = step_one(block.duals, block.gram, violations, penalty)
            else:
                gain = step_pair(block.duals, block.gram, violations, penalty)
            first_gain, total = max(first_gain, gain), total + gain
            if gain <= first_gain * (_LITTLE_IF_RELAXED if self.relaxation > 1 else _LITTLE):
                break
        if self.relaxation > 1 and total > 0:
            opening = self.opening_duals.data
            total += overshoot(
                block.duals, opening, violations, total, penalty, self.squared, self.relaxation
            )
        self.value += total
        close_block(self, block, work)


@helper
def open_block(dual: Dual, example: int, work: Workspace) -> working_sets.Block:
    """Measure the violations of a block whose parts are gathered."""
    dual.features.score_gathered(dual.weights, dual.per_part, work)
    return _measure(dual, example)


@inline
def open_found(oracle: Oracle, dual: Dual, example: int, work: Workspace) -> working_sets.Block:
    """Do the same once the oracle's answer is admitted, and audit that answer if need be."""
    oracle.rescore(dual.sets.ids, dual.weights, dual.per_part, work)
    block = _measure(dual, example)
    if oracle.is_audited:
        _check_answer(dual, example, work)
    return block


@helper
def _measure(dual: Dual, example: int) -> working_sets.Block:
    block, scores = working_sets.block_of(dual.sets, example), dual.per_part.data
    violations = resize(dual.violations, len(block.duals))
    opening_duals = resize(dual.opening_duals, len(block.duals))
    for output in range(len(block.duals)):
        violations[output] = block.losses[output] - dot(
            working_sets.row_of(block, output)[0], scores
        )
        opening_duals[output] = block.duals[output]
    dual.gaps[example] = gap_of(block.duals, violations, dual.penalties[example], dual.squared)
    return block


@helper
def close_block(dual: Dual, block: working_sets.Block, work: Workspace) -> None:
    """Bring the weights up to date, and leave the change in each part in ``dual.per_part``."""
    _add_changes(dual, block, work)
    for output in range(len(block.duals)):
        block.idle[output] = 0 if block.duals[output] > 0 else block.idle[output] + 1


@helper
def _add_changes(dual: Dual, block: working_sets.Block, work: Workspace) -> None:
    changes = resize(dual.per_part, len(block.parts))
    for part in range(len(block.parts)):
        changes[part] = 0.0
    for output in range(len(block.duals)):
        change = block.duals[output] - dual.opening_duals.data[output]
        if change != 0:
            add_scaled(changes, change, working_sets.row_of(block, output)[0])
    is_shared = dual.weights.is_shared
    if is_shared:
        lock(dual.writers)
    dual.features.add_gathered(dual.per_part, 1.0, dual.weights, work)
    if is_shared:
        advance(dual.writers, -1)


@helper
def _check_answer(dual: Dual, example: int, work: Workspace) -> None:
    """Report a fault if the open block holds an output more violated than the oracle's answer."""
    for output in range(dual.violations.size):
        if is_above(dual.violations.data[output] + work.margin, work.loss):
            report_fault(example, work)


@inline
def _visit(dual: Dual, examples: Int64s, position: int, work: Workspace) -> int:
    example = visit(examples, position, work)
    working_sets.prefetch_place(dual.sets, work.far_ahead)
    prefetch(dual.penalties, work.far_ahead)
    prefetch(dual.gaps, work.far_ahead)
    if work.upcoming >= 0:
        working_sets.prefetch_block(dual.sets, work.upcoming)
    return example


@inline
def select_each(
    oracle: Oracle, dual: Dual, large_gap: float, examples: Int64s, work: Workspace
) -> float:
    """Cache each example's most violated output and optimise its block; return the summed loss.

    A few long examples can hold most of the gap, so those above ``large_gap`` get several turns,
    which are cheap while their weights are in the cache.
    """
    loss = 0.0
    for position in range(len(examples)):
        example, first_gap = _visit(dual, examples, position, work), 0.0
        for turn in range(MOST_TURNS):
            oracle.find(example, dual.weights, 1.0, work)
            if not (work.difference.ids.size or work.loss or dual.sets.n_outputs[example]):
                break  # as for most rows of a classifier
            working_sets.admit(dual.sets, dual.features, example, work)
            if dual.weights.is_shared:  # so that the lock is not held while they arrive
                dual.features.prefetch_gathered(dual.weights, work)
            open_found(oracle, dual, example, work)
            dual.optimise(example, work)
            if turn == 0:
                loss, first_gap = loss + work.loss, dual.gaps[example]
            if dual.gaps[example] <= large_gap:
                break
        dual.gaps[example] = first_gap  # the others' steps will undo much of the later turns
    return loss


@inline
def sweep_each(dual: Dual, examples: Int64s, work: Workspace) -> None:
    """Optimise blocks over the outputs that they already hold.

    Each is gathered a turn early, in a second workspace, so that its weights arrive meanwhile.
    """
    other = _second(work)
    for position in range(len(examples) + 1):
        if position < len(examples):
            example = _visit(dual, examples, position, other)
            working_sets.gather_block(dual.sets, dual.features, example, other)
            if other.upcoming >= 0:
                dual.features.prefetch(other)
            dual.features.prefetch_gathered(dual.weights, other)
        if position:
            open_block(dual, examples[position - 1], work)
            dual.optimise(examples[position - 1], work)
        work, other = other, work
    work.upcoming = other.upcoming = -1


@kernel
def select(
    oracle: Oracle, dual: Dual, large_gap: float, examples: Int64s, work: Workspace
) -> float:
    return select_each(oracle, dual, large_gap, examples, work)


@inline
def cache_each(oracle: Oracle, dual: Dual, examples: Int64s, work: Workspace) -> float:
    """Cache each example's most violated output, and change no weights; return the summed loss."""
    loss = 0.0
    for position in range(len(examples)):
        example = visit(examples, position, work)
        oracle.find(example, dual.weights, 1.0, work)
        loss += work.loss
        working_sets.admit(dual.sets, dual.features, example, work)
    return loss


@kernel
def cache_outputs(oracle: Oracle, dual: Dual, examples: Int64s, work: Workspace) -> float:
    return cache_each(oracle, dual, examples, work)


@kernel
def sweep(dual: Dual, examples: Int64s, work: Workspace) -> None:
    sweep_each(dual, examples, work)


@kernel
def _audit(dual: Dual, slacks: Float64s, work: Workspace) -> None:
    for example in range(len(slacks)):
        if dual.penalties[example] > 0:
            working_sets.gather_block(dual.sets, dual.features, example, work)
            open_block(dual, example, work)
            work.loss, work.margin = slacks[example], 0.0
            _check_answer(dual, example, work)


@kernel
def add_blocks(dual: Dual, work: Workspace) -> None:
    """Add to the weights what the duals give, after shrinking any that the penalty forbids."""
    for example in dual.sets.members:
        block, penalty = working_sets.block_of(dual.sets, example), dual.penalties[example]
        mass, opening_duals = mass_of(block.duals), resize(dual.opening_duals, len(block.duals))
        for output in range(len(block.duals)):
            opening_duals[output] = 0.0
            if mass > penalty and (penalty == 0 or not dual.squared):
                block.duals[output] *= penalty / mass
        working_sets.gather_block(dual.sets, dual.features, example, work)
        _add_changes(dual, block, work)


class DualRun(WarmRun):
    """The base of the solvers that keep working sets."""

    checkpoint_keys = Run.checkpoint_keys | keys("state", "gap")
    memory_kind = "working sets 1"
    patience: ClassVar[int]  # idle visits after which a cached output is dropped

    def __init__(self, problem: Problem, options: Any, dtype: Any = np.float64) -> None:
        """Take a solver that has the option ``cache_mb``."""
        super().__init__(problem)
        self.options, n_examples = options, problem.oracle.n_examples
        self.state = Dual(
            features=problem.oracle.features,
            sets=working_sets.WorkingSets.empty(
                n_examples, options.cache_mb * 2**20, self.patience
            ),
            weights=Weights.zeros(problem.n_weights, dtype),
            penalties=problem.penalties,
            squared=problem.squared,
            gaps=np.zeros(n_examples),
        )
        self.gap = np.inf  # the sum of the blocks' gaps as the oracle last saw them
        self.n_quick = 0  # so many blocks can be swept in one call, judging by the latest sweep

    @functools.cached_property
    def answers(self) -> Answers:
        return self.problem.new_answers(keeps_outputs=True)

    def select(self, oracle: Oracle, examples: Int64s, large_gap: float = np.inf) -> Iterator[None]:
        yield from self.train_on(examples, select, oracle, self.state, large_gap)
        self.end_selection()

    def select_briefly(self, dual: Dual, examples: Int64s) -> None:
        with briefly():
            for some in chunks(self.problem.rng.permutation(examples)):
                select(self.problem.oracle, dual, np.inf, some, self.work)

    def end_selection(self) -> None:
        self.gap = float(self.state.gaps.sum())
        self.state.sets.enforce_budget()

    def sweep(self, dual: Dual, examples: Int64s) -> Iterator[None]:
        began = working_time()
        for some in chunks(examples, self.n_quick):
            sweep(dual, some, self.work)
            yield
        self.n_quick = 4 * len(examples) * (working_time() - began < STRETCH_SECONDS / 8)

    def audit(self, weights: Weights, slacks: Float64s) -> None:
        probe = copy.copy(self.state)
        probe.weights, probe.gaps = weights, probe.gaps.copy()
        _audit(probe, slacks, self.work)

    def conditions(self) -> Memory:
        return super().conditions() | {"n_examples": self.problem.oracle.n_examples}

    def memory(self) -> Memory:
        return super().memory() | {"sets": snapshot(self.state.sets)}

    def adopt(self, weights: Weights, memory: Memory) -> None:
        sets = self.state.sets
        restore(memory["sets"] | {"most_outputs": sets.most_outputs}, sets)
        self.split()
        self.state.value = self.rebuild()

    def split(self) -> None:
        """Deal out ``state`` to threads, if they work on parts of it."""

    def rebuild(self) -> float:
        """Set the weights from the duals, and return the dual value."""
        self.state.weights.values[:] = 0
        self.add_duals(self.state.weights)
        return self.value_at(self.state.weights)

    def add_duals(self, weights: Weights) -> None:
        add_blocks(self.state.but(weights=weights), self.work)

    def value_at(self, weights: Weights) -> float:
        """Return the dual value, given the weights that the duals add up to."""
        return self.state.value_without_norm() - weights.squared_norm() / 2

    def weights(self) -> Weights:
        return self.state.weights

    def dual(self) -> float:
        """Sum the weights again if they were rounded, or a thread may have given up a change."""
        if (weights := self.state.weights).dtype == np.float32 or weights.is_shared:
            self.add_duals(weights := Weights.for_one_sum(self.problem.n_weights))
        return self.value_at(weights)

    def estimated_gap(self) -> float:
        return 0.0 if self.gap <= 0 else self.gap / (max(self.state.value, 0) + self.gap)
