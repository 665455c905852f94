"""Tokens that hold both text and measurements, as the dicts that a tagger takes."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any

from margrave.features.encoder import TOKENS
from margrave.features.sequences import as_batch
from margrave.features.text.columns import ColumnEncoder
from margrave.features.text.templates import word_templates


def as_attributes(
    X: list[list[Any]], names: Sequence[str], means: Mapping[int, float]
) -> list[list[dict[str, float]]]:
    """Give each token the built-in features of its text, and its measurements by their names.

    The inputs in `means` are the measurements, and one that is missing takes its mean.
    """
    texts = [k for k in range(len(names)) if k not in means]
    batch = as_batch([[tuple(token[k] for k in texts) for token in sequence] for sequence in X])
    encoder = ColumnEncoder(word_templates(len(texts)), len(texts), bucket_mask=0)
    rows = encoder.encode(batch, learn=True)[TOKENS]
    features = encoder.names(TOKENS, range(encoder.n_attributes()[TOKENS]))
    tokens = [
        dict.fromkeys(map(features.__getitem__, rows.indices[start:stop].tolist()), 1.0)
        | {names[k]: mean if math.isnan(token[k]) else token[k] for k, mean in means.items()}
        for token, (start, stop) in zip(chain(*X), pairwise(rows.indptr.tolist()), strict=True)
    ]
    return [tokens[start:stop] for start, stop in pairwise(batch.starts.tolist())]
