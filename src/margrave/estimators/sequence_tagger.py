"""The sequence tagger."""

from dataclasses import field
from typing import Any, Self, cast

from sklearn.base import clone

from margrave._models.tagger.model import TaggerModel
from margrave.estimators.base import Estimator, calibrate
from margrave.estimators.decorators import completed, delegated
from margrave.features.text.templates import Templates


@completed
class SequenceTagger(Estimator):
    """Label each token of a sequence, scoring labels on tokens and pairs of adjacent labels.

    In ``y``, None, NaN or -100 marks a token whose label is unknown.

    Parameters
    ----------
    features : "auto", "words" or Templates, default="auto"
        With "auto", strings and tuples of columns get the built-in word features; dicts and lists
        of attribute strings are the user's own features; arrays and sparse matrices are used as
        they are, and so are floats beside text in a tuple. With "words" or `Templates`, lists hold
        columns too.
    min_count : int, default=1
        Ignore features that occur fewer times than this in the training data.
    hash_bits : int, optional
        Hash features into at most ``2 ** hash_bits`` buckets. By default they are exact.
    all_pairs : bool, default=False
        Give every feature a weight for every label, however many there are. By default, in a
        large model of over 64 labels, a rare feature has weights only for the labels it came with.
    tag_scheme : "auto", "IOB1", "IOB2", "BIOES", "BILOU" or None, default="auto"
        Only give tags that are well formed in this scheme. "auto" takes the one that most of the
        training data follows, if any; None allows every sequence of labels.
    loss : "hamming" or array of shape (n_labels, n_labels), default="hamming"
        The cost of each [true, predicted] pair of labels, in the order of ``classes_``.
    rescale : "margin" or "slack", default="margin"
        Whether an output's loss sets the margin that it must lose by, or multiplies its slack.
    fit_intercept : bool, default=True
        Learn a bias for each label, and weights for starting and ending with it.
    {scale}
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

    _models = (TaggerModel,)

    features: str | Templates = field(default="auto", kw_only=False)
    min_count: int = 1
    hash_bits: int | None = None
    all_pairs: bool = False
    tag_scheme: str | None = "auto"
    loss: Any = "hamming"
    rescale: str = "margin"
    fit_intercept: bool = True
    scale: bool = True
    auto_calibrate: bool = True
    constraints: Any = None
    learning: str = "global"
    inference: str = "auto"
    time_limit: float | None = 10

    predict = delegated(TaggerModel.predict)
    predict_proba = delegated(TaggerModel.predict_proba)
    predict_confidence = delegated(TaggerModel.predict_confidence)
    predict_nbest = delegated(TaggerModel.predict_nbest)
    explain = delegated(TaggerModel.explain)
    get_feature_names_out = delegated(TaggerModel.get_feature_names_out)
    strongest_weights = delegated(TaggerModel.strongest_weights)
    calibrate = calibrate

    def shrink(self, keep: float | None = None) -> Self:
        model = self._fitted().shrink(keep)
        return cast(Self, clone(self)._adopt(model))

    shrink.__doc__ = TaggerModel.shrink.__doc__
