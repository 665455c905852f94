"""The sequence tagger's model: an encoder of tokens, and a chain over their labels.

Training, rules, confidences and alternatives are imported on first use, as `predict` needs none.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.blocks import LABELS, Blocks
from margrave._core.contract import Features, Structure
from margrave._core.prediction import Packed
from margrave._core.threads import share_range
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._models import pruning
from margrave._models.base import Data, Labelled, Model, Scorer, SolverTraits, State, TrainingSet
from margrave._models.hidden import HiddenStates
from margrave._models.labels import held_out_labels, named, split
from margrave._models.outputs import Outputs
from margrave._models.probabilities import label_probabilities
from margrave._models.rules import RuleSet, shaped_with_rules, with_quality
from margrave._models.tagger import decoding, inspection, shrinking, storage, weight_layout
from margrave._models.tagger.single import InputBuffers
from margrave.features import sequences
from margrave.features.encoder import Batch, Encoder
from margrave.features.frames import Name
from margrave.features.tables.scoring import TRAINING_KERNELS
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import FIRST, LAST, TRANSITIONS, Chain
from margrave.structures.factors import FactorStructure

if TYPE_CHECKING:
    from margrave._models.tagger.confidence import Confidence
    from margrave._models.tagger.richer import RicherChain
    from margrave.features.long_tables import LongTable
    from margrave.structures.rules.rulebook import Rulebook

_SEQUENCES_AT_ONCE = 512  # few enough for their rows to stay in the cache


class TaggerModel(Model):
    kind = "SequenceTagger"
    shaping = ("features", "hash_bits", "fit_intercept")
    stored = ("tag_scheme_", "temperature_")
    training_kernels = TRAINING_KERNELS

    encoder: Encoder
    column_names: Sequence[Name] = ()  # of the training data frames, or of a file's header
    rules: RuleSet
    mask: TransitionMask
    buffers: InputBuffers
    has_edge_features: bool
    n_features_: int
    n_columns_: int | None
    n_states_each = 1  # as in training, whatever n_hidden is set to later
    sums_hidden = False  # it was trained by likelihood, summing over hidden states
    richer: "RicherChain | None" = None  # for order=2 and max_segment
    added_features: tuple[Any, ...] = ()  # to the settings' own, by a model that holds this one
    tag_scheme_: str | None
    temperature_: float | None = None
    penalties_ = property(lambda self: self.rules.penalties(self.weights))
    local_temperatures_ = property(lambda self: self.rules.temperatures)
    shaped_by = shaped_with_rules
    get_feature_names_out = inspection.get_feature_names_out
    strongest_weights = inspection.strongest_weights
    shrink = shrinking.shrink
    lay_out = weight_layout.lay_out
    carry = weight_layout.carry

    def predict(
        self, X: Any, constraints: Any = None, *, return_quality: bool = False, groups: Any = None
    ) -> Any:
        """Return the best labels for each sequence.

        Parameters
        ----------
        X : iterable of sequences
            In the form given to `fit`. Features that it never saw are ignored.
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.
        return_quality : bool, default=False
        groups : array, Series or name of a column, optional
            If ``X`` is a data frame with a row for each token, the sequence that each belongs to.

        Returns
        -------
        labels : list of lists of labels
            With ``groups``, a Series with the index of ``X``.
        qualities : list of "exact" or "heuristic"
            Only with ``return_quality``.
        """
        if groups is not None:
            table = long_table(X, groups)
            X = table.sequences(self.column_names)
            found = self.predict(X, constraints, return_quality=return_quality)
            return (table.per_row(found[0]), found[1]) if return_quality else table.per_row(found)
        if self.buffers.can_hold(X) and not decoding.minimises_risk(self):
            chosen, quality = self.buffers.tag(self, X[0], self.rules.book(constraints, 1))
            names = self.classes_.tolist()
            return with_quality(Outputs([[names[k] for k in chosen]]), [quality], return_quality)
        whole = self.read(X)
        labels, qualities = self.best(whole, constraints)
        predicted = Outputs(named(labels, self.classes_, whole.starts))
        return with_quality(predicted, qualities, return_quality)

    def best(self, whole: Batch, constraints: Any) -> tuple[Int32s, list[int]]:
        """Return the number of each token's label, and the quality of each sequence's answer."""
        book = self.rules.book(constraints, len(whole.sequences))
        chosen, qualities = (
            np.empty(n, np.int32) for n in (whole.starts[-1], len(whole.sequences))
        )

        def tag(thread: int, first: int, end: int) -> None:
            for batch in self.pieces(whole, first, end):
                begin, own = (
                    whole.starts[batch.first],
                    slice(batch.first, batch.first + len(batch.sequences)),
                )
                labels, qualities[own] = decoding.decode(self, self.pack(batch, book), self.weights)
                chosen[begin : begin + len(labels)] = labels

        share_range(tag, len(qualities), self.n_jobs)
        return chosen, qualities.tolist()

    def predict_proba(self, X: Any, constraints: Any = None, *, groups: Any = None) -> Any:
        """Return the probability of each label on each token.

        Parameters
        ----------
        X : iterable of sequences
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.
        groups : array, Series or name of a column, optional
            As in `predict`.

        Returns
        -------
        list of ndarray of shape (n_tokens, n_labels)
            Columns follow ``classes_``. With ``groups``, a data frame with the index of ``X``.
        """
        if groups is not None:
            table = long_table(X, groups)
            found = self.predict_proba(table.sequences(self.column_names), constraints)
            return table.per_row(found, self.classes_)
        batch = self.read(X)
        book = self.rules.book(constraints, len(batch.sequences))
        return split(label_probabilities(self, self.pack(batch, book)), batch.starts)

    def predict_confidence(self, X: Any, constraints: Any = None) -> "list[Confidence]":
        """Return the labels of `predict`, with how likely each token, span and sequence is right.

        Parameters
        ----------
        X : iterable of sequences
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.

        Returns
        -------
        list of named tuples (labels, tokens, spans, sequence)
            ``tokens`` has a probability for each label, and ``sequence`` one for them all.
            ``spans`` lists named tuples (start, end, type, confidence); ``end`` is exclusive.
        """
        from margrave._models.tagger.confidence import find_confidences

        return find_confidences(self, self.read(X), constraints)

    def predict_nbest(
        self, X: Any, n: int = 5, constraints: Any = None, *, return_quality: bool = False
    ) -> Any:
        """Return the n best outputs for each sequence, under the tag scheme and all rules.

        Parameters
        ----------
        X : iterable of sequences
        n : int, default=5
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.
        return_quality : bool, default=False

        Returns
        -------
        outputs : list of lists of named tuples (labels, score)
            Best first, and fewer than n where fewer are legal.
        qualities : list of "exact" or "heuristic"
            One for each sequence's list; only with ``return_quality``.
        """
        from margrave._models.tagger import alternatives

        self.hidden.require_none("predict_nbest")
        found = alternatives.n_best(self, self.read(X), checks.integer("n", n), constraints)
        return with_quality(*found, return_quality)

    def explain(
        self,
        sequence: Any,
        position: int | None = None,
        *,
        against: Any = None,
        constraints: Any = None,
    ) -> Any:
        """Say why a token got its label rather than the runner-up.

        The runner-up is the best legal output in which that token has another label.

        Parameters
        ----------
        sequence : sequence
            One item of ``X``.
        position : int, optional
            The token, counted from 0, or from the end if negative. By default, every token.
        against : label, optional
            Compare with the best output that gives the token this label, unless it has it already.
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.

        Returns
        -------
        Explanation, or without a position a list of them
            Its ``contributions`` sum to its ``margin``. Either prints as a table.
        """
        from margrave._models.tagger import alternatives

        if isinstance(sequence, str):
            raise TypeError("explain takes one sequence, not text: split it into tokens")
        batch = self.read([sequence], "[sequence]")
        return alternatives.explain(self, batch, 0, position, against, constraints)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> float:
        """Return the share of tokens that get the right label.

        Parameters
        ----------
        X, y : iterables
        sample_weight : array of shape (n_sequences,), optional
            How much each token of a sequence counts.
        groups : array, Series or name of a column, optional
            As in `predict`. Then ``y`` has a label for each row, or names their column.

        Returns
        -------
        float
        """
        if groups is not None:
            table, y = long_table(X, groups).labelled(y)
            X = table.sequences(self.column_names)
        return super().score(X, y, sample_weight)

    def names(self, source: int, attributes: Any) -> list[str]:
        """Spell attributes in one of the encoder's sets of rows."""
        return self.titled(source, self.encoder.names(source, attributes))

    def titled(self, source: int, names: list[str]) -> list[str]:
        """Respell the encoder's names of features by the names of the training columns."""
        return sequences.titled(names, self.encoder.sources()[source][0], self.column_names)

    @property
    def hidden(self) -> HiddenStates:
        return HiddenStates(len(self.classes_), self.n_states_each)

    @property
    def is_first_order(self) -> bool:
        """Say whether it is a plain chain over labels: no further parts, and no hidden states."""
        return not self.richer and self.n_states_each == 1

    @property
    def tables(self) -> list[str]:
        """Name the table of weights for each of the encoder's sets of rows."""
        blocks = [weight_layout.BLOCKS[kind] for _, kind in self.encoder.sources()]
        return [f"{own} {k}" if own in blocks[:k] else own for k, own in enumerate(blocks)]

    def tables_of(self, block: str) -> dict[str, int]:
        """Return the tables whose attributes score a block, with the place of each one's rows."""
        return {table: k for k, table in enumerate(self.tables) if table.split()[0] == block}

    @property
    def pretrained_(self) -> dict[str, str | None]:
        return dict(
            filter(None, (getattr(own, "source", None) for own, _ in self.encoder.sources()))
        )

    @property
    def coef_(self) -> NDArray[Any]:
        each = [self.layout.coefficients(self.weights, table) for table in self.tables_of(LABELS)]
        return (np.vstack(each) if len(each) > 1 else each[0]).T

    @property
    def intercept_(self) -> Float64s:
        return self.layout.intercept(self.weights, LABELS)

    @property
    def start_(self) -> Float64s:
        return self.layout.intercept(self.weights, FIRST)

    @property
    def end_(self) -> Float64s:
        return self.layout.intercept(self.weights, LAST)

    @property
    def transitions_(self) -> Float64s:
        return self.layout.intercept(self.weights, TRANSITIONS).reshape(self.hidden.n_states, -1)

    # Packing

    def read(self, X: Any, name: str = "X") -> Batch:
        return sequences.as_batch(X, name, self.column_names)

    def pieces(self, whole: Batch, first: int, end: int) -> Iterator[Batch]:
        """Cut a range of sequences into the batches in which they are packed."""
        for begin in range(first, end, _SEQUENCES_AT_ONCE):
            yield whole.slice(begin, min(begin + _SEQUENCES_AT_ONCE, end))

    def chain(self, starts: Int64s, per_edge: bool = False) -> Any:
        """With ``per_edge``, each edge has parts of its own even if all have the same scores."""
        n, per_edge = self.hidden.n_states, per_edge or self.has_edge_features
        sequences.require_scores(starts, n + n * n * per_edge)
        n_hidden = self.n_states_each
        chain = Chain(starts=starts, mask=self.mask, pairs_per_edge=per_edge, n_hidden=n_hidden)
        return self.richer.over(chain) if self.richer else chain

    def under_rules(
        self, chain: FactorStructure, book: "Rulebook | None", first: int = 0
    ) -> Structure:
        is_plain = not (book or self.rules.temperatures) and self.settings.inference == "auto"
        return chain if is_plain else self.rules.over(chain, book, first)

    def features(self, encoded: list[Any], blocks: Blocks) -> Features:
        return self.layout.features(blocks, dict(zip(self.tables, encoded, strict=False)))

    def pack(self, batch: Batch, book: "Rulebook | None", per_edge: bool = False) -> Packed:
        encoded = sequences.encode(self.encoder, batch, learn=False)
        structure = self.under_rules(self.chain(batch.starts, per_edge), book, batch.first)
        return Packed(self.features(encoded, structure.blocks()), structure)

    # Training and saving

    def prepare(self, data: Data, earlier: Self | None, solver: SolverTraits) -> TrainingSet:
        from margrave._models.tagger import training

        return training.prepare(self, data, earlier, solver)

    def labelled(self, data: Data) -> Labelled:
        batch = self.read(data.X, f"X{data.suffix}")
        labels = sequences.flat_labels(batch, data.y, data.suffix)
        truth, is_given = held_out_labels(labels, self.classes_, f"y{data.suffix}")
        return Labelled(self.pack(batch, self.rules.book()), truth, is_given)

    def scorer(self, data: Data) -> Scorer:
        def decode(packed: Packed, weights: Weights) -> Int32s:
            if self.temperature_ is None and not self.is_finished:  # so there are no risks yet
                return self.predictor.best(packed, weights, self.n_jobs)[0]
            return decoding.decode(self, packed, weights, self.n_jobs)[0]

        return self.scorer_by(decode, data)

    def aligned(self, earlier: Self) -> Any:
        return pruning.aligned(self, earlier, lambda model: [model.encoder], self.tables)

    def check_shardable(self) -> None:
        if isinstance(getattr(self.settings, "class_weight", None), str):
            raise ValueError("on a cluster class_weight must be a dict, as shards count apart")

    def survey(self, data: Data) -> Any:
        from margrave._models.tagger import training

        return training.survey(self.settings.features, data)

    def settle(self, surveys: list[Any]) -> dict[str, Any]:
        from margrave._models.tagger import training

        return training.settle(self.settings.tag_scheme, surveys)

    def state(self) -> State:
        return storage.state_of(self)

    def restore(self, state: State) -> None:
        storage.restore(self, state)

    def pickled(self) -> State:
        return super().pickled() | {"memory": storage.pruning_of(self).memory()}


def long_table(X: Any, groups: Any, name: str = "X") -> "LongTable":
    from margrave.features.long_tables import LongTable

    return LongTable.of(X, groups, name)
