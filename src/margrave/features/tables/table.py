"""What all kinds of table have in common."""

from margrave._core.weights import Vectors, Weights
from margrave._jit.arrays import Int64s
from margrave._jit.buffers import Floats
from margrave._jit.records import Record
from margrave.features.rows import Rows


class Table(Record):
    """Rows of attributes, and the place of their weights.

    A *plain* table has sparse rows and every weight. It is the hot case, so its kernels are called
    directly. Other kinds override these methods, which work on ``n_rows`` rows from ``first``,
    whose parts are numbered from ``at``.
    """

    is_plain: bool = False
    rows: Rows
    starts: Int64s  # of each example's rows; empty when all examples share row 0
    width: int
    offset: int  # of its weights
    intercept: int  # the attribute that every row has, after all the others; or -1
    ends_block: bool  # or the next table adds to the same parts

    def score(self, first: int, n_rows: int, weights: Weights, scores: Floats, at: int) -> None:
        """Write the parts' scores, and perhaps a vector past them."""
        raise NotImplementedError

    def spread(
        self, first: int, n_rows: int, step: float, weights: Weights, amounts: Floats, at: int
    ) -> None:
        """Add each part's feature vector, times ``step`` and its amount, to float64 weights."""
        raise NotImplementedError

    def extend_vector(self, row: int, column: int, vectors: Vectors) -> None:
        """Append the indices and values of one part's features."""
        raise NotImplementedError
