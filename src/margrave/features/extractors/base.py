"""How features add up, and what each may know of the training input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from margrave._core.public import public

if TYPE_CHECKING:
    from margrave.features.encoder import Batch, Encoder

BUILT_IN = ("auto", "words")
Column = int | str


class Input(NamedTuple):
    """The first batch of training."""

    batch: "Batch"
    names: Sequence[Any]  # of its columns, if they have any
    first_token: Any
    max_segment: int = 0  # the length up to which the model scores whole spans

    def place_of(self, column: Column) -> Column:
        """Return what indexes a token, for a column's number or name or for a dict's key."""
        if isinstance(self.first_token, Mapping) or not isinstance(column, str):
            return column
        if column not in self.names:
            known = f"they are {list(self.names)!r:.200}" if self.names else "they have no names"
            raise ValueError(f"no column of the tokens is named {column!r}; {known}")
        return self.names.index(column)


class Extractor:
    """A way to describe tokens. It holds settings alone, and never changes."""

    def __add__(self, other: Any) -> "Sum":
        return Sum((*terms_of(self), *terms_of(other)))

    def __radd__(self, other: Any) -> "Sum":
        is_start = type(other) is int and other == 0  # of the built-in `sum`
        return Sum((*(() if is_start else terms_of(other)), *terms_of(self)))

    def _encoder(self, given: Input) -> "Encoder":
        raise NotImplementedError


@public("margrave.features")
@dataclass(frozen=True)
class Words(Extractor):
    """The built-in features of words, and of any columns of tags beside them.

    Examples
    --------
    >>> features = Words() + (lambda tokens: [{"length": len(word)} for word in tokens])
    """


@public("margrave.features")
@dataclass(frozen=True, repr=False)
class Sum(Extractor):
    """What ``+`` makes of features. Each term has weights of its own, and their scores add up.

    Parameters
    ----------
    terms : tuple
        Features, functions from a sequence to a dict for each token, and "auto" for what the
        tokens would give alone.
    """

    terms: tuple[Any, ...]

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


def terms_of(features: Any) -> tuple[Any, ...]:
    """Check the ``features`` parameter, and list what it adds up."""
    if isinstance(features, Sum):
        return features.terms
    if isinstance(features, type) and issubclass(features, Extractor):
        raise ValueError(f"features needs an instance: write {features.__name__}(...)")
    is_built_in = isinstance(features, str) and features in BUILT_IN
    if not (is_built_in or isinstance(features, Extractor) or callable(features)):
        raise ValueError(
            "features must be 'auto', 'words', mg.Templates(text), one of margrave.features, a "
            f"function, or a sum of those, not {features!r:.60}"
        )
    return (features,)


def functions_in(features: Any) -> list[Any]:
    terms = features.terms if isinstance(features, Sum) else [features]
    return list(filter(callable, terms))


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def checked_column(column: Any) -> Column:
    if not (isinstance(column, str) or (type(column) is int and column >= 0)):
        raise ValueError(f"a column must be a name or a number from 0, not {column!r:.40}")
    return column
