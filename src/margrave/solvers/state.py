"""Turn a run's state into plain data, and put that back into a run that was started afresh.

A class lists what it stores in ``checkpoint_keys``. The keys are in users' checkpoints and pickles,
so they stay when an attribute is renamed. Nothing is built from the data: it fills the objects that
the new run already has, whose ``after_loading`` then checks it.
"""

import numbers
from typing import Any

import numpy as np
import scipy.sparse

from margrave._core.contract import Workspace
from margrave._core.weights import Vectors, Weights
from margrave._jit.buffers import Buffer

_LARGEST = np.float64(1e150)  # of numbers whose products stay finite


def keys(*same: str, **renamed: str) -> dict[str, str]:
    """Map each key to its attribute, which has the same name unless another is given."""
    return {name: name for name in same} | renamed


_CORE_KEYS: dict[type, dict[str, str]] = {
    Workspace: keys("quality", "faulty_example"),
    Vectors: keys("indptr", "indices", "values"),
}


def _keys_of(value: Any) -> dict[str, str] | None:
    return getattr(value, "checkpoint_keys", _CORE_KEYS.get(type(value)))


def snapshot(value: Any) -> Any:
    """Return dicts, lists, numbers and arrays. The arrays are not copied."""
    if stored := _keys_of(value):
        getattr(value, "before_saving", lambda: None)()
        return {key: snapshot(getattr(value, attribute)) for key, attribute in stored.items()}
    if isinstance(value, list):
        return list(map(snapshot, value))
    if isinstance(value, Weights):
        return value.values
    if isinstance(value, Buffer):
        return value.used()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    return [value.data, value.indices, value.indptr] if scipy.sparse.issparse(value) else value


def restore(saved: Any, value: Any) -> Any:
    """Return the new object with a copy of the saved state in it, or that copy in its place."""
    if stored := _keys_of(value):
        for key, attribute in stored.items():
            setattr(value, attribute, restore(saved[key], getattr(value, attribute)))
        getattr(value, "after_loading", lambda: None)()
    elif isinstance(value, list) and value and _keys_of(value[0]):
        return [restore(*pair) for pair in zip(saved, value, strict=True)]
    elif isinstance(value, Weights):
        value.values[:] = _checked(saved, value.values).reshape(len(value.values))
    elif isinstance(value, Buffer):
        value.fill(saved)
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = saved
    elif scipy.sparse.issparse(value):
        value = scipy.sparse.csr_array(tuple(saved), (len(saved[2]) - 1, value.shape[1]), copy=True)
        value.check_format()
    else:
        value = _checked(saved.copy() if isinstance(saved, np.ndarray) else saved, value)
    return value


def _checked(saved: Any, fresh: Any) -> Any:
    """Return a saved value if it is of the kind that a new run has in its place."""
    if isinstance(fresh, np.ndarray):
        is_sound = isinstance(saved, np.ndarray) and saved.dtype.kind == fresh.dtype.kind
        if is_sound and saved.dtype.kind == "f":
            # Among float64 numbers, a bound may be infinite.
            sizes = saved if saved.itemsize < 8 else saved[~np.isinf(saved)]
            is_sound = saved.itemsize > 2 and (np.abs(sizes) < _LARGEST).all()
    elif isinstance(fresh, numbers.Real):
        is_sound = isinstance(saved, numbers.Real) and saved == saved
    else:
        is_sound = isinstance(saved, list) or not isinstance(fresh, list)
    if not is_sound:
        raise ValueError(f"it has {saved!r:.40} in the place of a {type(fresh).__name__}")
    return saved
