"""CRFsuite's and SVM-hmm's data files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_svmlight_file

from margrave.formats import read_crfsuite, read_svmhmm
from margrave.formats.tokens.crfsuite import parse_crfsuite, sureness
from margrave.formats.tokens.svmhmm import parse_svmhmm


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "data").write_text(text, newline="")
        return tmp_path / "data"

    return save


def escape(name):
    return "".join("\\" + c if c in "\\:" else c for c in name)


names = st.text("a\\:#= ż\u2028", min_size=1, max_size=5).filter(lambda name: name[0] != " ")
labels = st.text("A\\:#@", min_size=1, max_size=3)
values = st.dictionaries(names, st.floats(allow_nan=False, allow_infinity=False), min_size=1)


@given(
    st.lists(st.lists(st.tuples(labels, values), min_size=1, max_size=3), min_size=1, max_size=3)
)
def test_crfsuite_reads_what_was_written(sequences):
    def line(label, token):
        return "\t".join([escape(label), *(f"{escape(k)}:{v!r}" for k, v in token.items())])

    text = "\n\n".join("\n".join(line(*token) for token in tokens) for tokens in sequences) + "\n"
    file = parse_crfsuite(text, "data")
    assert file.tokens() == [[token for _, token in tokens] for tokens in sequences]
    assert file.labels() == [[label for label, _ in tokens] for tokens in sequences]
    assert file.with_predictions(file.label_cells) == text


def test_crfsuite_names_values_and_weights(saved):
    plain = saved("A\tw=1\\/2\t\tt=\\:\t\r\nA\r\n \r\n\r\n#\tNew York")
    assert read_crfsuite(plain) == ([[["w=1\\/2", "t=:"], []], [["New York"]]], [["A", "A"], ["#"]])
    path = saved("@weight:2\nA\ta\ta:0.5\tb:\n\nB\ta\ta\n\n@weight:0\tC\tc\n\n@weight:9\n")
    X, y, weights = read_crfsuite(path, return_weights=True)
    assert X == [[{"a": 1.5, "b": 1}], [{"a": 2}], [{"c": 1}]]
    assert (y, weights) == ([["A"], ["B"], ["C"]], [2, 1, 0])
    with pytest.raises(ValueError, match=r"return_weights=True.*sample_weight"):
        read_crfsuite(path)


@pytest.mark.parametrize(
    "line",
    [
        "A\tw:x",
        "A\tw:nan",
        "A\tw:1e999",
        "A\tw:1:2",
        "A:b\tw",
        "A w=a",
        "\tw",
        "@weight:-1",
        "@weight",
        "Title",
    ],
)
def test_a_bad_crfsuite_line_is_named(saved, line):
    with pytest.raises(ValueError, match="data, line 2"):
        read_crfsuite(saved(f"A\tw\n{line}\n"))


@pytest.mark.parametrize("line", ["A\tw ", "A \tw"])
def test_a_doubtful_crfsuite_line_gives_a_warning(saved, line):
    with pytest.warns(UserWarning, match="data, line 2"):
        read_crfsuite(saved(f"A\tw\n{line}\n"))


def test_a_spreadsheets_quotes_are_no_part_of_crfsuites_fields(saved):
    assert read_crfsuite(saved('"A"\t"w=a"\t"q="""\nB\t"\n')) == (
        [[["w=a", 'q="'], ['"']]],
        [["A", "B"]],
    )


def test_crfsuite_is_told_from_columns():
    assert sureness("A\tw=a\t__BOS__\tp=x\nB\tw=b\tp=y\n", "data")
    assert sureness("@weight:2\nA\ta\n", "data")
    assert not sureness("at\tIN\tO\n10:30\tCD\tB-TIME\n", "data")
    assert not sureness("", "data")
    with pytest.warns(UserWarning, match="read as attributes"):
        assert sureness("A\tw=a\tp=x\nA\tw=b\tp=x\n", "data")
    with pytest.warns(UserWarning, match="read as columns"):
        assert not sureness("a\tCase=Nom\nb\tCase=Nom\n", "data")


def test_svmhmm_sequences_comments_and_labels(saved):
    text = "# top\n1 qid:1 2:1 07:-.5 # a 3:1\n\n+2\tqid:1\n1 qid:2 9999999999999:1\n2 qid:1 1:1e2#"
    X, y = read_svmhmm(saved(text))
    assert X == [[{"2": 1, "7": -0.5}, {}], [{"9999999999999": 1}], [{"1": 100}]]
    assert y == [[1, 2], [1], [2]]
    written = parse_svmhmm("qid:1 1:1\n0 qid:1 2:1 # b\n", "").with_predictions("34", ["0.5", "1"])
    assert written == "3 qid:1 1:1 # confidence=0.5\n4 qid:1 2:1 # b confidence=1\n"


@pytest.mark.parametrize(
    "line",
    ["1 1:1", "1 qid:1.x 1:1", "1 qid:1 a:1", "1 qid:1 1:1 01:2", "1 qid:1 1:1e999", "qid:1 1:1"],
)
def test_a_bad_svmhmm_line_is_named(saved, line):
    with pytest.raises(ValueError, match="data, line 2"):
        read_svmhmm(saved(f"1 qid:1 1:1\n{line}\n"))


def test_svmhmm_agrees_with_scikit_learn(data_dir):
    path = data_dir / "formats/svmhmm/gettysburg_address.dat.gz"
    rows, labels, qids = load_svmlight_file(str(path), query_id=True, zero_based=True)
    X, y = read_svmhmm(path)
    expected = [dict(zip(map(str, row.indices), row.data, strict=True)) for row in rows]
    assert [token for tokens in X for token in tokens] == expected
    assert np.concatenate(y).tolist() == labels.tolist()
    assert list(map(len, X)) == np.bincount(qids)[1:].tolist()
