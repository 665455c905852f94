import gzip

import conllu
import pytest

from margrave.formats import read_conllu
from margrave.formats.tokens.conllu import parse as parse_conllu
from margrave.formats.tokens.conllu import sureness

TEXT = """\
# text = Vámonos #1
1-2 Vámonos _ _ _ _ _ _ _ _
1 Vamos ir VERB _ _ 0 root _ _
2 nos yo PRON _ _ 1 obj _ _
2.1 ya ya ADV _ _ _ _ 1:advmod _
3 #1 #1 NUM _ _ 1 obl _ SpaceAfter=No

1 10~000 10~000 NUM _ _ 0 root _ _

""".replace(" ", "\t").replace("~", " ")


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "data.conllu").write_bytes(text.encode())
        return read_conllu(tmp_path / "data.conllu", **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        TEXT.rstrip(),
        "\ufeff\n" + TEXT.replace("\n", " \t\r\n"),
        TEXT.replace("2\tnos\tyo\tPRON\t_\t_\t1\tobj\t_\t_", "2  nos yo PRON _ _ 1 obj _ _"),
    ],
)
def test_words_are_the_tokens(read, text):
    assert read(text) == ([["Vamos", "nos", "#1"], ["10 000"]], [["VERB", "PRON", "NUM"], ["NUM"]])


def test_an_underscore_is_an_unknown_label_unless_it_means_none(read):
    assert read(TEXT.replace("PRON", "_"))[1] == [["VERB", None, "NUM"], ["NUM"]]
    assert read(TEXT, label_column="MISC")[1] == [["_", "_", "SpaceAfter=No"], ["_"]]


def test_fields_by_name_or_number(read):
    X, y = read(TEXT, label_column="deprel", columns=["FORM", 3])
    assert (X[1], y[1]) == ([("10 000", "NUM")], ["root"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (TEXT.replace("\tobj\t_", "\tobj"), {}, "data.conllu, line 4: found 9 columns"),
        (TEXT.replace("\n\n1\t10", "\n1\t10"), {}, "line 7: expected word 4"),
        (TEXT.replace("PRON", ""), {}, "line 4: the label is missing"),
        (TEXT, {"label_column": "XPOS"}, "no labels"),
        (TEXT, {"label_column": "POS"}, "no column 'POS'.*UPOS"),
    ],
)
def test_mistakes_are_named(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_predictions_change_only_their_field():
    written = parse_conllu(TEXT, "f").with_predictions(["A", "B", "C", "C"], 3)
    assert written == TEXT.replace("VERB", "A").replace("PRON", "B").replace("NUM", "C")


def test_detection():
    assert sureness(TEXT)
    assert not sureness("1 a b c d e f g h O\n")
    assert not sureness("# nothing\n")


def test_a_treebank_agrees_with_the_conllu_package(data_dir):
    path = data_dir / "ud/en_ewt-ud-dev.conllu.gz"
    parsed = conllu.parse(gzip.decompress(path.read_bytes()).decode())
    words = [[word for word in tree if isinstance(word["id"], int)] for tree in parsed]
    X, y = read_conllu(path)
    assert [[word["form"] for word in tree] for tree in words] == X
    assert y == [[word["upos"] for word in tree] for tree in words]
