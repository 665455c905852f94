"""Learn an entity model's types and tokeniser, and hand its tagger the tags."""

from typing import TYPE_CHECKING, Any

from margrave._core import checks
from margrave._core.enums import plain
from margrave._core.warnings import warn
from margrave._models.base import Data, SolverTraits, TrainingSet
from margrave._models.entities.tags import Spans, Tagged, tags_of
from margrave._models.labels import learn_classes
from margrave._models.partial import refuse_on_cluster
from margrave.features.extractors.base import Words, terms_of
from margrave.features.extractors.lexicon import Lexicon
from margrave.features.text.tokenizer import Tokenizer
from margrave.formats.spans.texts import as_entities, as_texts

if TYPE_CHECKING:
    from margrave._models.entities.model import EntityModel


def read(data: Data) -> tuple[list[Any], Spans]:
    texts = as_texts(data.X, f"X{data.suffix}")
    return texts, Spans.of(texts, as_entities(data.y, f"y{data.suffix}", texts))


def types_of(spans: Spans, known: list[Any]) -> Any:
    given = [label for label in spans.labels if label is not None]
    if not (given or known):
        raise ValueError("the training data holds no entities")
    types = learn_classes(given, str, known, may_be_unknown=bool(given))
    if len(set(tags := tags_of(types))) < len(tags):
        raise ValueError(f"two of the labels {types.tolist()!r:.200} differ only in their type")
    return types


def prepare(
    model: "EntityModel", data: Data, earlier: "EntityModel | None", solver: SolverTraits
) -> TrainingSet:
    texts, spans = read(data)
    min_count = checks.integer("min_count", model.settings.min_count)
    model.classes_ = types = types_of(spans, model.known_labels(data, earlier))
    if earlier is None and not model.agreed:
        model.tokenizer, tokens = Tokenizer.learned(texts, spans.edges(), min_count)
    else:
        model.tokenizer = earlier.tokenizer if earlier else model.agreed["tokenizer"]
        tokens = model.tokenizer.cut(texts).split_at(spans.edges())
    tagged, batch = Tagged.of(texts, tokens, spans, types), tokens.batch()
    for note in tagged.notes:
        warn(note)
    tagger = model.new_tagger()
    tagger.sees_all_data, tagger.agreed = (
        model.sees_all_data,
        {"measured": []} if model.agreed else {},
    )
    has_words = any(own in ("auto", "words", Words()) for own in terms_of(model.settings.features))
    if has_words and model.sees_all_data and {str}.issuperset(map(type, tokens.words)):
        names = ["no entity", *map(plain, types)]
        tagger.added_features = (Lexicon(names, tagged.kinds(), min_count),)
    inner = Data(batch, tagged.tags(types, batch.starts), data.sample_weight, tags_of(types))
    examples = tagger.prepare(inner, earlier.tagger if earlier else None, solver)
    tagger.added_features = ()
    return examples


def survey(data: Data) -> tuple[set[Any], Tokenizer]:
    texts, spans = read(data)
    refuse_on_cluster(None in spans.labels)
    return set(spans.labels), Tokenizer.learned(texts, spans.edges())[0]
