"""A fitted tagger: its weights, its predictions and its file."""

import functools
import itertools
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from margrave._core.contract import QUALITIES, Features, Structure
from margrave._core.threads import count_threads, share_range
from margrave._jit.arrays import Float64s, Int32s, Int64s, offsets
from margrave.estimators.engine import check_fit, predict_labels
from margrave.estimators.joint import JointModel, name_qualities, with_quality
from margrave.estimators.labels import checked_classes, number_labels
from margrave.estimators.probabilities import UNLABELLED, ProbabilityModel
from margrave.estimators.saving import checked_weights
from margrave.estimators.tagger.single import Desk, Desks, longest_at_desk
from margrave.features.encoder import EDGES, TOKENS, Batch, Encoder
from margrave.features.rows import Rows
from margrave.features.sequences import ENCODERS, as_batch, encode, flat_labels, require_scores
from margrave.features.tables import Shape
from margrave.formats.limits import PAIRED_LABELS
from margrave.metrics.schemes import allowed_transitions
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain
from margrave.structures.rules.names import ChainNames
from margrave.structures.rules.rulebook import Rulebook

_LABELS, _FIRST, _LAST, _PAIRS = range(4)  # the tables of weights, in the order of a chain's parts
_SEQUENCES_AT_ONCE = 512  # in predict: few enough for their rows to stay in the cache


class ChainModel(JointModel, ProbabilityModel):
    _plain_state: ClassVar[tuple[str, ...]] = ("tag_scheme_",)
    classes_: NDArray[Any]
    tag_scheme_: str | None
    _encoder: Encoder
    _desks: Desks

    def predict(self, X: Any, constraints: Any = None, *, return_quality: bool = False) -> Any:
        """Return the best labels for each sequence.

        Parameters
        ----------
        X : iterable of sequences
            In the form given to `fit`. Features that it never saw are ignored.
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.
        return_quality : bool, default=False

        Returns
        -------
        labels : list of lists of labels
        qualities : list of "exact" or "heuristic"
            Only with ``return_quality``.
        """
        self._check_fitted()
        is_one = type(X) is list and len(X) == 1 and type(X[0]) is list
        if is_one and 0 < len(X[0]) <= self._longest_at_desk:
            labels, worth = self._tag_one(X[0], self._rulebook(constraints, 1))
            return with_quality([labels], [QUALITIES[worth]], return_quality)
        whole = as_batch(X)
        book = self._rulebook(constraints, len(whole.sequences))
        predicted: list[list[Any]] = [[]] * len(whole.sequences)
        qualities = np.empty(len(predicted), np.int32)

        def tag(thread: int, first: int, end: int) -> None:
            for begin in range(first, end, _SEQUENCES_AT_ONCE):
                last = min(begin + _SEQUENCES_AT_ONCE, end)
                batch = whole.slice(begin, last)
                chosen = predict_labels(
                    *self._pack(batch, book), self._weights, 1, qualities[begin:last]
                )
                labels, bounds = self.classes_[chosen].tolist(), batch.starts.tolist()
                predicted[begin:last] = [labels[a:b] for a, b in itertools.pairwise(bounds)]

        share_range(tag, len(predicted), count_threads(self.n_jobs))
        return with_quality(predicted, name_qualities(qualities), return_quality)

    @property
    def coef_(self) -> NDArray[Any]:
        return self._layout.coefficients(self._weights, _LABELS).T

    @property
    def intercept_(self) -> Float64s:
        return self._layout.intercept(self._weights, _LABELS)

    @property
    def start_(self) -> Float64s:
        return self._layout.intercept(self._weights, _FIRST)

    @property
    def end_(self) -> Float64s:
        return self._layout.intercept(self._weights, _LAST)

    @property
    def transitions_(self) -> Float64s:
        return self._layout.intercept(self._weights, _PAIRS).reshape(len(self.classes_), -1)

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
        self._check_fitted()
        return np.array(self._encoder.names(TOKENS, range(self.n_features_)), object)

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
        self._check_fitted()
        labels = self.classes_.tolist()
        found: list[tuple[str, Any, float]] = []
        tables = [(TOKENS, _LABELS, labels), (EDGES, _PAIRS, [*itertools.product(labels, labels)])]
        for kind, table, columns in tables[: len(self._encoder.n_attributes())]:
            attributes, places, weights = self._layout.strongest(self._weights, table, n)
            names = self._encoder.names(kind, attributes)
            found += zip(names, [columns[k] for k in places], weights, strict=True)
        return sorted(found, key=lambda item: -abs(item[2]))[:n]

    def _lay_out(self, intercept: bool, is_new: bool = True) -> None:
        n_labels, encoder = len(self.classes_), self._encoder
        self.n_features_, *on_edges = encoder.n_attributes()
        self.n_columns_, self._desks = encoder.n_columns, Desks()
        self._longest_at_desk = longest_at_desk(n_labels + n_labels**2 * len(on_edges))
        self._set_layout(
            Shape(self.n_features_, n_labels, intercept),
            Shape(0, n_labels, intercept),
            Shape(0, n_labels, intercept),
            Shape(sum(on_edges), n_labels**2, encoder.scores_label_pairs),
            is_new=is_new,
        )
        if self.tag_scheme_ is None:
            self._mask = TransitionMask.free(n_labels)
        else:
            self._mask = TransitionMask.allowing(
                *allowed_transitions(self.classes_.tolist(), self.tag_scheme_)
            )

    def _tag_one(self, tokens: list[Any], book: Rulebook) -> tuple[list[Any], int]:
        desks, weights = self._desks, self._weights
        if desks.state != (state := (book, weights, self.inference, self.time_limit)):
            desks = self._desks = Desks(state)
        try:
            desk = desks.pop()
        except IndexError:
            desk = Desk(self._encoder, functools.partial(self._ruled, book), self.classes_.tolist())
            check_fit(desk.features.n_weights, weights)
        answer = desk.tag(tokens, weights), desk.qualities[0]
        desks.append(desk)
        return answer

    def _names(self) -> ChainNames:
        return ChainNames(self.classes_.tolist())

    def _pack(
        self, batch: Batch, book: Rulebook, per_edge: bool = False
    ) -> tuple[Features, Structure]:
        encoded = encode(self._encoder, batch, learn=False)
        return self._ruled(book, encoded, batch.starts, per_edge, batch.first)

    def _ruled(
        self,
        book: Rulebook,
        encoded: list[Rows],
        starts: Int64s,
        per_edge: bool = False,
        first: int = 0,
    ) -> tuple[Any, Structure]:
        features, chain = self._join(encoded, starts, per_edge)
        is_plain = not (book.rules or self.local_temperatures_) and self.inference == "auto"
        return features, chain if is_plain else self._under_rules(chain, book, first)

    def _join(
        self, encoded: list[Rows], starts: Int64s, per_edge: bool = False
    ) -> tuple[Features, Chain]:
        """With ``per_edge``, each edge has parts of its own even if all have the same scores."""
        edges = None
        if len(encoded) > EDGES or per_edge:
            edge_starts = offsets(np.maximum(np.diff(starts) - 1, 0))
            rows = encoded[EDGES] if len(encoded) > EDGES else Rows.blank(edge_starts[-1])
            edges = rows, edge_starts
        n_labels = len(self.classes_)
        require_scores(starts, n_labels if edges is None else n_labels + n_labels**2)
        features = self._features([(encoded[TOKENS], starts), None, None, edges])
        return features, Chain(starts=starts, mask=self._mask, pairs_per_edge=edges is not None)

    def _labelled(self, X: Any, y: Any, suffix: str) -> tuple[Features, Structure, Int32s]:
        batch = as_batch(X, f"X{suffix}")
        labels = flat_labels(batch, y, suffix)
        truth = number_labels(labels, self.classes_)
        truth[[k for k in np.flatnonzero(truth < 0) if labels[k] is None]] = UNLABELLED
        if (truth == UNLABELLED).all():
            raise ValueError(f"every label in y{suffix} is unknown")
        return *self._pack(batch, self._rulebook()), truth

    def _state(self) -> dict[str, Any]:
        kind = next(name for name, cls in ENCODERS.items() if type(self._encoder) is cls)
        return {
            "labels": self.classes_.tolist(),
            "intercept": self._layout.shapes[_LABELS].intercept,
            "encoder": [kind, self._encoder.state()],
            "weights": self._weights.values,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.classes_ = checked_classes(state["labels"], PAIRED_LABELS)
        kind, encoder = state["encoder"]
        self._encoder = ENCODERS[kind].from_state(encoder)
        self._lay_out(bool(state["intercept"]), is_new=False)
        self._weights = checked_weights(state["weights"], self._layout.size)
