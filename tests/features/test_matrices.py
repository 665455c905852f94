"""Dense float32 input is kept as it is, and gives the results of the same numbers in float64."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import margrave as mg
from margrave.features.matrices import MatrixEncoder
from margrave.features.rows import DenseRows, Rows
from margrave.features.sequences import as_batch, encode

rng = np.random.default_rng(0)
X = [rng.normal(size=(n, 6)).clip(-0.5).astype(np.float32) + 0.5 for n in (5, 0, 1, 9, 4, 6)]
for sequence in X[1:]:
    sequence[:, 2] = 0  # a rare column
DOUBLE = [sequence.astype(np.float64) for sequence in X]
y = [sequence.argmax(axis=1).tolist() for sequence in X]


def rows_of(sequences):
    (rows,) = encode(MatrixEncoder(6), as_batch(sequences), learn=False)
    return rows


def test_dense_float32_takes_four_bytes_a_number():
    dense, sparse = rows_of(X), rows_of(DOUBLE)
    assert isinstance(dense, DenseRows)
    assert dense.values.nbytes == 4 * 25 * 6
    assert (len(dense), dense.largest_value()) == (len(sparse), sparse.largest_value())
    assert dense.matrix(6).dtype == np.float64
    assert_array_equal(dense.matrix(6).toarray(), np.concatenate(X))


@pytest.mark.parametrize(
    "sequences", [[X[0], DOUBLE[3] / 3], [np.eye(6, dtype=np.float32)], [X[1]]]
)
def test_other_input_is_packed_as_sparse_rows(sequences):
    rows = rows_of(sequences)
    assert isinstance(rows, Rows)
    assert_array_equal(rows.matrix(6).toarray(), np.concatenate(sequences))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_an_unusable_value_is_named(value):
    spoiled = X[3].copy()
    spoiled[7, 4] = value
    with pytest.raises(ValueError, match=f"sequence 2, token 7, feature 4 is {value}"):
        rows_of([X[0], X[1], spoiled])


@pytest.mark.parametrize("min_count", [1, 6])
@pytest.mark.parametrize("solver", ["perceptron", "lbfgs"])
def test_a_tagger_learns_the_same_weights_in_either_precision(solver, min_count):
    given = [sequence.copy() for sequence in X]
    single, double = (
        mg.SequenceTagger(solver=solver, min_count=min_count, scale=False).fit(sequences, y)
        for sequences in (given, DOUBLE)
    )
    assert_array_equal(single.coef_, double.coef_)
    assert single.coef_[:, 2].any() == (min_count == 1)
    assert single.predict(X) == double.predict(DOUBLE)
    assert single.predict([list(X[3])]) == double.predict([DOUBLE[3]])
    assert_array_equal(np.concatenate(given), np.concatenate(DOUBLE))
