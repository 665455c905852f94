"""Texts and the entities in them, checked in one place for files, models and metrics."""

from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple, Self

from margrave._core.public import public
from margrave.formats.spans.annotations import as_rows, is_list


@public("margrave.results")
class Entity(NamedTuple):
    """The characters from ``start`` up to ``end``, and their label."""

    start: int
    end: int
    label: Any


@public("margrave.results")
class Tokenized(str):
    """A text that came as ``tokens``, which it joins with spaces. A model keeps those tokens."""

    tokens: list[str]

    def __new__(cls, tokens: Iterable[str]) -> Self:
        tokens = [token or " " for token in tokens]
        self = super().__new__(cls, " ".join(tokens))
        self.tokens = tokens
        return self

    def __reduce__(self) -> Any:
        return type(self), (self.tokens,)

    def in_characters(self, spans: Iterable[tuple[int, int, Any]]) -> list[Entity]:
        """Convert offsets that count tokens.

        Parameters
        ----------
        spans : iterable of (start, exclusive end, label)

        Returns
        -------
        list of named tuples (start, end, label)
        """
        starts = list(accumulate((len(token) + 1 for token in self.tokens), initial=0))
        return [Entity(starts[first], starts[end] - 1, label) for first, end, label in spans]


def as_texts(given: Any, name: str = "X") -> list[Any]:
    """Return a list of strings, or of lists of tokens."""
    if not is_list(given) or hasattr(given, "columns"):
        advice = "; to pass one, put it in a list" * isinstance(given, str)
        raise TypeError(f"{name} must be a list of texts, not a {type(given).__name__}{advice}")
    texts = list(given)
    for k, text in enumerate(texts):
        if not isinstance(text, str):
            if not is_list(text):
                raise TypeError(f"{name}[{k}] must be a text or a list of tokens, not {text!r:.40}")
            texts[k] = list(text)
    return texts


def as_entities(given: Any, name: str, texts: Sequence[Any] | None = None) -> list[list[Entity]]:
    """Check each text's spans. One whose label is None marks a stretch that nobody labelled."""
    if not is_list(given) or hasattr(given, "columns"):
        raise TypeError(f"{name} must be a list with the (start, end, label) spans of each text")
    given = list(given)
    if texts is not None and len(given) != len(texts):
        raise ValueError(f"there are {len(texts)} texts, but {name} has spans for {len(given)}")
    return [
        entities_in(None if texts is None else texts[k], spans, f"{name}[{k}]")
        for k, spans in enumerate(given)
    ]


def entities_in(text: Any, spans: Any, place: str) -> list[Entity]:
    is_plain = type(spans) is list and all(map(_is_plain, spans))  # the same, sooner
    rows = spans if is_plain else as_rows(spans, "span", ("start", "end", "label"), place)
    for k, (start, end, _) in enumerate(rows):
        if not 0 <= start < end <= (end if text is None else len(text)):
            most = "" if text is None else f" ≤ {len(text)}"
            unit = "tokens" if isinstance(text, list) else "characters"
            raise ValueError(
                f"{place}: span {k} runs from {start} to {end}, but needs 0 ≤ start < end{most}; "
                f"offsets count {unit} from 0, and the end is exclusive"
            )
    return list(map(Entity._make, rows))


def cuts_word(text: str, at: int) -> bool:
    """Say whether a place lies between two letters of a script that has case, and so spaces."""
    return 0 < at < len(text) and all(c.lower() != c.upper() for c in text[at - 1 : at + 1])


def _is_plain(span: Any) -> bool:
    kinds = [*map(type, span)] if isinstance(span, tuple) else None
    return kinds == [int, int, str] and bool(span[2].strip())
