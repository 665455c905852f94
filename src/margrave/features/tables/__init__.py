"""Features in which a part pairs a row of attributes with a column of weights.

A token's row meets the column of a label, an edge's row that of a label pair. Weights are stored
attribute by attribute, so that scoring a row sums a few contiguous runs of them.
"""

from margrave.features.tables.layout import Cells, Layout, Shape, strongest
from margrave.features.tables.pairs import Pairs

__all__ = ["Cells", "Layout", "Pairs", "Shape", "strongest"]
