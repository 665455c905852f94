"""To and from hmmlearn's ``GaussianHMM``."""

from typing import Any

import numpy as np

from margrave._jit.arrays import Float64s
from margrave._models.hmm.gaussian.densities import Gaussians
from margrave._models.hmm.tables import Tables

_SINK = 1e30  # standard deviations from the real states, where no reading has any density


def given_in(model: Any) -> tuple[Any, Any, Float64s, Float64s]:
    """Return an hmmlearn model's start, transitions, means, and variances or covariances."""
    if missing := [x for x in ("startprob_", "transmat_", "means_") if not hasattr(model, x)]:
        raise TypeError(f"expected a fitted GaussianHMM, but this one has no {missing[0]}")
    # Its public ``covars_`` is missing until it is first used, and misshapen if spherical.
    means, covars = np.asarray(model.means_), np.asarray(model._covars_)
    if model.covariance_type == "spherical":
        covars = np.broadcast_to(covars.reshape(len(means), -1), means.shape)
    elif model.covariance_type == "tied":
        covars = np.tile(covars, (len(means), 1, 1))
    return model.startprob_, model.transmat_, means, covars


def as_hmmlearn(
    chain: Tables, gaussians: Gaussians, log_masses: Float64s, temperature: float
) -> Any:
    """Return a model with the same posteriors. Each state's mass moves to the ways into it."""
    from hmmlearn.hmm import GaussianHMM

    if temperature != 1:  # a power of a Gaussian is a wider one, times a constant
        log_widths = gaussians.log_widths().sum(axis=1)
        log_masses = log_masses / temperature + (1 - 1 / temperature) * log_widths
        log_masses -= log_masses.max()
    chain, masses = chain.tempered(temperature), np.exp(log_masses)
    start, transitions, _ = Tables(chain.start * masses, chain.transitions * masses, []).with_sink()
    means, covars = gaussians.means, temperature * gaussians.covariances()
    variances = covars.diagonal(axis1=1, axis2=2)
    if min(masses.min(), variances.min()) < np.finfo(float).tiny:
        raise ValueError("hmmlearn cannot hold this model: a variance or a probability underflows")
    if len(start) > len(means):
        widest = variances.max(axis=0)
        far = 2 * np.abs(means).max(axis=0) + _SINK * np.sqrt(widest)
        means, covars = np.vstack([means, far]), np.vstack([covars, [np.diag(widest)]])
    kind = gaussians.covariance_type
    model = GaussianHMM(len(start), kind, init_params="")
    model.startprob_, model.transmat_, model.means_ = start, transitions, means
    model.n_features = means.shape[1]
    model.covars_ = covars if kind == "full" else covars.diagonal(axis1=1, axis2=2).copy()
    return model
