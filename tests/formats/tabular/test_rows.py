import json
import tracemalloc
from collections import Counter
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file, load_diabetes, load_wine

from margrave import Classifier
from margrave.formats import read_csv, read_libsvm, read_multilabel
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


def test_a_doubtful_comma_is_an_error_that_an_option_settles(saved):
    path = saved("x;y\n1,234;a\n2;b\n")
    with pytest.raises(ValueError, match=r"line 2: '1,234' .* 1\.234 or 1234.*--decimal"):
        read_csv(path)
    assert [read_csv(path, decimal=mark)[0][0, 0] for mark in ",."] == [1.234, 1234]


@pytest.mark.parametrize(
    "text",
    [
        "x;y\n1,870;a\n950;b\n",
        "x;y\n1.870;a\n950;b\n",
        'x,y\n"1,870",a\n950,b\n',
        "x\tz\ty\n1,870\t0.5\ta\n950\t1\tb\n",
    ],
)
def test_a_file_shows_that_a_mark_groups_thousands(saved, text):
    assert read_csv(saved(text))[0][:, 0].tolist() == [1870, 950]


@pytest.mark.parametrize(
    ("shown", "expected"), [("0,5", [1.878, 1878]), ("0.5", [1878, 1.878])], ids=["comma", "point"]
)
def test_the_training_file_settles_a_later_decimal_mark(saved, shown, expected):
    training = saved(f"x;y\n{shown};a\n2;b\n", "training")
    assert read_csv(saved("x;y\n1,878;a\n1.878;b\n"), like=training)[0][:, 0].tolist() == expected


def test_a_layout_of_the_first_release_reads_a_doubtful_comma_as_it_did(saved):
    fields = [{"position": 0, "categories": None, "fill": 1.0, "shift": 1.0, "scale": 0.5}]
    layout = restore(
        Schema, {"n_columns": 2, "names": ["x", "y"], "label_column": 1, "fields": fields}
    )
    assert read_rows(saved("x;y\n1,250;a\n950;b\n"), layout).X.tolist() == [[0.5], [1898]]


def test_values_that_look_alike_are_one(saved):
    assert read_csv(saved("1,caf\u00e9,a\n2,cafe\u0301,b\n"))[0].shape == (2, 2)
    X, y = read_csv(
        saved('c,y\nred,big cat\nred,big cat\nRed,"Big  Cat "\nBb,a\nBB,A\n'), header=True
    )
    assert X.feature_names == ["c=BB", "c=Bb", "c=red"]
    assert X.toarray()[:, 2].tolist() == [1, 1, 1, 0, 0]
    assert y == ["big cat"] * 3 + ["a", "A"]


def test_later_values_are_matched_loosely_or_refused(saved):
    training = saved("n,c,y\n1,Red,>50K\n2,Blue,0\n", "training")
    X, y = read_csv(saved("n,c,y\n1,red,>50K.\n2,BLUE,0.0\n"), like=training)
    assert (X.toarray().tolist(), y) == ([[1, 0, 1], [2, 1, 0]], [">50K", "0"])
    with pytest.raises(ValueError, match=r"column 'c' .* 'rot', but .* 'Blue', 'Red'"):
        read_csv(saved("n,c,y\n" + "1,rot,0\n" * 10), like=training)
    with pytest.raises(ValueError, match=r"labels .* 'poor', but .* '0', '>50K'"):
        read_csv(saved("n,c,y\n1,Red,poor\n"), like=training)


def test_headers_over_text(saved):
    body = "red,a\nblue,b\n" * 3
    assert len(read_csv(saved(body))[1]) == len(read_csv(saved("colour,kind\n" + body))[1]) == 6


def test_numbers_can_name_columns(saved):
    body = "".join(f"0.{k % 7},1.{k % 5},{k % 2}\n" for k in range(12))
    spectra = "1400,1402,species\n" + body.replace(",0\n", ",a\n").replace(",1\n", ",b\n")
    assert read_csv(saved(spectra))[0].feature_names == ["1400", "1402"]
    years = saved("2019,2020,2021\n" + body)
    assert read_csv(years)[1] == [0, 1] * 6
    assert read_csv(years, 2020, [2021])[1][:2] == ["1", "1.1"]
    assert len(read_csv(saved("2,2,rare\n" + "1,2,a\n3,4,b\n" * 2))[1]) == 5
    doubtful = saved("2,3,kind\n" + "1,2,a\n3,4,b\n" * 2)
    with pytest.raises(ValueError, match="--header or --no-header"):
        read_csv(doubtful)
    assert read_csv(doubtful, header=True)[1] == list("abab")


def test_columns_that_name_or_count_the_rows_are_no_inputs(saved):
    order = np.random.default_rng(0).permutation(100)[:30]
    shuffled = "Id,x,y\n" + "".join(f"{k},{k % 3},{k // 50}\n" for k in order)
    assert read_csv(saved(shuffled))[0].feature_names == ["x"]
    assert read_csv(saved(shuffled), columns=[0, 1])[0].feature_names == ["Id", "x"]
    assert read_csv(saved(shuffled.replace("Id", "acid")))[0].feature_names == ["acid", "x"]
    text = "".join(f"name{k + 1},{k % 3},{k // 15}\n" for k in range(30))
    with pytest.warns(UserWarning, match="column 0 was left out"):
        assert read_csv(saved(text))[0].shape == (30, 1)


def test_its_name_says_whether_a_column_that_counts_up_is_an_input(saved):
    body = "".join(f"{k + 1},{k % 3},{k // 15}\n" for k in range(30))
    for name, expected in ("week", ["week", "x"]), ("row_id", ["x"]), ("", ["x"]):
        assert read_csv(saved(f"{name},x,y\n{body}"))[0].feature_names == expected
    with pytest.raises(ValueError, match=r"--columns 1; .* --columns 0,1 "):
        read_csv(saved(body))
    assert read_csv(saved(body), columns=[0, 1])[0][:, 0].tolist() == list(range(1, 31))


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"polish": 20, "Polish": 30}, {"polish": 20, "Polish": 30}),
        ({"polish": 2, "Polish": 30}, {"polish": 2, "Polish": 30}),
        ({"polish": 20, "Polish": 30, "wax": 9}, {"polish": 20, "Polish": 30, "wax": 9}),
        ({"polish": 2, "Polish": 30, "wax": 9}, {"Polish": 32, "wax": 9}),
        ({"bee  wax": 20, "bee wax": 30, "oil": 9, "oil.": 8}, {"bee wax": 50, "oil": 17}),
    ],
)
def test_case_parts_labels_unless_it_is_a_slip(saved, counts, expected):
    path = saved("x,y\n" + "".join(f"0.5,{label}\n" * n for label, n in counts.items()))
    y = read_csv(path)[1]
    assert Counter(y) == expected
    assert read_csv(path, like=path)[1] == y


def test_a_first_row_of_usual_numbers_and_a_rare_label_is_data(saved):
    X, y = read_csv(saved("5.1,7.2,rare\n" + "1.5,8.25,a\n8.5,2.75,b\n" * 9))
    assert (X[0].tolist(), y[0], len(y)) == ([5.1, 7.2], "rare", 19)


@pytest.mark.parametrize("label_first", [False, True])
def test_labels_do_not_pass_for_a_lost_input(saved, label_first):
    def table(*columns):
        rows = [(k % 3, k + 0.5, k * 0.3) for k in range(12)]
        return saved("".join(",".join(str(row[i]) for i in columns) + "\n" for row in rows))

    order = [0, 1, 2] if label_first else [1, 2, 0]
    layout = read_training_rows(table(*order), order.index(0)).layout
    assert read_rows(table(1, 2), layout).X[1].tolist() == [1.5, 0.3]
    with pytest.raises(ValueError, match="seems to lack an input"):
        read_rows(table(*(i for i in order if i != 2)), layout)


def test_columns_that_changed_places_are_refused_but_drift_is_not(saved):
    table = np.column_stack(load_wine(return_X_y=True))
    training, later = table[::2], table[1::2]

    def bare(rows, name="data"):
        return saved(pd.DataFrame(rows).to_csv(header=False, index=False), name)

    model = Classifier().fit(*read_csv(bare(training, "training")))
    swapped, moved = [4, 1, 2, 3, 0, *range(5, 14)], [12, *range(12), 13]
    for order in swapped, moved:
        path = bare(later[:, order])
        with pytest.raises(ValueError, match=r"another order: its column 0 .* 'column (4|12)'"):
            read_csv(path, like=model)
        with pytest.raises(ValueError, match="another order"):
            model.predict(read_csv(path)[0])
        inputs = np.argsort(order)[:13].tolist()
        assert_array_equal(read_csv(path, columns=inputs, like=model)[0], later[:, :13])
    for rows in later, later[:12], later[-20:], later * [*[1.5] * 13, 1]:  # one class; other units
        assert_array_equal(read_csv(bare(rows), like=model)[0], rows[:, :13])


def test_a_formula_that_is_added_stays_text_and_reads_back(saved):
    labels = ["=1+1", "@SUM(1)", "'=b", "-A1", "-1", "+", "-LRB-", "+ve"]
    file = read_training_rows(saved("x,y\n" + "1,=c\n2,d\n" * 4))
    text = file.with_predictions(labels)
    assert [line.split(",")[2] for line in text.split()[1:]] == [
        "'=1+1", "'@SUM(1)", "''=b", "'-A1", "-1", "+", "-LRB-", "+ve"
    ]  # fmt: skip
    assert read_csv(saved(text))[1] == labels


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "na_rep": "NA"},
        {"quoting": 1},
        {"index": True},
    ],
    ids=str,
)
def test_a_table_of_many_blocks_is_what_pandas_wrote(saved, options):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(9000, 5)) * [1, 1e-9, 1e20, 1, 1]
    numbers[rng.random(9000) < 0.01, 2:4] = np.nan
    frame = pd.DataFrame(numbers).add_prefix("x")
    frame["y"] = rng.choice(["a", "猫"], 9000)
    frame.loc[5000, "y"] = 'two\n"lines", quoted'
    text = frame.to_csv(**{"index": False} | options)
    X, y = read_csv(saved(text))
    assert_array_equal(X[~np.isnan(numbers)], numbers[~np.isnan(numbers)])
    assert y == frame["y"].tolist()
    with pytest.raises(ValueError, match="line 9003: found 1 column"):
        read_csv(saved(text + "stray\n"))


def test_a_table_is_read_in_a_small_multiple_of_its_size(saved):
    path = saved("x," * 20 + "y\n" + ("0.1234," * 20 + "a\n" + "1.2345," * 20 + "b\n") * 10_000)
    read_csv(saved(CLEAN, "first"))
    tracemalloc.start()
    read_csv(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * path.stat().st_size


def test_targets_of_a_regression_are_no_classes(saved):
    X, y = load_diabetes(return_X_y=True)
    dump_svmlight_file(X, y, path := str(saved("")))
    for read in (read_libsvm, read_training_rows, read_multilabel):
        with pytest.raises(ValueError, match="214 distinct labels"):
            read(path)
    assert read_libsvm(path, classes=True)[1] == y.tolist()
    assert len(read_training_rows(path, 0).labels()) == 442
    with pytest.raises(ValueError, match="does not look like labels"):
        read_csv(saved("".join(f"1,{target:.0f}\n" for target in y)))
    assert len(set(read_libsvm(saved("".join(f"{k} 1:1\n" for k in range(300))))[1])) == 300


def test_labels_are_integers_only_if_all_are(saved):
    assert read_csv(saved("1,+1\n2,-1\n3,1.0\n"))[1] == [1, -1, 1]
    assert read_csv(saved("1,007\n2,7\n"))[1] == ["007", "7"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no rows"),
        ("size,colour,kind\n", "holds no rows"),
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
        ("".join(f"{k} g,1,{k % 2}\n" for k in range(30)), "line 1: '0 g' .* is not a number"),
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
