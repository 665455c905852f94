"""The oracle that features, a structure and a loss make together."""

from margrave._core.arrays import Int32s, unsigned
from margrave._core.buffers import resize, resize_parts
from margrave._core.contract import Features, Loss, Oracle, Structure, Workspace
from margrave._core.jit import compiled, helper
from margrave._core.simd import span
from margrave._core.weights import Weights


class PartsOracle(Oracle):
    structure: Structure
    loss: Loss
    truth: Int32s  # the labels of all examples' variables

    @classmethod
    def of(
        cls, features: Features, structure: Structure, loss: Loss, truth: Int32s
    ) -> "PartsOracle":
        n_examples = len(structure.starts) - 1
        return cls(
            n_examples=n_examples, features=features, structure=structure, loss=loss, truth=truth
        )

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        first = self.structure.starts[example]
        truth = span(self.truth, first, self.structure.starts[example + 1] - first)
        labels = resize(work.labels, len(truth))
        for variable in range(len(truth)):
            labels[variable] = truth[variable]
        self.features.score(example, weights, work)
        self.loss.price(example, work)
        self.structure.encode(example, work)
        work.difference.ids.size = 0
        _tally(work, 1.0)

        scores, costs = work.scores.data, span(work.costs.data, 0, work.costs.size)
        if loss_scale != 0:
            for part in range(len(costs)):
                scores[part] += loss_scale * costs[part]
        self.structure.decode(example, work)
        _tally(work, -1.0)
        lead = _collect_difference(work)

        work.margin = lead + loss_scale * work.loss
        if lead > 0:  # the truth is illegal, and beats every legal output
            resize_parts(work.difference, 0)
            work.loss = work.margin = 0.0


@helper
def _tally(work: Workspace, sign: float) -> None:
    """Count the output's parts, and note them in ``work.difference`` as candidates."""
    tally = resize(work.tally, work.scores.size)
    ids, amounts = work.output.ids, work.output.amounts.data
    n_noted = work.difference.ids.size
    noted, _ = resize_parts(work.difference, n_noted + ids.size)
    for k, part in enumerate(span(ids.data, 0, ids.size)):
        tally[unsigned(part)] += sign * amounts[k]
        noted[n_noted + k] = part


@helper
def _collect_difference(work: Workspace) -> float:
    """Keep the parts whose counts did not cancel; set their loss and return their score."""
    tally, scores, costs = work.tally.data, work.scores.data, work.costs.data
    ids, amounts = work.difference.ids.data, work.difference.amounts.data
    n_costs, size, loss, score = work.costs.size, 0, 0.0, 0.0
    for part in span(ids, 0, work.difference.ids.size):
        amount = tally[unsigned(part)]
        if amount != 0:
            tally[part] = 0.0
            ids[size], amounts[size] = part, amount
            size += 1
            score += amount * scores[part]
            if part < n_costs:
                loss -= amount * costs[part]
    resize_parts(work.difference, size)
    work.loss = loss
    return score
