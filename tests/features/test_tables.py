"""Every kind of table, alone and added to others, against dense products in NumPy."""

import copy
import itertools

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from margrave._core.blocks import Block
from margrave._core.contract import Workspace
from margrave._core.weights import Vectors, Weights
from margrave._jit.buffers import Floats, Ints
from margrave.features.attributes import AttributeEncoder
from margrave.features.matrices import MatrixEncoder
from margrave.features.rows import DenseRows, Rows
from margrave.features.sequences import as_batch
from margrave.features.tables import Layout, Pairs, Shape
from margrave.features.text.columns import ColumnEncoder
from margrave.features.text.templates import parse_templates
from margrave.features.vocabulary import Vocabulary

STARTS = np.array([0, 1, 1, 7, 11, 20])
N_ATTRIBUTES = 60
MIXTURES = [
    ["sparse"],
    ["dense"],
    ["paired"],
    ["binary paired"],
    ["dense paired"],
    ["complete paired"],
    ["binary complete paired"],
    ["binary", "sparse"],
    ["dense", "binary", "paired"],
    ["paired", "dense", "dense", "sparse"],
]


def pairs_of(mask, n_complete=0):
    cells = np.flatnonzero(mask)[n_complete * mask.shape[1] :]
    return Pairs.of(cells, *mask.shape, n_complete, waste=1 / 12)


def placed(layout, matrix):
    """Give a layout's pairs their cells of a matrix."""
    weights, (rows, columns) = Weights.zeros(layout.size), np.indices(np.shape(matrix))
    slots = layout.slots("labels", rows, columns)
    weights.values[slots[slots >= 0]] = np.asarray(matrix)[slots >= 0]
    return weights


def some_pairs(rng, n_rows, width):
    """Give early rows most of their columns, and late ones few."""
    return rng.random((n_rows, width)) < np.where(np.arange(n_rows) < 5, 0.9, 0.4)[:, None]


class Case:
    """A block with the given kinds of table, between two blocks that all examples share."""

    def __init__(self, kinds, width, intercept):
        rng = np.random.default_rng(width)
        self.masks = {
            "after": np.array([[True, False, True, True]]),
            "before": np.ones((1, 3), bool),
        }
        shapes = {"after": Shape(0, 4, True, pairs_of(self.masks["after"]))}
        self.inputs, rows = {}, {}
        for k, kind in enumerate(kinds):
            name, size = f"table{k}", (STARTS[-1], N_ATTRIBUTES)
            values = np.ones(size) if "binary" in kind else rng.normal(size=size)
            values = (values * (rng.random(size) < 0.6)).astype(np.float32)
            values[3] = 0
            rows[name] = DenseRows(values) if "dense" in kind else Rows.of(values)
            self.inputs[name] = np.column_stack([values, np.ones((len(values), int(intercept)))])
            mask = some_pairs(rng, N_ATTRIBUTES + intercept, width) | ("paired" not in kind)
            mask[: (n_complete := 3 * ("complete" in kind))] = True
            pairs = pairs_of(mask, n_complete) if "paired" in kind else None
            shapes[name] = Shape(N_ATTRIBUTES, width, intercept, pairs, block="labels")
            assert pairs is None or width < 8 or 0 < pairs.n_full < N_ATTRIBUTES
            self.masks[name] = mask
        self.layout = Layout(shapes | {"before": Shape(0, 3, True)})
        blocks = {"before": Block((3,)), "labels": Block((width,), STARTS), "after": Block((2, 2))}
        self.features = self.layout.features(blocks, rows)
        # Reading the weights 1, 2, 3, ... tells which one each cell has, and 0 that it has none.
        numbers = Weights.of(np.arange(1.0, self.layout.size + 1))
        self.numbers = {name: self.matrix(numbers, name).astype(int) for name in self.masks}

    def matrix(self, weights, name):
        coefficients = self.layout.coefficients(weights, name)
        intercept = self.layout.intercept(weights, name)
        return np.vstack([coefficients, *[intercept] * self.layout.shapes[name].intercept])

    def vectors(self, example):
        """Return the feature vectors of an example's parts, parts × weights."""

        def of(name, inputs):
            numbers = self.numbers[name]
            found = np.zeros((len(inputs), numbers.shape[1], self.layout.size + 1))
            found[:, np.arange(numbers.shape[1]), numbers] = np.asarray(inputs)[..., None]
            return found[..., 1:].reshape(-1, self.layout.size)

        own = slice(*STARTS[example : example + 2])
        labels = sum(of(name, inputs[own]) for name, inputs in self.inputs.items())
        return np.vstack([of("before", [[1.0]]), labels, of("after", [[1.0]])])

    def random_weights(self, dtype):
        weights = Weights.zeros(self.layout.size, dtype)
        live = np.concatenate([numbers[numbers > 0] - 1 for numbers in self.numbers.values()])
        weights.values[live] = np.random.default_rng(0).normal(size=len(live))
        return weights


@pytest.fixture(
    scope="module",
    params=[
        (kinds, width, intercept)
        for kinds in MIXTURES
        for width, intercept in [
            (1, True),
            (3, False),
            (8, True),
            (9, False),
            (16, True),
            (37, True),
        ]
    ],
    ids=str,
)
def case(request):
    return Case(*request.param)


def test_exactly_the_pairs_have_weights_and_each_its_own(case):
    for name, mask in case.masks.items():
        assert_array_equal(case.numbers[name] > 0, mask)
    numbers = np.concatenate([numbers[numbers > 0] for numbers in case.numbers.values()])
    assert len(set(numbers)) == len(numbers)


@pytest.mark.parametrize(
    ("dtype", "is_precise", "atol"),
    [(np.float32, False, 2e-5), (np.float32, True, 1e-12), (np.float64, False, 1e-12)],
)
def test_scores_are_feature_vectors_times_weights(case, dtype, is_precise, atol):
    weights, work = case.random_weights(dtype).but(is_precise=is_precise), Workspace()
    for example, upcoming in (4, 0), (0, 1), (1, -1), (3, 4), (2, -1):
        work.upcoming = upcoming
        case.features.score(example, weights, work)
        assert_allclose(work.scores.used(), case.vectors(example) @ weights.values, atol=atol)


@pytest.mark.parametrize(
    ("dtype", "is_shared", "atol"),
    [(np.float32, False, 2e-5), (np.float64, False, 1e-12), (np.float64, True, 1e-12)],
)
@pytest.mark.parametrize("order", [np.sort, np.array])
def test_gathered_parts_act_as_their_feature_vectors(case, order, dtype, is_shared, atol):
    rng, work = np.random.default_rng(0), Workspace()
    parts, amounts, found = Ints(), Floats(), Floats()
    for example, share in itertools.product(range(len(STARTS) - 1), (0.2, 1)):
        weights, every = case.random_weights(dtype).but(is_shared=is_shared), case.vectors(example)
        parts.fill(order(rng.permutation(len(every))[: int(share * len(every))]))
        amounts.fill(rng.integers(-2, 3, parts.size) / 2)
        vectors, before = every[parts.used()], weights.values.astype(float)
        case.features.gather(example, parts, work)
        case.features.score_gathered(weights, found, work)
        assert_allclose(found.used(), vectors @ before, atol=atol)
        case.features.overlap_gathered(amounts, found, work)
        assert_allclose(found.used(), vectors @ (amounts.used() @ vectors), atol=1e-10)
        case.features.add_gathered(amounts, -0.5, weights, work)
        assert_allclose(weights.values, before - 0.5 * amounts.used() @ vectors, atol=atol)


def test_cells_are_found_and_rescaled_as_in_the_whole_matrix(case):
    layout, weights, rng = case.layout, case.random_weights(np.float64), np.random.default_rng(1)
    for name in case.inputs:
        matrix = case.matrix(weights, name)
        assert_array_equal(layout.at(weights, name, *np.indices(matrix.shape)), matrix)
        rows, columns, slots = layout.nonzero(weights, name, intercept=True)
        assert_array_equal([rows, columns], matrix.nonzero())
        assert_array_equal(weights.values[slots], matrix[rows, columns])
        scale = rng.uniform(1, 2, N_ATTRIBUTES)
        shift = rng.normal(size=N_ATTRIBUTES) * case.masks[name][N_ATTRIBUTES:].all()
        layout.rescale(weights, name, shift, scale)
        matrix[:N_ATTRIBUTES] /= scale[:, None]
        matrix[N_ATTRIBUTES:] -= shift @ matrix[:N_ATTRIBUTES]
        assert_allclose(case.matrix(weights, name), matrix, atol=1e-12)


def test_parts_expand_to_their_feature_vectors(case):
    parts, vectors = Ints(), Vectors()
    for example in range(len(STARTS) - 1):
        expected = case.vectors(example)
        parts.fill(np.random.default_rng(0).permutation(len(expected)))
        case.features.expand(example, parts, vectors)
        rows = vectors.values.used(), vectors.indices.used(), vectors.indptr.used()
        found = scipy.sparse.csr_array(rows, expected.shape)
        found.check_format()
        assert_array_equal(found.toarray(), expected[parts.used()])
        assert found.data.all()


@pytest.mark.parametrize("spills", [False, True])
def test_spreading_adds_feature_vectors_and_touches_no_other_weight(case, spills):
    work = Workspace()
    for example in range(len(STARTS) - 1):
        vectors, weights = case.vectors(example), case.random_weights(np.float64)
        before, amounts = weights.values.copy(), np.random.default_rng(0).normal(size=len(vectors))
        work.marginals.fill(np.append(amounts, [np.nan] * 8))
        work.marginals.size = len(amounts)
        case.features.spread(example, -0.5, weights.but(takes_spills=spills), work)
        if spills:
            case.features.mop_up(weights)
        assert_allclose(weights.values, before - 0.5 * amounts @ vectors, atol=1e-12)
        untouched = ~vectors.any(axis=0)
        assert_array_equal(weights.values[untouched], before[untouched])


def test_frequent_attributes_have_full_rows_and_rare_ones_lists():
    n_rows, width = 10**5, 10**5  # far more cells than would fit in memory
    cells = np.append(np.flatnonzero(np.arange(3 * width) % 100), np.arange(3, n_rows) * width + 7)
    pairs = Pairs.of(cells, n_rows, width, waste=1 / 12)
    assert pairs.n_full == 3
    assert pairs.n_slots <= 1.1 * len(cells) + width
    rows, columns, _ = pairs.locate()
    assert_array_equal(rows * width + columns, cells)


def test_a_table_may_have_no_pair_at_all():
    layout = Layout({"labels": Shape(2, 3, True, Pairs.of([], 3, 3))})
    features = layout.features(
        {"labels": Block((3,), STARTS)}, {"labels": Rows.of(np.ones((20, 2)))}
    )
    features.score(0, Weights.zeros(layout.size), work := Workspace())
    assert work.scores.used().tolist() == [0, 0, 0]


def test_a_table_with_every_pair_has_no_other_weight():
    assert Layout({"labels": Shape(5, 9, False, Pairs.of(range(45), 5, 9))}).size == 45


@pytest.mark.parametrize("cells", [[2, 1], [1, 1], [-1, 0], [0, 6]])
def test_pairs_that_a_kernel_could_not_trust_are_refused(cells):
    with pytest.raises(ValueError, match="distinct, sorted cells of a 2 × 3 table"):
        Pairs.of(cells, 2, 3)


def test_pairs_and_dense_rows_must_fit_their_table():
    with pytest.raises(ValueError, match="do not fit a 3 × 3 table"):
        Layout({"labels": Shape(2, 3, True, Pairs.of([0], 2, 3))})
    layout, rows = Layout({"labels": Shape(2, 3, True)}), DenseRows(np.ones((20, 5), np.float32))
    with pytest.raises(ValueError, match="has 2 attributes, not 5"):
        layout.features({"labels": Block((3,), STARTS)}, {"labels": rows})


def test_the_weights_of_pairs_are_carried_into_a_wider_table():
    old = Layout({"labels": Shape(2, 2, True, Pairs.of([0, 2, 3, 4, 5], 3, 2))})
    new, given = Layout({"labels": Shape(3, 3, True)}), placed(old, [[1, 2], [3, 4], [5, 6]])
    weights = new.carry(given, old, {"labels": [0, 2]})
    assert new.coefficients(weights, "labels").tolist() == [[1, 0, 0], [3, 0, 4], [0, 0, 0]]
    assert new.intercept(weights, "labels").tolist() == [5, 0, 6]
    assert new.strongest(weights, "labels", 1)[2] == old.strongest(given, "labels", 1)[2] == [4]


@pytest.mark.parametrize("pairs", [None, Pairs.of([0, 2], 2, 2)])
def test_features_see_rows_and_starts_that_are_refilled_in_place(pairs):
    layout = copy.deepcopy(Layout({"labels": Shape(2, 2, False, pairs)}))
    rows, starts = Rows.blank(0).but(is_refilled=True), np.zeros(2, np.int64)
    features = layout.features({"labels": Block((2,), starts)}, {"labels": rows})
    weights = placed(layout, [[1, 0], [10, 0]])
    rows.indptr, rows.indices, starts[1] = [0, 1, 3], [1, 0, 1], 2
    features.score(0, weights, work := Workspace())
    assert work.scores.used().tolist() == [10, 0, 11, 0]


@pytest.mark.parametrize(
    ("encoder", "tokens"),
    [
        (MatrixEncoder(2), [[1.0, 0.0], [2.0, 3.0]]),
        (AttributeEncoder(Vocabulary(), {}), [{"a": 2.0}, {"b": 1.0, "a": 3.0}]),
        (ColumnEncoder(parse_templates("U:%x[0,0]"), 1, 0), ["a", "b"]),
    ],
)
def test_a_table_with_pairs_follows_an_encoder_that_refills_its_rows(encoder, tokens):
    (whole,) = encoder.encode(as_batch([tokens]), learn=True)
    layout = Layout({"labels": Shape(2, 2, False, Pairs.of([0, 3], 2, 2))})
    identity = placed(layout, np.ones((2, 2)))
    (rows,), refill = encoder.refiller(4)
    features = layout.features({"labels": Block((2,), np.array([0, 2]))}, {"labels": rows})
    refill(as_batch([tokens]))
    features.score(0, identity, work := Workspace())
    assert_array_equal(work.scores.used(), whole.matrix(2).toarray().ravel())
