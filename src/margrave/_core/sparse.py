"""SciPy's sparse matrices. It is slow to import, so prediction on dense input does without it."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np


def is_sparse(value: Any) -> bool:
    # Whoever has such a matrix has imported its module.
    test = getattr(sys.modules.get("scipy.sparse"), "issparse", None)
    return test is not None and test(value)


def csr(*arguments: Any, **options: Any) -> Any:
    """Make a `scipy.sparse.csr_array`."""
    import scipy.sparse

    return scipy.sparse.csr_array(*arguments, **options)


def stored(matrix: Any) -> Any:
    """Return the numbers that a dense or CSR matrix holds, as a view."""
    return matrix.data if is_sparse(matrix) else matrix


def stack(matrices: Sequence[Any], width: int) -> Any:
    """Copy the matrices' rows into one, which is CSR if any of them is sparse."""
    if not any(map(is_sparse, matrices)):
        return np.concatenate(matrices) if matrices else np.empty((0, width))
    import scipy.sparse

    return scipy.sparse.vstack([m if is_sparse(m) else csr(m) for m in matrices], "csr")
