"""The joint extractor of entities and relations."""

import copy
from dataclasses import field
from typing import Any

from margrave._core import checks
from margrave._models.base import Data
from margrave._models.relations.labels import checked
from margrave._models.relations.model import RelationModel
from margrave._models.relations.proposals import tagged
from margrave._training.fit import Options
from margrave._training.shards import as_loaders, check_shardable
from margrave.estimators.base import Estimator
from margrave.estimators.decorators import completed, delegated
from margrave.estimators.sequence_tagger import SequenceTagger
from margrave.solvers.registry import resolve

_SHARED_WITH_TAGGER = "solver", "max_iter", "max_time", "warm_start", "n_jobs", "random_state"


@completed
class EntityRelationExtractor(Estimator):
    """Type the mentions of a sentence and the relations between them, jointly.

    A sentence is ``(tokens, mentions)``, with (start, exclusive end) for each mention; or a list
    of tokens alone; or a dict of "tokens" and any of "mentions", "mention_features" and
    "pair_features". Its output is ``(entities, relations)``: (start, end, type) for each mention,
    and (head, tail, type) for each relation, where head and tail index the entities.
    A raw text may stand for the tokens, under the key "text" in a dict; its offsets then count
    characters, and it is cut as by `EntityRecognizer`.
    Unlike other estimators, it has ``C=0.01`` by default.

    Parameters
    ----------
    features : "words" or None, default="words"
        The built-in features, to which a sentence's own are added; or its own alone.
    min_count : int, default=1
        Ignore features that occur fewer times than this in the training data.
    learn_arguments : bool, default=True
        Allow a relation only the types of head and tail that it has in the training data, unless
        ``constraints`` has an ``arguments`` rule for it.
    entity_cost, miss_cost : float, default=4 and 3
        The loss for a wrong entity type, and for a missed relation. A false relation costs 1.
    propose_mentions : bool, default=True
        Also train a tagger, which finds the mentions of sentences that come without.
    max_mentions : int, default=100
        A text with more, or with more than 15 and than any in training, is cut into groups of
        mentions, and only those in one group can be related.
    fit_intercept : bool, default=True
        Learn a bias for each entity type and relation label.
    {scale}
    {joint parameters}
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray
        The entity types, sorted.
    relation_labels_ : list of tuple
        The sets of relation types that a pair can have: none, and each that one had in training.
    arguments_ : dict
        For each relation type, the types of its heads and of its tails in the training data.
    tagger_ : SequenceTagger or None
    n_features_ : int
        Of mentions and of pairs together.
    {joint attributes}
    {training attributes}

    Examples
    --------
    >>> X = [(["Ada", "left", "London"], [(0, 1), (2, 3)])]
    >>> y = [([(0, 1, "per"), (2, 3, "loc")], [(0, 1, "lived_in")])]
    >>> EntityRelationExtractor().fit(X, y).predict(X)[0].relations
    [(0, 1, 'lived_in')]
    """

    _models = (RelationModel,)

    features: str | None = field(default="words", kw_only=False)
    min_count: int = 1
    learn_arguments: bool = True
    entity_cost: float = 4
    miss_cost: float = 3
    propose_mentions: bool = True
    max_mentions: int = 100
    fit_intercept: bool = True
    scale: bool = True
    constraints: Any = None
    learning: str = "global"
    inference: str = "auto"
    time_limit: float | None = 10
    C: Any = 0.01

    predict = delegated(RelationModel.predict)
    strongest_weights = delegated(RelationModel.strongest_weights)

    @property
    def tagger_(self) -> SequenceTagger | None:
        model = self._fitted().tagger_
        return SequenceTagger._around(model) if model else None

    @tagger_.setter
    def tagger_(self, tagger: SequenceTagger | None) -> None:
        self._fitted().tagger_ = tagger and tagger._fitted()

    def _train(self, model: Any, data: Data, options: Options) -> None:
        if options.client is None:
            data = checked(data)
            model.learn_columns(data.X, options.earlier)
        else:
            check_shardable(model, solver := resolve(self.solver, self.slack)[0])
            data = Data(as_loaders(data, options.client, solver), None)
        # The tagger comes first, so that a model whose training is interrupted is whole.
        if checks.flag("propose_mentions", self.propose_mentions):
            model.tagger_ = self._train_tagger(data, options)._model
        super()._train(model, data, options)

    def _train_tagger(self, data: Data, options: Options) -> Any:
        tagger = copy.deepcopy(self.tagger_) if options.earlier else None
        tagger = (tagger or SequenceTagger()).set_params(tag_scheme="BIOES", auto_calibrate=False)
        tagger.set_params(**{name: getattr(self, name) for name in _SHARED_WITH_TAGGER})
        if options.client is not None:
            return tagger.fit([loader.through(tagged) for loader in data.X], client=options.client)
        X, y, sample_weight = tagged(data)
        fit = tagger.partial_fit if options.is_partial else tagger.fit
        return fit(X, y, sample_weight=sample_weight)
