"""The sequence tagger's model: an encoder of tokens, and a chain over their labels.

Training, rules, confidences and alternatives are imported on first use, as `predict` needs none.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.blocks import LABELS, Blocks
from margrave._core.contract import Features, Structure
from margrave._core.enums import plain
from margrave._core.prediction import Packed
from margrave._core.threads import share_range
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int64s
from margrave._models import pruning
from margrave._models.base import Data, Labelled, Model, SolverTraits, State, TrainingSet
from margrave._models.labels import held_out_labels, named, number_labels, split
from margrave._models.outputs import Outputs
from margrave._models.probabilities import label_probabilities
from margrave._models.rules import RuleSet, shaped_with_rules, with_quality
from margrave._models.tagger import shrinking, storage
from margrave._models.tagger.single import InputBuffers
from margrave.features import sequences
from margrave.features.encoder import EDGES, TOKENS, Batch, Encoder
from margrave.features.frames import Name
from margrave.features.tables import Pairs, Shape
from margrave.features.tables.scoring import TRAINING_KERNELS
from margrave.metrics.schemes import allowed_transitions
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import FIRST, LAST, TRANSITIONS, Chain

if TYPE_CHECKING:
    from margrave._models.tagger.confidence import Confidence
    from margrave.features.long_tables import LongTable
    from margrave.structures.rules.names import Names
    from margrave.structures.rules.rulebook import Rulebook

_SEQUENCES_AT_ONCE = 512  # few enough for their rows to stay in the cache


class TaggerModel(Model):
    kind = "SequenceTagger"
    shaping = ("features", "hash_bits", "fit_intercept")
    stored = ("tag_scheme_", "temperature_")
    training_kernels = TRAINING_KERNELS
    tables = (LABELS, TRANSITIONS)  # of weights, for an encoder's rows of TOKENS and of EDGES

    encoder: Encoder
    column_names: Sequence[Name] = ()  # of the training data frames, or of a file's header
    rules: RuleSet
    tag_scheme_: str | None
    temperature_: float | None = None
    penalties_ = property(lambda self: self.rules.penalties(self.weights))
    local_temperatures_ = property(lambda self: self.rules.temperatures)
    shaped_by = shaped_with_rules
    shrink = shrinking.shrink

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
        if self._buffers.can_hold(X):
            chosen, quality = self._buffers.tag(self, X[0], self.rules.book(constraints, 1))
            names = self.classes_.tolist()
            return with_quality(Outputs([[names[k] for k in chosen]]), [quality], return_quality)
        whole = self.read(X)
        book = self.rules.book(constraints, len(whole.sequences))
        predicted = Outputs([[]] * len(whole.sequences))
        qualities = np.empty(len(predicted), np.int32)

        def tag(thread: int, first: int, end: int) -> None:
            for batch in self.pieces(whole, first, end):
                own = slice(batch.first, batch.first + len(batch.sequences))
                chosen, qualities[own] = self.predictor.best(self.pack(batch, book), self.weights)
                predicted[own] = named(chosen, self.classes_, batch.starts)

        share_range(tag, len(predicted), self.n_jobs)
        return with_quality(predicted, qualities.tolist(), return_quality)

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

    def get_feature_names_out(self, input_features: None = None) -> NDArray[np.object_]:
        """Return the name of each column of ``coef_``.

        Parameters
        ----------
        input_features : None
            Not used.

        Returns
        -------
        ndarray of str
        """
        return np.array(self.titled(self.encoder.names(TOKENS, range(self.n_features_))), object)

    def strongest_weights(self, n: int = 20) -> list[tuple[str, Any, float]]:
        """Return the weights of largest magnitude that tie a feature to a label.

        Parameters
        ----------
        n : int, default=20

        Returns
        -------
        list of (feature, label, weight)
            For a ``B`` template, the label is a pair (from, to).
        """
        labels = self.classes_.tolist()
        found: list[tuple[str, Any, float]] = []
        kinds = [(TOKENS, labels), (EDGES, [*itertools.product(labels, labels)])]
        for kind, columns in kinds[: len(self.encoder.n_attributes())]:
            attributes, places, weights = self.layout.strongest(self.weights, self.tables[kind], n)
            names = self.titled(self.encoder.names(kind, attributes))
            found += zip(names, [columns[k] for k in places], weights, strict=True)
        return sorted(found, key=lambda item: -abs(item[2]))[:n]

    def titled(self, names: list[str]) -> list[str]:
        """Respell the encoder's names of features by the names of the training columns."""
        return sequences.titled(names, self.encoder, self.column_names, self.settings.features)

    @property
    def coef_(self) -> NDArray[Any]:
        return self.layout.coefficients(self.weights, LABELS).T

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
        return self.layout.intercept(self.weights, TRANSITIONS).reshape(len(self.classes_), -1)

    # Packing

    def read(self, X: Any, name: str = "X") -> Batch:
        return sequences.as_batch(X, name, self.column_names)

    def pieces(self, whole: Batch, first: int, end: int) -> Iterator[Batch]:
        """Cut a range of sequences into the batches in which they are packed."""
        for begin in range(first, end, _SEQUENCES_AT_ONCE):
            yield whole.slice(begin, min(begin + _SEQUENCES_AT_ONCE, end))

    def shapes(self, intercept: bool) -> dict[str, Shape]:
        n, (on_tokens, *on_edges) = len(self.classes_), self.encoder.n_attributes()
        return {
            LABELS: Shape(on_tokens, n, intercept),
            FIRST: Shape(0, n, intercept),
            LAST: Shape(0, n, intercept),
            TRANSITIONS: Shape(sum(on_edges), n * n, self.encoder.scores_label_pairs),
        }

    def lay_out(self, intercept: bool, state: State | None = None, **pairs: Pairs | None) -> None:
        """Give weights to the model's classes and features; in a named block, only to some."""
        labels, n = list(map(plain, self.classes_.tolist())), len(self.classes_)
        self.n_features_, *on_edges = self.encoder.n_attributes()
        self.n_columns_, self._has_edge_features = self.encoder.n_columns, bool(on_edges)
        shapes = {k: own._replace(pairs=pairs.get(k)) for k, own in self.shapes(intercept).items()}
        self.rules = RuleSet(self.settings, functools.partial(_chain_names, labels), shapes, state)
        self.layout = self.rules.layout
        if self.tag_scheme_ is None:
            self._mask = TransitionMask.free(n)
        else:
            self._mask = TransitionMask.allowing(*allowed_transitions(labels, self.tag_scheme_))
        self._buffers = InputBuffers(n + n * n * len(on_edges))

    def chain(self, starts: Int64s, per_edge: bool = False) -> Chain:
        """With ``per_edge``, each edge has parts of its own even if all have the same scores."""
        n, per_edge = len(self.classes_), per_edge or self._has_edge_features
        sequences.require_scores(starts, n + n * n * per_edge)
        return Chain(starts=starts, mask=self._mask, pairs_per_edge=per_edge)

    def under_rules(self, chain: Chain, book: "Rulebook | None", first: int = 0) -> Structure:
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

    def carry(self, earlier: Self, weights: Weights) -> Weights:
        labels = number_labels(earlier.classes_.tolist(), self.classes_)
        pairs = np.add.outer(labels * len(self.classes_), labels).ravel()
        columns = {LABELS: labels, FIRST: labels, LAST: labels, TRANSITIONS: pairs}
        return self.layout.carry(weights, earlier.layout, columns)

    def aligned(self, earlier: Self) -> Any:
        return pruning.aligned(self, earlier, lambda model: [model.encoder], self.tables)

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


def _chain_names(labels: list[Any]) -> "Names":
    from margrave.structures.rules.names import ChainNames

    return ChainNames(labels)
