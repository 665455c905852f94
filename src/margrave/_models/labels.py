"""Number users' labels, and give them back as they came."""

import itertools
import numbers
import sys
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core.enums import plain
from margrave._core.missing import has_mask, mark_unknown
from margrave._core.spelling import ENOUGH_TO_DOUBT, match, none_known
from margrave._core.warnings import warn
from margrave._jit import objects
from margrave._jit.arrays import Int32s, Int64s, runs_of
from margrave._jit.decorators import kernel_with_gil
from margrave._models.outputs import Outputs
from margrave.formats import limits


def _sorted_labels(
    labels: Sequence[Any], place: Callable[[int], str], skips_none: bool = False
) -> list[Any]:
    """Return the distinct labels, integers before strings; ``place`` names a bad one's position."""
    try:
        distinct = set(labels) - ({None} if skips_none else set())
        is_valid = all(map(_is_label, distinct))
    except TypeError:
        is_valid = False
    if not is_valid:
        fine = [_is_label(label) or (skips_none and label is None) for label in labels]
        at = fine.index(False)
        raise TypeError(
            f"{place(at)}: a label must be a string or an integer, not {labels[at]!r:.40}"
        )
    found = map(_as_python, distinct)
    return sorted(found, key=lambda label: (isinstance(plain(label), str), plain(label)))


def _as_python(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _is_label(label: Any) -> bool:
    is_whole = isinstance(label, float | np.floating) and float(label).is_integer()
    is_kind = isinstance(label, str | numbers.Integral | np.bool_ | Enum)
    return is_whole or (is_kind and not isinstance(label, np.timedelta64))


def _is_unicode(text: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in text)


def learn_classes(
    labels: Sequence[Any],
    place: Callable[[int], str],
    known: Sequence[Any] = (),
    may_be_unknown: bool = False,
    limit: limits.Limit = limits.LABELS,
) -> NDArray[Any]:
    """Return the classes of these labels and of those that are known already."""
    own = _sorted_labels(labels, place, may_be_unknown)
    if may_be_unknown and not own:
        raise ValueError("every label in y is unknown")
    for label in own:
        if isinstance(label, str) and not _is_unicode(label):
            at = list(labels).index(label)
            raise ValueError(f"{place(at)}: the label {label!r:.40} is not valid Unicode")
    if len(known):  # a loaded model may have the values of an Enum, and its next batch the members
        spelled = set(map(plain, known))
        own = [label for label in own if plain(label) not in spelled]
    if may_be_unknown:  # then they label examples, and are no list of names
        own = _without_padded(own, known)
    return _as_classes(_sorted_labels([*own, *known], lambda _: "classes"), limit)


def _without_padded(labels: list[Any], known: Sequence[Any]) -> list[Any]:
    """Leave out each label that is another but for spaces around it, if it will match that one."""
    present = {*labels, *known}
    padded = {x for x in labels if type(x) is str and x != x.strip() and x.strip() in present}
    places = match(padded, present - padded)
    return [label for label in labels if places.get(label, -1) < 0]


def _as_classes(labels: list[Any], limit: limits.Limit) -> NDArray[Any]:
    """Return labels as an array; of objects wherever NumPy's own types would change one."""
    limit.check(len(labels))
    classes = np.array(labels)
    is_kept = classes.dtype.kind in "biu" or all(type(label) is float for label in labels)
    return classes if is_kept else np.array(labels, object)


def checked_classes(labels: Any, limit: limits.Limit = limits.LABELS) -> NDArray[Any]:
    """Return the classes that a file or a pickle lists: sorted, unless a user renamed them."""
    if not isinstance(labels, list) or not _sorted_labels(labels, "label {}".format):
        raise ValueError("it has no list of labels")
    return _as_classes(labels, limit)


def number_labels(labels: Iterable[Any], classes: NDArray[Any]) -> Int32s:
    """Return each label's index in ``classes``, or -1. It may be spelled in another way."""
    labels, known = labels if isinstance(labels, list) else list(labels), classes.tolist()
    exact = {label: k for k, label in enumerate(known)}
    numbers = np.fromiter(map(exact.get, labels, itertools.repeat(-1)), np.int32, len(labels))
    if others := [labels[k] for k in np.flatnonzero(numbers < 0).tolist()]:
        places = match(others := list(map(plain, others)), map(plain, known))
        numbers[numbers < 0] = [places[label] for label in others]
    return numbers


def held_out_labels(
    labels: list[Any], classes: NDArray[Any], name: str
) -> tuple[Int32s, NDArray[np.bool_]]:
    """Number the labels that a model is scored on, and say which are given rather than unknown.

    A label that the model lacks is given, and so counts as an error.
    """
    labels = mark_unknown(labels, classes.tolist())
    truth = number_labels(labels, classes)
    is_given = truth >= 0
    is_given[[k for k in np.flatnonzero(~is_given).tolist() if labels[k] is not None]] = True
    if not is_given.any():
        raise ValueError(f"every label in {name} is unknown")
    if truth.max() < 0 and is_given.sum() >= ENOUGH_TO_DOUBT:
        raise none_known(name, set(map(_as_python, labels)) - {None}, classes.tolist())
    return truth, is_given


def row_labels(y: Any, n_rows: int, suffix: str) -> list[Any]:
    """Return the labels of rows, given as one column."""
    if y is None:
        raise ValueError("Classifier requires y to be passed, but the target y is None")
    labels = as_column(y)
    if len(labels) != n_rows:
        raise ValueError(f"X{suffix} has {n_rows} rows, but y{suffix} has {len(labels)} labels")
    if labels.dtype.kind in "Mm":  # as a list they would be integers
        raise TypeError(
            f"y{suffix} holds dates or durations: a label must be a string or an integer"
        )
    if labels.dtype.kind == "f":
        given = np.ma.filled(labels, np.nan) if has_mask(labels) else labels
        if (wrong := np.isinf(given) | (np.floor(given) < given)).any():
            raise ValueError(
                f"Unknown label type: continuous. y{suffix}[{wrong.argmax()}] is "
                f"{labels[wrong.argmax()]}, but a label must be a string or an integer"
            )
    return labels.tolist()  # type: ignore[no-any-return]


def as_array(values: Any) -> NDArray[Any]:
    """Lists become arrays of objects, so that NumPy does not turn their integers into strings."""
    return np.asarray(values) if hasattr(values, "__array__") else np.array(list(values), object)


def as_column(y: Any) -> NDArray[Any]:
    column = y if has_mask(y) else as_array(y)
    if column.shape[1:] == (1,):
        # scikit-learn's checks ask for its own warning, and whoever uses them has imported it.
        category = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", Warning)
        warn("A column-vector y was passed when a 1d array was expected", category)
    elif column.ndim != 1:
        raise ValueError(f"y should be a 1d array, but has shape {column.shape}")
    return column.ravel()


def split(items: Any, starts: Int64s) -> list[Any]:
    """Cut what belongs to all examples' variables into each example's own."""
    return Outputs(runs_of(items, starts))


def named(numbers: Int32s, classes: NDArray[Any], starts: Int64s) -> list[Any]:
    """Do the same for the classes that these numbers stand for."""
    lists, names = Outputs([None] * (len(starts) - 1)), classes.tolist()
    ids = np.array(list(map(id, names)), np.int64)
    _name_each(np.ascontiguousarray(numbers, np.int32), ids, starts, id(lists))
    return lists


@kernel_with_gil
def _name_each(numbers: Int32s, names: Int64s, starts: Int64s, lists: int) -> None:
    for example in range(len(starts) - 1):
        own = numbers[starts[example] : starts[example + 1]]
        labels = objects.put_new_list(lists, example, len(own))
        for k in range(len(own)):
            objects.put(labels, k, names[own[k]])
