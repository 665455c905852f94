"""What other tools write in LIBSVM, SVM-hmm, ARFF and BIF files."""

import io

import pytest

import margrave as mg
from margrave import formats

ARFF = "@relation r\n@attribute c {}\n@attribute a {{0,1}}\n@attribute b {{0,1}}\n@data\n{}"


@pytest.mark.parametrize("zeros", [".", ".000", ".000000", ".000000000000000000e+00"])
def test_whole_labels_with_decimals_are_integers(zeros):
    assert formats.read_libsvm(io.StringIO(f"1{zeros} 1:1\n-10{zeros} 2:1\n"))[1] == [1, -10]


def test_a_qid_may_number_its_tokens():
    text = "1 qid:1.1 1:1\n2 qid:1.2 2:1\n1 qid:2.1 1:1\n"
    assert formats.read_svmhmm(io.StringIO(text))[1] == [[1, 2], [1]]


def test_only_a_bare_question_mark_is_missing_in_arff():
    text = ARFF.format("{NA,null,'?',x}", "NA,0,1\nnull,1,0\n'?',0,1\nx,1,1\n?,0,0\n")
    X, _, _ = formats.read_multilabel(io.StringIO(text), labels=2)
    rows = X.toarray()
    assert rows.sum(axis=1).tolist() == [1, 1, 1, 1, 0]
    assert rows.sum(axis=0).tolist() == [1, 1, 1, 1]


def test_a_comma_is_white_space_in_arff():
    spaced, commas = (
        formats.read_multilabel(io.StringIO(ARFF.format(*parts)), labels=2)
        for parts in (("{x y}", "{0 y 1 1}\n{2 1}\n"), ("{x,y}", "{0 y,1 1}\n{2 1}\n"))
    )
    assert spaced[0].toarray().tolist() == commas[0].toarray().tolist() == [[0, 1], [1, 0]]
    assert spaced[1].tolist() == [[1, 0], [0, 1]]


def test_a_url_in_a_property_is_no_comment():
    text = (
        "network n { property url = http://a.b/c ; }\n"
        "variable v { type discrete [ 2 ] { [0,5), [5,9] }; property url = http://a.b/c ; }\n"
        "probability ( v ) { table 0.25, 0.75; } // note\n"
    )
    network = mg.BayesianNetwork.from_bif(io.StringIO(text))
    assert list(network.states_["v"]) == ["[0,5)", "[5,9]"]
    assert network.tables_["v"] == pytest.approx([0.25, 0.75])


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (formats.read_libsvm, "1 1:1\n1 x\n2 1:1\n2 1:y\n"),
        (formats.read_svmhmm, "1 qid:1 1:1\n1 1:1\n1 qid:1 1:1\n1 qid:1 x\n"),
        (formats.read_crfsuite, "A\tw=a\nA\tw:x\nA\tw=a\nA\tw:y\n"),
        (formats.read_csv, "x,y\n1,a,b\n1,a\n1,a,b\n2,b\n"),
        (formats.read_relations, '{"tokens": [], "entities": [], "relations": []}\n{}\n' * 2),
    ],
)
def test_one_error_names_all_faulty_lines(read, text):
    with pytest.raises(ValueError, match=r"(?s)the open file, line 2.*Also line 4"):
        read(io.StringIO(text))
