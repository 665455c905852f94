"""A chain's outputs besides the best, from its own decoder with some labels ruled out.

The n best come from Lawler's partition (1972). Once an output is listed, the rest of its branch
splits by the first token at which they leave it. A branch waits in a heap under an upper bound, and
is decoded only when it comes to the top. The bounds know of all but the rules that tie many parts
together, so without those each output takes one call of the decoder.
"""

import heapq
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from margrave._core.blocks import LABELS
from margrave._core.contract import EXACT, Structure, Workspace
from margrave._jit import inline, kernel
from margrave._jit.arrays import Float64s, Int32s
from margrave._jit.simd import span
from margrave.structures.automaton.bounds import StateBounds
from margrave.structures.chain.bounds import ChainBounds
from margrave.structures.chain.structure import Chain
from margrave.structures.rules.constrained import Constrained, NoOutputError

_NO_LABELS = np.empty(0, np.int32)
_NO_RULES = np.empty(0)
_EPSILON = float(np.finfo(float).eps)


class Output(NamedTuple):
    labels: Int32s
    score: float
    worths: Float64s  # what each rule adds to that score


class Branch(NamedTuple):
    """The outputs that begin with a prefix, and at one later token have a label that is allowed."""

    token: int
    mask: Float64s  # 0 for a label that is allowed there, and otherwise minus infinity
    prefix: Int32s = _NO_LABELS


class _Split(NamedTuple):
    """The branches that leave an output, one at each token."""

    labels: Int32s
    origin: Branch
    bounds: Float64s  # minus infinity for a branch that is empty, or has been decoded

    def take(self, token: int) -> Branch:
        self.bounds[token] = -np.inf
        mask = self.origin.mask
        mask = mask.copy() if token == self.origin.token else np.zeros(len(mask))
        mask[self.labels[token]] = -np.inf
        return Branch(token, mask, self.labels[:token])


class ChainOutputs:
    """Decodes a `Chain` or a `StateChain`, which may be `Constrained`, an example at a time.

    ``work.quality`` is the worst of the answers since `begin`.
    """

    def __init__(self, structure: Structure) -> None:
        self.work = Workspace()
        self._whole = self._narrowed = structure
        self._ruled = structure if isinstance(structure, Constrained) else None
        self._chain = cast(Any, self._ruled.inner if self._ruled else structure)
        if self._ruled:
            self._narrowed = self._ruled.but(expects_output=False)
            self._is_unfolded = self._ruled.book.is_additive == 0

    def begin(self, example: int) -> Output:
        """Turn to the example whose scores are in ``work``, and return its best output."""
        work, self._example = self.work, example
        scores, work.quality = work.scores.used(), EXACT
        self._given = scores.copy()
        self._can_reward = self._ruled is not None and self._ruled.fold(example, work)
        self._folded = scores.copy()
        scores[:] = self._given
        self._whole.decode(example, work)
        return self._output()

    def best_in(self, branch: Branch) -> Output | None:
        """Return the best legal output in a branch, if there is one."""
        try:
            is_found = _decode_in(self._narrowed, self._example, self._given, *branch, self.work)
        except NoOutputError:
            return None
        return self._output() if is_found else None

    def n_best(self, example: int, n: int) -> list[Output]:
        """`begin`, and return up to n outputs from the best down."""
        found = [self.begin(example)]
        if len(found[0].labels):
            found += (output for _, output in zip(range(n - 1), self._after(*found), strict=False))
        return sorted(found, key=lambda output: -output.score)  # for rounding, and heuristics

    def _after(self, best: Output) -> Iterator[Output]:
        chain, n_tokens, n_labels = (
            self._chain,
            len(best.labels),
            self._chain.blocks()[LABELS].width,
        )
        kind: Any = ChainBounds if isinstance(chain, Chain) else StateBounds
        ahead = kind(chain, self._folded, n_tokens, self.work)
        # An output goes before the bounds that rounding alone lifts above it: ties may be many.
        parts = self.work.output.ids.used()
        rounding = _EPSILON * n_tokens * float(np.abs(self._folded[parts]).sum())
        heap: list[tuple[float, bool, int, Any, Any]] = []
        order = itertools.count()

        def offer(split: _Split) -> None:
            token = int(split.bounds.argmax())
            if (bound := split.bounds.item(token)) > -np.inf:
                heapq.heappush(heap, (-bound, True, next(order), split, token))

        def divide(output: Output, origin: Branch) -> None:
            bounds = ahead.of_leaving(output.labels, origin.token, origin.mask)
            if self._can_reward:
                bounds[bounds > -np.inf] = np.inf
            offer(_Split(output.labels, origin, np.minimum(bounds, output.score, out=bounds)))

        divide(best, Branch(0, np.zeros(n_labels)))
        while heap:
            _, is_split, _, item, place = heapq.heappop(heap)
            if is_split:
                branch = item.take(place)
                offer(item)
                if output := self.best_in(branch):
                    key = -(output.score + rounding)
                    heapq.heappush(heap, (key, False, next(order), output, branch))
            else:
                yield item
                divide(item, place)

    def _output(self) -> Output:
        score, worths = _score(self._chain, self._example, self._folded, self.work), _NO_RULES
        if self._ruled:
            worths = self._ruled.worths(self._example, self.work)
            score += float(worths[self._is_unfolded].sum())
        return Output(self.work.labels.used().copy(), score, worths)


@kernel
def _decode_in(
    structure: Structure,
    example: int,
    given: Float64s,
    token: int,
    mask: Float64s,
    prefix: Int32s,
    work: Workspace,
) -> bool:
    """Decode a branch, and say whether the answer is in it: a plain chain gives one regardless."""
    scores, n_labels = work.scores.data, len(mask)
    for part in range(len(given)):
        scores[part] = -np.inf if part < len(prefix) * n_labels else given[part]
    for earlier in range(len(prefix)):
        part = earlier * n_labels + prefix[earlier]
        scores[part] = given[part]
    for label in range(n_labels):
        scores[token * n_labels + label] += mask[label]
    structure.decode(example, work)
    return _add_parts(structure, example, scores, work) > -np.inf


@kernel
def _score(chain: Structure, example: int, scores: Float64s, work: Workspace) -> float:
    """Return the score of ``work.labels``, and list their parts."""
    chain.encode(example, work)
    return _add_parts(chain, example, scores, work)


@inline
def _add_parts(structure: Structure, example: int, scores: Float64s, work: Workspace) -> float:
    total = 0.0 if structure.allows(example, work) else -np.inf
    for part in span(work.output.ids.data, 0, work.output.ids.size):
        total += scores[part]
    return total
