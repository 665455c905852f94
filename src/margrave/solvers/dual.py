"""The dual of the structured SVM over working sets, which the block solvers share.

With a dual α ≥ 0 for each cached output, w = Σ α δφ, and the dual value is Σ α Δ − ½‖w‖². For
linear slack an example's duals sum to at most its penalty C. For squared slack they are unbounded,
and the value loses (Σ α)² / 4C for each example.

A visit to a block reads the weights once (`open_block`), takes steps on the block's Gram matrix,
and changes the weights once (`close_block`).
"""

from collections.abc import Iterator

import numpy as np

from margrave._core.arrays import Float64s, Int64s
from margrave._core.buffers import Floats, resize
from margrave._core.contract import Features, Oracle, Workspace, visit
from margrave._core.jit import helper, inline, kernel
from margrave._core.records import Record, fresh
from margrave._core.simd import add_scaled, dot
from margrave._core.threads import stretches
from margrave._core.weights import Weights, add_each, dot_each
from margrave.solvers.base import Problem, Run
from margrave.solvers.working_sets import Block, WorkingSets, admit, block_of, expand_block, row_of

_MOST_TURNS = 5


class Dual(Record):
    features: Features
    sets: WorkingSets
    weights: Weights
    penalties: Float64s
    squared: bool
    gaps: Float64s  # each block's share of the duality gap, when it was last opened
    value: float = 0.0  # kept up step by step, so only an estimate
    violations: Floats = fresh(Floats)  # Δ − w·δφ for each output of the open block
    opening_duals: Floats = fresh(Floats)


@helper
def open_block(dual: Dual, example: int, work: Workspace) -> Block:
    """Measure the violations of a block whose vectors are in ``work``."""
    block = block_of(dual.sets, example)
    scores = resize(work.floats, len(block.parts))
    dot_each(work.vectors, dual.weights, scores)
    violations = resize(dual.violations, len(block.duals))
    opening_duals = resize(dual.opening_duals, len(block.duals))
    slack = mass = paid = 0.0
    for output in range(len(block.duals)):
        violations[output] = block.losses[output] - dot(row_of(block, output)[0], scores)
        opening_duals[output] = block.duals[output]
        slack = max(slack, violations[output])
        mass += block.duals[output]
        paid += block.duals[output] * violations[output]
    penalty = dual.penalties[example]
    owed = penalty * slack**2 + mass**2 / (4 * penalty) if dual.squared else penalty * slack
    dual.gaps[example] = owed - paid
    return block


@helper
def close_block(dual: Dual, block: Block, work: Workspace) -> None:
    """Bring the weights up to date, and leave the change in each part in ``work.floats``."""
    changes = resize(work.floats, len(block.parts))
    for part in range(len(block.parts)):
        changes[part] = 0.0
    for output in range(len(block.duals)):
        change = block.duals[output] - dual.opening_duals.data[output]
        if change != 0:
            add_scaled(changes, change, row_of(block, output)[0])
        block.idle[output] = 0 if block.duals[output] > 0 else block.idle[output] + 1
    add_each(work.vectors, changes, 1.0, dual.weights)


@inline
def mass_of(block: Block) -> float:
    mass = 0.0
    for value in block.duals:
        mass += value
    return mass


@helper
def optimise_block(dual: Dual, block: Block, penalty: float) -> None:
    """Take the most promising steps in an open block, until they gain little."""
    first_gain = 0.0
    for _ in range(2 * len(block.duals)):
        gain = _step_one(dual, block, penalty) if dual.squared else step_pair(dual, block, penalty)
        first_gain = max(first_gain, gain)
        if gain <= 0.01 * first_gain:
            break


@inline
def _step_one(dual: Dual, block: Block, penalty: float) -> float:
    """Maximise over the one dual that gains most (squared slack), and return the gain."""
    violations, n_outputs, softness = dual.violations.data, len(block.duals), 0.5 / penalty
    level = mass_of(block) * softness
    best, best_step, best_gain = 0, 0.0, 0.0
    for output in range(n_outputs):
        slope = violations[output] - level
        curvature = max(block.gram[output * (n_outputs + 1)], 0.0) + softness
        step = max(-block.duals[output], slope / curvature)
        gain = step * (slope - step * curvature / 2)
        if gain > best_gain:
            best, best_step, best_gain = output, step, gain
    block.duals[best] += best_step
    add_scaled(violations, -best_step, row_of(block, best)[1])
    dual.value += best_gain
    return best_gain


@helper
def step_pair(dual: Dual, block: Block, penalty: float) -> float:
    """Move mass to the most violated output from the one that gains most (linear slack).

    The truth, numbered -1, has no violation and holds what the others leave of the penalty.
    """
    violations, n_outputs = dual.violations.data, len(block.duals)
    target, highest, own = -1, 0.0, 0.0
    for output in range(n_outputs):
        if violations[output] > highest:
            target, highest = output, violations[output]
    if target >= 0:
        own = block.gram[target * (n_outputs + 1)]

    source, best_step, best_gain = -1, 0.0, 0.0
    for output in range(-1, n_outputs):
        if output < 0:
            held, slope, curvature = penalty - mass_of(block), highest, own
        else:
            held, slope = block.duals[output], highest - violations[output]
            shared = block.gram[target * n_outputs + output] if target >= 0 else 0.0
            curvature = own - 2 * shared + block.gram[output * (n_outputs + 1)]
        if held > 0 and slope > 0:
            step = held if slope >= held * curvature else slope / curvature
            gain = step * (slope - step * curvature / 2)
            if gain > best_gain:
                source, best_step, best_gain = output, step, gain

    for output, step in ((target, best_step), (source, -best_step)):
        if output >= 0:
            block.duals[output] += step
            add_scaled(violations, -step, row_of(block, output)[1])
    dual.value += best_gain
    return best_gain


@kernel
def select(
    oracle: Oracle, dual: Dual, examples: Int64s, large_gap: float, work: Workspace
) -> float:
    """Cache each example's most violated output and optimise its block; return the summed loss.

    A few long examples can hold most of the gap, so those above ``large_gap`` get several turns,
    which are cheap while their weights are in the cache.
    """
    loss = 0.0
    for position in range(len(examples)):
        example, first_gap = visit(examples, position, work), 0.0
        for turn in range(_MOST_TURNS):
            oracle.find(example, dual.weights, 1.0, work)
            admit(dual.sets, dual.features, example, work)
            _improve(dual, example, work)
            if turn == 0:
                loss, first_gap = loss + work.loss, dual.gaps[example]
            if dual.gaps[example] <= large_gap:
                break
        dual.gaps[example] = first_gap  # the others' steps will undo much of the later turns
    return loss


@kernel
def sweep(dual: Dual, examples: Int64s, work: Workspace) -> None:
    """Optimise blocks over the outputs that they already hold."""
    for position in range(len(examples)):
        example = visit(examples, position, work)
        expand_block(dual.sets, dual.features, example, work)
        _improve(dual, example, work)


@helper
def _improve(dual: Dual, example: int, work: Workspace) -> None:
    block = open_block(dual, example, work)
    optimise_block(dual, block, dual.penalties[example])
    close_block(dual, block, work)


@kernel
def _value_without_norm(dual: Dual) -> float:
    value = 0.0
    for example in range(len(dual.penalties)):
        block = block_of(dual.sets, example)
        value += dot(block.duals, block.losses)
        if dual.squared and len(block.duals):
            value -= mass_of(block) ** 2 / (4 * dual.penalties[example])
    return value


class DualRun(Run):
    """The base of the solvers that keep working sets."""

    def __init__(self, problem: Problem, cache_mb: float, patience: int) -> None:
        super().__init__(problem)
        n_examples = problem.oracle.n_examples
        self.state = Dual(
            features=problem.oracle.features,
            sets=WorkingSets.empty(n_examples, cache_mb * 2**20, patience),
            weights=Weights.zeros(problem.n_weights),
            penalties=problem.penalties,
            squared=problem.squared,
            gaps=np.zeros(n_examples),
        )
        self.gap = np.inf  # the sum of the blocks' gaps as the oracle last saw them

    def select(self, examples: Int64s, large_gap: float = np.inf) -> Iterator[None]:
        self.training_loss, oracle = 0.0, self.problem.oracle
        for first, last in stretches(0, len(examples)):
            some = examples[first:last]
            self.training_loss += select(oracle, self.state, some, large_gap, self.work)
            yield
        self.gap = float(self.state.gaps.sum())
        self.state.sets.enforce_budget()

    def sweep(self, examples: Int64s) -> Iterator[None]:
        for first, last in stretches(0, len(examples)):
            sweep(self.state, examples[first:last], self.work)
            yield

    def weights(self) -> Weights:
        return self.state.weights

    def dual(self) -> float:
        return _value_without_norm(self.state) - self.state.weights.squared_norm() / 2

    def estimated_gap(self) -> float:
        return self.gap / (self.state.value + self.gap) if self.gap > 0 else 0.0
