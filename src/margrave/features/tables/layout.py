"""Where each table's weights lie, and which kind of table serves which rows."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core.blocks import Block, Blocks
from margrave._core.weights import Weights
from margrave._jit import EMPTY
from margrave._jit.arrays import Float64s, Int64s
from margrave.features.rows import AnyRows, Rows
from margrave.features.tables.dense import DenseTable
from margrave.features.tables.paired import PairedTable
from margrave.features.tables.pairs import Pairs
from margrave.features.tables.scoring import TableFeatures
from margrave.features.tables.table import Table


class Shape(NamedTuple):
    """A table's weights: a row for each attribute, then one for the intercept if it has one."""

    n_attributes: int
    width: int
    intercept: bool
    pairs: Pairs | None = None  # the cells that have weights, if not all do
    block: str | None = None  # of the parts that it scores, if the table is not named after it
    is_scaled: bool = False  # its rows come in the units in which they are to be learned
    twin: str | None = None  # another table, whose attributes these are
    is_seldom: bool = False  # few variables have its parts, so it has no say in the default C

    @property
    def n_rows(self) -> int:
        return self.n_attributes + self.intercept

    @property
    def size(self) -> int:
        return self.n_rows * self.width if self.pairs is None else self.pairs.n_slots


class Cells(NamedTuple):
    rows: Int64s
    columns: Int64s
    slots: Int64s  # their places among all the weights


class Layout:
    """Where the weights of each table lie in the one weight vector."""

    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self.shapes = {name: _checked(shape) for name, shape in shapes.items()}
        *firsts, self.size = accumulate((shape.size for shape in self.shapes.values()), initial=0)
        self.offsets = dict(zip(shapes, firsts, strict=True))
        self._names: dict[str, list[str]] = {}  # of each block's tables
        for name, shape in shapes.items():
            self._names.setdefault(shape.block or name, []).append(name)
        self._constant = {name: self._table(name, Rows.blank(1), EMPTY) for name in shapes}

    def coefficients(self, weights: Weights, table: str) -> NDArray[Any]:
        """Return a table's weights, attributes × columns: a view, unless it has pairs."""
        return self.matrix(weights, table)[: self.shapes[table].n_attributes]

    def intercept(self, weights: Weights, table: str) -> Float64s:
        """Return a copy of a table's intercept; zeros if it has none."""
        shape = self.shapes[table]
        if not shape.intercept:
            return np.zeros(shape.width)
        if shape.pairs is None:
            return np.array(self.matrix(weights, table)[-1], np.float64)
        return self.at(weights, table, shape.n_attributes, np.arange(shape.width))

    def slots(self, table: str, rows: Any, columns: Any) -> Int64s:
        """Return the places of some cells among all the weights; -1 for those that have none."""
        shape, offset = self.shapes[table], self.offsets[table]
        if shape.pairs is None:
            return np.asarray(offset + rows * np.int64(shape.width) + columns)
        own = shape.pairs.slots(rows, columns)
        return np.where(own < 0, -1, offset + own)

    def at(self, weights: Weights, table: str, rows: Any, columns: Any) -> Float64s:
        """Return the weights of some cells."""
        found = np.zeros((slots := self.slots(table, rows, columns)).shape)
        found[slots >= 0] = weights.values[slots[slots >= 0]]
        return found

    def nonzero(self, weights: Weights, table: str, intercept: bool = False) -> Cells:
        """Return the cells of a table's attributes, and perhaps its intercept, that are not 0."""
        shape, own = self.shapes[table], self._own(weights, table)
        n_rows = shape.n_rows if intercept else shape.n_attributes
        if shape.pairs is None:
            slots = np.flatnonzero(own[: n_rows * shape.width])
            return Cells(*np.divmod(slots, shape.width), self.offsets[table] + slots)
        rows, columns, slots = shape.pairs.locate()
        kept = np.flatnonzero((own[slots] != 0) & (rows < n_rows))
        return Cells(rows[kept], columns[kept], self.offsets[table] + slots[kept])

    def strongest(
        self, weights: Weights, table: str, n: int, is_wanted: Any = None
    ) -> tuple[Any, Any, list[float]]:
        """Return the attributes, columns and values of up to n weights of largest magnitude."""
        rows, columns, slots = self.nonzero(weights, table)
        values = weights.values[slots] * (is_wanted is None or is_wanted[columns])
        _, places, found = strongest(values[None], n)
        return rows[places], columns[places], found

    def rescale(self, weights: Weights, table: str, shift: Float64s, scale: Float64s) -> None:
        """Change weights for (value − shift) / scale into those for the values themselves."""
        shape, values = self.shapes[table], weights.values
        n_rows = min(shape.n_attributes, len(scale))
        if shape.pairs is None:
            own = self.matrix(weights, table)[:n_rows]
            own /= scale[:n_rows, None]
            moved = shift[:n_rows] @ own
        else:
            cells = self.nonzero(weights, table)
            rows, columns, slots = (own[cells.rows < n_rows] for own in cells)
            values[slots] /= scale[rows]
            moved = np.bincount(columns, shift[rows] * values[slots], shape.width)
        if shape.intercept:
            self.add_to_intercept(weights, table, -moved)

    def add_to_intercept(self, weights: Weights, table: str, amounts: Float64s) -> None:
        """Add to each column of an intercept that has a weight."""
        slots = self.slots(table, self.shapes[table].n_attributes, np.arange(len(amounts)))
        weights.values[slots[slots >= 0]] += amounts[slots >= 0]

    def carry(self, weights: Weights, old: "Layout", columns: Mapping[str, Any]) -> Weights:
        """Copy weights from an older layout to one without pairs, given where columns now lie."""
        carried = Weights.zeros(self.size, weights.dtype)
        for table, shape in old.shapes.items():
            new = self.shapes[table]
            if shape.n_attributes > new.n_attributes:
                raise ValueError("a model cannot go on learning with fewer features than it has")
            before, now = old.matrix(weights, table), self.matrix(carried, table)
            places = columns.get(table, slice(None))
            now[: shape.n_attributes, places] = before[: shape.n_attributes]
            if shape.intercept:
                now[-1, places] = before[-1]
        return carried

    def features(self, blocks: Blocks, rows: Mapping[str, AnyRows]) -> TableFeatures:
        """Score these blocks from each table's rows of attributes; one without has only a bias.

        A table that is wider than its block scores several of the block's rows from one of its own,
        and a narrower one has several rows for each of the block's.
        """
        tables = tuple(
            self._table_on(block, name, rows.get(name, rows.get(self.shapes[name].twin or name)))
            for block_name, block in blocks.items()
            for name in self._names[block_name]
        )
        largest = max((own.largest_value() for own in rows.values()), default=1.0)
        return TableFeatures(n_weights=self.size, largest_value=largest, tables=tables)

    def with_attributes(self, tables: Sequence[Table]) -> dict[str, Table]:
        """Name those tables of some `features` that have attributes."""
        placed = {table.offset: table for table in tables if len(table.starts)}
        names = (name for name, shape in self.shapes.items() if shape.n_attributes)
        return {name: placed[self.offsets[name]] for name in names if self.offsets[name] in placed}

    def _own(self, weights: Weights, table: str) -> NDArray[Any]:
        return weights.values[self.offsets[table] :][: self.shapes[table].size]

    def matrix(self, weights: Weights, table: str) -> NDArray[Any]:
        """Like `coefficients`, with any intercept as the last row."""
        shape, own = self.shapes[table], self._own(weights, table)
        if shape.pairs is None:
            return own.reshape(-1, shape.width)
        rows, columns, slots = shape.pairs.locate()
        matrix = np.zeros((shape.n_rows, shape.width), own.dtype)
        matrix[rows, columns] = own[slots]
        return matrix

    def _table_on(self, block: Block, name: str, rows: AnyRows | None) -> Table:
        starts, width = block.starts, self.shapes[name].width
        if starts is None:
            return self._constant[name]
        starts = starts if width == block.width else starts * block.width // width
        return self._table(name, Rows.blank(starts[-1]) if rows is None else rows, starts)

    def _table(self, name: str, rows: AnyRows, starts: Int64s) -> Table:
        shape = self.shapes[name]
        common: dict[str, Any] = {
            "starts": starts,
            "width": shape.width,
            "offset": self.offsets[name],
            "intercept": shape.n_attributes if shape.intercept else -1,
            "ends_block": name == self._names[shape.block or name][-1],
        }
        if shape.pairs is not None:
            common |= {"pairs": shape.pairs, "has_intercept": shape.pairs.last_row}
            table = PairedTable(rows=rows.compressed(), **common)
            table.take(table.rows)
            return table
        if isinstance(rows, Rows):
            return Table(is_plain=True, rows=rows, **common)
        if rows.values.shape[1] != shape.n_attributes:
            raise ValueError(
                f"table {name!r} has {shape.n_attributes} attributes, not {rows.values.shape[1]}"
            )
        blank, values = Rows.blank(len(rows)), rows.values.ravel()
        return DenseTable(rows=blank, values=values, n_attributes=shape.n_attributes, **common)


def _checked(shape: Shape) -> Shape:
    """Refuse pairs that belong to another table, and drop those that leave nothing out."""
    if shape.pairs is None:
        return shape
    if (shape.pairs.n_rows, shape.pairs.width) != (shape.n_rows, shape.width):
        raise ValueError(f"the pairs do not fit a {shape.n_rows} × {shape.width} table")
    is_complete = shape.pairs.n_pairs == shape.n_rows * shape.width
    return shape._replace(pairs=None) if is_complete else shape


def strongest(matrix: NDArray[Any], n: int) -> tuple[Any, Any, list[float]]:
    """Return the rows, columns and values of up to n cells of largest magnitude."""
    values = matrix.ravel()
    places = np.flatnonzero(values)
    if 0 < n < len(places):
        places = places[np.argpartition(-np.abs(values[places]), n)]
    rows, columns = np.divmod(places[:n], matrix.shape[1])
    return rows, columns, values[places[:n]].tolist()
