"""The estimator for a user's own structure."""

import copy
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.contract import Oracle
from margrave._core.threads import count_threads
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave.estimators.arguments import as_importance
from margrave.estimators.linear import LinearModel
from margrave.estimators.saving import checked_weights
from margrave.formats.files import StrPath
from margrave.structures.user.base import Adapter, as_examples, as_labelled
from margrave.structures.user.ways import adapt


class StructuredPredictor(LinearModel):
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

    structure: Any
    _adapter: Adapter[Any]

    def __init__(
        self,
        structure: Any,
        *,
        solver: Any = "dcd",
        C: float = 0.1,
        slack: str = "auto",
        tol: float = 0.05,
        max_iter: int | None = None,
        max_time: float | None = None,
        patience: int | None = 5,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> list[Any]:
        """Return the best output for each example.

        Parameters
        ----------
        X : iterable of examples

        Returns
        -------
        list
            Of what the structure's ``inference`` or ``from_parts`` returns.
        """
        self._check_fitted()
        return self._adapter.predict(as_examples(X, "X"), self._weights, count_threads(self.n_jobs))

    def save(self, path: StrPath) -> None:
        """Write the weights and settings, which ``margrave.load(path, structure=...)`` reads.

        Parameters
        ----------
        path : str or path-like
            The structure is code, and is not stored.
        """
        without_code = copy.copy(self)
        without_code.structure = None
        LinearModel.save(without_code, path)

    @property
    def structure_(self) -> Any:
        return self._adapter.structure

    @property
    def coef_(self) -> Float64s:
        return np.asarray(self._weights.values, np.float64)

    @property
    def n_features_(self) -> int:
        return self._adapter.n_weights

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, earlier: Self | None
    ) -> tuple[Oracle, Float64s]:
        X, y = as_labelled(X, y)
        importance = as_importance(sample_weight, len(X))
        kept = earlier and earlier._adapter
        if kept and kept.given is self.structure and kept.has("initialize"):
            self._adapter = kept  # initialising anew could change what the weights mean
        else:
            self._adapter = adapt(self.structure)
            self._adapter.initialize(X, y)
        return self._adapter.oracle(X, y), importance

    def _check_cluster(self) -> None:
        super()._check_cluster()
        if adapt(self.structure).has("initialize"):
            raise ValueError(
                "a structure's initialize needs all the data, which no worker of a cluster has: "
                "give its sizes to the constructor instead, and remove the method"
            )

    def _carry(self, earlier: Self, weights: Weights) -> Weights:
        if earlier.n_features_ != self.n_features_:
            raise ValueError(
                f"the structure gives {self.n_features_} features, but the model that is being "
                f"continued has {earlier.n_features_}"
            )
        return Weights.of(weights.values)

    def _scorer(self, X: Any, y: Any, suffix: str) -> Callable[[Weights], float]:
        return self._adapter.scorer(*as_labelled(X, y, suffix), suffix, count_threads(self.n_jobs))

    def _state(self) -> dict[str, Any]:
        return {"way": self._adapter.way, "weights": self.coef_}

    def _restore(self, state: dict[str, Any]) -> None:
        if self.structure is None:
            raise ValueError(
                "its structure is code, which a model file never holds: open it in Python, with "
                "margrave.load(path, structure=...)"
            )
        self._adapter = adapt(self.structure)
        if state["way"] != self._adapter.way:
            raise ValueError(
                f"its structure was given by {state['way']!r:.40}, not by {self._adapter.way!r}"
            )
        self._adapter.restore(checks.integer("the number of weights", len(state["weights"])))
        self._weights = checked_weights(state["weights"], self.n_features_)
