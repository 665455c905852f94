"""The compact form in which a shrunk tagger's file holds its weights and its encoder.

It loses nothing, whatever the values are, but is only small for those that `shrink` leaves.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._models.base import State
from margrave.formats.memory import require_weights

_OTHER = 255  # the code of a weight that is not in the codebook


def pack(weights: NDArray[Any], encoder: State) -> State:
    """Give each weight a byte: 0 for zero, or its rank among the commonest values."""
    is_used = weights != 0
    values, places, counts = np.unique(weights[is_used], return_inverse=True, return_counts=True)
    order, codes = np.argsort(-counts, kind="stable"), np.zeros(len(weights), np.uint8)
    codes[is_used] = np.minimum(order.argsort() + 1, _OTHER)[places]
    return {
        "codes": codes,
        "codebook": values[order[: _OTHER - 1]],
        "others": weights[codes == _OTHER],
        "encoder": _recoded(_without_cells(encoder), lambda own: np.diff(own, prepend=0)),
    }


def unpack(packed: State) -> tuple[NDArray[Any], State]:
    """Undo `pack`, but for the cells. The caller checks the result."""
    codes, codebook, others = packed["codes"], packed["codebook"], packed["others"]
    is_other = codes == _OTHER
    is_listed = codes.dtype == np.uint8 and codes[~is_other].max(initial=0) <= len(codebook)
    if not (is_listed and others.shape == (is_other.sum(),) and codebook.ndim == 1):
        raise ValueError("its weights' codes do not fit their codebook")
    require_weights(codes.size, 2 * codebook.itemsize)
    weights = np.pad(codebook, (1, _OTHER))[codes]
    weights[is_other] = others
    return weights, _recoded(packed["encoder"], np.cumsum)


def _recoded(value: Any, code: Callable[[Any], Any]) -> Any:
    """Apply a code to an encoder's lists of keys. Those mostly rise, so differences are small."""
    if isinstance(value, dict):
        return {key: _recoded(item, code) for key, item in value.items()}
    if isinstance(value, list):
        return [_recoded(item, code) for item in value]
    return code(value) if isinstance(value, np.ndarray) and value.dtype == np.int64 else value


def _without_cells(encoder: State) -> State:
    """Leave out the words' affixes and shapes, which `Encoder.subset` works out again."""
    if isinstance(encoder.get("text"), dict):
        return encoder | {"text": _without_cells(encoder["text"])}
    if "terms" in encoder:
        return encoder | {"terms": [[kind, _without_cells(own)] for kind, own in encoder["terms"]]}
    if "cells" not in encoder:
        return encoder
    cells = encoder["cells"] | {key: encoder["cells"][key][:0] for key in ("text", "lengths")}
    return encoder | {"cells": cells, "cell_values": encoder["cell_values"][:0]}
