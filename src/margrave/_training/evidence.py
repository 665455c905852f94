"""What a table of numbers shows beyond its moments: stray values, and a unit that columns share."""

from typing import Any

import numpy as np
import scipy.sparse

from margrave._jit.arrays import Float64s

_SAMPLED_NUMBERS, _FEWEST_ROWS = 200_000, 200
_FEWEST_VALUES = 20  # of a column, to call any of them stray
_FAR = 10  # times the range of the middle four fifths
_LEADING, _FEWEST_COMPONENTS, _ROUNDING = 8, 3, 1e-3


def sample_of(matrix: Any, weights: Float64s) -> Any:
    """Return evenly spaced rows of a dense or CSR matrix, as a CSR matrix without zeros."""
    used = np.flatnonzero(weights)
    stride = min(matrix.size // _SAMPLED_NUMBERS, len(used) // _FEWEST_ROWS) or 1
    sample = scipy.sparse.csr_array(matrix[used[::stride]], dtype=np.float64)
    sample.eliminate_zeros()
    return sample


def fences(sample: Any) -> Float64s:
    """Return each column's least and greatest usual value, and its median, as columns × 3.

    One stray value, such as -999 for a failed reading, would squeeze all the others together.
    """
    counts = np.bincount(sample.indices, minlength=sample.shape[1])
    found = np.tile([-np.inf, np.inf, 0.0], (len(counts), 1))
    columns = np.flatnonzero(counts >= _FEWEST_VALUES)
    ranked = sample.data[np.lexsort((sample.data, sample.indices))]
    firsts, lasts = (counts.cumsum() - counts)[columns], counts[columns] - 1
    tenth = -(-lasts // 10)
    low, median, high = (ranked[firsts + at] for at in (tenth, lasts // 2, lasts - tenth))
    reach = np.where(high > low, _FAR * (high - low), np.inf)
    found[columns] = np.transpose([low - reach, high + reach, median])
    return found


def share_a_unit(matrix: Any, sample: Any) -> bool:
    """Recognise rows of length 1, as of TF-IDF and embeddings, and principal components.

    There a column's size is information, and scaling each alone would blow up the least useful.
    """
    lengths = sample.power(2).sum(axis=1)
    has_flags = np.count_nonzero(np.abs(sample.data) == 1) > 0.9 * np.count_nonzero(lengths)
    # A flag beside tiny numbers has a length of 1 too.
    if not has_flags and (np.abs(lengths[lengths > 0] - 1) < _ROUNDING).all():
        return True
    n_rows, n_columns = matrix.shape
    if not (_FEWEST_COMPONENTS <= n_columns < n_rows and sample.nnz > 0.9 * np.prod(sample.shape)):
        return False
    leading = scipy.sparse.csr_array(matrix[:, :_LEADING], dtype=np.float64).toarray()
    sizes = np.linalg.norm(leading, axis=0)
    if not (sizes[-1] > 0 and (np.diff(sizes) < 0).all()):
        return False
    cosines = (leading / sizes).T @ (leading / sizes)
    return bool(np.abs(cosines - np.eye(len(sizes))).max() < _ROUNDING)
