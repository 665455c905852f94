"""Give one spelling to training labels that differ only in case, spaces or type."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from margrave._core.spelling import loosely, match


def unify(labels: Iterable[Any], known: Sequence[Any] = ()) -> dict[Any, Any]:
    """Map each label to the known one that it stands for, or else to its commonest spelling."""
    counts = Counter(labels)
    places, chosen = match(counts, known), dict[str, Any]()
    spelled = {label: known[place] for label, place in places.items() if place >= 0}
    for label in sorted(counts, key=lambda x: (str(x) != str(x).strip(), -counts[x], repr(x))):
        if label not in spelled:
            spelled[label] = chosen.setdefault(loosely(label), label)
    return spelled
