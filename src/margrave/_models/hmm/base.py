"""What a hidden Markov model does in the same way, whatever its states emit."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.missing import mark_unknown
from margrave._core.oracles.partial import PartialOracle
from margrave._core.oracles.parts import ORACLES
from margrave._core.prediction import Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._models.arguments import as_importance
from margrave._models.base import Data, Labelled, Model, Scorer, SolverTraits, TrainingSet
from margrave._models.hmm.observations import spelled_out
from margrave._models.hmm.tables import Tables
from margrave._models.labels import held_out_labels, learn_classes, named, number_labels, split
from margrave._models.partial import allowing_unknown
from margrave._models.tables import slacks_at, temperature_of
from margrave.features.encoder import Batch
from margrave.features.sequences import flat_labels, require_scores
from margrave.formats.limits import PAIRED_LABELS
from margrave.structures.chain.by_loss import ChainByLoss
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain

_DECODERS = ("viterbi", "min-risk")


class MarkovModel(Model):
    """Its weights end with the logarithms of the start's and the transitions' probabilities."""

    kind = "HMM"
    stored = ("temperature_",)

    observations: Any  # whose `read` gives what `_pack` takes, with a ``batch``
    counts: Any  # which has `ml_weights`, and ``recount`` during a fit
    temperature_: float | None = 1.0  # as counted and given tables have it

    def predict(self, X: Any, decoder: str | None = None) -> list[list[Any]]:
        """Return the states of each sequence.

        Parameters
        ----------
        X : iterable of sequences
            Arrays are the fastest.
        decoder : "viterbi" or "min-risk", optional
            In place of the model's own.

        Returns
        -------
        list of lists of states
        """
        streams = self.observations.read(X)
        decoder = self.settings.decoder if decoder is None else decoder
        states = self._choose(self._pack(streams), self.weights, decoder)
        return named(states, self.classes_, streams.batch.starts)

    def predict_proba(self, X: Any) -> list[Float64s]:
        """Return the probability of each state at each position, given the whole sequence.

        A path's probability is in proportion to the tables' to the power of 1 / ``temperature_``.

        Parameters
        ----------
        X : iterable of sequences

        Returns
        -------
        list of ndarrays of shape (length, n_states)
        """
        streams = self.observations.read(X)
        return split(self._posteriors(self._pack(streams), self.weights), streams.batch.starts)

    @property
    def startprob_(self) -> Float64s:
        return self._tables().start

    @property
    def transmat_(self) -> Float64s:
        return self._tables().transitions

    def count(self, data: Data) -> tuple[Packed, Int32s, Float64s]:
        """Learn states, streams and counts; return the sequences, states (or -1) and weights."""
        raise NotImplementedError

    def prepare(self, data: Data, earlier: None, solver: SolverTraits) -> TrainingSet:
        (features, chain), truth, importance = self.count(data)
        costs = self._costs()
        if self.settings.rescale == "slack":
            if (truth < 0).any():
                raise ValueError("rescale='slack' takes no unknown labels; use rescale='margin'")
            chain = ChainByLoss.of(cast(Chain, chain), costs)
        loss = LabelLoss.of(costs)
        oracle = ORACLES[self.settings.rescale].of(features, chain, loss, truth.clip(0))
        examples = allowing_unknown(TrainingSet(oracle, importance), chain, truth)
        if isinstance(partial := examples.oracle, PartialOracle):
            slacks_at(partial, self.counts.ml_weights())  # which fills in the likeliest states
            return examples._replace(oracle=partial.completed())
        return examples

    def labelled(self, data: Data) -> Labelled:
        streams = self.observations.read(data.X, f"X{data.suffix}")
        labels = flat_labels(streams.batch, spelled_out(data.y), data.suffix)
        truth, is_given = held_out_labels(labels, self.classes_, f"y{data.suffix}")
        return Labelled(self._pack(streams), truth, is_given)

    def scorer(self, data: Data) -> Scorer:
        return self.scorer_by(
            lambda packed, weights: self._choose(
                self._for_weights(packed, weights), weights, self.settings.decoder
            ),
            data,
        )

    def finish(self, *results: Any, **named: Any) -> None:
        self.counts = self.counts._replace(recount=None)  # which holds the training data
        super().finish(*results, **named)

    def _tables(self) -> Tables:
        raise NotImplementedError

    def _pack(self, streams: Any) -> Packed:
        raise NotImplementedError

    def _for_weights(self, packed: Packed, weights: Weights) -> Packed:
        """Return packed sequences for other weights than the model's own."""
        return packed

    def _states(self, batch: Batch, data: Data) -> tuple[NDArray[Any], Int32s, Float64s]:
        """Check the settings; return the states, each token's (or -1) and the weights."""
        settings = self.settings
        checks.one_of("decoder", settings.decoder, _DECODERS)
        checks.one_of("rescale", settings.rescale, ORACLES)
        if isinstance(settings.states, str):
            raise TypeError(f"states must be a list, not {settings.states!r:.40}")
        declared = [] if settings.states is None else list(settings.states)
        labels = mark_unknown(flat_labels(batch, spelled_out(data.y), ""), declared)
        importance = as_importance(data.sample_weight, len(batch.sequences))
        classes = learn_classes(
            labels, batch.place_of_row, declared, may_be_unknown=True, limit=PAIRED_LABELS
        )
        return classes, number_labels(labels, classes), importance

    def _costs(self) -> Float64s:
        return cost_matrix(self.settings.loss, self.classes_.tolist())

    def _chain(self, starts: Int64s) -> Chain:
        require_scores(starts, len(self.classes_))
        return Chain(starts=starts, mask=TransitionMask.free(len(self.classes_)))

    def _strongest(self, events: list[str], logs: Float64s, n: int) -> list[tuple[str, Any, float]]:
        """Rank cells, given the events of the rows before the start's."""
        states = self.classes_.tolist()
        events = [*events, "start", *(f"after {state}" for state in states)]
        return [
            (events[k // len(states)], states[k % len(states)], float(logs[k]))
            for k in np.argsort(-logs, kind="stable")[:n]
            if logs[k] > -np.inf
        ]

    def _posteriors(self, packed: Packed, weights: Weights) -> Float64s:
        options = [LABELS], temperature_of(self), self.n_jobs
        blocks, log_sums = self.predictor.marginals(packed, weights, *options)
        if np.isneginf(log_sums).any():
            raise ValueError(f"sequence {log_sums.argmin()} has probability 0 under this model")
        return blocks[LABELS]

    def _choose(self, packed: Packed, weights: Weights, decoder: str) -> Any:
        """Return each token's state."""
        if checks.one_of("decoder", decoder, _DECODERS) == "viterbi":
            return self.predictor.best(packed, weights, self.n_jobs)[0]
        return (self._posteriors(packed, weights) @ self._costs()).argmin(axis=1)


def lengths_for_hmmlearn(batch: Batch, is_gap: NDArray[np.bool_], gap: str) -> Int64s:
    """Refuse an empty sequence, or any gap among the tokens × streams."""
    if is_gap.any():
        place = batch.place_of_row(int(is_gap.any(axis=1).argmax()))
        raise ValueError(f"{place}: hmmlearn takes no {gap}")
    if not (lengths := np.diff(batch.starts)).all():
        raise ValueError(f"sequence {lengths.argmin()} is empty, which hmmlearn does not take")
    return lengths
