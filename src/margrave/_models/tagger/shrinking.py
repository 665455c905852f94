"""Make a tagger smaller: drop its weakest features, and round its weights."""

from typing import Any

import numpy as np

from margrave._core import checks


def shrink(self: Any, keep: float | None = None) -> Any:
    """Return a smaller tagger, without the weakest features.

    Parameters
    ----------
    keep : float, optional
        The share of ``n_features_`` to keep, at most.

    Returns
    -------
    tagger
    """
    if keep is not None and checks.positive("keep", keep) > 1:
        raise ValueError(f"keep is a share of the features, so it must be at most 1, not {keep}")
    small = self.unpickled(self.settings, self.pickled())
    weakest = np.argsort(-np.linalg.norm(small.coef_, axis=0), kind="stable")
    small.coef_[:, weakest[round((keep or 1) * self.n_features_) :]] = 0
    return small.unpickled(self.settings, small.pickled())
