"""Photographs of scenes, a multilabel set. Credits and terms are in docs/datasets.md."""

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave.datasets.fetch import fetch_arrays


def load_scene(split: str) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Load the Scene set of Boutell, Luo, Shen and Brown.

    Parameters
    ----------
    split : {"train", "test"}

    Returns
    -------
    X : ndarray of shape (n_rows, 294)
    y : ndarray of 0 and 1, of shape (n_rows, 6)
    """
    checks.one_of("split", split, ("train", "test"))
    data = fetch_arrays("multilabel/scene.npz")
    return data[f"X_{split}"].astype(np.float64), data[f"y_{split}"].astype(np.int64)
