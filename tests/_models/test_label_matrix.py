"""The memory that a multilabel problem's flags take."""

import tracemalloc

import numpy as np

from margrave._models.multilabel.label_matrix import as_flags
from margrave.formats.tabular.label_sets import LabelSets


def test_a_files_flags_are_copied_once():
    given = np.eye(1000, dtype=np.int8)
    tracemalloc.start()
    flags = as_flags(LabelSets(given, list(range(1000))), 1000, "")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(flags, given)
    assert peak < 1.2 * flags.nbytes
