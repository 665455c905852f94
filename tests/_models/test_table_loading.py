"""Probability tables stay in the arrays that a model file was read into."""

import tracemalloc

import numpy as np
import pytest

from margrave._core.distributions import Distributions
from margrave._models.tables import checked_tables
from margrave.formats.model_file import read_model, write_model

SIZE = 2**20
ROWS = Distributions(np.arange(SIZE) % 4)


def stored(path, share):
    logs = np.full(SIZE, np.log(share * 4 / SIZE))
    logs[5] = -np.inf
    write_model(path, {"weights": logs, "counts": np.ones(SIZE)})
    return logs, read_model(path)


def test_loading_makes_no_copy(tmp_path):
    logs, state = stored(tmp_path / "model", 1)
    tracemalloc.start()
    weights, _ = checked_tables(ROWS, state)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < logs.nbytes / 2
    assert np.array_equal(weights.values, logs)


def test_a_row_is_summed_over_all_its_weights(tmp_path):
    with pytest.raises(ValueError, match="not probabilities"):
        checked_tables(ROWS, stored(tmp_path / "model", 1.001)[1])
