"""The sequence tagger's parameters, and its training."""

import copy
import itertools
import warnings
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.contract import Oracle
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.oracles.partial import UNKNOWN, PartialOracle
from margrave._core.oracles.parts import ORACLES, PartsOracle
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s, offsets
from margrave.estimators.arguments import FitOptions, as_importance
from margrave.estimators.labels import learn_classes, number_labels
from margrave.estimators.tagger.alternatives import Alternatives
from margrave.estimators.tagger.confidence import Confidences
from margrave.features.sequences import as_batch, choose_encoder, encode, flat_labels
from margrave.features.text.templates import Templates
from margrave.formats.limits import PAIRED_LABELS
from margrave.metrics.schemes import SCHEMES, detect_scheme, extract_spans
from margrave.solvers.base import Problem, Solver
from margrave.solvers.online.perceptron import MarginPerceptron
from margrave.structures.chain.by_loss import ChainByLoss

_SURVEYED_TOKENS = 100_000  # of each shard on a cluster, to find the tag scheme
_COMPLETING_PASSES = 5


class SequenceTagger(Confidences, Alternatives):
    """Label each token of a sequence, scoring labels on tokens and pairs of adjacent labels.

    In ``y``, None marks a token whose label is unknown.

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
    {probability parameters}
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
    {probability attributes}
    {training attributes}

    Examples
    --------
    >>> tagger = SequenceTagger().fit([["Ada", "left", "London"]], [["B-PER", "O", "B-LOC"]])
    >>> tagger.predict([["Ada", "left"]])
    [['B-PER', 'O']]
    """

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
        auto_calibrate: bool = True,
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

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        batch = as_batch(X)
        importance = as_importance(sample_weight, len(batch.sequences))
        labels = flat_labels(batch, y, "")
        known = self._known_labels(earlier)
        self.classes_ = learn_classes(
            labels, batch.place_of_row, known, may_be_unknown=True, limit=PAIRED_LABELS
        )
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
        is_joint = self._own_rules() or self.learning != "global" or self.inference != "auto"
        is_partial = bool((truth == UNKNOWN).any())
        if checks.one_of("rescale", self.rescale, ORACLES) == "slack":
            if is_joint or is_partial:
                raise ValueError(
                    "rescale='slack' takes no constraints, learning, inference or unknown labels"
                )
            chain = ChainByLoss.of(chain, costs)
        oracle: Oracle
        if is_joint:
            oracle, importance = self._joint_oracle(features, chain, truth, [costs], importance)
        else:
            oracle = ORACLES[self.rescale].of(features, chain, LabelLoss.of(costs), truth.clip(0))
        if is_partial and isinstance(oracle, PartsOracle):
            oracle = PartialOracle.over(oracle, chain, truth, len(costs))
        return oracle, importance

    def _before_training(self, solver: Solver, problem: Problem, options: FitOptions) -> None:
        oracle = problem.oracle
        is_moving = solver.is_online or solver.is_likelihood  # the others need a fixed truth
        if isinstance(oracle, PartialOracle) and not is_moving:
            MarginPerceptron()._start(problem).run_passes(_COMPLETING_PASSES)
            problem.oracle = oracle.completed()
        super()._before_training(solver, problem, options)

    def _survey(self, X: Any, y: Any, sample_weight: Any) -> Any:
        batch = as_batch(X)
        labels, bounds = flat_labels(batch, y, ""), batch.starts.tolist()
        if None in labels:
            raise ValueError("a cluster cannot train on unknown labels")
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
        if scheme and truth.min() != UNKNOWN:
            _warn_of_other_scheme(scheme, labels, truth, starts)
        return scheme

    def _carry(self, earlier: Self, weights: Weights) -> Weights:
        labels = number_labels(earlier.classes_.tolist(), self.classes_)
        pairs = np.add.outer(labels * len(self.classes_), labels).ravel()
        return self._carried(earlier, weights, [labels, labels, labels, pairs])


def _warn_of_other_scheme(scheme: str, labels: list[Any], truth: Int32s, starts: Int64s) -> None:
    n_spans = len(extract_spans(labels, truth, starts)[0])
    n_broken = n_spans - len(extract_spans(labels, truth, starts, scheme)[0])
    if n_broken > n_spans / 10:
        warnings.warn(
            f"{n_broken} of {n_spans} training spans are not well formed in {scheme}, so the model "
            "cannot give them; tag_scheme='auto' follows the data",
            stacklevel=6,
        )
