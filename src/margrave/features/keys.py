"""Catch later tokens whose dicts have other keys than those that a model was trained on."""

from collections.abc import Mapping
from itertools import chain

from margrave._core.doubts import doubt
from margrave._core.spelling import ENOUGH_TO_DOUBT, none_known
from margrave.features.attributes import AttributeEncoder
from margrave.features.encoder import TOKENS, Batch, Encoder
from margrave.features.text.composition import composed, spelled

_CHUNK = 1000  # names that are spelled at a time; a known key is usually among the first


def require_known_keys(encoder: Encoder, batch: Batch) -> None:
    """Given tokens that have no known attribute, raise unless only their values are new."""
    if not isinstance(encoder, AttributeEncoder) or encoder.vocabulary.bucket_mask:
        return
    tokens = [t for t in chain.from_iterable(batch.sequences) if isinstance(t, Mapping) and t]
    if len(tokens) < ENOUGH_TO_DOUBT:
        return
    keys, known = {_key(spelled(key)) for token in tokens for key in token}, set[str]()
    attributes = range(encoder.n_attributes()[TOKENS])
    for first in attributes[::_CHUNK]:
        known.update(map(_key, encoder.names(TOKENS, attributes[first : first + _CHUNK])))
        if not keys.isdisjoint(known):
            return
    if known:
        doubt(none_known("the keys of the tokens", keys, known))


def _key(attribute: str) -> str:
    """Return the "word" of "word:the" or "word=the"."""
    return str(composed(attribute)).replace("=", ":").partition(":")[0]
