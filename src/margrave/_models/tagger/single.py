"""Pack one short sequence at a time, as a server does, into memory that is set up once.

Packing afresh would take longer than tagging.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from margrave._core.prediction import Packed
from margrave.features.encoder import TOKENS, Batch
from margrave.features.keys import require_known_keys
from margrave.features.sequences import FEW_SCORES
from margrave.structures.chain.structure import TRANSITIONS

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel
    from margrave.structures.rules.rulebook import Rulebook

_MOST_TOKENS = 256


class _InputBuffer:
    """One packed sequence, whose tokens can be replaced."""

    def __init__(self, model: "TaggerModel", book: "Rulebook | None", longest: int) -> None:
        rows, self.refill = model.encoder.refiller(_MOST_TOKENS)
        self.encoder, self.rows = model.encoder, rows[TOKENS]
        self.batch = Batch([None], np.array([0, longest]))  # for which rules are readied
        structure = model.under_rules(model.chain(self.batch.starts), book)
        blocks = structure.blocks()
        self.packed = Packed(model.features(rows, blocks), structure)
        self.edge_starts = blocks[TRANSITIONS].starts

    def fill(self, tokens: list[Any]) -> Packed:
        self.batch.sequences[0], self.batch.starts[1] = tokens, len(tokens)
        if self.edge_starts is not None:
            self.edge_starts[1] = len(tokens) - 1
        self.refill(self.batch)
        if type(tokens[0]) is dict and not self.rows.indptr[len(tokens)]:
            require_known_keys(self.encoder, self.batch)
        return self.packed


class InputBuffers:
    """A model's idle buffers. A thread takes one, or makes one."""

    def __init__(self, n_scores_each: int) -> None:
        self.longest = min(_MOST_TOKENS, FEW_SCORES // n_scores_each)  # so memory needs no check
        # The rules and settings that the buffers were made for, and the buffers.
        self.idle: tuple[Any, list[_InputBuffer]] = None, []

    def can_hold(self, X: Any) -> bool:
        is_one = type(X) is list and len(X) == 1 and type(X[0]) is list
        return is_one and 0 < len(X[0]) <= self.longest

    def tag(
        self, model: "TaggerModel", tokens: list[Any], book: "Rulebook | None"
    ) -> tuple[list[int], int]:
        made_for, idle = self.idle
        if made_for != (wanted := (book, model.settings.inference, model.settings.time_limit)):
            _, idle = self.idle = wanted, []
        try:
            buffer = idle.pop()
        except IndexError:
            buffer = _InputBuffer(model, book, self.longest)
        answer = model.predictor.best_of_first(buffer.fill(tokens), model.weights)
        idle.append(buffer)
        return answer
