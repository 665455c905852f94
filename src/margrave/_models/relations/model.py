"""The joint model of entities and relations: a graph over mentions and their ordered pairs."""

import copy
import functools
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.spelling import ENOUGH_TO_DOUBT, none_known
from margrave._core.weights import Weights
from margrave._models import ruled_training
from margrave._models.arguments import as_importance
from margrave._models.base import Data, Labelled, Model, Settings, SolverTraits, State, TrainingSet
from margrave._models.labels import checked_classes
from margrave._models.loading import model_of
from margrave._models.pruning import Pruning, aligned
from margrave._models.relations.groups import Grouped, encode_groups, graph_of_groups
from margrave._models.relations.labels import (
    RelationLabels,
    checked,
    respelled,
    types_in,
    unified,
    witnesses,
)
from margrave._models.relations.proposals import propose
from margrave._models.rules import Examples, RuleSet, shaped_with_rules, with_quality
from margrave._models.saving import checked_weights
from margrave._models.tagger.model import TaggerModel
from margrave.features.attributes import AttributeEncoder
from margrave.features.mentions.sentences import Sentence, as_sentences
from margrave.features.rows import Rows
from margrave.features.tables import Shape
from margrave.features.vocabulary import Vocabulary
from margrave.formats.spans.annotations import Annotation
from margrave.structures.graph.relations import ENTITIES, HEADS, RELATIONS, TAILS
from margrave.structures.rules.language import Range, Rule
from margrave.structures.rules.names import RelationNames
from margrave.structures.rules.words import arguments

_ENCODED = ENTITIES, RELATIONS  # the blocks that have features, in the order of the encoders
_SMALLEST_GROUP = 15  # so many mentions are all paired, even if no training sentence had as many


class RelationModel(Model):
    kind = "EntityRelationExtractor"
    shaping = ("features", "fit_intercept", "propose_mentions")

    labels: RelationLabels
    encoders: list[AttributeEncoder]
    rules: RuleSet
    n_columns: int
    most_mentions: int  # in a training sentence; 0 if the model's file does not say
    tagger_: TaggerModel | None = None
    exceptions: State | None = None  # those of its tokeniser, which is made only for raw text
    penalties_ = property(lambda self: self.rules.penalties(self.weights))
    local_temperatures_ = property(lambda self: self.rules.temperatures)
    shaped_by = shaped_with_rules

    def predict(self, X: Any, constraints: Any = None, *, return_quality: bool = False) -> Any:
        """Return the best entity types and relations for each sentence.

        Parameters
        ----------
        X : iterable of sentences
            Offsets in a raw text count characters. The tagger proposes mentions
            for those that come without.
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
        sentences = as_sentences(X, tokenizer=self._tokenizer)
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
        grouped = self._group(sentences)
        packed = self.rules.pack(self._examples(grouped), constraints)
        chosen, qualities = self.predictor.best(packed, self.weights, self.n_jobs)
        outputs = self.labels.spell(grouped, chosen)
        for k, own in enumerate(sentences):
            if own.raw:
                outputs[k] = outputs[k]._at(own.raw.in_characters(own.mentions))
        return with_quality(outputs, qualities.tolist(), return_quality)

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
        found: list[tuple[str, Any, float]] = []
        for table, encoder, labels in zip(_ENCODED, self.encoders, self.labels[:2], strict=True):
            attributes, columns, weights = self.layout.strongest(self.weights, table, n)
            names = encoder.names(0, attributes)
            found += zip(names, [labels[k] for k in columns], weights, strict=True)
        return sorted(found, key=lambda item: -abs(item[2]))[:n]

    def learn_columns(self, X: list[Sentence], earlier: Self | None) -> None:
        """Learn how many columns a token has, and check that all have so many."""
        first = next(sentence for sentence in X if sentence.tokens)
        self.n_columns = earlier.n_columns if earlier else first.n_columns
        self._check_columns(X)

    def prepare(self, data: Data, earlier: Self | None, solver: SolverTraits) -> TrainingSet:
        settings, (X, y, *_) = self.settings, checked(data)
        self.learn_columns(X, earlier)
        self.exceptions = earlier.exceptions if earlier else _exceptions_in(X, settings.min_count)
        importance = as_importance(data.sample_weight, len(X))
        self._has_words = checks.one_of("features", settings.features, ("words", None)) == "words"
        if earlier is None:
            known = RelationLabels([], [], {})
            self.encoders = [AttributeEncoder(Vocabulary(), {}, self.composes) for _ in _ENCODED]
        else:
            known, self.encoders = earlier.labels, copy.deepcopy(earlier.encoders)
        agreed = self.agreed.get("witnesses", [])
        self.most_mentions = max(len(one.entities) for one in [*agreed, *y])
        self.most_mentions = max(self.most_mentions, earlier.most_mentions if earlier else 0)
        if agreed:  # first, so that all shards spell types alike
            known = RelationLabels.learn(unified(agreed, known.types), known)
        grouped, y = self._group(X), unified(y, known.types)
        _check_reach(grouped, y, settings.max_mentions)
        self.labels = RelationLabels.learn(y, known)
        costs = self.labels.costs(settings.entity_cost, settings.miss_cost)
        n_known = [encoder.n_attributes() for encoder in self.encoders]
        encoded = encode_groups(self.encoders, grouped, self._has_words, learn=True)
        for encoder, rows, n_fixed in zip(self.encoders, encoded, n_known, strict=True):
            encoder.rank([rows], checks.integer("min_count", settings.min_count), n_fixed)
        self._lay_out(checks.flag("fit_intercept", settings.fit_intercept))
        examples, truth = self._examples(grouped, encoded), self.labels.number(grouped, y)
        return ruled_training.training_set(self.rules, examples, truth, costs, importance, solver)

    def labelled(self, data: Data) -> Labelled:
        sentences, y, *_ = checked(data)
        self._check_columns(sentences)
        grouped, y = self._group(sentences), respelled(y, self.labels.types)
        if not any(one.entities for one in y):
            raise ValueError(f"y{data.suffix} holds no entities to score")
        for name, given, known in zip(_ENCODED, types_in(y), self.labels.types, strict=True):
            if known and len(given) >= ENOUGH_TO_DOUBT and set(given).isdisjoint(known):
                raise none_known(f"the {name} of y{data.suffix}", given, known)
        return Labelled(self.rules.pack(self._examples(grouped)), self.labels.number(grouped, y))

    def carry(self, earlier: Self, weights: Weights) -> Weights:
        tables, columns = (*_ENCODED, HEADS, TAILS), earlier.labels.columns_in(self.labels)
        return self.layout.carry(weights, earlier.layout, dict(zip(tables, columns, strict=True)))

    def aligned(self, earlier: Self) -> Any:
        return aligned(self, earlier, lambda model: model.encoders, _ENCODED)

    def survey(self, data: Data) -> Any:
        return witnesses(checked(data).y)

    def settle(self, surveys: list[Any]) -> dict[str, Any]:
        return {"witnesses": [annotation for some in surveys for annotation in some]}

    def state(self) -> State:
        pruning = Pruning(self, self.encoders, _ENCODED)
        return (
            self.rules.state()
            | pruning.summary()
            | {
                "_n_columns": self.n_columns,
                "_most_mentions": self.most_mentions,
                "_has_words": self._has_words,
                "tokenizer": self.exceptions,
                "labels": self.labels.state(),
                "intercept": self.layout.shapes[ENTITIES].intercept,
                "encoders": [encoder.state() for encoder in pruning.encoders()],
                "weights": pruning.weights(),
                "tagger": self.tagger_ and self.tagger_.content(),
            }
        )

    def restore(self, state: State) -> None:
        self.n_columns = checks.integer("its number of columns", state["_n_columns"], least=0)
        self.most_mentions = checks.integer("its mentions", state.get("_most_mentions", 0), least=0)
        self._has_words = checks.flag("its use of words", state["_has_words"])
        self.exceptions = state.get("tokenizer")
        self.labels = RelationLabels.from_state(state["labels"])
        self.encoders = list(map(AttributeEncoder.from_state, state["encoders"]))
        self._lay_out(bool(state["intercept"]), state)
        self.weights = checked_weights(state["weights"], self.layout.size)
        if state["tagger"]:
            if not isinstance(tagger := model_of(state["tagger"]), TaggerModel):
                raise ValueError("its tagger is a model of another kind")
            self.tagger_ = tagger

    def pickled(self) -> State:
        return super().pickled() | {
            "memory": Pruning(self, self.encoders, _ENCODED).memory(),
            "tagger_memory": self.tagger_ and self.tagger_.pickled()["memory"],
        }

    @classmethod
    def unpickled(cls, settings: Settings, saved: State) -> Self:
        model = super().unpickled(settings, saved)
        if model.tagger_:
            model.tagger_.memory = saved["tagger_memory"]
        return model

    def _tokenizer(self) -> Any:
        from margrave.features.text.tokenizer import Tokenizer

        if "tokenizer" not in vars(self):
            self.tokenizer = (
                Tokenizer.from_state(self.exceptions) if self.exceptions else Tokenizer()
            )
        return self.tokenizer

    def _lay_out(self, intercept: bool, state: State | None = None) -> None:
        entities, self.relation_labels_, self.arguments_ = self.labels
        self.classes_ = checked_classes(entities)
        on_mentions, on_pairs = (len(encoder.vocabulary) for encoder in self.encoders)
        self.n_features_ = on_mentions + on_pairs
        names = functools.partial(RelationNames, entities, self.relation_labels_)
        implied = functools.partial(_argument_rules, self.settings, self.arguments_)
        edges = Shape(0, len(self.relation_labels_) * len(entities), True)
        shapes = {
            ENTITIES: Shape(on_mentions, len(entities), intercept),
            RELATIONS: Shape(on_pairs, len(self.relation_labels_), intercept),
            HEADS: edges,
            TAILS: edges,
        }
        self.rules = RuleSet(self.settings, names, shapes, state, implied)
        self.layout = self.rules.layout

    def _check_columns(self, sentences: list[Sentence]) -> None:
        for sentence in sentences:
            if sentence.tokens and sentence.n_columns != self.n_columns:
                raise ValueError(
                    f"{sentence.place} has {sentence.n_columns} columns in a token, but the model "
                    f"takes {self.n_columns}"
                )

    def _group(self, sentences: list[Sentence]) -> list[Grouped]:
        most = checks.integer("max_mentions", self.settings.max_mentions)
        size = min(most, max(self.most_mentions, _SMALLEST_GROUP))
        whole = size if self.most_mentions else most
        return [Grouped.of(s, whole if len(s.mentions) <= whole else size) for s in sentences]

    def _examples(self, grouped: list[Grouped], encoded: list[Rows] | None = None) -> Examples:
        encoded = encoded or encode_groups(self.encoders, grouped, self._has_words, learn=False)
        graph = graph_of_groups(grouped, len(self.classes_), len(self.relation_labels_))
        return Examples(graph, dict(zip(_ENCODED, encoded, strict=True)))


def _exceptions_in(X: list[Sentence], min_count: Any) -> State:
    """Return the state of a tokeniser that cuts text as these sentences were cut."""
    from margrave.features.text.tokenizer import Tokenizer, origins_of

    texts = [own.raw.text if own.raw else own.tokens for own in X]
    spans = zip(origins_of(texts).tolist(), X, strict=False)
    edges = [
        origin + at for origin, own in spans if own.raw for span in own.raw.given for at in span
    ]
    return Tokenizer.learned(
        texts, np.array(edges, np.int64), checks.integer("min_count", min_count)
    )[0].state()


def _check_reach(grouped: list[Grouped], y: list[Annotation], most: int) -> None:
    """Refuse to train without a relation that the user gave."""
    for each, (entities, relations) in zip(grouped, y, strict=True):
        if lost := {(head, tail) for head, tail, _ in relations}.difference(each.pairs):
            raise ValueError(
                f"{each.sentence.place} has {len(entities)} mentions, and the relation between "
                f"{min(lost)} would be lost in groups of {most}: split it, or raise max_mentions"
            )


def _argument_rules(settings: Settings, seen: dict[Any, Any], declared: list[Rule]) -> list[Rule]:
    """Hold each relation to the types that it joined in training, unless a rule types it."""
    if not checks.flag("learn_arguments", settings.learn_arguments):
        return []
    typed = [kind for rule in declared for kind in _relations_typed_by(rule)]
    return [arguments(kind, *types) for kind, types in seen.items() if kind not in typed]


def _relations_typed_by(rule: Rule) -> list[Any]:
    """Return the relation types of an ``arguments`` rule for all examples."""
    match rule._formula:
        case Range(terms=[(("misfit", kinds, *_), _)]) if rule._example is None:
            return kinds if isinstance(kinds, list) else [kinds]
    return []
