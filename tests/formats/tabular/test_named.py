import copy
import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.model_selection import train_test_split

import margrave as mg
from margrave.formats import read_csv, read_libsvm, read_multilabel

pytestmark = pytest.mark.filterwarnings("error")

TRAINING = "size,colour,doors,kind\n1,Blue,2,a\n2,Green,many,b\n6,Red,many,a\n3,Red,2,b\n"
NUMBERS = "a,b,kind\n1,2,x\n3,,y\n5,8,x\n"


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="data"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return saved


def dense(X):
    return sparse.csr_array(X).toarray().tolist()


@pytest.mark.parametrize(
    "text", [NUMBERS, NUMBERS.replace("1,", "u,").replace("3,", "v,").replace("5,", "u,")]
)
def test_only_what_keeps_the_columns_keeps_their_names(saved, text):
    X, y = read_csv(saved(text))
    kept = [X[:2], X[[2, 0]], X[np.array([True, False, True]), :], X.copy(), X.astype(np.float32)]
    kept += [pickle.loads(pickle.dumps(X)), copy.deepcopy(X), train_test_split(X, y)[0]]
    assert [each.feature_names for each in kept] == [X.feature_names] * len(kept) != []
    for changed in (X[:, ::-1], X[:, :1], X * 2, X.T, X[0], X @ np.eye(X.shape[1])):
        assert not getattr(changed, "feature_names", None)
    assert isinstance(X.sum(), float)


@pytest.mark.parametrize(
    "text",
    [
        "doors,Colour,note,size,kind\n2,red,7,4,a\n4,pink,7,5,b\n",
        "4,red,2,a\n5,pink,4,b\n",
    ],
)
def test_a_table_read_alone_is_given_the_training_features(saved, text):
    names = read_csv(saved(TRAINING), categorical=["doors"])[0].feature_names
    X = read_csv(saved(text))[0].aligned_to(names)
    assert dense(X) == [[4, 0, 0, 1, 1, 0], [5, 0, 0, 0, 0, 0]]
    assert X.feature_names == names


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size,doors,kind\n1,2,a\n2,2,b\n", "no column 'colour'"),
        ("n,size,kind\n1,big,a\n2,small,b\n", "holds text in column 'size'"),
        ("1,2,a\n2,2,b\n", "without a header"),
        ("size,colour,doors,kind\n" + "1,rot,2,a\n2,blau,2,b\n" * 5, "'blau', 'rot', but"),
    ],
)
def test_a_table_that_cannot_be_aligned_is_refused(saved, text, message):
    names = read_csv(saved(TRAINING), categorical=["doors"])[0].feature_names
    with pytest.raises(ValueError, match=message):
        read_csv(saved(text))[0].aligned_to(names)


@pytest.mark.parametrize("scale", [False, True])
def test_numbers_are_filled_and_scaled_as_in_training(saved, scale):
    training, later = saved(NUMBERS, "training"), saved("b,a,kind\n7,2,x\n,,y\n9,4,x\n")
    trained = read_csv(training, scale=scale)[0]
    X = read_csv(later, scale=scale)[0][1:].filled_like(trained.file_layout)
    expected = read_csv(later, scale=scale, like=training)[0][1:]
    np.testing.assert_allclose(X.aligned_to(trained.feature_names), expected, atol=1e-12)


def test_points_that_group_thousands_in_training_are_not_decimal_later(saved):
    trained = read_csv(saved("x;y\n1.200,5;a\n2;b\n"))[0]
    with pytest.raises(ValueError, match="points group thousands"):
        read_csv(saved("x;y\n1.878;a\n2;b\n"))[0].filled_like(trained.file_layout)


@pytest.mark.parametrize("read", [read_libsvm, read_multilabel])
@pytest.mark.parametrize(
    ("training", "later", "expected"),
    [
        ("1 0:1 2:1\n", "1 1:5 9:1\n", [0, 5, 0]),
        ("1 1:1 3:1\n", "1 2:5\n", [0, 5, 0]),
        ("1 1:1 3:1\n", "1 0:4 2:5\n", [4, 0, 5]),
        ("1 0:1 2:1\n", "1 1:4 3:5\n" * 10, [4, 0, 5]),
    ],
)
def test_libsvm_indices_are_aligned(saved, read, training, later, expected):
    names = read(saved(training))[0].feature_names
    assert dense(read(saved(later))[0].aligned_to(names))[0] == expected


def test_a_model_aligns_what_was_read_without_like(saved):
    training = saved("c,n,y\n" + "blue,0,a\ngreen,0,b\nred,0,c\n" * 3, "training")
    model = mg.Classifier().fit(*read_csv(training))
    assert model.score(*read_csv(saved("n,c,y\n0,green,b\n0,Red,c\n"))) == 1


def test_labels_read_alone_are_given_the_training_columns(saved):
    trained = read_multilabel(saved("1,2 1:1\n3 2:1\n"))[1]
    y = read_multilabel(saved("2,4 1:1\n3 2:1\n"))[1]
    assert y.labelled_like(trained.file_layout).tolist() == [[0, 1, 0], [0, 0, 1]]
