"""The recogniser of entities in raw text."""

from dataclasses import field
from typing import Any, Self, cast

from sklearn.base import clone

from margrave._models.entities.model import EntityModel
from margrave.estimators.base import Estimator, calibrate
from margrave.estimators.decorators import completed, delegated


@completed
class EntityRecognizer(Estimator):
    """Find labelled spans in raw text.

    ``X`` lists texts, and ``y`` the (start, end, label) spans of each, in characters and with
    exclusive ends. A text may also be a list of tokens, whose offsets then count tokens. A span
    whose label is None marks a stretch that nobody labelled.

    A span that cuts a token splits it. Of spans that overlap the longest is learned, and of equals
    the first; a warning counts the others. "auto" is linear slack here.

    Parameters
    ----------
    features : "auto", features or function, default="auto"
        By default `Words`, which here also include the label that a word usually has in training.
        Those of `margrave.features` add up, as in ``Words() + Vectors(name)``.
    min_count : int, default=1
        Ignore features that occur fewer times than this in the training data.
    class_weight : dict or "balanced", optional
        Multiplies the cost of a mistake on the tokens of each label; "O" is all other text.
    {segments}
    {scale}
    {probability parameters}
    {joint parameters}
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The labels, sorted.
    tag_scheme_ : "BIOES"
    tags_ : ndarray of str
        The BIOES tags of tokens, such as "B-PER", which rules and explanations name.
    n_features_ : int
    pretrained_ : dict
        The commit of each Hugging Face model among the features, by its name.
    {joint attributes}
    {probability attributes}
    {training attributes}

    Examples
    --------
    >>> ner = EntityRecognizer().fit(["Ada left London."], [[(0, 3, "PER"), (9, 15, "LOC")]])
    >>> ner.predict(["Ada left."])
    [[Entity(start=0, end=3, label='PER')]]
    """

    _models = (EntityModel,)

    features: Any = field(default="auto", kw_only=False)
    min_count: int = 1
    class_weight: Any = None
    max_segment: int | None = None
    scale: bool = True
    auto_calibrate: bool = True
    constraints: Any = None
    learning: str = "global"
    inference: str = "auto"
    time_limit: float | None = 10

    score = delegated(EntityModel.score)
    predict = delegated(EntityModel.predict)
    predict_confidence = delegated(EntityModel.predict_confidence)
    predict_nbest = delegated(EntityModel.predict_nbest)
    explain = delegated(EntityModel.explain)
    tokenize = delegated(EntityModel.tokenize)
    strongest_weights = delegated(EntityModel.strongest_weights)
    calibrate = calibrate

    def shrink(self, keep: float | None = None) -> Self:
        return cast(Self, clone(self)._adopt(self._fitted().shrink(keep)))

    shrink.__doc__ = EntityModel.shrink.__doc__
