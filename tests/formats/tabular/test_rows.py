import json
from dataclasses import asdict

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

from margrave.formats import read_csv, read_libsvm
from margrave.formats.tabular.rows import read_rows, read_training_rows
from margrave.formats.tabular.schema import Schema
from margrave.formats.tokens.parsed_file import restore

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "size,colour,kind\n1.5,red,a\n,blue,b\n2.5,,a\n5,red,b\n"
FEATURES = [[1.5, 0, 1], [3, 1, 0], [2.5, 0, 0], [5, 0, 1]]
MARKED = CLEAN.replace("\n,", "\n?,").replace(",,", ",?,")
BARE = MARKED.split("\n", 1)[1]


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="data"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return saved


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        MARKED,
        BARE,
        CLEAN.replace(",", ";").replace(".", ","),
        BARE.replace(",", ";").replace(".", ","),
        BARE.replace(",", " ").replace(".", ","),
        CLEAN.replace(",", "\t"),
        MARKED.replace(",", "   "),
        MARKED.replace(",a", "\ta").replace(",b\n", "\tb\n").replace(",", " "),
        CLEAN.replace(",", " ; "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("1.5", '"1,5"').replace("2.5", '"2,5"'),
        "Survey, 2024\n\n" + CLEAN,
        "Survey,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "# a note\n" + BARE + "# another\n",
        CLEAN.replace("2.5", "size,colour,kind\n2.5"),
        ",size,colour,kind\n0,1.5,red,a\n1,NA,blue,b\n2,2.5,NA,a\n3,5,red,b\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(saved, text):
    X, y = read_csv(saved(text))
    assert_allclose(X.toarray(), FEATURES)
    assert y == list("abab")


@pytest.mark.parametrize(
    "text", ["x;y\n1.234,5;a\n−2;b\n", 'x,y\n"1,234.5",a\n-2,b\n', "x;y\n1 234,5;a\n-2e0;b\n"]
)
def test_spellings_of_numbers(saved, text):
    assert read_csv(saved(text))[0].tolist() == [[1234.5], [-2]]


def test_a_doubtful_comma_is_reported(saved):
    with pytest.warns(UserWarning, match=r"line 2: '1,234' was read as 1\.234"):
        read_csv(saved("x;y\n1,234;a\n2;b\n"))


def test_spellings_of_categories(saved):
    assert read_csv(saved("1,caf\u00e9,a\n2,cafe\u0301,b\n"))[0].shape == (2, 2)
    with pytest.warns(UserWarning, match="line 6: 'Red' and 'red'"):
        read_csv(saved(CLEAN + "1,Red,a\n"))


def test_headers_over_text(saved):
    body = "red,a\nblue,b\n" * 3
    assert len(read_csv(saved(body))[1]) == len(read_csv(saved("colour,kind\n" + body))[1]) == 6
    years = saved("2020,2021,kind\n" + "1,2,a\n3,4,b\n" * 2)
    with pytest.warns(UserWarning, match="--header"):
        read_csv(years)
    assert read_csv(years, header=True)[1] == list("abab")


def test_labels_are_integers_only_if_all_are(saved):
    assert read_csv(saved("1,+1\n2,-1\n3,1.0\n"))[1] == [1, -1, 1]
    assert read_csv(saved("1,007\n2,7\n"))[1] == ["007", "7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no rows"),
        ("# only a note,,\n", "holds no rows"),
        ("1,a,checked\n2,b,checked\n", "1 distinct value and"),
        ("a\nb\n", "only one column"),
        (CLEAN + "1,a\n", "line 6: found 2 columns"),
        ("1,a\n" + BARE, "line 1: found 2 columns"),
        (CLEAN + "1,red,\n", "line 6: the label is missing"),
        (CLEAN + '1,"red,a\n2,red,b\n', "line 6: a quoted cell"),
        (CLEAN + "inf,red,a\n", "line 6: 'inf' in column 'size' is not finite"),
        (
            CLEAN + "1,red,a\n" * 9 + "l.5,red,a\n",
            "line 15: 'l.5' in column 'size' is not a number",
        ),
        ("price,kind\n" + "$1,a\n$2,b\n" * 2, "line 2: .* is not a number"),
        ("".join(f"{'ab'[i % 2]},{i}.5\n" for i in range(30)), "--label-column 0"),
    ],
)
def test_a_bad_table_is_explained(saved, text, message):
    with pytest.raises(ValueError, match=message):
        read_csv(saved(text))


def test_a_later_table_gets_the_training_features(saved):
    training = saved(CLEAN, "training")
    later = saved("Kind;note;COLOUR;size\nb;x;green;?\na;y;red;7,5\n")
    X, y = read_csv(later, like=training)
    assert (X.toarray().tolist(), y) == ([[3, 0, 0], [7.5, 0, 1]], ["b", "a"])
    deviation = np.std([1.5, 2.5, 5])
    X, _ = read_csv(later, like=training, scale=True)
    assert_allclose(X.toarray()[:, 0], [0, 4.5 / deviation], atol=1e-12)
    with pytest.raises(ValueError, match="column named 'size'"):
        read_csv(saved("weight,colour,kind\n1,red,a\n"), like=training)


def test_a_schema_survives_json_and_needs_no_labels(saved):
    layout = read_training_rows(saved("k,n,c\na,1,3\nb,2,4\n"), "k", categorical=["c"]).layout
    schema = restore(Schema, json.loads(json.dumps(asdict(layout))))
    assert schema.feature_names(range(3)) == ["n", "c=3", "c=4"]
    file = read_rows(saved("Title\n\nc;n\n4;9\n"), schema)
    assert file.X.toarray().tolist() == [[9, 0, 1]]
    assert file.with_predictions(["x;y"]) == 'Title\n\nc;n;predicted\n4;9;"x;y"\n'
    assert read_rows(saved("9,3"), schema).X.toarray().tolist() == [[9, 1, 0]]
    with pytest.raises(ValueError, match="labels are needed"):
        file.labels()


@pytest.mark.parametrize("zero_based", [False, True])
def test_libsvm_reads_what_scikit_learn_writes(tmp_path, zero_based):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 6)) * (rng.random((30, 6)) < 0.3), rng.integers(-1, 2, 30)
    path = str(tmp_path / "data")
    dump_svmlight_file(X, y, path, zero_based=zero_based, comment="made", query_id=range(30))
    read, labels = read_libsvm(path)
    assert_allclose(read.toarray(), X)
    assert labels == y.tolist()
    assert_array_equal(read_libsvm(path, 4)[0].toarray(), read.toarray()[:, :4])
    assert read_libsvm(path, 9)[0].shape == (30, 9)


def test_libsvm_is_written_back(saved):
    layout = read_training_rows(saved("1 0:1\n2 2:1\n")).layout
    file = read_rows(saved("# top\n+1 2:5 1:4 # note\n7:1\n1\n"), layout)
    assert file.X.toarray().tolist() == [[0, 4, 5], [0, 0, 0], [0, 0, 0]]
    assert file.with_predictions("abc") == "# top\na 2:5 1:4 # note\nb 7:1\nc\n"


@pytest.mark.parametrize(
    "row",
    [
        "1 1000000000:1",
        "1 2:x",
        "1 2:nan",
        "1 2:1e999",
        "1 2:1 2:3",
        "2:1",
        "1,2 3:1",
        "1 -2:1",
        "1 2:0,5",
    ],
)
def test_a_bad_libsvm_row_is_located(saved, row):
    with pytest.raises(ValueError, match="line 3"):
        read_libsvm(saved(f"1 1:1\n\n{row}\n"))


def test_an_arff_file_is_named_as_such(saved):
    path = saved("@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n1,a\n2,b\n")
    with pytest.raises(ValueError, match="is an ARFF file"):
        read_training_rows(path)


@pytest.mark.parametrize(
    "change",
    [{"label_column": 3}, {"names": ["size"]}, {"names": [1, 2, 3]}, {"fields": None}],
    ids=str,
)
def test_an_altered_record_of_the_training_file_is_refused(change, saved):
    record = asdict(read_training_rows(saved(CLEAN)).layout)
    with pytest.raises(ValueError, match="how its training file was read"):
        restore(Schema, record | change)
