"""A user's function from a sequence to a dict for each token."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any, Self

from margrave._jit.arrays import Int64s
from margrave.features.attributes import AttributeEncoder
from margrave.features.encoder import Batch, Encoder
from margrave.features.extractors.base import name_of
from margrave.features.rows import Rows


class FunctionEncoder(Encoder):
    """Numbers the attributes that the function gives. A file holds no code, so not the function."""

    kind = "function"
    takes_matrices = True

    def __init__(self, function: Any, attributes: AttributeEncoder) -> None:
        self.function, self.attributes = function, attributes

    def __deepcopy__(self, memo: Any) -> Self:
        return type(self)(self.function, deepcopy(self.attributes, memo))

    def encode(self, batch: Batch, learn: bool) -> list[Rows]:
        return self.attributes.encode(self._described(batch), learn)

    def _described(self, batch: Batch) -> Batch:
        described = []
        for k, sequence in enumerate(batch.sequences):
            n_tokens = batch.starts[k + 1] - batch.starts[k]
            # A copy, as the other features read the same tokens.
            found = self.function(sequence.copy()) if n_tokens else []
            is_list = isinstance(found, Iterable) and not isinstance(found, str | Mapping)
            if not is_list or len(found := list(found)) != n_tokens:
                raise ValueError(
                    f"the function {name_of(self.function)} must return a dict for each of the "
                    f"{n_tokens} tokens of sequence {batch.first + k}, not {found!r:.60}"
                )
            described.append(found)
        return batch._replace(sequences=described)

    def n_attributes(self) -> list[int]:
        return self.attributes.n_attributes()

    def rank(self, encoded: list[Rows], min_count: int, n_fixed: list[int]) -> None:
        self.attributes.rank(encoded, min_count, n_fixed)

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return self.attributes.names(table, attributes)

    def bucket_names(self, table: int, batch: Batch) -> list[tuple[int, str]]:
        return self.attributes.bucket_names(table, self._described(batch))

    def keys(self) -> list[Int64s]:
        return self.attributes.keys()

    def subset(self, kept: Sequence[Int64s]) -> Self:
        return type(self)(self.function, self.attributes.subset(kept))

    def state(self) -> dict[str, Any]:
        return self.attributes.state()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(None, AttributeEncoder.from_state(state))
