"""The estimator for a user's own structure."""

from dataclasses import field
from typing import Any

from margrave._core.conditional import Conditional
from margrave._models.structured import StructuredModel
from margrave.estimators.base import Estimator, calibrate
from margrave.estimators.decorators import completed, delegated
from margrave.structures.user.ways import require_marginals


def _require_marginals(estimator: "StructuredPredictor") -> None:
    require_marginals(estimator.structure)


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
        Optional are ``context(x)``, ``part_costs(x, y)`` and, for likelihood and `predict_proba`,
        ``marginals(scores, context)``. `score` is the F1 of the parts.

        Either may have ``initialize(X, y)``, and ``exact = False`` if its search is a heuristic.

        With ``latent(x, y, w)``, outputs have hidden variables, and it is trained as a latent
        structured SVM. Optional are then ``init_latent(X, y)`` and ``label_from_latent(h)``.
    {probability parameters}
    {training parameters}

    Attributes
    ----------
    structure_ : object
        The copy of ``structure``, initialised.
    coef_ : ndarray of shape (n_features_,)
    n_features_ : int
    {probability attributes}
    {training attributes}
    """

    _models = (StructuredModel,)

    structure: Any = field(kw_only=False)
    auto_calibrate: bool = True

    predict = delegated(StructuredModel.predict)
    predict_proba = Conditional(_require_marginals, delegated(StructuredModel.predict_proba))
    calibrate = Conditional(_require_marginals, calibrate)
    save = delegated(StructuredModel.save)
