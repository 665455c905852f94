"""Which of a sequence's labels form segments."""

from typing import Any, NamedTuple, Self

import numpy as np

from margrave._jit.arrays import Int32s, Int64s, followers
from margrave.metrics.schemes import extract_spans, joins


class Segments(NamedTuple):
    """Under a tag scheme, a segment is a span. Otherwise it is an unbroken run of one label."""

    names: list[Any]  # of the kinds of segment
    kinds: Int32s  # of each label's, or -1
    joined: Any  # the pairs of labels, from × to, that lie in one

    @classmethod
    def of(cls, labels: list[Any], scheme: str | None) -> Self:
        n = len(labels)
        singles, types = extract_spans(labels, np.arange(n), np.arange(n + 1), scheme, False)
        if not (scheme and len(singles)):
            return cls(labels, np.arange(n, dtype=np.int32), np.eye(n, dtype=bool))
        kinds = np.full(n, -1, np.int32)
        used, kinds[singles[:, 0]] = np.unique(singles[:, 2], return_inverse=True)
        return cls([types[k] for k in used], kinds, joins(labels, scheme))

    def among(self, labels: Int32s, starts: Int64s) -> Int64s:
        """Return the first token and the end of each segment. A label of -1 is in none."""
        is_edge, later = np.ones(len(labels) + 1, bool), followers(starts)
        left, right = labels[later - 1], labels[later]
        is_edge[later] = ~self.joined[left, right] | (np.minimum(left, right) < 0)
        bounds = np.flatnonzero(is_edge)
        firsts = labels[bounds[:-1]]
        return np.column_stack([bounds[:-1], bounds[1:]])[(firsts >= 0) & (self.kinds[firsts] >= 0)]
