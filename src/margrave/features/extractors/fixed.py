"""The encoder of features whose attributes are settled before any is counted."""

from collections.abc import Iterable
from typing import Any, Self

from margrave.features.encoder import Batch, Encoder
from margrave.features.rows import AnyRows


class FixedEncoder(Encoder):
    """Its attributes keep their places, and have the units in which they are to be learned."""

    is_scaled = True
    source: Any = None  # the pretrained model that it came from, if any
    titles: list[str]  # of its attributes

    def rows(self, batch: Batch) -> AnyRows:
        raise NotImplementedError

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # later batches do not change it

    def encode(self, batch: Batch, learn: bool) -> list[AnyRows]:
        return [self.rows(batch)]

    def n_attributes(self) -> list[int]:
        return [len(self.titles)]

    def rank(self, encoded: list[Any], min_count: int, n_fixed: list[int]) -> None:
        pass

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return [self.titles[k] for k in attributes]
