"""Mentions in raw text, whose offsets count characters, as mentions among tokens."""

from typing import NamedTuple, Self

import numpy as np

from margrave.features.text.tokenizer import Tokenizer, Tokens
from margrave.formats.spans.annotations import Span


class CutText(NamedTuple):
    text: str
    tokens: Tokens
    given: list[Span]  # its mentions, in characters

    @classmethod
    def of(cls, text: str, mentions: list[Span], tokenizer: Tokenizer) -> Self:
        """A mention that cuts a token splits it."""
        edges = np.array(mentions, np.int64).ravel()
        return cls(text, tokenizer.cut([text]).split_at(edges), mentions)

    def mentions(self, place: str) -> list[Span]:
        firsts, ends = self.tokens.covering(*np.array(self.given, np.int64).reshape(-1, 2).T)
        if (firsts >= ends).any():
            raise ValueError(f"{place}: mention {(firsts >= ends).argmax()} holds only white space")
        return list(zip(firsts.tolist(), ends.tolist(), strict=True))

    def in_characters(self, mentions: list[Span]) -> list[Span]:
        """Return the given mentions as they were given, or else those that were found."""
        begins, ends = self.tokens.begins, self.tokens.ends
        return self.given or [(int(begins[first]), int(ends[end - 1])) for first, end in mentions]
