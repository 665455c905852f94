"""The sequence tagger."""

import inspect
from collections.abc import Sequence
from dataclasses import field
from typing import Any, Self, cast

from sklearn.base import clone

from margrave._models.tagger.model import TaggerModel, long_table
from margrave.estimators.base import Callback, Estimator, calibrate
from margrave.estimators.decorators import completed, delegated
from margrave.features.frames import names_of
from margrave.formats.files import StrPath

_GROUPS = """
groups : array, Series or name of a column, optional
    If ``X`` is a data frame with a row for each token, the sequence that each belongs to. Then
    ``y`` has a label for each row, or names their column. Neither column is an input.
groups_dev : array, Series or name of a column, optional
    The same for ``X_dev``; by default, its column with the name of ``groups``.

Returns"""


@completed
class SequenceTagger(Estimator):
    """Label each token of a sequence, scoring labels on tokens and pairs of adjacent labels.

    In ``y``, None, NaN or -100 marks a token whose label is unknown.

    Parameters
    ----------
    features : "auto", "words", features or function, default="auto"
        With "auto", strings and tuples of columns get the built-in word features; dicts and lists
        of attribute strings are the user's own features; arrays and sparse matrices are used as
        they are, and so are floats beside text in a tuple. With "words" or `Templates`, lists hold
        columns too. Those of `margrave.features` add up with ``+``, and so does a function from a
        sequence to a dict for each token.
    min_count : int, default=1
        Ignore features that occur fewer times than this in the training data.
    hash_bits : int, optional
        Hash features into at most ``2 ** hash_bits`` buckets. By default they are exact.
    all_pairs : bool, default=False
        Give every feature a weight for every label, however many there are. By default, in a
        large model of over 64 labels, a rare feature has weights only for the labels it came with.
    tag_scheme : str or None, default="auto"
        Only give tags that are well formed in this scheme: "IOB1", "IOB2", "BIOES", "BILOU",
        "BMES", "IOE1", "IOE2", "BIOE", "IO" or "GROBID". "auto" takes the one that most of the
        training data follows, if any; None allows every sequence of labels.
    loss : "hamming" or array of shape (n_labels, n_labels), default="hamming"
        The cost of each [true, predicted] pair of labels, in the order of ``classes_``.
    class_weight : dict or "balanced", optional
        Multiplies the cost of a mistake on the tokens of each true label, or type of span.
    rescale : "margin" or "slack", default="margin"
        Whether an output's loss sets the margin that it must lose by, or multiplies its slack.
    fit_intercept : bool, default=True
        Learn a bias for each label, and weights for starting and ending with it.
    order : 1 or 2, default=1
        With 2, each label is also scored together with the two before it.
    {segments}
    {hidden states}
    decoder : "auto", "viterbi" or "min-risk", default="auto"
        Predict the best output, or the legal one with the least expected ``loss``. "auto" is
        "viterbi", unless hidden states were trained by likelihood.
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
    pretrained_ : dict
        The commit of each Hugging Face model among the features, by its name.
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

    features: Any = field(default="auto", kw_only=False)
    min_count: int = 1
    hash_bits: int | None = None
    all_pairs: bool = False
    tag_scheme: str | None = "auto"
    loss: Any = "hamming"
    class_weight: Any = None
    rescale: str = "margin"
    fit_intercept: bool = True
    order: int = 1
    max_segment: int | None = None
    n_hidden: int = 1
    decoder: str = "auto"
    scale: bool = True
    auto_calibrate: bool = True
    constraints: Any = None
    learning: str = "global"
    inference: str = "auto"
    time_limit: float | None = 10

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_dev: Any = None,
        y_dev: Any = None,
        *,
        sample_weight: Any = None,
        callbacks: Callback | Sequence[Callback] = (),
        monitor: bool = False,
        checkpoint: StrPath | None = None,
        client: Any = None,
        groups: Any = None,
        groups_dev: Any = None,
    ) -> Self:
        if groups is not None and y is not None:
            table, y = long_table(X, groups).labelled(y)
            X = table.sequences(self._model.column_names if self.warm_start and self._model else ())
            if X_dev is not None and y_dev is not None:
                own = getattr(groups, "name", groups) if groups_dev is None else groups_dev
                held_out, y_dev = long_table(X_dev, own, "X_dev").labelled(y_dev, "y_dev")
                X_dev = held_out.sequences(names_of(X[0], "X") if X else ())
        options: dict[str, Any] = {
            "callbacks": callbacks,
            "monitor": monitor,
            "checkpoint": checkpoint,
        }
        return super().fit(
            X, y, X_dev, y_dev, sample_weight=sample_weight, client=client, **options
        )

    fit.__doc__ = inspect.cleandoc(Estimator.fit.__doc__ or "").replace("\n\nReturns", _GROUPS)

    score = delegated(TaggerModel.score)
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
