"""A directed acyclic graph of discrete variables, and where its tables lie in one vector."""

import graphlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._jit.arrays import Float64s, Int64s, offsets

_MOST_CELLS = 2**25


@dataclass(frozen=True)
class Dag:
    """A variable's table has an axis for each member of its family: its parents, then itself."""

    sizes: tuple[int, ...]
    families: tuple[tuple[int, ...], ...]

    @classmethod
    def of(cls, names: Sequence[Any], sizes: Sequence[int], edges: Any) -> Self:
        """Check (parent, child) pairs of names."""
        parents: dict[Any, list[Any]] = {name: [] for name in names}
        for edge in edges:
            if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
                raise ValueError(f"an edge must be a (parent, child) pair, not {edge!r:.60}")
            parent, child = (names[place_of(name, names, "the graph")] for name in edge)
            if parent not in parents[child]:
                parents[child].append(parent)
        try:
            graphlib.TopologicalSorter(parents).prepare()
        except graphlib.CycleError as error:
            cycle = " -> ".join(map(repr, error.args[1]))
            raise ValueError(f"the graph has a cycle: {cycle}") from None
        dag = cls(tuple(sizes), tuple(tuple(map(names.index, [*parents[n], n])) for n in names))
        cells = list(map(math.prod, dag.shapes))
        if sum(cells) > _MOST_CELLS:
            raise ValueError(
                f"the table of {names[cells.index(max(cells))]!r} would have {max(cells):,} cells, "
                f"and all together may have {_MOST_CELLS:,}; give it fewer parents or states"
            )
        return dag

    @cached_property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(self.sizes[member] for member in family) for family in self.families]

    @cached_property
    def starts(self) -> Int64s:
        return offsets(list(map(math.prod, self.shapes)))

    @cached_property
    def order(self) -> list[int]:
        """The variables, parents first."""
        parents = {family[-1]: family[:-1] for family in self.families}
        return list(graphlib.TopologicalSorter(parents).static_order())

    def rows(self) -> Int64s:
        """Return, for each cell, the number of the distribution that it belongs to."""
        sizes = np.array(self.sizes, np.int64)
        lengths = sizes.repeat(np.diff(self.starts).astype(np.int64) // sizes)
        return np.arange(len(lengths)).repeat(lengths)

    def tables(self, cells: Float64s) -> list[NDArray[np.float64]]:
        pieces = np.split(cells, self.starts[1:-1])
        return [piece.reshape(shape) for piece, shape in zip(pieces, self.shapes, strict=True)]

    def cells(self, codes: NDArray[Any]) -> Int64s:
        """Return the cell that each row takes in each table, or -1 if a code that it needs is."""
        cells = np.empty(codes.shape, np.int64)
        for variable, family in enumerate(self.families):
            members = codes[:, family]
            places = members @ strides(self.shapes[variable]) + self.starts[variable]
            cells[:, variable] = np.where((members < 0).any(axis=1), -1, places)
        return cells

    def uses(self, codes: NDArray[Any], importance: Float64s) -> Float64s:
        """Return the total weight of the rows that take each cell."""
        cells = self.cells(codes)
        shares = np.broadcast_to(importance[:, None], cells.shape)[cells >= 0]
        return np.bincount(cells[cells >= 0], shares, self.starts[-1]).astype(np.float64)

    def repaired(self, cells: Float64s) -> list[NDArray[np.float64]]:
        """Move rows' missing mass towards the roots, keeping the joint distribution's proportions.

        A table whose parents are not all in the family of one of them may keep short rows.
        """
        tables = self.tables(cells.copy())
        for variable in reversed(self.order):
            table, parents = tables[variable], self.families[variable][:-1]
            sums = table.sum(axis=-1)
            host = next((p for p in parents if set(parents) <= set(self.families[p])), None)
            if host is None:
                table /= sums.max()
                continue
            table /= sums[..., None]
            axes = list(range(len(self.families[host])))
            shared = list(map(self.families[host].index, parents))
            operands: Any = tables[host], axes, sums / sums.max(), shared, axes
            tables[host] = np.einsum(*operands)
        return tables

    def sample(self, tables: Sequence[Any], n_rows: int, rng: "np.random.Generator") -> Int64s:
        codes = np.empty((n_rows, len(self.sizes)), np.int64)
        for variable in self.order:
            rows = tables[variable][tuple(codes[:, self.families[variable][:-1]].T)]
            codes[:, variable] = (rows.cumsum(-1)[..., :-1] <= rng.random((n_rows, 1))).sum(axis=1)
        return codes


def strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def place_of(name: Any, names: Sequence[Any], where: str) -> int:
    """Return a variable's number."""
    if name not in names:
        known = ", ".join(map(repr, names[:20])) + ", …" * (len(names) > 20)
        raise ValueError(f"{where} names {name!r:.40}, which is not among the variables: {known}")
    return names.index(name)
