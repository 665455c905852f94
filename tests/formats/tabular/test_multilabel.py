import io

import numpy as np
import pytest
import scipy.io.arff
import scipy.sparse

from margrave.formats import read_multilabel
from margrave.formats.tabular.multilabel import Choices, read_sets, read_training_sets
from margrave.formats.text import read_text

X, Y, NAMES = [[1.5, 0], [0, 2], [3, 4]], [[1, 1], [0, 0], [0, 1]], ["sea", "sky"]
INPUTS = "@attribute a numeric\n@ATTRIBUTE\t'b c' REAL % remark\n"
LABELS = "@attribute sea {0,1}\n@attribute sky{ 0, 1 }\n"
HEAD = f"% title\n@relation r\n{INPUTS}{LABELS}@data\n"
TABLE = "a,b,sea,sky\n1.5,0,1,1\n0,2,0,0\n3,4,0,1\n"
XML = '<labels xmlns="urn:labels"><label name="sky"><label name="sea"/></label></labels>'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, name="data", **options):
        (tmp_path / name).write_text(text)
        x, y, names = read_multilabel(name, **options)
        return scipy.sparse.csr_array(x).toarray().tolist(), y.tolist(), names

    return read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("sea,sky 1:1.5\n 2:2\nsky 1:3 2:4\n", {}),
        (TABLE, {"labels": 2}),
        (TABLE, {"labels": ["2-3"]}),
        ("sea;a;sky;b\nTrue;1,5;yes;0\nFalse;0;no;2\nFalse;3;yes;4\n", {"labels": NAMES}),
        ("a,b,tags\n1.5,0,sky; sea\n0,2,\n3,4,sky\n", {}),
        ("t,a,b\n\"['sea', 'sky']\",1.5,0\n[],0,2\n['sky'],3,4\n", {"label_column": "t"}),
        (HEAD + "1.5,0,1,1\n\n0, 2, '0', 0 % it's\n3\t4\t0\t1", {"labels": 2}),
        (HEAD + "{0 1.5,2 1,3 1}\n{1 2}\n{3 '1', 0 3, 1 4}\n", {"labels": 2}),
        (HEAD.replace(" r\n", " 'r: -C -2'\n") + TABLE.partition("\n")[2], {}),
        (f"@relation 'r: -C 2'\n{LABELS}{INPUTS}@data\n1,1,1.5,0\n{{3 2}}\n0,1,3,4\n", {}),
    ],
)
def test_every_form_reads_alike(read, text, options):
    assert read(text, **options) == (X, Y, NAMES)


@pytest.mark.filterwarnings("error")
def test_the_xml_file_is_found_or_named(read, tmp_path):
    (tmp_path / "set.xml").write_text(XML)
    text = HEAD + TABLE.partition("\n")[2]
    assert read(text, "set-train.arff") == read(text, labels="set.xml") == (X, Y, NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "a,member,label_sea,label_sky\n1.5,0,1,1\n2,1,0,1\n",
        "a,member,sea,sky\n1.5,no,1,1\n2,yes,0,1\n",
    ],
)
def test_a_file_may_show_that_a_flag_is_an_input(read, text):
    assert read(text)[1] == [[1, 1], [0, 1]]


def test_flags_that_may_be_inputs_are_an_error(read):
    with pytest.raises(ValueError, match=r"from column 'sea' on.*--n-labels 2"):
        read(TABLE)


@pytest.mark.parametrize("words", [("0", "1"), ("no", "yes")])
@pytest.mark.parametrize(("labels", "lost"), [([3, 4], [1, 2]), ([0, 1], [2, 4])])
def test_labels_do_not_pass_for_lost_flags(tmp_path, words, labels, lost):
    rng, inputs = np.random.default_rng(0), sorted({*range(5)} - {*labels})

    def table(columns):
        shares = np.full(5, 0.7)
        shares[labels] = 0.15, 0.3
        rows = np.array(words)[(rng.random((200, 5)) < shares).astype(int)][:, columns]
        (tmp_path / "data").write_text("".join(",".join(row) + "\n" for row in rows))
        return tmp_path / "data"

    layout = read_training_sets(table(range(5)), Choices(labels), None, None).layout
    assert read_sets(table(inputs), layout, [0, 1], Choices(), None, None).X.shape[0] == 200
    with pytest.raises(ValueError, match="seems to lack an input"):
        read_sets(table(sorted({*range(5)} - {*lost})), layout, [0, 1], Choices(), None, None)


def test_labels_that_look_alike_are_one(read):
    assert read("Sea 1:1\nsea,sky 2:1\nsea 1:1\n")[1:] == ([[1, 0], [1, 1], [1, 0]], NAMES)
    assert read("SKY 1:1\n", "later", like="data")[1] == [[0, 1]]
    with pytest.raises(ValueError, match="knows none"):
        read("land 1:1\n", "later", like="data")


def test_spaces_in_lists_of_labels_need_the_separator(read):
    text = "a,b,tags\n1.5,0,sea sky\n0,2,\n3,4,sky\n"
    with pytest.raises(ValueError, match="--label-separator"):
        read(text, label_column="tags")
    assert read(text, label_separator=" ") == (X, Y, NAMES)


def test_sparse_rows_omit_the_first_nominal_value_and_fill_the_missing(read):
    head = "@relation r\n@attribute c {'x, %y',a}\n@attribute n real\n@attribute s string\n"
    rows = "@attribute t {1,0}\n@data\n{1 4,2 'it\\'s, 5%'}\n{0 a,1 ?,3 0}\n{}\n{0 'x, %y',1 2}\n"
    with pytest.warns(UserWarning, match="column 's', were left out"):
        x, y, _ = read(head + rows, labels=1)
    assert (x, y) == ([[0, 1, 4], [1, 0, 2], [0, 1, 0], [0, 1, 2]], [[1], [0], [1], [1]])


@pytest.mark.parametrize(
    "text", ["SKY,b,sea,a\n1,4,0,3\n", "3,4,0,1\n", HEAD.replace("'b c'", "b") + "{0 3,1 4,3 1}"]
)
def test_later_files_get_the_training_columns(read, text):
    read(TABLE, "train", labels=2)
    assert read(text, like="train", labels=2) == (X[2:], Y[2:], NAMES)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TABLE + "1,1,2,0\n", {"labels": 2}, "line 5: '2' in column 'sea' is not 0 or 1"),
        (TABLE + "1,1,,0\n", {"labels": 2}, "line 5: '' in column 'sea'"),
        (TABLE, {"labels": 4}, "from 1 to 3"),
        (TABLE, {"labels": ["land"]}, "no column 'land'"),
        (TABLE, {"labels": 2, "columns": [0, 3]}, "both a label and an input"),
        ("a,b\n0,1\n1,0\n", {}, "does not show which columns"),
        ("sea;a\n0;1,5\n1;2,5\n", {}, "does not show which columns"),
        ("1:1\n2:1\n", {}, "no row of data has any"),
        (HEAD, {}, "no rows"),
        (HEAD + "1,2,0\n", {}, "line 8: found 3 values"),
        (HEAD + "1,x,0,1\n", {}, "line 8: 'x' in attribute 'b c'"),
        (HEAD + "1,1e999,0,1\n", {}, "not a finite number"),
        (HEAD + "1,2,0,7\n", {}, "declared values"),
        (HEAD + "{4 1}\n", {}, "index from 0 to 3"),
        (HEAD + "{1 1,1 2}\n", {}, "given once"),
        (HEAD + "{1 1\n", {}, "must end with"),
        (HEAD + "1,2,0,1,{5}\n", {}, "weight"),
        ("@relation r\n@attribute bag relational\n", {}, "line 2: expected @data"),
    ],
)
def test_faults_are_explained(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_emotions_is_what_scipy_reads(data_dir):
    path = data_dir / "multilabel/emotions-train.arff.gz"
    x, y, names = read_multilabel(path)
    rows, about = scipy.io.arff.loadarff(io.StringIO(read_text(path)))
    assert names == about.names()[72:]
    np.testing.assert_array_equal(np.hstack([x.toarray(), y]), np.array(rows.tolist(), float))
