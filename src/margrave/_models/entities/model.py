"""The entity recogniser's model: a tokeniser, and a tagger of its tokens."""

import functools
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from margrave._core import checks
from margrave._core.doubts import doubt
from margrave._core.enums import plain
from margrave._core.public import public
from margrave._core.spelling import ENOUGH_TO_DOUBT, none_known
from margrave._core.weights import Weights
from margrave._jit.arrays import Int32s
from margrave._models.arguments import as_importance
from margrave._models.base import (
    Data,
    Labelled,
    Model,
    Scorer,
    Settings,
    SolverTraits,
    State,
    TrainingSet,
)
from margrave._models.entities.tags import Spans, Tagged, entities_at, tags_of
from margrave._models.labels import checked_classes, number_labels
from margrave._models.outputs import Outputs
from margrave._models.rules import shaped_with_rules, with_quality
from margrave._models.tagger.model import TaggerModel
from margrave.features.text.tokenizer import Tokenizer, Tokens
from margrave.formats.spans.texts import Entity, as_entities, as_texts


@public("margrave.results")
class RatedEntity(NamedTuple):
    """An entity, and the probability that its ends and its label are all right."""

    start: int
    end: int
    label: Any
    confidence: float


@public("margrave.results")
class ScoredEntities(NamedTuple):
    """The entities of a text, and their score after the penalties of soft rules."""

    spans: list[Entity]
    score: float


class _TaggerSettings:
    """Follows the recogniser's settings, and settles those that only a tagger has."""

    _FIXED: ClassVar[dict[str, Any]] = {
        "tag_scheme": "BIOES",
        "hash_bits": None,
        "all_pairs": False,
        "fit_intercept": True,
        "loss": "hamming",
        "rescale": "margin",
    }

    def __init__(self, outer: Settings) -> None:
        vars(self).update(self._FIXED, _outer=outer)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_outer"), name)


def _of_tagger(name: str) -> Any:
    """Declare an attribute that training reads and writes here, but the tagger needs."""
    return property(
        lambda self: getattr(self.tagger, name),
        lambda self, value: setattr(self.tagger, name, value),
    )


class EntityModel(Model):
    kind = "EntityRecognizer"
    shaping = ("features",)
    stored = ("tag_scheme_", "temperature_")
    training_kernels = TaggerModel.training_kernels
    usual_slack = "linear"  # a long text's many mistakes would otherwise count for too much

    tokenizer: Tokenizer
    weights, layout, rules, predictor = map(_of_tagger, ("weights", "layout", "rules", "predictor"))
    memory, summary, is_shrunk = map(_of_tagger, ("memory", "summary", "is_shrunk"))
    temperature_, tag_scheme_, tags_ = map(_of_tagger, ("temperature_", "tag_scheme_", "classes_"))
    n_features_, pretrained_ = map(_of_tagger, ("n_features_", "pretrained_"))
    penalties_, local_temperatures_ = map(_of_tagger, ("penalties_", "local_temperatures_"))
    background: Any = property(lambda self: self.tags_.tolist().index("O"))
    shaped_by = shaped_with_rules

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.new_tagger()
        super().__init__(settings)

    def new_tagger(self) -> TaggerModel:
        self.tagger = TaggerModel(_TaggerSettings(self.settings))  # type: ignore[arg-type]
        return self.tagger

    def predict(self, X: Any, constraints: Any = None, *, return_quality: bool = False) -> Any:
        """Return the entities in each text.

        Parameters
        ----------
        X : iterable of str
        constraints : rule, list of rules or str, optional
            Rules for each text to obey, besides the model's own.
        return_quality : bool, default=False

        Returns
        -------
        spans : list of lists of named tuples (start, end, label)
            ``text[start:end]`` is the entity.
        qualities : list of "exact" or "heuristic"
            Only with ``return_quality``.
        """
        tokens = self.cut(X)
        chosen, qualities = self.tagger.best(tokens.batch(), constraints)
        return with_quality(Outputs(self._entities(tokens, chosen)), qualities, return_quality)

    def predict_confidence(self, X: Any, constraints: Any = None) -> list[list[RatedEntity]]:
        """Return the entities of `predict`, each with the probability that it is exactly right.

        Parameters
        ----------
        X : iterable of str
        constraints : rule, list of rules or str, optional

        Returns
        -------
        list of lists of named tuples (start, end, label, confidence)
        """
        tokens = self.cut(X)
        found = self.tagger.predict_confidence(tokens.batch(), constraints)
        chosen = number_labels([tag for own in found for tag in own.labels], self.tags_)
        return [
            [RatedEntity(*a, b.confidence) for a, b in zip(entities, own.spans, strict=True)]
            for entities, own in zip(self._entities(tokens, chosen), found, strict=True)
        ]

    def predict_nbest(
        self, X: Any, n: int = 5, constraints: Any = None, *, return_quality: bool = False
    ) -> Any:
        """Return the n best sets of entities for each text.

        Parameters
        ----------
        X : iterable of str
        n : int, default=5
        constraints : rule, list of rules or str, optional
        return_quality : bool, default=False

        Returns
        -------
        outputs : list of lists of named tuples (spans, score)
            Best first, and fewer than n where fewer are legal.
        qualities : list of "exact" or "heuristic"
            One for each text's list; only with ``return_quality``.
        """
        texts = as_texts(X)
        batch = self.cut(texts).batch()
        found = self.tagger.predict_nbest(batch, n, constraints, return_quality=return_quality)
        outputs = []
        for text, scored in zip(texts, found[0] if return_quality else found, strict=True):
            read = functools.partial(self._entities, self.tokenizer.cut([text]))
            spans = (read(number_labels(own.labels, self.tags_))[0] for own in scored)
            outputs.append(list(map(ScoredEntities, spans, (own.score for own in scored))))
        return (outputs, found[1]) if return_quality else outputs

    def explain(
        self,
        text: Any,
        position: int | None = None,
        *,
        against: Any = None,
        constraints: Any = None,
    ) -> Any:
        """Say why a token got its tag rather than the runner-up.

        Parameters
        ----------
        text : str
        position : int, optional
            The offset of any character of the token, such as an entity's ``start``. By default,
            every token.
        against : tag, optional
            One of ``tags_``, such as "O" or "S-PER", to compare with.
        constraints : rule, list of rules or str, optional

        Returns
        -------
        Explanation, or without a position a list of them
            As a tagger's. Its positions count the tokens of `tokenize`.
        """
        from margrave._models.tagger import alternatives

        tokens = self.cut([text])
        if position is not None:
            if not len(
                found := np.flatnonzero((tokens.begins <= position) & (position < tokens.ends))
            ):
                raise ValueError(f"no token of {text!r:.40} has a character at {position!r}")
            position = int(found[0])
        return alternatives.explain(self.tagger, tokens.batch(), 0, position, against, constraints)

    def tokenize(self, text: str) -> list[tuple[int, int]]:
        """Cut a text as the model does. Every entity that it gives is a run of these tokens.

        Parameters
        ----------
        text : str

        Returns
        -------
        list of (start, end)
        """
        if not isinstance(text, str):
            raise TypeError(f"tokenize takes one text, not a {type(text).__name__}")
        tokens = self.tokenizer.cut([text])
        return list(zip(tokens.begins.tolist(), tokens.ends.tolist(), strict=True))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the F1 of entities. One is right if its label and both its offsets are.

        Parameters
        ----------
        X, y : iterables
        sample_weight : array of shape (n_texts,), optional
            How much each entity of a text counts.

        Returns
        -------
        float
        """
        return super().score(X, y, sample_weight)

    def strongest_weights(self, n: int = 20, label: Any = None) -> list[tuple[str, Any, float]]:
        """Return the weights of largest magnitude that tie a feature to a tag.

        Parameters
        ----------
        n : int, default=20
        label : label or tag, optional
            Only those of this label's tags, or of this tag.

        Returns
        -------
        list of (feature, tag, weight)
        """
        if label is not None and label not in self.tags_.tolist():
            checks.one_of("the label", str(plain(label)), [str(plain(x)) for x in self.classes_])
        return self.tagger.strongest_weights(n, label)

    def shrink(self, keep: float | None = None) -> Self:
        """Return a new, smaller model: without the weakest features, and with rounded weights.

        Parameters
        ----------
        keep : float, optional
            The share of the features to keep. By default, only those that add little are dropped.

        Returns
        -------
        recognizer
        """
        from margrave._models.tagger import shrinking

        small = self.but(tagger=shrinking.thinned(self.tagger, keep))
        return shrinking.reopened(small)  # type: ignore[no-any-return]

    def cut(self, X: Any, name: str = "X") -> Tokens:
        texts = as_texts(X, name)
        if self.tagger.n_columns_ != 1 and any(isinstance(text, str) for text in texts):
            raise TypeError("this model was trained on more than words, so it takes no raw text")
        return self.tokenizer.cut(texts)

    def _entities(self, tokens: Tokens, chosen: Int32s) -> list[list[Entity]]:
        """Read tags that are well formed, as the tagger's are."""
        prefixes, kinds = self._parts_of_tags
        own = prefixes[chosen]
        firsts, lasts = (np.flatnonzero((own == a) | (own == ord("S"))) for a in b"BE")
        rows = np.column_stack([firsts, lasts + 1, kinds[chosen[firsts]]])
        return entities_at(tokens, rows, self.classes_.tolist())

    @functools.cached_property
    def _parts_of_tags(self) -> tuple[Any, Any]:
        """Return the prefix of each of the tagger's labels, and the index of its type."""
        index = {str(plain(kind)): k for k, kind in enumerate(self.classes_.tolist())}
        tags = self.tags_.tolist()
        return np.array([ord(tag[0]) for tag in tags]), np.array(
            [index.get(tag[2:], 0) for tag in tags]
        )

    # Training and saving

    def prepare(self, data: Data, earlier: Self | None, solver: SolverTraits) -> TrainingSet:
        from margrave._models.entities import training

        vars(self).pop("_parts_of_tags", None)
        return training.prepare(self, data, earlier, solver)

    def respelled(self, data: Data, name: str = "") -> tuple[list[Any], list[list[Entity]]]:
        """Check held-out texts, and return them with their spans in the model's spelling."""
        texts, types = as_texts(data.X, f"X{data.suffix}"), self.classes_.tolist()
        entities = as_entities(data.y, f"y{data.suffix}", texts)
        labels = [span.label for own in entities for span in own if span.label is not None]
        places = number_labels(labels, self.classes_).tolist()
        if len(labels) >= ENOUGH_TO_DOUBT and max(places) < 0:
            doubt(none_known(name or f"y{data.suffix}", labels, types))
        spelled = {label: types[k] for label, k in zip(labels, places, strict=True) if k >= 0}
        return texts, [[Entity(a, b, spelled.get(c, c)) for a, b, c in own] for own in entities]

    def labelled(self, data: Data) -> Labelled:
        texts, entities = self.respelled(data)
        tokens = self.cut(texts)
        tagged = Tagged.of(texts, tokens, Spans.of(texts, entities), self.classes_)
        truth = np.append(number_labels(tags_of(self.classes_), self.tags_), -1)[tagged.truth]
        return Labelled(self.tagger.pack(tokens.batch(), self.rules.book()), truth.astype(np.int32))

    def scorer(self, data: Data) -> Scorer:
        from margrave.metrics.spans import weighted_f1

        texts, entities = self.respelled(data)
        tokens = self.cut(texts)
        packed = self.tagger.pack(tokens.batch(), self.rules.book())
        importance = as_importance(data.sample_weight, len(texts))

        def score(weights: Weights) -> float:
            chosen, _ = self.predictor.best(packed, weights, self.n_jobs)
            return weighted_f1(entities, self._entities(tokens, chosen), importance)

        return score

    def carry(self, earlier: Self, weights: Weights) -> Weights:
        return self.tagger.carry(earlier.tagger, weights)

    def aligned(self, earlier: Self) -> Any:
        return earlier.but(tagger=self.tagger.aligned(earlier.tagger))

    def survey(self, data: Data) -> Any:
        from margrave._models.entities import training

        return training.survey(data)

    def settle(self, surveys: list[Any]) -> dict[str, Any]:
        labels, tokenizers = zip(*surveys, strict=True)
        return {"labels": list(set().union(*labels)), "tokenizer": Tokenizer.union(tokenizers)}

    def check_shardable(self) -> None:
        self.tagger.check_shardable()

    def state(self) -> State:
        state = self.tagger.state()
        own = {"labels": self.classes_.tolist(), "tokenizer": self.tokenizer.state()}
        return state | own | {"tags": state["labels"]}

    def restore(self, state: State) -> None:
        self.classes_ = checked_classes(state["labels"])
        if sorted(state["tags"]) != sorted(tags_of(self.classes_)) or self.tag_scheme_ != "BIOES":
            raise ValueError("its tags do not fit its labels")
        self.tokenizer = Tokenizer.from_state(state["tokenizer"])
        self.tagger.restore(state | {"labels": state["tags"]})

    def pickled(self) -> State:
        from margrave._models.tagger import storage

        return super().pickled() | {"memory": storage.pruning_of(self.tagger).memory()}
