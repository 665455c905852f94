"""Data and models for Bayesian networks. Credits and terms are in docs/datasets.md."""

from typing import Any

import numpy as np

from margrave._core import checks
from margrave.datasets.fetch import fetch
from margrave.datasets.sources import NETWORKS
from margrave.formats import read_csv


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
