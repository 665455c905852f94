"""Hidden states: a model builds its usual structure over several states for each label.

State ``label * n_hidden + h`` belongs to the label. The structure's ``n_hidden`` says so to the
predictor, which reports labels, and to training, which chooses the truth's states.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.contract import Structure
from margrave._jit.arrays import Int32s
from margrave._models.base import Settings, State
from margrave.formats.limits import PAIRED_LABELS, Limit
from margrave.formats.memory import require_memory

_ADVICE = "lower n_hidden"
_STATES = Limit("the number of labels times n_hidden", PAIRED_LABELS.most, _ADVICE)
_BYTES_A_PART = 16  # its score, and the copy that is kept while the truth is completed


class HiddenStates(NamedTuple):
    """With one state for each label, nothing here changes what it is given."""

    n_labels: int
    n_hidden: int

    @classmethod
    def of(cls, settings: Settings, n_labels: int, state: State | None = None) -> Self:
        """Begin a fit, or take up a saved `state`."""
        given = vars(settings) if state is None else state
        hidden = cls(n_labels, checks.integer("n_hidden", given.get("n_hidden", 1)))
        _STATES.check(hidden.n_states)
        return hidden

    @property
    def n_states(self) -> int:
        return self.n_labels * self.n_hidden

    def state(self) -> State:
        return {"n_hidden": self.n_hidden} if self.n_hidden > 1 else {}

    def names(self, labels: Iterable[Any]) -> list[Any]:
        """Return each state's label, by which rules and tag schemes know it."""
        return [label for label in labels for _ in range(self.n_hidden)]

    def spread(self, table: NDArray[Any]) -> NDArray[Any]:
        """Turn each axis of a table over labels, such as of costs, into one over states."""
        for axis in range(table.ndim if self.n_hidden > 1 else 0):
            table = table.repeat(self.n_hidden, axis)
        return table

    def first(self, truth: Int32s) -> Int32s:
        """Return each label's first state, which stands for it until training chooses."""
        return truth if self.n_hidden == 1 else (truth * self.n_hidden).clip(-1)

    def require_none(self, task: str) -> None:
        """Refuse a task that knows only one state for each label."""
        if self.n_hidden > 1:
            raise ValueError(f"{task} needs a model without hidden states, trained with n_hidden=1")

    def require_room(self, structure: Structure) -> None:
        """Refuse to train if an example's scores cannot fit. They grow as the states' square."""
        if self.n_hidden > 1:
            examples = np.arange(len(structure.starts) - 1)
            sizes = np.sum([own.sizes(examples) for own in structure.blocks().values()], axis=0)
            purpose = f"example {sizes.argmax()}, with {self.n_states:,} states,"
            require_memory(_BYTES_A_PART * int(sizes.max()), purpose, _ADVICE)
