"""The hidden Markov model of Gaussians. Its public methods are described with `HMMModel`'s."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.distributions import Distributions
from margrave._core.prediction import Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._models.arguments import as_generator
from margrave._models.base import Data, SolverTraits, State, TrainingSet
from margrave._models.hmm.base import MarkovModel, lengths_for_hmmlearn
from margrave._models.hmm.cells import count_uses, given_logs, lay_out
from margrave._models.hmm.gaussian.axes import Axes
from margrave._models.hmm.gaussian.conversion import as_hmmlearn
from margrave._models.hmm.gaussian.counts import GaussianCounts
from margrave._models.hmm.gaussian.densities import Gaussians
from margrave._models.hmm.gaussian.estimation import estimate
from margrave._models.hmm.gaussian.features import GaussianFeatures
from margrave._models.hmm.gaussian.measurements import Measurements, Readings, read_numbers
from margrave._models.hmm.observations import listed, stream_names
from margrave._models.hmm.tables import Tables
from margrave._models.labels import checked_classes
from margrave._models.saving import checked_weights
from margrave._models.tables import ROUNDING, Counts, checked_tables, distance, temperature_of
from margrave.features.rows import Rows
from margrave.formats.limits import PAIRED_LABELS
from margrave.formats.memory import require_weights

_NO_SYMBOLS = np.zeros(0, np.int64)


class GaussianModel(MarkovModel):
    variant = " of Gaussians"
    shaping = ("emissions", "covariance_type")

    observations: Measurements
    counts: GaussianCounts
    axes: Axes

    def log_likelihood(self, X: Any) -> Float64s:
        readings, streams = self.observations.read(X), self.observations
        features, chain = self._pack(readings)
        packed = Packed(features.but(is_relative=False), chain)
        logs = self.predictor.marginals(packed, self.weights, n_jobs=self.n_jobs).log_sums
        idle = streams.idle.log_densities(readings.values[:, streams.is_idle])[:, 0]
        owners = np.arange(len(logs)).repeat(np.diff(chain.starts))
        return np.asarray(logs + np.bincount(owners, idle, len(logs)))

    def to_hmmlearn(self) -> Any:
        chain = self._tables()._replace(emissions=[])
        return as_hmmlearn(chain, self._gaussians(), self._log_masses(), temperature_of(self))

    def encode(self, X: Any) -> tuple[Float64s, Int64s]:
        batch, values = self.observations.read(X)
        return values, lengths_for_hmmlearn(batch, np.isnan(values), "missing reading")

    def normalized_tables(self, length: int) -> tuple[Float64s, Float64s, Any]:
        start, transitions, _ = self._tables().at_length(checks.integer("length", length))
        return start, transitions, (self.means_, self.covars_)

    def sample(
        self, n_sequences: int, length: int, random_state: Any = None
    ) -> tuple[list[list[Any]], list[list[Any]]]:
        sizes = checks.integer("n_sequences", n_sequences), checks.integer("length", length)
        _, states = self._tables().sample(*sizes, rng := as_generator(random_state))
        values = self._gaussians().sample(states, rng)
        rows = [list(map(tuple, sequence)) for sequence in values.tolist()]
        X = rows if self.n_columns_ > 1 else values[..., 0].tolist()
        return X, self.classes_[states].tolist()

    def strongest_weights(self, n: int = 20) -> list[tuple[str, Any, float]]:
        return self._strongest([], self._chain_logs, n)

    def distance_from_ml(self) -> dict[str, float]:
        _, slopes, precisions = self.axes.terms(self.weights.values)
        moved = {"means": slopes / precisions, "log_scales": np.log(precisions) / 2}
        tables = distance(self._chain_logs, self.counts.chain)
        return tables | {name: float(np.linalg.norm(own)) for name, own in moved.items()}

    @property
    def means_(self) -> Float64s:
        return self._gaussians().means

    @property
    def covars_(self) -> Float64s:
        return self._gaussians().covariances()

    @property
    def n_columns_(self) -> int:
        return len(self.observations.is_idle)

    @property
    def missing_mass_(self) -> dict[str, Any]:
        missing = self.counts.chain.missing_mass(Weights.of(self._chain_logs))
        emissions = 0.0 - np.expm1(self._log_masses())
        return {"startprob": float(missing[0]), "transmat": missing[1:], "emissionprob": emissions}

    def take_gaussians(self, chain: Tables, gaussians: Gaussians) -> None:
        """Become the model with this start, these transitions and these Gaussians."""
        (n_states, n_streams), nothing = gaussians.means.shape, np.empty((1, 0))
        streams = Measurements([], np.zeros(n_streams, bool), Gaussians(nothing, nothing))
        rows = self._lay_out(np.arange(n_states), streams, gaussians)
        self.counts = counts = GaussianCounts.standard(Counts(rows, np.empty(0)), self.axes)
        logs = given_logs(rows, chain._replace(emissions=[]).flatten())
        self.finish(Weights.of(np.append(self.axes.weights(counts.means, counts.variances), logs)))

    def count(self, data: Data) -> tuple[Packed, Int32s, Float64s]:
        is_full, smoothing = self._checked_settings()
        names = stream_names(X := listed(data.X))
        batch, values = read_numbers(X, "X", names)
        classes, truth, importance = self._states(batch, data)
        n_states, lengths = len(classes), np.diff(batch.starts)
        by_token = importance.repeat(lengths) * (truth >= 0)
        is_used = by_token > 0
        streams = Measurements.learn(values[is_used], names, truth[is_used], by_token[is_used])
        values, no_symbols = streams.active(values), Rows.blank(len(truth))
        require_weights(n_states * values.shape[1] ** (1 + is_full), 40, "use fewer streams")

        def gaussians(weights: Float64s) -> tuple[Gaussians, Float64s]:
            return estimate(values, truth, weights.repeat(lengths), n_states, is_full, smoothing)

        def transitions(weights: Float64s) -> Counts:
            layout = lay_out(n_states, _NO_SYMBOLS)[0]
            uses = count_uses(layout, no_symbols, batch.starts, truth, weights)
            return Counts(rows, uses + smoothing)

        def recount(held_out: NDArray[np.bool_]) -> GaussianCounts:
            rest, uses = gaussians(weights := importance * ~held_out)
            return GaussianCounts(
                transitions(weights), self.axes, uses + smoothing, *self.axes.view(rest)
            )

        origin, uses = gaussians(importance)
        rows = self._lay_out(classes, streams, origin)
        self._costs()  # checks the loss now, though counting has no use for it
        counts = GaussianCounts.standard(transitions(importance), self.axes)
        self.counts = counts._replace(uses=uses + smoothing, recount=recount)
        return self._join(values, batch.starts), truth, importance

    def prepare(self, data: Data, earlier: None, solver: SolverTraits) -> TrainingSet:
        examples = super().prepare(data, earlier, solver)
        features = cast(GaussianFeatures, examples.oracle.features)
        if len(tokens := self._incomplete(features)):
            sequence = features.starts.searchsorted(tokens[0], side="right") - 1
            raise ValueError(
                f"sequence {sequence}, token {tokens[0] - features.starts[sequence]} lacks some "
                "readings, so full covariances cannot train for a margin: use solver='ml' or "
                "covariance_type='diag'"
            )
        return examples

    def state(self) -> State:
        own = {"labels": self.classes_.tolist(), "axes": self.axes.origin._asdict()}
        arrays = {"weights": self.weights.values, "counts": self.counts.chain.values}
        return own | self.observations.state() | arrays

    def restore(self, state: State) -> None:
        classes = checked_classes(state["labels"], PAIRED_LABELS)
        streams, saved = Measurements.from_state(state), Gaussians(**state["axes"])
        arrays = [np.array(array, np.float64) for array in saved if array is not None]
        shape = len(classes), int(np.sum(~streams.is_idle))
        shapes = [shape, shape] + [(*shape, shape[1])] * (saved.correlations is not None)
        if [array.shape for array in arrays] != shapes:
            raise ValueError("its Gaussians do not fit its states and streams")
        rows = self._lay_out(classes, streams, Gaussians(*arrays).checked())
        own, logs = np.split(np.array(state["weights"], np.float64), [self.axes.size])
        checked_weights(own, self.axes.size)
        with np.errstate(all="ignore"):
            if not (self.axes.log_masses(own) <= ROUNDING).all():
                raise ValueError("its Gaussians are not densities")
        chain, counts = checked_tables(rows, state | {"weights": logs})
        self.weights = Weights.of(np.append(own, chain.values))
        self.counts = GaussianCounts.standard(counts, self.axes)

    def _checked_settings(self) -> tuple[bool, float]:
        """Return whether covariances are full, and the smoothing."""
        settings = self.settings
        if not (isinstance(settings.regularizer, str) and settings.regularizer == "ml"):
            raise ValueError("emissions='gaussian' takes only regularizer='ml'")
        if settings.bins not in ("auto", None):
            raise ValueError("emissions='gaussian' takes no bins")
        kind = checks.one_of("covariance_type", settings.covariance_type, ("diag", "full"))
        return kind == "full", checks.positive("smoothing", settings.smoothing)

    def _lay_out(
        self, classes: NDArray[Any], streams: Measurements, origin: Gaussians
    ) -> Distributions:
        self.classes_, self.observations, self.axes = classes, streams, Axes(origin)
        return lay_out(len(classes), _NO_SYMBOLS)[1]

    @property
    def _chain_logs(self) -> Float64s:
        return self.weights.values[self.axes.size :]

    def _gaussians(self) -> Gaussians:
        return self.observations.with_idle(self.axes.gaussians(self.weights.values))

    def _log_masses(self) -> Float64s:
        logs = self.axes.log_masses(self.weights.values).sum(axis=1)
        return np.where(logs < -ROUNDING, logs, 0.0)

    def _tables(self) -> Tables:
        """Each state emits one symbol, with its Gaussian's share of the largest mass."""
        cells, logs = np.exp(self._chain_logs).reshape(-1, len(self.classes_)), self._log_masses()
        return Tables(cells[0], cells[1:], [np.exp(logs - logs.max())[:, None]])

    def _pack(self, streams: Readings) -> Packed:
        values = self.observations.active(streams.values)
        self.observations.warn_if_far(values, self.axes.origin)
        packed = self._join(values, streams.batch.starts)
        # Development data is packed before there are any weights.
        return self._for_weights(packed, self.weights) if hasattr(self, "weights") else packed

    def _join(self, values: Float64s, starts: Int64s) -> Packed:
        return Packed(GaussianFeatures.of(self.axes, values, starts), self._chain(starts))

    def _incomplete(self, features: GaussianFeatures) -> Int64s:
        """List the tokens that have some readings, but no place on the axes."""
        if not (self.axes.is_turned and len(features.readings)):
            return np.zeros(0, np.int64)
        is_gap = np.isnan(features.readings).reshape(-1, features.n_streams)
        return np.flatnonzero(is_gap.any(axis=1) & ~is_gap.all(axis=1))

    def _for_weights(self, packed: Packed, weights: Weights) -> Packed:
        features = cast(GaussianFeatures, packed.features)
        if not len(tokens := self._incomplete(features)):
            return packed
        values, places = (
            features.readings.reshape(-1, features.n_streams),
            np.full(features.starts[-1], -1),
        )
        places[tokens] = np.arange(len(tokens))
        scores = self.axes.gaussians(weights.values).log_densities(values[tokens])
        scores += self.axes.log_masses(weights.values).sum(axis=1)
        return packed._replace(features=features.but(places=places, given=scores.ravel()))
