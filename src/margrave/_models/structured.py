"""The model of a user's own structure."""

import functools
import os
from typing import Any, Self, cast

import numpy as np

from margrave._core import checks
from margrave._core.conditional import Conditional
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave._models.arguments import as_generator, as_importance
from margrave._models.base import (
    Data,
    Labelled,
    Model,
    Scorer,
    Settings,
    SolverTraits,
    State,
    TrainingSet,
)
from margrave._models.probabilities import checked_temperature
from margrave._models.saving import checked_weights
from margrave.formats.files import StrPath
from margrave.structures.user import latent
from margrave.structures.user.base import Adapter, as_examples, as_labelled
from margrave.structures.user.parts import PartsAdapter
from margrave.structures.user.ways import adapt, has_marginals, require_marginals


class StructuredModel(Model):
    kind = "StructuredPredictor"
    stored = ("temperature_",)

    adapter: Adapter[Any]
    temperature_: float | None  # only if the structure has marginals

    def predict(self, X: Any) -> list[Any]:
        """Return the best output for each example.

        Parameters
        ----------
        X : iterable of examples

        Returns
        -------
        list
            Of what the structure's ``inference`` or ``from_parts`` returns, after any
            ``label_from_latent``.
        """
        outputs = self.adapter.predict(as_examples(X, "X"), self.weights, self.n_jobs)
        return latent.labels_of(self.adapter, outputs)

    @functools.partial(Conditional, lambda model: require_marginals(model.structure_))
    def predict_proba(self, X: Any) -> list[Float64s]:
        """Return the probability of each part. Only a structure with ``marginals`` has this.

        Parameters
        ----------
        X : iterable of examples

        Returns
        -------
        list of ndarray of shape (n_parts,)
            In the order of the rows of ``part_features``.
        """
        parts, temperature = self._parts, checked_temperature(self.temperature_)
        return parts.probabilities(as_examples(X, "X"), self.weights, temperature, self.n_jobs)

    def save(self, path: StrPath) -> None:
        """Write the weights and settings, which ``margrave.load(path, structure=...)`` reads.

        Parameters
        ----------
        path : str or path-like
            The structure is code, and is not stored.
        """
        super().save(path)

    @property
    def structure_(self) -> Any:
        return self.adapter.structure

    @property
    def coef_(self) -> Float64s:
        return np.asarray(self.weights.values, np.float64)

    @property
    def n_features_(self) -> int:
        return self.adapter.n_weights

    @property
    def has_hidden(self) -> bool:
        return latent.is_latent(self.settings.structure)

    @property
    def _parts(self) -> PartsAdapter:
        require_marginals(self.structure_)
        return cast(PartsAdapter, self.adapter)

    def prepare(self, data: Data, earlier: Self | None, solver: SolverTraits) -> TrainingSet:
        X, y = as_labelled(data.X, data.y)
        importance = as_importance(data.sample_weight, len(X))
        kept = earlier.adapter if earlier else None
        if kept and kept.given is self.settings.structure and kept.has("initialize"):
            self.adapter = kept  # initialising anew could change what the weights mean
        else:
            self.adapter = adapt(self.settings.structure)
            self.adapter.initialize(X, y)
        if has_marginals(self.structure_):
            self.temperature_ = None
        if self.has_hidden:
            return self._latent_set(X, y, importance, solver)
        definition = _digest(self.settings.structure, X, y) if self.settings.warm_start else ""
        return TrainingSet(self.adapter.oracle(X, y), importance, definition)

    def _latent_set(
        self, X: list[Any], y: list[Any], importance: Float64s, solver: SolverTraits
    ) -> TrainingSet:
        if solver.is_likelihood:
            raise ValueError(
                "a structure that has latent trains by margin only: likelihood would need sums "
                "over its hidden variables"
            )
        adapter, rng = self.adapter, as_generator(self.settings.random_state, 0)
        return TrainingSet(
            adapter.oracle(X, latent.first_completion(adapter, X, y, rng)),
            importance,
            complete=lambda w, _: adapter.oracle(X, latent.best_completion(adapter, X, y, w)),
        )

    def labelled(self, data: Data) -> Labelled:
        X, y = as_labelled(data.X, data.y, data.suffix)
        if latent.is_latent(self.structure_):
            y = latent.best_completion(self.adapter, X, y, self.weights, data.suffix)
        return Labelled(*self._parts.labelled(X, y, data.suffix))

    def scorer(self, data: Data) -> Scorer:
        X, y = as_labelled(data.X, data.y, data.suffix)
        importance = as_importance(data.sample_weight, len(X))

        def against(truth: list[Any]) -> Scorer:
            return self.adapter.scorer(X, truth, importance, data.suffix, self.n_jobs)

        if not latent.is_latent(self.structure_):
            return against(y)
        return lambda w: against(latent.best_completion(self.adapter, X, y, w, data.suffix))(w)

    def carry(self, earlier: Self, weights: Weights) -> Weights:
        if earlier.n_features_ != self.n_features_:
            raise ValueError(
                f"the structure gives {self.n_features_} features, but the model that is being "
                f"continued has {earlier.n_features_}"
            )
        return Weights.of(weights.values)

    def check_shardable(self) -> None:
        if adapt(self.settings.structure).has("initialize"):
            raise ValueError(
                "a structure's initialize needs all the data, which no worker of a cluster has: "
                "give its sizes to the constructor instead, and remove the method"
            )

    def saved_settings(self) -> dict[str, Any]:
        return super().saved_settings() | {"structure": None}

    def state(self) -> State:
        return {"way": self.adapter.way, "weights": self.coef_}

    def restore(self, state: State) -> None:
        if self.settings.structure is None:
            raise ValueError(
                "its structure is code, which a model file never holds: open it in Python, with "
                "margrave.load(path, structure=...)"
            )
        self.adapter = adapt(self.settings.structure)
        if state["way"] != self.adapter.way:
            raise ValueError(
                f"its structure was given by {state['way']!r:.40}, not by {self.adapter.way!r}"
            )
        self.adapter.restore(checks.integer("the number of weights", len(state["weights"])))
        self.weights = checked_weights(state["weights"], self.n_features_)
        if has_marginals(self.structure_):
            self.temperature_ = state.get("temperature_")

    def pickled(self) -> State:
        return super().pickled() | {"given": self.adapter.given, "initialised": self.structure_}

    @classmethod
    def unpickled(cls, settings: Settings, saved: State) -> Self:
        model = super().unpickled(Settings(structure=saved["initialised"]), saved)
        model.settings, model.adapter.given = settings, saved["given"]
        return model


def _digest(structure: Any, *data: Any) -> str:
    """Hash a structure with some data; what cannot be hashed matches nothing."""
    import joblib

    try:
        # Classes are pickled by name, which a redefined class shares with the old one.
        state = getattr(structure, "__dict__", structure)
        return str(joblib.hash((id(type(structure)), state, data)))
    except Exception:  # pickling can fail in any way
        return os.urandom(16).hex()
