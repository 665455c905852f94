"""What a call of ``fit`` or ``partial_fit`` asks for, beside the training data."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from margrave._models.base import Data, Model
from margrave.formats.files import StrPath
from margrave.solvers.loop import Entry


class Options(NamedTuple):
    earlier: Model | None = None  # to go on from; it is not changed
    is_partial: bool = False  # one pass over a batch of a stream
    dev: Data | None = None
    callbacks: Sequence[Callable[[Entry], Any]] = ()  # meanwhile, the model can predict
    monitor: bool = False
    checkpoint: StrPath | None = None
    client: Any = None
