"""A tagger's features and weights, by name."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core.blocks import LABELS
from margrave.metrics.schemes import tags_named
from margrave.structures.chain.structure import TRANSITIONS


def get_feature_names_out(self: Any, input_features: None = None) -> NDArray[np.object_]:
    """Return the name of each column of ``coef_``.

    Parameters
    ----------
    input_features : None
        Not used.

    Returns
    -------
    ndarray of str
    """
    sizes = self.encoder.n_attributes()
    each = (self.names(k, range(sizes[k])) for k in self.tables_of(LABELS).values())
    return np.array(list(itertools.chain(*each)), object)


def strongest_weights(self: Any, n: int = 20, label: Any = None) -> list[tuple[str, Any, float]]:
    """Return the weights of largest magnitude that tie a feature to a label.

    Parameters
    ----------
    n : int, default=20
    label : label or type of span, optional
        Only this label's weights, or those of this type's tags.

    Returns
    -------
    list of (feature, label, weight)
        For a ``B`` template, the label is a pair (from, to).
    """
    labels = self.classes_.tolist()
    is_wanted = np.ones(len(labels), bool) if label is None else tags_named(label, labels)
    labels, is_wanted = self.hidden.names(labels), self.hidden.spread(is_wanted)
    found: list[tuple[str, Any, float]] = []
    for block, columns, wanted in [
        (LABELS, labels, is_wanted),
        (TRANSITIONS, [*itertools.product(labels, labels)], is_wanted[:, None] | is_wanted),
    ]:
        for table, k in self.tables_of(block).items():
            rows, places, weights = self.layout.strongest(self.weights, table, n, wanted.ravel())
            found += zip(self.names(k, rows), [columns[c] for c in places], weights, strict=True)
    return sorted(found, key=lambda item: -abs(item[2]))[:n]
