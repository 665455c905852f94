"""Sets with one example a row, and networks. Credits and terms are in docs/datasets.md."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave.datasets.fetch import fetch, fetch_arrays
from margrave.datasets.sources import NETWORKS
from margrave.formats import read_csv, read_libsvm

_DNA = {"train": "multiclass/dna.scale", "test": "multiclass/dna.scale.t"}


def load_dna(split: str) -> tuple[Any, list[Any]]:
    """Load the Statlog DNA set (Towell, Noordewier and Shavlik).

    Parameters
    ----------
    split : {"train", "test"}

    Returns
    -------
    X : sparse array of shape (n_rows, 180)
        Three 0/1 features for each of 60 nucleotides.
    y : list of int
        The classes, 1 to 3.
    """
    return read_libsvm(fetch(_DNA[checks.one_of("split", split, _DNA)]), 180)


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


def load_yeast() -> tuple[Any, Any]:
    """Load the UCI Yeast set of protein localisation sites (Nakai and Horton).

    Returns
    -------
    X : ndarray of shape (1484, 8)
        The scores mcg, gvh, alm, mit, erl, pox, vac and nuc.
    y : ndarray of str
        One of ten sites.
    """
    X, y = read_csv(fetch("yeast/yeast.data"), columns=range(1, 9), header=False)
    return X, np.array(y)


def fetch_network(name: str) -> str:
    """Return the path of a BIF file from the Bayesian Network Repository (Scutari).

    Parameters
    ----------
    name : str
        "alarm", "asia", "cancer", "child", "hailfinder", "hepar2", "insurance", "sachs" or
        "win95pts".

    Returns
    -------
    str
        For ``BayesianNetwork.from_bif``, or as a network's ``graph``.
    """
    return str(fetch(f"bn/{checks.one_of('name', name, NETWORKS)}.bif"))
