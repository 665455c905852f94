"""Hold the columns of later tokens to the tag sets that training had in them."""

import copy
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import compress
from typing import Any

import numpy as np

from margrave._core.doubts import doubt
from margrave._core.spelling import loosely, none_known
from margrave._jit.arrays import Int32s
from margrave.features.categories import MOST_VALUES
from margrave.features.encoder import Batch
from margrave.features.text.cells import TagSets, number_cells
from margrave.features.text.composition import composed
from margrave.features.vocabulary import Vocabulary

_REPEATS = 10  # of the average tag; words repeat less
_ENOUGH_IF_MOVED, _ENOUGH = 3, 50  # tokens; a shorter text may be all new by chance


class Tags:
    """Each column's values if they were a small closed set, as parts of speech are, or none."""

    def __init__(self, columns: Iterable[Vocabulary]) -> None:
        self.columns = [tags.subset(tags.keys().argsort()) for tags in columns]
        self.sets = TagSets(columns=tuple(self.columns))
        self._spelled = list(map(_by_spelling, self.columns))

    def including(
        self, cells: Int32s, texts: Vocabulary, may_start: Collection[int], min_count: int
    ) -> "Tags":
        """Learn from a training batch, whose cells number the texts.

        The tag sets grow, or end if they prove open. Only the columns ``may_start`` can gain one.
        """
        found = copy.deepcopy(self.columns)
        for column, tags in enumerate(found):
            if not (len(tags) or column in may_start):
                continue
            counts = np.bincount(own := cells[column :: len(found)])
            used = np.flatnonzero(counts)
            if is_closed := len(used) <= MOST_VALUES:
                values = list(map(composed, texts.strings(used)))
                is_repeated = counts[used] >= max(min_count, 2)  # a rare value may be private
                tags.number(list(compress(values, is_repeated)), learn=True)
                n_new = counts[used][tags.number(values, learn=False) < 0].sum()
                n_doubtful = max(n_new, len(used)) if column in may_start else n_new
                is_closed = n_doubtful * _REPEATS <= len(own) and len(tags) <= MOST_VALUES
            if not is_closed:
                found[column] = Vocabulary(bucket_mask=tags.bucket_mask)
        return Tags(found)

    def check(self, batch: Batch, n_strays: int, learn: bool) -> None:
        """Raise if a column's tags are in another column or, unless learning, are not known."""
        n_tokens = int(batch.starts[-1])
        if n_tokens < _ENOUGH_IF_MOVED or n_strays <= n_tokens / 2:
            return
        cells, texts = self._read(batch)
        columns = [Counter(texts[k] for k in own) for own in cells.T.tolist()]
        shares = [self._share(own, column) for column, own in enumerate(columns)]
        for column, tags in enumerate(self.columns):
            if not len(tags) or shares[column] >= 1 / 2:  # punctuation is often its own tag
                continue
            others = (k for k in range(len(columns)) if shares[k] < 1 / 2)
            moved = next((k for k in others if self._share(columns[k], column) >= 0.9), None)
            if moved is None and (learn or n_tokens < _ENOUGH or shares[column] >= 1 / 4):
                continue
            unknown = set(columns[column]).difference(self._known(columns[column], column))
            part = f"{1 - shares[column]:.0%} of " if shares[column] else ""
            place = f"{part}column {column} of the tokens' text"
            error = none_known(place, unknown, tags.strings(range(len(tags))))
            hint = f". Column {moved} has those values, so the columns are in another order"
            doubt(error if moved is None else ValueError(f"{error}{hint}"))

    def respell(self, batch: Batch, strays: list[str]) -> tuple[Int32s, list[str]] | None:
        """Return `number_cells`'s answer with tags in training's spelling, if any has another."""
        spellings = {loosely(stray) for stray in set(strays)}
        if all(spelled.keys().isdisjoint(spellings) for spelled in self._spelled):
            return None
        cells, texts = self._read(batch)
        for own, spelled in zip(cells.T, self._spelled, strict=True):
            if spelled:
                distinct, places = np.unique(own, return_inverse=True)
                own[:] = len(texts) + places
                texts += [spelled.get(loosely(texts[k]), texts[k]) for k in distinct]
        return ~cells.ravel(), texts

    def _read(self, batch: Batch) -> tuple[Int32s, list[str]]:
        cells, texts, _ = number_cells(batch, len(self.columns), Vocabulary(), learn=True)
        return cells.reshape(-1, len(self.columns)), list(map(composed, texts))

    def _known(self, cells: Collection[str], column: int) -> list[str]:
        numbers, spelled = self.columns[column].number(list(cells), False), self._spelled[column]
        return [c for c, k in zip(cells, numbers, strict=True) if k >= 0 or loosely(c) in spelled]

    def _share(self, cells: Counter[str], column: int) -> float:
        """Return the share of these cells that are among a column's tags."""
        return sum(cells[cell] for cell in self._known(cells, column)) / cells.total()

    def state(self) -> list[Any]:
        return [tags.state() for tags in self.columns]

    @classmethod
    def from_state(cls, state: list[Any], n_columns: int) -> "Tags":
        if len(state) != n_columns:
            raise ValueError("its tag sets do not fit its columns")
        return cls(map(Vocabulary.from_state, state))


def _by_spelling(tags: Vocabulary) -> dict[str, str]:
    """Return none if only their hashes are stored, or if case or spaces tell two of them apart."""
    texts = [] if tags.bucket_mask else tags.strings(range(len(tags)))
    spelled = {loosely(text): text for text in texts}
    return spelled if len(spelled) == len(texts) else {}
