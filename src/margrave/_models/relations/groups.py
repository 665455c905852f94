"""Pair the mentions of a long text only within groups.

Cost then grows with the text's length, and not with its square. And every pair adds to the score
of its mentions' types, so far more pairs than in training would drown the mentions' own features.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import Any, NamedTuple

import numpy as np

from margrave._jit.arrays import offsets
from margrave.features.attributes import AttributeEncoder
from margrave.features.mentions.sentences import Sentence, encode_sentences
from margrave.features.rows import Rows
from margrave.structures.graph.relations import graph_of_pairs
from margrave.structures.graph.structure import Graph

Pair = tuple[int, int]
_FULL_STOPS = frozenset(".!?\u3002\uff01\uff1f\u061f\u06d4\u0964")


class Grouped(NamedTuple):
    """A sentence. Its variables are its mentions, and then its ``pairs``."""

    sentence: Sentence
    groups: list[list[int]]  # of mentions
    pairs: list[Pair]  # each (head, tail) within a group

    @classmethod
    def of(cls, sentence: Sentence, most: int) -> "Grouped":
        groups = _cut(sentence, most)
        return cls(sentence, groups, [pair for group in groups for pair in permutations(group, 2)])

    def pieces(self) -> list[Sentence]:
        """Return a sentence for each group, with all the tokens."""
        whole = self.sentence
        return [whole] if len(self.groups) == 1 else [_keep(whole, each) for each in self.groups]


def _cut(sentence: Sentence, most: int) -> list[list[int]]:
    """End each group, once it is over half full, at a full stop or else at the widest gap."""
    if len(mentions := sentence.mentions) <= most:
        return [list(range(len(mentions)))]
    order = sorted(range(len(mentions)), key=mentions.__getitem__)
    starts, ends = np.array(mentions)[order].T
    words = [token if isinstance(token, str) else token[0] for token in sentence.tokens]
    # How far into the text each token is, if a full stop counts for more than all other words.
    places = offsets([len(words) if word in _FULL_STOPS else 1 for word in words])
    gaps, groups, first = places[starts[1:]] - np.maximum.accumulate(places[ends])[:-1], [], 0
    while len(order) - first > most:
        earliest = first + most // 2
        end = earliest + 1 + int(gaps[earliest : first + most].argmax())
        groups.append(order[first:end])
        first = end
    return [*groups, order[first:]]


def _keep(whole: Sentence, group: list[int]) -> Sentence:
    on_mentions, on_pairs = whole.mention_features, whole.pair_features
    pairs = permutations(enumerate(group), 2)
    return whole._replace(
        mentions=[whole.mentions[k] for k in group],
        mention_features=on_mentions and [on_mentions[k] for k in group],
        pair_features=on_pairs and {(a, b): on_pairs.get((h, t), []) for (a, h), (b, t) in pairs},
    )


def encode_groups(
    encoders: Sequence[AttributeEncoder], grouped: list[Grouped], built_in: bool, learn: bool
) -> list[Rows]:
    """Return the rows of all mentions, and of all pairs."""
    pieces = [piece for each in grouped for piece in each.pieces()]
    on_mentions, on_pairs = encode_sentences(encoders, pieces, built_in, learn)
    if len(pieces) > len(grouped):  # rules and outputs number mentions as they were given
        order: list[int] = []
        for each in grouped:
            order += (len(order) + np.argsort(np.concatenate(each.groups))).tolist()
        on_mentions = on_mentions.subset(np.array(order, np.int64))
    return [on_mentions, on_pairs]


def graph_of_groups(grouped: list[Grouped], n_entities: int, n_relations: int) -> Graph:
    n_mentions = [len(each.sentence.mentions) for each in grouped]
    ends: Any = [
        (first + k, *pair)
        for first, each in zip(n_mentions, grouped, strict=True)
        for k, pair in enumerate(each.pairs)
    ]
    counts = np.array([n_mentions, [len(each.pairs) for each in grouped]], np.int64)
    return graph_of_pairs(counts[0], counts[1], np.reshape(ends, (-1, 3)), n_entities, n_relations)
