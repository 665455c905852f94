"""The joint extractor of entities and relations."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.contract import Features, Oracle
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, offsets
from margrave.estimators.arguments import FitOptions, as_importance
from margrave.estimators.joint import JointModel, with_quality
from margrave.estimators.labels import checked_classes
from margrave.estimators.mention_tagger import as_tags, propose
from margrave.estimators.relation_labels import RelationLabels, witnesses
from margrave.estimators.saving import checked_weights
from margrave.estimators.shards import as_loaders
from margrave.estimators.tagger.training import SequenceTagger
from margrave.features.attributes import AttributeEncoder
from margrave.features.mentions.sentences import (
    Sentence,
    as_labelled,
    as_sentences,
    encode_sentences,
)
from margrave.features.rows import Rows
from margrave.features.tables import Shape
from margrave.features.vocabulary import Vocabulary
from margrave.solvers.loop import Result
from margrave.structures.graph.relations import relation_graph
from margrave.structures.graph.structure import Graph
from margrave.structures.rules.language import Range, Rule
from margrave.structures.rules.names import RelationNames
from margrave.structures.rules.words import arguments


class EntityRelationExtractor(JointModel):
    """Type the mentions of a sentence and the relations between them, jointly.

    A sentence is ``(tokens, mentions)``, with (start, exclusive end) for each mention; or a list
    of tokens alone; or a dict of "tokens" and any of "mentions", "mention_features" and
    "pair_features". Its output is ``(entities, relations)``: (start, end, type) for each mention,
    and (head, tail, type) for each relation, where head and tail index the entities.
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
        Refuse a sentence with more: time and memory grow with the square.
    fit_intercept : bool, default=True
        Learn a bias for each entity type and relation label.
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

    _plain_state = ("_n_columns", "_has_words")
    _shaping = ("features", "fit_intercept", "propose_mentions")
    _labels: RelationLabels
    _n_columns: int
    _witnesses: Sequence[Any] = ()  # on a cluster, outputs that show the labels of all shards
    tagger_: SequenceTagger | None

    def __init__(
        self,
        features: str | None = "words",
        *,
        min_count: int = 1,
        learn_arguments: bool = True,
        entity_cost: float = 4,
        miss_cost: float = 3,
        propose_mentions: bool = True,
        max_mentions: int = 100,
        fit_intercept: bool = True,
        constraints: Any = None,
        learning: str = "global",
        inference: str = "auto",
        time_limit: float | None = 10,
        solver: Any = "dcd",
        C: float = 0.01,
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
        """Return the best entity types and relations for each sentence.

        Parameters
        ----------
        X : iterable of sentences
            The tagger proposes mentions for those that come without.
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.
        return_quality : bool, default=False

        Returns
        -------
        outputs : list of (entities, relations)
            Named tuples. Entities are in the order of the mentions.
        qualities : list of "exact" or "heuristic"
            Only with ``return_quality``.
        """
        self._check_fitted()
        sentences = as_sentences(X)
        self._check_columns(sentences)
        if bare := [k for k, sentence in enumerate(sentences) if not sentence.has_mentions]:
            if self.tagger_ is None:
                raise ValueError(
                    f"{sentences[bare[0]].place} has no mentions, and the model was trained "
                    "without a tagger to propose them"
                )
            found = propose(self.tagger_, [sentences[k].tokens for k in bare])
            for k, mentions in zip(bare, found, strict=True):
                sentences[k] = sentences[k]._replace(mentions=mentions)
        labels, qualities = self._infer(*self._pack(sentences), self._weights, constraints)
        return with_quality(self._labels.spell(sentences, labels), qualities, return_quality)

    def strongest_weights(self, n: int = 20) -> list[tuple[str, Any, float]]:
        """Return the weights of largest magnitude that tie a feature to a label.

        Parameters
        ----------
        n : int, default=20

        Returns
        -------
        list of (feature, label, weight)
            The label is an entity type, or one of ``relation_labels_``.
        """
        self._check_fitted()
        found: list[tuple[str, Any, float]] = []
        for table, labels in enumerate(self._labels[:2]):
            attributes, columns, weights = self._layout.strongest(self._weights, table, n)
            names = self._encoders[table].names(0, attributes)
            found += zip(names, [labels[k] for k in columns], weights, strict=True)
        return sorted(found, key=lambda item: -abs(item[2]))[:n]

    def _learn(self, X: Any, y: Any, sample_weight: Any, options: FitOptions) -> Result:
        if options.client is None:
            X, y = as_labelled(X, y, "")
            self._n_columns = _count_columns(X)
            self._check_columns(X)
            if options.earlier is not None:
                options.earlier._check_columns(X)
        else:
            self._check_cluster()
            X, y, sample_weight = as_loaders(X, y, sample_weight, options.client), None, None
        # The tagger comes first, so that a model whose training is interrupted is whole.
        self.tagger_ = None
        if checks.flag("propose_mentions", self.propose_mentions):
            tagger = copy.deepcopy(options.earlier.tagger_) if options.earlier else SequenceTagger()
            shared = ("solver", "max_iter", "max_time", "warm_start", "n_jobs", "random_state")
            tagger.set_params(tag_scheme="BIOES", auto_calibrate=False)
            tagger.set_params(**{name: getattr(self, name) for name in shared})
            if options.client is None:
                fit = tagger.partial_fit if options.is_partial else tagger.fit
                self.tagger_ = fit(*_tagged(X, y), sample_weight=sample_weight)
            else:
                shards = [loader.through(_tagged_shard) for loader in X]
                self.tagger_ = tagger.fit(shards, client=options.client)
        return super()._learn(X, y, sample_weight, options)

    def _survey(self, X: Any, y: Any, sample_weight: Any) -> Any:
        return witnesses(as_labelled(X, y, "")[1])

    def _settle(self, surveys: list[Any]) -> dict[str, Any]:
        return {"_witnesses": [annotation for some in surveys for annotation in some]}

    def _prepare_shard(self, *data_and_earlier: Any) -> tuple[Oracle, Float64s]:
        X, y, sample_weight, earlier = data_and_earlier
        X, y = as_labelled(X, y, "")
        self._n_columns = _count_columns(X) if earlier is None else earlier._n_columns
        self._check_columns(X)
        return self._prepare(X, y, sample_weight, earlier)

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        importance = as_importance(sample_weight, len(X))
        self._has_words = checks.one_of("features", self.features, ("words", None)) == "words"
        if earlier is None:
            known = RelationLabels([], [], {})
            self._encoders = [AttributeEncoder(Vocabulary(), {}) for _ in range(2)]
        else:
            known, self._encoders = earlier._labels, copy.deepcopy(earlier._encoders)
        self._labels = RelationLabels.learn([*self._witnesses, *y], known)
        costs = self._labels.costs(self.entity_cost, self.miss_cost)
        n_known = [encoder.n_attributes() for encoder in self._encoders]
        encoded = self._encode(X, learn=True)
        for encoder, rows, n_fixed in zip(self._encoders, encoded, n_known, strict=True):
            encoder.rank([rows], checks.integer("min_count", self.min_count), n_fixed)
        self._lay_out(checks.flag("fit_intercept", self.fit_intercept))
        packed = self._join(X, encoded)
        return self._joint_oracle(*packed, self._labels.number(y), costs, importance)

    def _lay_out(self, intercept: bool, is_new: bool = True) -> None:
        entities, self.relation_labels_, self.arguments_ = self._labels
        self.classes_ = checked_classes(entities)
        on_mentions, on_pairs = (len(encoder.vocabulary) for encoder in self._encoders)
        self.n_features_ = on_mentions + on_pairs
        edges = Shape(0, len(self.relation_labels_) * len(entities), True)
        self._set_layout(
            Shape(on_mentions, len(entities), intercept),
            Shape(on_pairs, len(self.relation_labels_), intercept),
            *(edges, edges),
            is_new=is_new,
        )

    def _names(self) -> RelationNames:
        return RelationNames(self._labels.entities, self._labels.relations)

    def _own_rules(self) -> list[Rule]:
        rules = super()._own_rules()
        if not checks.flag("learn_arguments", self.learn_arguments):
            return rules
        declared = [kind for rule in rules for kind in _relations_typed_by(rule)]
        seen = self._labels.arguments.items()
        return rules + [arguments(kind, *types) for kind, types in seen if kind not in declared]

    def _check_columns(self, sentences: list[Sentence]) -> None:
        for sentence in sentences:
            if sentence.tokens and sentence.n_columns != self._n_columns:
                raise ValueError(
                    f"{sentence.place} has {sentence.n_columns} columns in a token, but the model "
                    f"takes {self._n_columns}"
                )

    def _encode(self, sentences: list[Sentence], learn: bool) -> list[Rows]:
        most = checks.integer("max_mentions", self.max_mentions)
        for sentence in sentences:
            if len(sentence.mentions) > most:
                raise ValueError(
                    f"{sentence.place} has {len(sentence.mentions)} mentions, and the limit is "
                    f"{most}: split it, or train with a higher max_mentions"
                )
        return encode_sentences(self._encoders, sentences, self._has_words, learn)

    def _pack(self, sentences: list[Sentence]) -> tuple[Features, Graph]:
        return self._join(sentences, self._encode(sentences, learn=False))

    def _join(self, sentences: list[Sentence], encoded: list[Rows]) -> tuple[Features, Graph]:
        counts = [len(sentence.mentions) for sentence in sentences]
        starts = offsets(counts), offsets([n * (n - 1) for n in counts])
        features = self._features([*zip(encoded, starts, strict=True), None, None])
        return features, relation_graph(counts, len(self.classes_), len(self.relation_labels_))

    def _scorer(self, X: Any, y: Any, suffix: str) -> Callable[[Weights], float]:
        sentences, y = as_labelled(X, y, suffix)
        self._check_columns(sentences)
        packed, truth = self._pack(sentences), self._labels.number(y)
        if not len(truth):
            raise ValueError(f"y{suffix} holds no entities to score")
        return lambda weights: float(np.mean(self._infer(*packed, weights)[0] == truth))

    def _carry(self, earlier: Self, weights: Weights) -> Weights:
        return self._carried(earlier, weights, earlier._labels.columns_in(self._labels))

    def _state(self) -> dict[str, Any]:
        return {
            "labels": self._labels.state(),
            "intercept": self._layout.shapes[0].intercept,
            "encoders": [encoder.state() for encoder in self._encoders],
            "weights": self._weights.values,
            "tagger": self.tagger_ and self.tagger_._to_file(),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        checks.integer("its number of columns", self._n_columns, least=0)
        checks.flag("its use of words", self._has_words)
        self._labels = RelationLabels.from_state(state["labels"])
        self._encoders = list(map(AttributeEncoder.from_state, state["encoders"]))
        self._lay_out(bool(state["intercept"]), is_new=False)
        self._weights = checked_weights(state["weights"], self._layout.size)
        self.tagger_ = SequenceTagger._from_file(state["tagger"]) if state["tagger"] else None


def _count_columns(sentences: list[Sentence]) -> int:
    return next(sentence.n_columns for sentence in sentences if sentence.tokens)


def _tagged(sentences: list[Sentence], y: Any) -> tuple[list[Any], list[list[str]]]:
    tokens = [sentence.tokens for sentence in sentences]
    return tokens, list(map(as_tags, map(len, tokens), [entities for entities, _ in y]))


def _tagged_shard(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    return *_tagged(*as_labelled(X, y, "")), sample_weight


def _relations_typed_by(rule: Rule) -> list[Any]:
    """Return the relation types of an ``arguments`` rule for all examples."""
    match rule._formula:
        case Range(terms=[(("misfit", kinds, *_), _)]) if rule._example is None:
            return kinds if isinstance(kinds, list) else [kinds]
    return []
