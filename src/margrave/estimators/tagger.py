"""The sequence tagger."""

import copy
import itertools
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.arrays import Float64s, Int32s, Int64s, offsets
from margrave._core.contract import Features, Oracle, Structure
from margrave._core.inference import predict_labels
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.parts_oracle import ORACLES
from margrave._core.spans import SCHEMES, allowed_moves, detect_scheme, extract_spans
from margrave._core.threads import count_threads, share_range
from margrave._core.weights import Weights
from margrave.estimators.joint import JointModel, name_qualities, with_quality
from margrave.estimators.labels import checked_classes, learn_classes, number_labels
from margrave.estimators.linear import as_importance
from margrave.estimators.saving import checked_weights
from margrave.features.encoder import EDGES, TOKENS, Batch
from margrave.features.rows import Rows
from margrave.features.sequences import ENCODERS, as_batch, choose_encoder, encode, flat_labels
from margrave.features.tables import Shape
from margrave.features.templates import Templates
from margrave.structures.chain import Chain, Moves
from margrave.structures.chain_by_loss import ChainByLoss
from margrave.structures.rules.names import ChainNames
from margrave.structures.rules.rulebook import Rulebook

_LABELS, _FIRST, _LAST, _PAIRS = range(4)  # the tables of weights, in the order of a chain's parts
_SEQUENCES_AT_ONCE = 512  # in predict: few enough for their rows to stay in the cache
_SURVEYED_TOKENS = 100_000  # of each shard on a cluster, to find the tag scheme


class SequenceTagger(JointModel):
    """Label each token of a sequence, scoring labels on tokens and pairs of adjacent labels.

    Parameters
    ----------
    features : "auto", "words" or Templates, default="auto"
        With "auto", strings and tuples of columns get the built-in word features; dicts and lists
        of attribute strings are the user's own features; arrays and sparse matrices are used as
        they are. With "words" or `Templates`, lists hold columns too.
    min_count : int, default=1
        Ignore features that occur fewer times than this in the training data.
    hash_bits : int, optional
        Hash features into at most ``2 ** hash_bits`` buckets. By default they are exact.
    tag_scheme : "auto", "IOB1", "IOB2", "BIOES", "BILOU" or None, default="auto"
        Only give tags that are well formed in this scheme. "auto" takes the one that most of the
        training data follows, if any; None allows every sequence of labels.
    loss : "hamming" or array of shape (n_labels, n_labels), default="hamming"
        The cost of each [true, predicted] pair of labels, in the order of ``classes_``.
    rescale : "margin" or "slack", default="margin"
        Whether an output's loss sets the margin that it must lose by, or multiplies its slack.
    fit_intercept : bool, default=True
        Learn a bias for each label, and weights for starting and ending with it.
    {joint parameters}
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The labels, sorted.
    coef_ : ndarray of shape (n_labels, n_features_)
        Its columns are named by `get_feature_names_out`.
    intercept_, start_, end_ : ndarray of shape (n_labels,)
        The weight of a label anywhere, on the first token and on the last.
    transitions_ : ndarray of shape (n_labels, n_labels)
        The weight of each pair of labels, from × to.
    tag_scheme_ : str or None
    n_features_ : int
    n_columns_ : int or None
        The columns in a token, if tokens are text.
    {joint attributes}
    {training attributes}

    Examples
    --------
    >>> tagger = SequenceTagger().fit([["Ada", "left", "London"]], [["B-PER", "O", "B-LOC"]])
    >>> tagger.predict([["Ada", "left"]])
    [['B-PER', 'O']]
    """

    _plain_state = (*JointModel._plain_state, "tag_scheme_")
    _shaping = ("features", "hash_bits", "fit_intercept")

    def __init__(
        self,
        features: str | Templates = "auto",
        *,
        min_count: int = 1,
        hash_bits: int | None = None,
        tag_scheme: str | None = "auto",
        loss: Any = "hamming",
        rescale: str = "margin",
        fit_intercept: bool = True,
        constraints: Any = None,
        learning: str = "global",
        inference: str = "auto",
        time_limit: float | None = 10,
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

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        batch = as_batch(X)
        importance = as_importance(sample_weight, len(batch.sequences))
        labels = flat_labels(batch, y, "")
        self.classes_ = learn_classes(labels, batch.place_of_row, self._known_labels(earlier))
        truth = number_labels(labels, self.classes_)
        costs = cost_matrix(self.loss, self.classes_.tolist())
        self.tag_scheme_ = self._choose_scheme(truth, batch.starts, earlier)

        if self.hash_bits is not None:
            checks.integer("hash_bits", self.hash_bits, most=26)
        if earlier is None:
            self._encoder = choose_encoder(self.features, batch, self.hash_bits)
        else:
            self._encoder = copy.deepcopy(earlier._encoder)
        n_known = self._encoder.n_attributes()
        encoded = encode(self._encoder, batch, learn=True)
        self._encoder.rank(encoded, checks.integer("min_count", self.min_count), n_known)
        self._lay_out(checks.flag("fit_intercept", self.fit_intercept))

        features, chain = self._join(encoded, batch.starts)
        is_rescaled = checks.one_of("rescale", self.rescale, ORACLES) == "slack"
        if self._own_rules() or self.learning != "global" or self.inference != "auto":
            if is_rescaled:
                raise ValueError("rescale='slack' takes no constraints, learning or inference")
            return self._joint_oracle(features, chain, truth, [costs], importance)
        if is_rescaled:
            chain = ChainByLoss.of(chain, costs)
        return ORACLES[self.rescale].of(features, chain, LabelLoss.of(costs), truth), importance

    def _survey(self, X: Any, y: Any, sample_weight: Any) -> Any:
        batch = as_batch(X)
        labels, bounds = flat_labels(batch, y, ""), batch.starts.tolist()
        spans = list(itertools.pairwise(bounds))[:: 1 + len(labels) // _SURVEYED_TOKENS]
        return learn_classes(labels, batch.place_of_row).tolist(), [labels[a:b] for a, b in spans]

    def _settle(self, surveys: list[Any]) -> dict[str, Any]:
        classes = learn_classes([label for labels, _ in surveys for label in labels], str)
        sample, scheme = [tags for _, some in surveys for tags in some], self.tag_scheme
        if scheme == "auto":
            truth = number_labels(itertools.chain(*sample), classes)
            scheme = detect_scheme(classes.tolist(), truth, offsets(list(map(len, sample))))
        return {"_declared_labels": classes.tolist(), "tag_scheme": scheme}

    def _choose_scheme(self, truth: Int32s, starts: Int64s, earlier: Any) -> Any:
        scheme = checks.one_of("tag_scheme", self.tag_scheme, ("auto", *SCHEMES, None))
        labels = self.classes_.tolist()
        if scheme == "auto":
            is_settled = earlier and earlier.tag_scheme_ and len(earlier.classes_) == len(labels)
            return earlier.tag_scheme_ if is_settled else detect_scheme(labels, truth, starts)
        if scheme:
            _warn_of_other_scheme(scheme, labels, truth, starts)
        return scheme

    def _carry(self, earlier: Self, weights: Weights) -> Weights:
        labels = number_labels(earlier.classes_.tolist(), self.classes_)
        pairs = np.add.outer(labels * len(self.classes_), labels).ravel()
        return self._carried(earlier, weights, [labels, labels, labels, pairs])

    def _lay_out(self, intercept: bool, is_new: bool = True) -> None:
        n_labels, encoder = len(self.classes_), self._encoder
        self.n_features_, *on_edges = encoder.n_attributes()
        self.n_columns_ = encoder.n_columns
        self._set_layout(
            Shape(self.n_features_, n_labels, intercept),
            Shape(0, n_labels, intercept),
            Shape(0, n_labels, intercept),
            Shape(sum(on_edges), n_labels**2, encoder.scores_label_pairs),
            is_new=is_new,
        )
        if self.tag_scheme_ is None:
            self._moves = Moves.free(n_labels)
        else:
            self._moves = Moves.allowing(*allowed_moves(self.classes_.tolist(), self.tag_scheme_))

    def _names(self) -> ChainNames:
        return ChainNames(self.classes_.tolist())

    def _pack(self, batch: Batch, book: Rulebook) -> tuple[Features, Structure]:
        features, chain = self._join(encode(self._encoder, batch, learn=False), batch.starts)
        is_plain = not book.rules and self.inference == "auto"
        return features, chain if is_plain else self._under_rules(chain, book, batch.first)

    def _join(self, encoded: list[Rows], starts: Int64s) -> tuple[Features, Chain]:
        edges = None
        if len(encoded) > EDGES:
            edges = encoded[EDGES], offsets(np.maximum(np.diff(starts) - 1, 0))
        features = self._features([(encoded[TOKENS], starts), None, None, edges])
        return features, Chain(starts=starts, moves=self._moves, pairs_per_edge=edges is not None)

    def _scorer(self, X: Any, y: Any, suffix: str) -> Callable[[Weights], float]:
        batch = as_batch(X, f"X{suffix}")
        truth = number_labels(flat_labels(batch, y, suffix), self.classes_)
        packed, n_threads = self._pack(batch, self._rulebook()), count_threads(self.n_jobs)
        return lambda weights: float(np.mean(predict_labels(*packed, weights, n_threads) == truth))

    def _state(self) -> dict[str, Any]:
        kind = next(name for name, cls in ENCODERS.items() if type(self._encoder) is cls)
        return {
            "labels": self.classes_.tolist(),
            "intercept": self._layout.shapes[_LABELS].intercept,
            "encoder": [kind, self._encoder.state()],
            "weights": self._weights.values,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.classes_ = checked_classes(state["labels"])
        kind, encoder = state["encoder"]
        self._encoder = ENCODERS[kind].from_state(encoder)
        self._lay_out(bool(state["intercept"]), is_new=False)
        self._weights = checked_weights(state["weights"], self._layout.size)


def _warn_of_other_scheme(scheme: str, labels: list[Any], truth: Int32s, starts: Int64s) -> None:
    n_spans = len(extract_spans(labels, truth, starts)[0])
    n_broken = n_spans - len(extract_spans(labels, truth, starts, scheme)[0])
    if n_broken > n_spans / 10:
        warnings.warn(
            f"{n_broken} of {n_spans} training spans are not well formed in {scheme}, so the model "
            "cannot give them; tag_scheme='auto' follows the data",
            stacklevel=6,
        )
