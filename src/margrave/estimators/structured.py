"""The estimator for a user's own structure."""

from dataclasses import field
from typing import Any

from margrave._models.structured import StructuredModel
from margrave.estimators.base import Estimator
from margrave.estimators.decorators import completed, delegated


@completed
class StructuredPredictor(Estimator):
    """Train any solver on a structure of your own. `check_structure` tests that structure.

    Parameters
    ----------
    structure : object
        It is copied, and never changed. It has one of two sets of methods.

        By joint features: ``joint_feature(x, y)``, ``inference(x, w)``, ``loss(y, y_hat)`` and,
        for every solver but the plain perceptron, ``loss_augmented_inference(x, y, w)``. Optional
        are ``size_joint_feature``, ``max_loss(y)`` and ``n_states``. `score` is
        1 − Σ loss / Σ max_loss, or without ``max_loss`` the share of outputs with no loss.

        By parts: ``part_features(x)``, ``to_parts(x, y)``, ``from_parts(x, parts)`` and
        ``decode(scores, context)``, which runs without the GIL if it is compiled by Numba.
        Optional are ``context(x)``, ``part_costs(x, y)`` and, for likelihood,
        ``marginals(scores, context)``. `score` is the F1 of the parts.

        Either may have ``initialize(X, y)``, and ``exact = False`` if its search is a heuristic.
    {training parameters}

    Attributes
    ----------
    structure_ : object
        The copy of ``structure``, initialised.
    coef_ : ndarray of shape (n_features_,)
    n_features_ : int
    {training attributes}
    """

    _models = (StructuredModel,)

    structure: Any = field(kw_only=False)

    predict = delegated(StructuredModel.predict)
    save = delegated(StructuredModel.save)
