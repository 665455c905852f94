"""Run a user's ``decode`` from compiled code. Each part is a variable, with the label 0 or 1."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from margrave._core.blocks import Block, Blocks
from margrave._core.contract import HEURISTIC, Loss, NoMarginalsError, Structure, Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import copy
from margrave._jit import Record, compiled, resize, resize_parts
from margrave._jit.arrays import Float64s, Int64s, offsets
from margrave._jit.decorators import is_jitted, override
from margrave.structures.user.base import ROUNDING, as_numbers, broken, call, describe, name_example

PARTS = "parts"  # the one block


def as_parts(given: Any, n_parts: int, method: str, where: str) -> Int64s:
    """Check that a user's answer is a set of parts."""
    parts = as_numbers(given, "iu")
    if parts is None or parts.ndim != 1:
        problem = f"it must return a list or 1-D array of part numbers, not {describe(given)}"
        raise broken(method, where, problem)
    if (outside := parts[(parts < 0) | (parts >= n_parts)]).size:
        problem = f"it returned part {outside[0]}, but there are {n_parts}, numbered from 0"
        raise broken(method, where, problem)
    numbers: Int64s = parts.astype(np.int64)
    if (counts := np.bincount(numbers, minlength=1)).max() > 1:
        raise broken(method, where, f"it returned part {counts.argmax()} more than once")
    return numbers


def decode_checked(decode: Any, scores: Float64s, context: Int64s, where: str) -> Int64s:
    """Call a decoder on copies, which it may keep or change."""
    given = call(decode, "decode", where, scores.copy(), context.copy())
    return as_parts(given, len(scores), "decode", where)


def sum_checked(
    marginals: Any, scores: Float64s, context: Int64s, where: str
) -> tuple[Float64s, float]:
    """Likewise for the parts' probabilities, and log Σ exp(score)."""
    given = call(marginals, "marginals", where, scores.copy(), context.copy())
    pair = given if isinstance(given, tuple) and len(given) == 2 else (None, None)
    shares, log_sum = (as_numbers(item, "biuf") for item in pair)
    if not (
        shares is not None
        and log_sum is not None
        and (shares.shape, log_sum.shape) == (scores.shape, ())
        and np.isfinite(log_sum)
        and (np.abs(shares - 0.5) <= 0.5 + ROUNDING).all()
    ):
        problem = f"it must return {len(scores)} probabilities and a finite log Σ exp(score)"
        raise broken("marginals", where, f"{problem}, not {describe(given)}")
    return shares, float(log_sum)


class Decoder(Record):
    """Calls the user's function, natively from the second time on if it is compiled."""

    contexts: Int64s
    starts: Int64s  # of each example's context

    def __init__(self, function: Any, marginals: Any, contexts: list[Int64s], suffix: str) -> None:
        starts = offsets([len(context) for context in contexts])
        super().__init__(contexts=np.concatenate(contexts), starts=starts)
        self.function, self.marginals, self.suffix = function, marginals, suffix

    def choose(self, example: int, work: Workspace) -> None:
        """List the best parts in ``work.output.ids``. They are not to be trusted yet."""
        self.choose_in_python(example, work)
        # An answer that passed the checks vouches for the compiled function's return type.
        if is_jitted(self.function) and work.output.ids.size:
            override(self, "choose", _native_choose(self.function))

    def choose_in_python(self, example: int, work: Workspace) -> None:
        context = self.contexts[self.starts[example] : self.starts[example + 1]]
        where = name_example(example, self.suffix)
        parts = decode_checked(self.function, work.scores.used(), context, where)
        work.output.ids.fill(parts)

    def marginalise(self, example: int, work: Workspace) -> float:
        if self.marginals is None:
            raise NoMarginalsError(
                "likelihood needs the structure's method marginals(scores, context)"
            )
        context = self.contexts[self.starts[example] : self.starts[example + 1]]
        where = name_example(example, self.suffix)
        shares, log_sum = sum_checked(self.marginals, work.scores.used(), context, where)
        work.marginals.fill(shares)
        return log_sum

    def refuse(self, example: int, work: Workspace) -> None:
        """Raise the error that says what is wrong with the chosen parts."""
        where = name_example(example, self.suffix)
        as_parts(work.output.ids.used(), work.scores.size, "decode", where)


@functools.cache
def _native_choose(decode: Callable[..., Any]) -> Callable[..., None]:
    def choose(decoder: Decoder, example: int, work: Workspace) -> None:
        scores = work.scores.data[: work.scores.size].copy()
        context = decoder.contexts[decoder.starts[example] : decoder.starts[example + 1]].copy()
        try:
            parts = decode(scores, context)
        except Exception:
            # Compiled code cannot add to an exception, so meet it again where the example is named.
            decoder.choose_in_python(example, work)
            return
        ids = resize(work.output.ids, len(parts))
        for k in range(len(parts)):
            ids[k] = parts[k]

    return choose


class PartSets(Structure):
    decoder: Decoder
    exact: bool

    def blocks(self) -> Blocks:
        return {PARTS: Block((), self.starts)}

    def needs_gil(self) -> bool:
        return not is_jitted(self.decoder.function)

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        self.decoder.choose(example, work)
        n_parts, n_chosen = work.scores.size, work.output.ids.size
        spend(pulse_of(work), 1000 * n_parts)  # a guess, as the decoder is the user's
        labels = resize(work.labels, n_parts)
        labels[:n_parts] = 0
        ids, amounts = resize_parts(work.output, n_chosen)
        for k in range(n_chosen):
            if ids[k] < 0 or ids[k] >= n_parts or labels[ids[k]]:
                self.decoder.refuse(example, work)
            labels[ids[k]], amounts[k] = 1, 1.0
        if not self.exact:
            work.quality = HEURISTIC

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        return self.decoder.marginalise(example, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        ids, amounts = resize_parts(work.output, work.labels.size)
        size = 0
        for part in range(work.labels.size):
            ids[size], amounts[size] = part, 1.0
            size += work.labels.data[part]
        resize_parts(work.output, size)


class PartPrices(Loss):
    """True parts are priced at minus their cost, so that leaving one out adds it to the loss."""

    starts: Int64s
    prices: Float64s

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        size = work.labels.size
        copy(self.prices[self.starts[example] :], resize(work.costs, size), size)
