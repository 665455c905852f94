"""Dense float32 input is kept as it is, and gives the results of the same numbers in float64."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import margrave as mg
from margrave._models.base import Data
from margrave.features.matrices import MatrixEncoder
from margrave.features.rows import DenseRows, Rows
from margrave.features.sequences import as_batch, encode
from margrave.features.tables.dense import DenseTable
from margrave.solvers import DCD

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
    assert_allclose(single.coef_, double.coef_, atol=1e-6)
    assert single.coef_[:, 2].any() == (min_count == 1)
    assert single.predict(X) == double.predict(DOUBLE)
    assert single.predict([list(X[3])]) == double.predict([DOUBLE[3]])
    assert_array_equal(np.concatenate(given), np.concatenate(DOUBLE))


ROWS = np.concatenate([*X, X[3]])  # with repeats, which a classifier merges
CLASSES = ROWS.argmax(axis=1)
KINDS = {
    mg.Classifier: (lambda rows: rows, CLASSES),
    mg.MultilabelClassifier: (lambda rows: rows, (ROWS[:, :2] > 0.5).astype(int)),
    mg.GraphLabeler: (lambda rows: [(rows, [[0, 1], [1, 2]])], [CLASSES]),
}


@pytest.mark.parametrize("solver", ["dcd", "pa", "lbfgs"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_model_keeps_rows_dense_and_leaves_the_callers_alone(kind, solver):
    (as_input, labels), given = KINDS[kind], ROWS.copy()
    double = kind(solver=solver, tol=1e-3).fit(as_input(ROWS.astype(np.float64)), labels)
    oracle = kind()._new_model().prepare(Data(as_input(given), labels), None, DCD()).oracle
    assert type(oracle.features.tables[0]) is DenseTable
    single = kind(solver=solver, tol=1e-3).fit(as_input(given), labels)
    assert_array_equal(given, ROWS)
    assert single.objective_ == pytest.approx(double.objective_, rel=2e-3)
    assert_array_equal(single.predict(as_input(given)), double.predict(as_input(ROWS.tolist())))


def test_numbers_that_could_overflow_float32_are_multiplied_in_float64():
    model = mg.Classifier(solver="perceptron", scale=False).fit(ROWS * 100, CLASSES)
    huge = ROWS * np.float32(1e37)
    assert_array_equal(model.predict(huge), model.decision_function(huge).argmax(axis=1))


def test_a_bad_sparse_matrix_among_good_ones_is_named():
    matrices = [scipy.sparse.csr_array(own) for own in DOUBLE]
    assert_array_equal(rows_of(matrices).matrix(6).toarray(), np.concatenate(DOUBLE))
    matrices[3].indices[0] = 6
    with pytest.raises(ValueError, match="sequence 3 is not a matrix"):
        rows_of(matrices)


def test_a_data_frame_of_float32_stays_so():
    assert mg.Classifier().fit(pd.DataFrame(ROWS).add_prefix("x"), CLASSES).coef_.dtype == "f"


@pytest.mark.parametrize(("unit", "C"), [(500, 1), (1, 1e6), (5, 1)])
def test_rounding_does_not_stall_training(unit, C):
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=100)
    rows = (unit * (rng.normal(size=(100, 20)) + 10 * np.eye(20)[classes])).astype(np.float32)
    assert mg.Classifier(C=C, slack="linear", scale=False).fit(rows, classes).duality_gap_ <= 0.05
