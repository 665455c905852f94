"""Run a plan of variable elimination: sums over missing variables, then maxima over targets."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core.blocks import LABELS, Block, Blocks
from margrave._core.contract import HEURISTIC, Features, Structure, Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scores import first_best
from margrave._core.scratch import copy, scratch_for
from margrave._core.weights import Weights
from margrave._jit import (
    Floats,
    Ints,
    Record,
    compiled,
    fresh,
    helper,
    inline,
    kernel,
    resize,
    resize_parts,
)
from margrave._jit.arrays import Float64s, Int64s, offsets
from margrave._jit.simd import span
from margrave.structures.network.dag import Dag
from margrave.structures.network.plan import EliminationPlan, TableLimit, plan_for

CELLS = "cells"  # the block after the labels: one row, with the slices of the probability tables


class _Tables(Record):
    states: Ints = fresh(Ints)  # of the hidden variables
    messages: Floats = fresh(Floats)  # the tables that the steps add
    shares: Floats = fresh(Floats)  # the probability of each cell of all tables
    totals: Floats = fresh(Floats)  # of the latest step's inputs, for each state of its variable


_tables = scratch_for(__name__, _Tables)


class Network(Structure):
    """An example's variables are its targets. Only without summed variables has an output parts."""

    plans: tuple[EliminationPlan, ...]
    patterns: Int64s  # each example's plan

    @classmethod
    def of(cls, dag: Dag, roles: NDArray[np.uint8], limit: TableLimit) -> Self:
        """Take the role of each variable in each row."""
        numbers: dict[bytes, int] = {}
        keys = np.ascontiguousarray(roles).view(f"V{roles.shape[1]}").ravel().tolist()
        patterns = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
        plans = tuple(plan_for(dag, key, limit) for key in numbers)
        counts = np.array([plan.n_targets for plan in plans], np.int64)
        return cls(starts=offsets(counts[patterns]), plans=plans, patterns=patterns)

    def blocks(self) -> Blocks:
        sizes = [plan.sizes[: plan.n_targets].tolist() for plan in self.plans]
        n_cells = [plan.starts[plan.n_given] - plan.starts[plan.n_targets] for plan in self.plans]
        cells = Block.ragged(np.arange(len(self.patterns) + 1), np.array(n_cells)[self.patterns])
        if len(widths := {size for own in sizes for size in own}) == 1:
            return {LABELS: Block(tuple(widths), self.starts), CELLS: cells}
        each = [size for pattern in self.patterns.tolist() for size in sizes[pattern]]
        return {LABELS: Block.ragged(self.starts, each), CELLS: cells}

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        plan = self.plans[self.patterns[example]]
        _eliminate(plan, False, work)
        states, last = _tables(work).states.data, len(plan.eliminated)
        while last > 0 and plan.eliminated[last - 1] < plan.n_targets:
            variable, first = plan.eliminated[last - 1], last - 1
            while first > 0 and plan.eliminated[first - 1] == variable:  # its mini-buckets
                first -= 1
            states[variable] = _add_inputs(plan, first, last, work.scores, _tables(work))
            last = first
        if not plan.is_exact:
            work.quality = HEURISTIC
        _keep_states(plan, work)
        self.encode(example, work)

    @compiled
    def decode_rescaled(self, example: int, threshold: float, work: Workspace) -> None:
        """Try every output, as a product does not split into tables."""
        plan, highest = self.plans[self.patterns[example]], -np.inf
        states = resize(_tables(work).states, plan.n_targets)
        states[: plan.n_targets] = 0
        _keep_states(plan, work)
        pulse = pulse_of(work)
        while True:
            spend(pulse, 5 * plan.n_given)
            cost, score = 0.0, 0.0
            for table in range(plan.n_given):
                part = _cell(plan, table, states)
                score += work.scores.data[part]
                cost += work.costs.data[part] if part < work.costs.size else 0.0
            if cost * (score - threshold) > highest:
                highest = cost * (score - threshold)
                _keep_states(plan, work)
            if not _advance(plan, 0, plan.n_targets, states):
                break
        self.encode(example, work)

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        """Sum the targets out too, then share each step's cells among those that they sum."""
        plan, own = self.plans[self.patterns[example]], _tables(work)
        _eliminate(plan, True, work)
        n_cells, log_sum = plan.starts[len(plan.starts) - 1], 0.0
        shares = resize(own.shares, n_cells)
        shares[:n_cells] = 0.0
        for step in range(len(plan.eliminated) - 1, -1, -1):
            table, variable = plan.n_given + step, plan.eliminated[step]
            scale = _scale(plan, variable, True, work)
            if plan.scopes[table] == plan.scopes[table + 1]:  # no step takes it in
                shares[plan.starts[table]] = 1.0
                log_sum += own.messages.data[plan.starts[table]]
            for cell in range(plan.starts[table], plan.starts[table + 1]):
                _add_inputs(plan, step, step + 1, work.scores, own)
                for state in range(plan.sizes[variable]):
                    lead = (own.totals.data[state] - own.messages.data[cell]) / scale
                    own.totals.data[state] = shares[cell] * math.exp(lead)
                for k in range(plan.steps[step], plan.steps[step + 1]):
                    first = _cell(plan, plan.inputs[k], own.states.data)
                    for state in range(plan.sizes[variable]):
                        shares[first + state * plan.input_strides[k]] += own.totals.data[state]
                _advance(plan, table, table + 1, own.states.data)
        copy(shares, resize(work.marginals, work.scores.size), work.scores.size)
        return log_sum

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        plan = self.plans[self.patterns[example]]
        size = plan.n_given if plan.n_targets == len(plan.sizes) else 0
        ids, amounts = resize_parts(work.output, size)
        for table in range(size):
            ids[table], amounts[table] = _cell(plan, table, work.labels.data), 1.0


@kernel
def score_labels(
    features: Features,
    network: Network,
    weights: Weights,
    first: int,
    last: int,
    work: Workspace,
    scores: Float64s,
) -> None:
    """Write the log-probabilities, up to a constant, of the labels of each example's one target."""
    for example in range(first, last):
        plan = network.plans[network.patterns[example]]
        features.score(example, weights, work)
        _eliminate(plan, False, work)  # whose last step is the target's, and leaves its totals
        copy(_tables(work).totals.data, scores[example * plan.sizes[0] :], plan.sizes[0])


@inline
def _cell(plan: EliminationPlan, table: int, states: NDArray[Any]) -> int:
    cell = plan.starts[table]
    for k in range(plan.scopes[table], plan.scopes[table + 1]):
        cell += plan.strides[k] * states[plan.members[k]]
    return cell  # type: ignore[no-any-return]


@inline
def _advance(plan: EliminationPlan, first: int, last: int, states: Int64s) -> bool:
    """Step the variables of these tables to their next joint state; after the last, to zeros."""
    for k in range(plan.scopes[last] - 1, plan.scopes[first] - 1, -1):
        variable = plan.members[k]
        states[variable] += 1
        if states[variable] < plan.sizes[variable]:
            return True
        states[variable] = 0
    return False


@helper
def _keep_states(plan: EliminationPlan, work: Workspace) -> None:
    copy(_tables(work).states.data, resize(work.labels, plan.n_targets), plan.n_targets)


@helper
def _add_inputs(plan: EliminationPlan, first: int, last: int, scores: Floats, own: _Tables) -> int:
    """Total these steps' inputs for each state of their variable, and return the best state."""
    size = plan.sizes[plan.eliminated[first]]
    totals = span(resize(own.totals, size), 0, size)
    totals[:] = 0.0
    for k in range(plan.steps[first], plan.steps[last]):
        table, stride = plan.inputs[k], plan.input_strides[k]
        cell = _cell(plan, table, own.states.data)
        values = scores.data if table < plan.n_given else own.messages.data
        for state in range(size):
            totals[state] += values[cell + state * stride]
    return first_best(totals)


@inline
def _scale(plan: EliminationPlan, variable: int, sums_all: bool, work: Workspace) -> float:
    """A temperature applies to the targets' scores, so a missing variable is summed without it."""
    return work.bonus_scale if sums_all and variable >= plan.n_targets else 1.0


@helper
def _eliminate(plan: EliminationPlan, sums_all: bool, work: Workspace) -> None:
    """Fill every step's table, and leave all states at 0."""
    own, pulse = _tables(work), pulse_of(work)
    messages = resize(own.messages, plan.starts[len(plan.starts) - 1])
    states = resize(own.states, len(plan.sizes))
    states[: len(plan.sizes)] = 0
    for step in range(len(plan.eliminated)):
        table, variable = plan.n_given + step, plan.eliminated[step]
        scale = _scale(plan, variable, sums_all, work)
        n_terms = (plan.steps[step + 1] - plan.steps[step]) * plan.sizes[variable]
        spend(pulse, 5 * n_terms * (plan.starts[table + 1] - plan.starts[table]))
        for cell in range(plan.starts[table], plan.starts[table + 1]):
            best = _add_inputs(plan, step, step + 1, work.scores, own)
            value = own.totals.data[best]
            if sums_all or variable >= plan.n_targets:
                total = 0.0
                for state in range(plan.sizes[variable]):
                    total += math.exp((own.totals.data[state] - value) / scale)
                value += scale * math.log(total)
            messages[cell] = value
            _advance(plan, table, table + 1, states)
