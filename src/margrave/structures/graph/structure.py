"""Any graph of variables with scores on labels and on the label pairs of edges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from margrave._core.blocks import LABELS, Block, Blocks
from margrave._core.contract import HEURISTIC, NoMarginalsError, Workspace
from margrave._jit import compiled, resize, resize_parts
from margrave._jit.arrays import Int32s, Int64s, offsets
from margrave._jit.simd import span
from margrave.structures.factors import (
    Factors,
    FactorStructure,
    column_of,
    factors_in,
    resize_factors,
)
from margrave.structures.graph.branching import find_best_labels
from margrave.structures.graph.forest_sums import sum_over_forest
from margrave.structures.graph.loopy_sums import sum_by_plan
from margrave.structures.graph.plan import MOST_CELLS, Plan, plan_sums

PAIRS = "pairs"


class Nodes(NamedTuple):
    """A group of variables. Each has a part for each label."""

    counts: Int64s  # in each example
    n_labels: int
    name: str = LABELS  # of its block; no two groups of a graph share one


class Edges(NamedTuple):
    """A group of edges. Each has a part for each label pair, unless all share one set of parts."""

    counts: Int64s  # in each example
    ends: Any  # edges × 2, numbered within the example: its first group of nodes, then the next
    width: int
    is_shared: bool
    name: str = PAIRS


class Graph(FactorStructure):
    """An example's parts are those of each group of nodes, then those of each group of edges."""

    n_node_groups: int
    counts: Int64s  # examples × groups
    widths: Int64s  # of each group
    is_shared: Int64s
    edge_starts: Int64s  # examples × edge groups: where in ``ends`` they begin
    ends: Int32s
    is_symmetric: bool
    most_sweeps: int = 2000  # of message passing, after which the best answer so far is given

    names = tuple[str, ...]()  # of the groups' blocks; for Python alone

    @classmethod
    def of(cls, nodes: Sequence[Nodes], edges: Sequence[Edges], symmetric: bool = False) -> "Graph":
        """Join checked groups: each edge must join two different variables of its example.

        A group's ``ends`` may also hold the edges of one example only, if all have the same.
        """
        firsts = offsets([len(group.ends) for group in edges])
        edge_starts = [
            first + offsets(group.counts)[:-1] * (group.counts.sum() == len(group.ends))
            for first, group in zip(firsts, edges, strict=False)
        ]
        groups: list[Nodes | Edges] = [*nodes, *edges]
        graph = cls(
            starts=offsets(np.sum([group.counts for group in nodes], axis=0)),
            n_node_groups=len(nodes),
            counts=np.transpose([group.counts for group in groups]).ravel(),
            widths=np.array([g.n_labels for g in nodes] + [g.width for g in edges]),
            is_shared=np.array([False] * len(nodes) + [group.is_shared for group in edges]),
            edge_starts=np.transpose(edge_starts).ravel(),
            ends=np.concatenate([np.zeros(0), *[np.ravel(group.ends) for group in edges]]),
            is_symmetric=symmetric,
        )
        graph.names = tuple(group.name for group in groups)
        if len(set(graph.names)) < len(graph.names):
            raise ValueError(f"each group needs a name of its own, but they are {graph.names}")
        return graph

    def blocks(self) -> Blocks:
        counts = self.counts.reshape(-1, len(self.widths)).T
        groups = zip(self.names, self.widths.tolist(), self.is_shared, counts, strict=True)
        return {
            name: Block((width,), None if is_shared else offsets(own))
            for name, width, is_shared, own in groups
        }

    @compiled
    def describe(self, example: int, factors: Factors) -> None:
        n_groups, factors.is_symmetric = len(self.widths), self.is_symmetric
        groups = resize(factors.groups, n_groups + 1)
        sizes = resize(factors.sizes, self.starts[example + 1] - self.starts[example])
        groups[0] = part = 0
        for group in range(n_groups):
            first, count = groups[group], self.counts[example * n_groups + group]
            groups[group + 1], width = first + count, self.widths[group]
            lefts, rights, parts = resize_factors(factors, first + count)
            for k in range(count):
                parts[first + k] = part if self.is_shared[group] else part + k * width
                if group < self.n_node_groups:
                    lefts[first + k], rights[first + k], sizes[first + k] = first + k, -1, width
                else:
                    place = example * (n_groups - self.n_node_groups) + group - self.n_node_groups
                    at = 2 * (self.edge_starts[place] + k)
                    lefts[first + k], rights[first + k] = self.ends[at], self.ends[at + 1]
            part += width if self.is_shared[group] else count * width

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        self.describe(example, factors_in(work))
        if not find_best_labels(work, self.most_sweeps):
            work.quality = HEURISTIC
        self.encode(example, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        factors = factors_in(work)
        self.describe(example, factors)
        ids, amounts = resize_parts(work.output, factors.parts.size)
        for factor in range(factors.parts.size):
            ids[factor] = factors.parts.data[factor] + column_of(factors, factor, work.labels.data)
            amounts[factor] = 1.0

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        self.describe(example, factors_in(work))
        log_sum = sum_over_forest(span(work.scores.data, 0, work.scores.size), work)
        return self.marginalise_with_loops(example, work) if np.isnan(log_sum) else log_sum

    @compiled
    def marginalise_with_loops(self, example: int, work: Workspace) -> float:
        """A method, so that it is compiled only for those who have loops."""
        return sum_by_plan(self.plan(example, factors_in(work)), work)

    def plan(self, example: int, factors: Factors) -> Plan:
        """Return the plan for summing a described example; equal graphs share one."""
        plans = vars(self).setdefault("_plans", {})  # which keeps them alive for the kernels
        shape = factors.sizes.used(), factors.lefts.used(), factors.rights.used()
        if (key := tuple([array.tobytes() for array in shape])) not in plans:
            plans.setdefault(key, plan_sums(*[array.tolist() for array in shape]))
        if plans[key] is None:
            raise NoMarginalsError(
                f"example {example}: its graph has too many loops for likelihood or probabilities, "
                f"which would need tables of over {MOST_CELLS:,} cells; use fewer edges"
            )
        return plans[key]  # type: ignore[no-any-return]
