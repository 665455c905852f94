import gzip
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from margrave.formats import read_columns
from margrave.formats.tokens.columns import parse as parse_columns

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "Ada NNP B-PER\nleft VBD O\nLondon NNP B-LOC\n\nShe PRP O\nwrote VBD O\n"
TABBED = CLEAN.replace(" ", "\t")
X = [[("Ada", "NNP"), ("left", "VBD"), ("London", "NNP")], [("She", "PRP"), ("wrote", "VBD")]]
Y = [["B-PER", "O", "B-LOC"], ["O", "O"]]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "data.txt").write_bytes(text.encode())
        return read_columns(tmp_path / "data.txt", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        TABBED,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "\n\n" + CLEAN.replace("\n\n", "\n  \n\t\n\u00a0\n\n") + "\n\n",
        CLEAN.replace(" ", "   ").replace("\n", " \n  "),
        TABBED.replace("\t", " \t ").replace("\n", "\t\t\n"),
        TABBED.replace("Ada\t", "Ada\t\t"),
        TABBED.replace("left\tVBD\t", "left VBD "),
        CLEAN.replace("left VBD ", "left\tVBD\t"),
        "-DOCSTART- -X- O\n\n" + CLEAN.replace("\n\n", "\n-DOCSTART-\n"),
        "# a comment of some length\n#doc 1\n" + CLEAN.replace("left", "# here\nleft"),
        "# two words\n" + TABBED,
        "Word\tPOS\tTag\n" + TABBED,
    ],
)
def test_untidy_files_read_as_the_clean_one(read, text):
    assert read(text) == (X, Y)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("# newdoc id\n" + CLEAN, "line 1.*read as comments"),
        (CLEAN.replace(" O", "\tO").replace(" B-", "\tB-"), "both tabs and spaces"),
    ],
)
def test_doubtful_readings_are_announced(read, text, warning):
    with pytest.warns(UserWarning, match=warning):
        assert read(text) == (X, Y)


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_tokens_that_begin_with_a_hash_stay_tokens(read, separator):
    text = "# SYM\n5 NUM\n\n#nlp TAG\n# SYM\n## X\n\n# #\n6 NUM\n".replace(" ", separator)
    assert read(text) == (
        [["#", "5"], ["#nlp", "#", "##"], ["#", "6"]],
        [["SYM", "NUM"], ["TAG", "SYM", "X"], ["#", "NUM"]],
    )


def test_tokens_keep_their_spaces(read):
    assert read("New York\tB-LOC\n \tO\nis\tO\n")[0] == [["New York", " ", "is"]]
    tokens = ["10\u00a0000", "\u3000", "a\u2028b\x85"]
    assert read("".join(f"{token} O\n" for token in tokens))[0] == [tokens]


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ('""""\tO\n","\tO\nhi\tO\n', ['"', ",", "hi"]),
        ('"hi"\t"O"\n"you"\t"O"\n', ["hi", "you"]),
        ('"\tO\n","\tO\n', ['"', '","']),
        ('"hi"\tO\nyou\tO\n', ['"hi"', "you"]),
    ],
)
def test_only_a_spreadsheets_quotes_are_removed(read, text, tokens):
    assert read(text) == ([tokens], [["O"] * len(tokens)])


def test_choice_of_columns(read):
    assert read(CLEAN, label_column=1, columns=[0]) == (
        [["Ada", "left", "London"], ["She", "wrote"]],
        [["NNP", "VBD", "NNP"], ["PRP", "VBD"]],
    )
    assert read("word pos tag\n" + CLEAN, label_column="tag", columns=["WORD", "pos"]) == (X, Y)


@pytest.mark.parametrize("labels", [("O", "B-PER"), ("noun", "verb")])
def test_labels_in_the_first_column_are_pointed_out(read, labels):
    text = "".join(f"{labels[i % 2]} word{i}\n" for i in range(30))
    with pytest.raises(ValueError, match="--label-column 0"):
        read(text)
    assert set(read(text, label_column=0)[1][0]) == set(labels)
    assert len(set(read(text, label_column=1)[1][0])) == 30


def test_many_labels_are_fine_beside_more_words(read):
    assert len(set(read("".join(f"w{i} L{i % 300}\n" for i in range(900)))[1][0])) == 300


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("left VBD", "left"), {}, r"data.txt, line 2: found 2 columns.* have 3"),
        (CLEAN.replace("Ada NNP", "Ada"), {}, "line 1: found 2 columns"),
        (CLEAN.replace("left VBD O", "#left VBD"), {}, "line 2: found 2 columns"),
        ("in O\nNew York B-LOC\nnow O\n", {}, "line 2.*tabs between columns"),
        ("in\tO\nNew York\nnow\tO\n", {}, "line 2: found 1 column"),
        ("O\tin\n\tYork\nO\tnow\n", {"label_column": 0}, "line 2: the label is missing"),
        ("", {}, "no tokens"),
        ("# only a comment\n", {}, "no tokens"),
        ("Ada\nleft\n", {}, "only one column"),
        (CLEAN, {"label_column": 3}, "no column 3.*0 to 2"),
        (CLEAN, {"columns": [0, 2]}, "both the label and an input"),
        (CLEAN, {"columns": []}, "at least one input"),
    ],
)
def test_mistakes_are_named(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_predictions_are_added_and_all_else_survives():
    table = parse_columns("# a long comment\n-DOCSTART- O\n\nAda B-PER\n# O\n\n\nleft O", "f")
    assert table.with_predictions(["X", "Y", "Z"], 1) == (
        "# a long comment\n-DOCSTART- O O\n\nAda B-PER X\n# O Y\n\n\nleft O Z\n"
    )


def test_a_label_with_a_space_is_written_after_a_tab():
    assert parse_columns("a DT\n", "f").with_predictions(["x y"], None) == "a\tDT\tx y\n"


@pytest.mark.parametrize("label", ["=1+1", "@SUM(A1)", "-2+3", "+cmd|x!A0"])
def test_a_predicted_formula_stays_text_in_a_spreadsheet(label):
    assert parse_columns("a\tDT\n", "f").with_predictions([label], None) == f"a\tDT\t'{label}\n"


@pytest.mark.parametrize("label", ["=", "-", "@", "-LRB-", "-1", "+1", "-NONE-"])
def test_tags_that_are_no_formula_are_written_as_they_are(label):
    assert parse_columns("a\tDT\n", "f").with_predictions([label], None) == f"a\tDT\t{label}\n"


def test_a_file_takes_a_small_multiple_of_its_size(read):
    text = "".join(f"word{k % 997} NNP B-PER\n" + "\n" * (k % 20 == 0) for k in range(50_000))
    read(CLEAN)
    tracemalloc.start()
    try:
        read(text)
        assert tracemalloc.get_traced_memory()[1] < 7 * len(text)
    finally:
        tracemalloc.stop()


WORDS = st.text("ab#é\"'\u00a0\u2028-,", min_size=1, max_size=4)
ROWS = st.tuples(WORDS, st.sampled_from(["O", "B-X", "I-X"]))


@given(st.lists(st.lists(ROWS, min_size=1), min_size=1), st.sampled_from([" ", "\t", "  "]))
def test_what_is_written_reads_back(sequences, separator):
    sequences = [[('first"', "O")], *sequences]  # with a quote that no spreadsheet writes
    text = "\n\n".join("\n".join(map(separator.join, rows)) for rows in sequences)
    assert parse_columns(text, "f").tokens([0, 1]) == sequences


def test_conll2000_agrees_with_a_plain_split(data_dir):
    path = data_dir / "conll2000/train.txt.gz"
    blocks = gzip.decompress(path.read_bytes()).decode().strip().split("\n\n")
    rows = [[line.split() for line in block.split("\n")] for block in blocks]
    tokens, labels = read_columns(path)
    assert tokens == [[(word, pos) for word, pos, _ in block] for block in rows]
    assert labels == [[row[2] for row in block] for block in rows]


def test_a_formula_that_is_added_stays_text_and_reads_back():
    labels = ["=1+1", "'=b", "-LRB-", "@SUBJ", "'s"]
    text = parse_columns("a\tO\n" * 5, "data").with_predictions(labels, 1)
    assert text.split()[2::3] == ["'=1+1", "''=b", *labels[2:]]
    assert parse_columns(text, "data").labels(2) == [labels]
