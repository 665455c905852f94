"""Hold later sentences to the training set's tags, which the parser itself only hashes."""

from typing import Any

from margrave._core.doubts import doubt
from margrave._core.spelling import ENOUGH_TO_DOUBT, match, none_known
from margrave.features.encoder import Batch

_MOST_TAGS = 200
_FEWEST_KNOWN = 1 / 4  # of tokens; two tag sets may share a few tags, as for punctuation


def learn_tags(batch: Batch, known: list[str]) -> list[str]:
    """Return the tag set; none if the values are so many or so rare that they may be words."""
    tags = _tags_of(batch)
    distinct = {*tags, *known}
    return sorted(distinct) if len(distinct) <= min(_MOST_TAGS, len(tags) / 2) else known


def _tags_of(batch: Batch) -> list[str]:
    return [token[1] for tokens in batch.sequences for token in tokens if _has_tag(token)]


def with_trained_tags(batch: Batch, known: list[str], name: str) -> Batch:
    """Return the sentences with tags in training's spelling; raise if they are of another kind."""
    if not known or set(tags := _tags_of(batch)).issubset(known):
        return batch
    places = match(tags, known)
    others = [tag for tag in tags if places[tag] < 0]
    if len(tags) >= ENOUGH_TO_DOUBT and len(others) > (1 - _FEWEST_KNOWN) * len(tags):
        share = f"{len(others) / len(tags):.0%} of " * (len(others) < len(tags))
        error = none_known(f"{share}the tags of {name}", others, known)
        doubt(ValueError(f"{error}. Run a tagger that was trained on the same treebank"))

    def respelled(token: Any) -> Any:
        is_known = _has_tag(token) and places[token[1]] >= 0
        return (token[0], known[places[token[1]]], *token[2:]) if is_known else token

    return batch._replace(sequences=[list(map(respelled, tokens)) for tokens in batch.sequences])


def _has_tag(token: Any) -> bool:
    return isinstance(token, (tuple, list)) and len(token) > 1 and isinstance(token[1], str)
