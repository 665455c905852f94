"""What ``order`` and ``max_segment`` add to a tagger: blocks of parts, and tables for them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from margrave._core import checks
from margrave._jit.arrays import Int32s, Int64s, followers
from margrave._models.base import Settings, State
from margrave._models.tagger.segments import Segments
from margrave._models.tagger.weight_layout import allowed
from margrave.features.tables import Shape
from margrave.structures.automaton.higher import (
    CLOSINGS,
    LENGTHS,
    OPENINGS,
    SPANS,
    TRIPLES,
    HigherOrder,
)
from margrave.structures.automaton.machines import MOVES
from margrave.structures.automaton.states import Automaton
from margrave.structures.automaton.structure import StateChain
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel

_FEW_TRIPLES = 2**12  # with more, only the pairs in the training data become contexts
LONGEST_SEGMENT = 10_000


def wanted(settings: Settings) -> tuple[int, int]:
    """Check and return ``order`` and ``max_segment``, which is 0 for none."""
    order = checks.integer("order", getattr(settings, "order", 1), most=2)
    longest = getattr(settings, "max_segment", None)
    return order, 0 if longest is None else checks.integer(
        "max_segment", longest, 1, LONGEST_SEGMENT
    )


class Part(NamedTuple):
    """One of an output's parts, for people."""

    block: str
    row: int
    column: int
    position: int  # of its last token, or of a segment's first for its opening
    name: Any  # three labels, or a segment's kind and length


class RicherChain:
    """A model's `HigherOrder`, and the automaton that it needs."""

    def __init__(self, model: "TaggerModel", pairs: Int64s | None, max_segment: int) -> None:
        """With ``pairs``, the chain is of second order, and those pairs of labels are contexts."""
        self.pairs, self.parts, n = pairs, HigherOrder(), len(model.classes_)
        if model.hidden.n_hidden > 1:
            raise ValueError("n_hidden does not work with order=2 or max_segment: leave out either")
        legal = allowed(model)
        self.segments = Segments.of(model.classes_.tolist(), model.tag_scheme_)
        if max_segment:
            self.parts = _on_segments(self.segments, *legal, max_segment)
            self.parts.has_spans = bool(model.tables_of(SPANS))
        if pairs is not None:
            MOVES.check(n * (n + len(pairs)))
            self.parts = self.parts.with_contexts(np.isin(np.arange(n * n), pairs).reshape(n, n))
        self.automaton = Automaton.of(TransitionMask.allowing(*legal), self.parts)

    @classmethod
    def learned(
        cls, model: "TaggerModel", earlier: "TaggerModel | None", truth: Int32s, starts: Int64s
    ) -> "RicherChain | None":
        if earlier is not None and earlier.richer:
            if model.classes_.tolist() != earlier.classes_.tolist():
                raise ValueError(
                    "a model with order=2 or max_segment cannot take on new labels: pass all as "
                    "classes= with the first batch"
                )
            if model.tag_scheme_ == earlier.tag_scheme_:
                return earlier.richer
            raise ValueError(
                "a model with order=2 or max_segment cannot change its tag scheme: pass tag_scheme="
            )
        (order, max_segment), n = wanted(model.settings), len(model.classes_)
        if order == 1:
            return cls(model, None, max_segment) if max_segment else None
        pairs = np.flatnonzero(allowed(model)[1])
        if model.sees_all_data and len(pairs) * n > _FEW_TRIPLES:
            left, right = truth[followers(starts) - 1], truth[followers(starts)]
            pairs = np.intersect1d(pairs, (left * n + right)[np.minimum(left, right) >= 0])
        return cls(model, pairs, max_segment)

    def state(self) -> State:
        contexts = {} if self.pairs is None else {"contexts": self.pairs.astype(np.int32)}
        return {"higher": contexts | {"max_segment": self.parts.max_segment}}

    @classmethod
    def restored(cls, model: "TaggerModel", state: State) -> Self:
        if (pairs := state.get("contexts")) is not None:
            pairs = checks.indices("contexts", pairs, len(model.classes_) ** 2)
        longest = checks.integer("its max_segment", state["max_segment"], 0, LONGEST_SEGMENT)
        return cls(model, pairs, longest)

    def shapes(self, on_tokens: dict[str, Shape], on_spans: dict[str, Shape]) -> dict[str, Shape]:
        """Return the further tables. A segment's ends take the features of their tokens."""
        shapes: dict[str, Shape] = {}
        common: Any = {"width": self.parts.n_kinds, "intercept": False, "is_seldom": True}
        for name, block in self.parts.blocks(
            np.zeros(1, np.int64), self.automaton.n_labels
        ).items():
            if name == SPANS:
                shapes |= {k: own._replace(**common) for k, own in on_spans.items()}
            elif name in (OPENINGS, CLOSINGS):
                for table, own in on_tokens.items():
                    twin = own._replace(**common, block=name, twin=table)
                    shapes[" ".join([name, *table.split()[1:]])] = twin
            else:
                shapes[name] = Shape(0, block.width, True)
        return shapes

    def parts_of(self, labels: Int32s, names: list[Any]) -> Iterator[Part]:
        """Yield those of one sequence's parts that lie in the further blocks."""
        parts, n, own = self.parts, len(names), labels.tolist()
        for token in range(1, len(own) if parts.n_contexts else 0):
            context = parts.contexts[own[token - 2] * n + own[token - 1]] if token > 1 else own[0]
            name = tuple(names[k] for k in own[max(token - 2, 0) : token + 1])
            yield Part(TRIPLES, 0, context * n + own[token], token, name)
        longest, bounds = parts.max_segment, self.segments.among(labels, np.array([0, len(own)]))
        for first, end in bounds.tolist() if longest else ():
            kind, depth, last = int(parts.kinds[own[first]]), end - first - 1, end - 1
            title = self.segments.names[kind]
            yield Part(
                LENGTHS, 0, min(depth, longest) * parts.n_kinds + kind, last, (title, depth + 1)
            )
            if parts.has_openings:
                yield Part(OPENINGS, first, kind, first, title)
            if parts.has_closings:
                yield Part(CLOSINGS, last, kind, last, title)
            if parts.has_spans and depth < longest:
                yield Part(SPANS, last * longest + depth, kind, last, (title, depth + 1))

    def over(self, plain: Chain) -> StateChain:
        return StateChain.over(plain, self.parts, self.automaton)


def _on_segments(
    segments: Segments, first: Any, pairs: Any, last: Any, longest: int
) -> HigherOrder:
    """Give the ends of segments parts of their own, unless labels show them, as B shows a start."""
    inner, outer, is_in = pairs & segments.joined, pairs & ~segments.joined, segments.kinds >= 0
    return HigherOrder(
        max_segment=longest,
        kinds=segments.kinds,
        n_kinds=len(segments.names),
        joined=segments.joined.ravel(),
        has_openings=bool((is_in & inner.any(axis=0) & (outer.any(axis=0) | first)).any()),
        has_closings=bool((is_in & inner.any(axis=1) & (outer.any(axis=1) | last)).any()),
    )
