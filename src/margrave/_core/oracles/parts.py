"""The oracle that features, a structure and a loss make together."""

import math

from margrave._core.contract import (
    Features,
    Loss,
    Oracle,
    Structure,
    Workspace,
    answer_with_truth,
    is_above,
    report_fault,
)
from margrave._core.scores import score_of_output, score_scaled
from margrave._core.scratch import Scratch, scratch_for
from margrave._core.sparse_sum import slot_of, table_size
from margrave._core.weights import Weights
from margrave._jit import Floats, Ints, Parts, compiled, helper, inline, resize, resize_parts
from margrave._jit.arrays import Int32s, unsigned
from margrave._jit.buffers import copy_parts
from margrave._jit.simd import add_scaled, prefetch, span

_scratch, _decoded = scratch_for(__name__, Scratch), scratch_for(__name__, Parts)


class PartsOracle(Oracle):
    structure: Structure
    loss: Loss
    truth: Int32s  # the labels of all examples' variables

    @classmethod
    def of(
        cls, features: Features, structure: Structure, loss: Loss, truth: Int32s
    ) -> "PartsOracle":
        n_examples, loss = len(structure.starts) - 1, loss.on(structure)
        return cls(
            n_examples=n_examples, features=features, structure=structure, loss=loss, truth=truth
        )

    def known_truth(self) -> Int32s:
        """Return the truth, with -1 for any label that was not given."""
        return self.truth

    def needs_gil(self) -> bool:
        return self.features.needs_gil() or self.structure.needs_gil()

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        if work.upcoming >= 0:
            prefetch(self.structure.starts, work.far_ahead)
            prefetch(self.truth, self.structure.starts[work.upcoming])
        self.features.score(example, weights, work)
        find_in_scores(self, example, loss_scale, work)

    @compiled
    def rescore(self, parts: Ints, weights: Weights, scores: Floats, work: Workspace) -> None:
        _copy_scores(parts, work.costs.size, scores, work)

    @compiled
    def add_gradient(
        self,
        example: int,
        weights: Weights,
        scale: float,
        step: float,
        target: Weights,
        work: Workspace,
    ) -> float:
        score_scaled(self.features, example, weights, scale, work)
        work.bonus_scale = 1.0
        loss, share = log_loss(self, example, work)
        self.features.spread(example, step * share, target, work)
        return loss


class SlackRescaledOracle(PartsOracle):
    """Its slack is the largest Δ (1 − w·δφ), so its differences are Δ δφ."""

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        self.features.score(example, weights, work)
        load_truth(self, example, work)
        self.loss.price(example, work)
        if loss_scale == 0:
            self.structure.decode(example, work)
        else:
            self.structure.encode(example, work)
            self.structure.decode_rescaled(example, score_of_output(work) - loss_scale, work)
        lead = compare_with_truth(self, example, True, work)
        for k in range(work.difference.ids.size):
            work.difference.amounts.data[k] *= work.loss
        work.margin = work.loss * lead
        if lead > loss_scale or work.loss == 0:
            answer_with_truth(work)

    @compiled
    def rescore(self, parts: Ints, weights: Weights, scores: Floats, work: Workspace) -> None:
        _copy_scores(parts, 0, scores, work)


ORACLES = {"margin": PartsOracle, "slack": SlackRescaledOracle}  # by what the loss rescales


@inline
def find_in_scores(oracle: PartsOracle, example: int, loss_scale: float, work: Workspace) -> None:
    """Do the rest of `Oracle.find`, once the parts are scored."""
    work.bonus_scale = loss_scale if loss_scale != 0 else 1.0
    if loss_scale != 0:
        load_truth(oracle, example, work)
        oracle.loss.price(example, work)
        add_scaled(work.scores.data, loss_scale, span(work.costs.data, 0, work.costs.size))
    oracle.structure.decode(example, work)
    lead = compare_with_truth(oracle, example, loss_scale != 0, work)
    work.margin = lead + loss_scale * work.loss
    if lead > 0:  # the truth may be illegal, and beat every legal output
        if oracle.is_audited and is_above(work.margin, loss_scale * work.loss):
            report_fault(example, work)
        answer_with_truth(work)


@inline
def _copy_scores(parts: Ints, n_augmented: int, scores: Floats, work: Workspace) -> None:
    """Take parts' scores from those that `find` left, less the costs that it added to the first."""
    own, found, costs = resize(scores, parts.size), work.scores.data, work.costs.data
    for k in range(parts.size):
        part = min(parts.data[k], work.scores.size - 1)  # a damaged checkpoint may list any
        own[k] = found[unsigned(part)] - (costs[unsigned(part)] if part < n_augmented else 0.0)


@helper
def log_loss(oracle: PartsOracle, example: int, work: Workspace) -> tuple[float, float]:
    """Return −log p(truth), and what to multiply ``work.marginals`` by to get its derivatives."""
    log_sum = oracle.structure.marginalise(example, work)
    load_truth(oracle, example, work)
    oracle.structure.encode(example, work)
    marginals, ids, amounts = work.marginals.data, work.output.ids.data, work.output.amounts.data
    for k in range(work.output.ids.size):
        marginals[unsigned(ids[k])] -= amounts[k]
    odds = log_sum - score_of_output(work) - work.bonus
    if oracle.structure.allows(example, work):
        return odds, 1.0
    # An illegal truth joins the sum, so that its probability stays below 1.
    return max(odds, 0.0) + math.log1p(math.exp(-abs(odds))), 1 / (1 + math.exp(-odds))


@inline
def load_truth(oracle: PartsOracle, example: int, work: Workspace) -> bool:
    """Put the truth in ``work.labels``, and say whether it was there already."""
    first = oracle.structure.starts[example]
    truth = span(oracle.truth, first, oracle.structure.starts[example + 1] - first)
    labels, is_same = resize(work.labels, len(truth)), True
    for variable in range(len(truth)):
        is_same &= labels[variable] == truth[variable]
        labels[variable] = truth[variable]
    return is_same


@helper
def compare_with_truth(
    oracle: PartsOracle, example: int, is_priced: bool, work: Workspace
) -> float:
    """Set the difference and the loss of the decoded output; return the truth's lead in score."""
    answer_with_truth(work)
    if load_truth(oracle, example, work):
        return 0.0
    if not is_priced:
        oracle.loss.price(example, work)
    copy_parts(work.output, 0, work.output.ids.size, _decoded(work), 0)
    bonus = work.bonus
    oracle.structure.encode(example, work)
    _subtract(work.output, _decoded(work), work.difference)
    _merge_repeats(work.difference, _scratch(work).ints)
    lead, bonus = _price_difference(work), bonus - work.bonus
    work.loss += bonus  # to a solver, a fixed advantage over the truth is one more loss
    return lead - work.bonus_scale * bonus


@inline
def _subtract(left: Parts, right: Parts, difference: Parts) -> None:
    """Outputs mostly list the same parts in the same places, and those cancel at once."""
    n_left, n_right, size = left.ids.size, right.ids.size, 0
    ids, amounts = resize_parts(difference, n_left + n_right)
    for k in range(max(n_left, n_right)):
        has_left, has_right = k < n_left, k < n_right
        is_alike = has_left and has_right and left.ids.data[k] == right.ids.data[k]
        if is_alike and left.amounts.data[k] == right.amounts.data[k]:
            continue
        if has_right:
            ids[size], amounts[size], size = right.ids.data[k], -right.amounts.data[k], size + 1
        if has_left:
            ids[size], amounts[size], size = left.ids.data[k], left.amounts.data[k], size + 1
    difference.ids.size = size


@inline
def _merge_repeats(parts: Parts, scratch: Ints) -> None:
    """Give each part's first place all its amounts, and its other places 0."""
    n_slots, ids, amounts = table_size(parts.ids.size), parts.ids.data, parts.amounts.data
    table = resize(scratch, 2 * n_slots)
    keys, places = span(table, 0, n_slots), span(table, n_slots, n_slots)
    keys[:] = -1
    for k in range(parts.ids.size):
        slot = unsigned(slot_of(keys, ids[k]))
        if keys[slot] < 0:
            keys[slot], places[slot] = ids[k], k
        else:
            amounts[places[slot]] += amounts[k]
            amounts[k] = 0.0


@inline
def _price_difference(work: Workspace) -> float:
    """Keep the parts whose amounts did not cancel; set their loss and return their score."""
    scores, costs = work.scores.data, work.costs.data
    ids, amounts = work.difference.ids.data, work.difference.amounts.data
    n_costs, size, loss, score = work.costs.size, 0, 0.0, 0.0
    for k in range(work.difference.ids.size):
        part, amount = ids[k], amounts[k]
        if amount != 0:
            ids[size], amounts[size] = part, amount
            size += 1
            score += amount * scores[part]
            if part < n_costs:
                loss -= amount * costs[part]
    resize_parts(work.difference, size)
    work.loss = loss
    return score
