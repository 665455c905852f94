"""What holds for every format of tagged sequences."""

import bz2
import gzip
import io
import json
import lzma
import re
import tracemalloc
from itertools import chain
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from margrave.formats import read_columns, read_conllu
from margrave.formats.tokens.parsing import parse_table
from tests.formats.writers import WRITERS
from tests.tagging import write_tags

pytestmark = pytest.mark.filterwarnings("error")

PLAIN = [
    [("Ada", "B-PER"), ("Byron", "I-PER"), ("left", "O"), ("Rome", "B-LOC"), (".", "O")],
    [("Visit", "O"), ("old", "O"), ("Bergen", "B-LOC")],
    [("Rain", "O"), ("fell", "O"), ("on", "O"), ("Tom", "B-PER")],
]
ODD_WORDS = [
    ",",
    ";",
    "'s",
    "and/or",
    "a_b",
    "é",
    "山",
    "NA",
    "null",
    "1,5",
    "<",
    "&",
    "[1]",
    "\\",
    "=",
]
SEGMENTS = st.lists(
    st.tuples(st.sampled_from([None, "PER", "LOC"]), st.integers(1, 2)), min_size=1, max_size=4
)


@st.composite
def sequences(draw):
    tags = [write_tags(own, "IOB2") for own in draw(st.lists(SEGMENTS, max_size=3))]
    return PLAIN + [[(draw(st.sampled_from(ODD_WORDS)), tag) for tag in own] for own in tags]


def read(text, **options):
    return read_columns(io.StringIO(text), **options)


def as_read(sequences):
    return tuple([[token[k] for token in own] for own in sequences] for k in (0, 1))


@pytest.mark.parametrize("layout", WRITERS)
@settings(max_examples=25)
@given(sequences())
def test_what_is_written_is_detected_and_read(layout, given):
    format, write = WRITERS[layout]
    assert parse_table(write(given), "data").format == format
    assert read(write(given)) == as_read(given)


@pytest.mark.parametrize("layout", WRITERS)
@settings(max_examples=10)
@given(sequences())
def test_predictions_read_back_from_the_same_layout(layout, given):
    table = parse_table(WRITERS[layout][1](given), "data")
    X, y = as_read(given)
    new = [["B-ORG", "I-ORG"][: len(own)] + ["O"] * (len(own) - 2) for own in y]
    again = parse_table(table.with_predictions(list(chain(*new)), table.default_label()), "data")
    assert again.format == table.format
    assert again.tokens(table.default_inputs(table.default_label())) == X
    assert again.labels(again.width - 1) == new


@pytest.mark.parametrize("layout", WRITERS)
@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_and_open_files(layout, module, tmp_path):
    text = "\ufeff" + WRITERS[layout][1](PLAIN).replace("\n", "\r\n")
    (path := tmp_path / "data").write_bytes(module.compress(text.encode()))
    with path.open("rb") as packed, module.open(path, "rt", encoding="utf-8") as unpacked:
        for source in (path, packed, unpacked):
            assert read_columns(source) == as_read(PLAIN)


@pytest.mark.parametrize("layout", WRITERS)
def test_memory_grows_no_faster_than_the_file(layout):
    def peak(n):
        text = WRITERS[layout][1](PLAIN * n)
        tracemalloc.start()
        try:
            read(text)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1)
    assert peak(800) < 5 * peak(200)


@pytest.mark.parametrize(
    ("text", "X", "y"),
    [
        ("Ada|NNP|B-PER left|VBD|O\n", [["Ada", "left"]], [["B-PER", "O"]]),
        ("Ada_B_PER a_b_O\n", [["Ada", "a_b"]], [["B_PER", "O"]]),
        ("//SYM 1/2/CD cup/NN\n", [["/", "1/2", "cup"]], [["SYM", "CD", "NN"]]),
        ("fly to oslo ||| O O B-c\n", [["fly", "to", "oslo"]], [["O", "O", "B-c"]]),
        ("我爱北京\tO O B-L I-L\n", [list("我爱北京")], [["O", "O", "B-L", "I-L"]]),
        ('sentence,word_labels\nAda left,"B-P,O"\n', [["Ada", "left"]], [["B-P", "O"]]),
        ("tokens,tags\n\"['a' 'b'\n 'c']\",[1 0 2]\n", [["a", "b", "c"]], [["1", "0", "2"]]),
        (
            "id,seq,sst3,len\n1x,MKLVVAAKMKLVVAAK,CCHHHHCCCCHHHHCC,16\n",
            [list("MKLVVAAK" * 2)],
            [list("CCHHHHCC" * 2)],
        ),
        (">a b\nMKLVV\nAAK\niiMMM\nMoo\n", [list("MKLVVAAK")], [list("iiMMMMoo")]),
        ('{"tokens": ["a", "b"], "labels": [3, -100]}', [["a", "b"]], [["3", None]]),
        (
            '{"tokens": ["a"], "ner_tags": [1], "pos_tags": [2], "langs": ["en"]}',
            [["a"]],
            [["1"]],
        ),
        (
            '<d><s>See <E type="LOC">New York</E></s></d>',
            [["See", "New", "York"]],
            [["O", "B-LOC", "I-LOC"]],
        ),
        ('<d><s><w pos="N">a</w><w pos="V">b</w></s></d>', [["a", "b"]], [["N", "V"]]),
        (
            "<doc id=1>\n<s>\na\tN\nb\tV\n</s>\n<s>\nc\tN\n</s>\n",
            [["a", "b"], ["c"]],
            [["N", "V"], ["N"]],
        ),
        (
            "a B-First Name\nb I-First Name\nc O\n",
            [["a", "b", "c"]],
            [["B-First Name", "I-First Name", "O"]],
        ),
        (
            "s1 Ada N\ns1 ran V\ns2 Tom N\ns2 sat V\n",
            [["Ada", "ran"], ["Tom", "sat"]],
            [["N", "V"]] * 2,
        ),
        ("Wort;Etikett\nAda;B-PER\nlief;O\n", [["Ada", "lief"]], [["B-PER", "O"]]),
        ("token\tlabel_id\na\t1\nb\t0\nc\t0\nd\t0\n", [list("abcd")], [list("1000")]),
        ("ner_tags,tokens\n\"[1, 0]\",\"['a', 'b']\"\n", [["a", "b"]], [["1", "0"]]),
        ("O B-c\tto oslo\n", [["to", "oslo"]], [["O", "B-c"]]),
        ("utterance\tslots\nto oslo\tO B-c\n", [["to", "oslo"]], [["O", "B-c"]]),
        ("text,slots\nto oslo,O B-c\n", [["to", "oslo"]], [["O", "B-c"]]),
        ("id,seq,sst,flag\n" + "x,EDL,CEC,True\n" * 3, [list("EDL")] * 3, [list("CEC")] * 3),
        ("[中央/n 电台/n]nt 好/a\n", [["中央", "电台", "好"]], [["n", "n", "a"]]),
        (
            "<d><b><A>A. Lee</A>, <T>On<lb/> it</T></b></d>",
            [["A.", "Lee", ",", "On", "it"]],
            [["B-A", "I-A", "O", "B-T", "I-T"]],
        ),
        ("tag,word,sentence_id\nN,a,1\nV,b,1\nN,c,2\n", [["a", "b"], ["c"]], [["N", "V"], ["N"]]),
        ("Report\t\n\nword\ttag\na\tN\nb\tV\nc\tV\n", [list("abc")], [list("NVV")]),
        ("Report,\ntokens,tags\n\"['a', 'b']\",\"[1, 0]\"\n,\n", [["a", "b"]], [["1", "0"]]),
        ('"to oslo"\t"O B-c"\n', [["to", "oslo"]], [["O", "B-c"]]),
        ("fly to oslo;O O B-c\n", [["fly", "to", "oslo"]], [["O", "O", "B-c"]]),
        ('{"tokens": ["a", "b"], "tags": [1.0, NaN]}', [["a", "b"]], [["1", None]]),
        ("Ada, B-PER\nleft, O\n", [["Ada", "left"]], [["B-PER", "O"]]),
    ],
)
def test_other_spellings(text, X, y):
    assert read(text) == (X, y)


@pytest.mark.parametrize(
    "text",
    [
        "Paris B-LOC\nJames B-PER\n",
        "Mira Xxxx PROPN\nsings xxxxx VERB\n\nBergen Xxxxxx PROPN\n",
        "0.123 0.456 walk\n0.321 0.654 stop\n",
        "1,5 2,5 walk\n3,5 4,5 stop\n",
        "New York\tB-LOC\nis\tO\nbig\tO\n",
        "> O\nHELLO O\n",
        "<s> O\nword O\n</s> O\n",
        '{ O\n" O\n',
        "1/2 CD\ncup NN\n",
        "猫 名詞,一般\nが 助詞,格\n",
    ],
)
def test_column_files_are_not_taken_for_other_formats(text):
    assert parse_table(text, "data").format == "columns"


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a O\nb\nc O\nd O\ne x y\nf O\n", [2, 5]),
        ("word,tag\na,O\nb,\nc,O\nd,\n", [3, 5]),
        ("word,tag\na,O\nb,O,O\nc,O\nd,O,O\ne,O\n", [3, 5]),
        ("a/N b/V c/N\nd e/V f/N\ng/N h/V i/N\nj/N k/ l/N m/V\n", [2, 4]),
        ("a b\tO O\n" * 20 + "a b\tO\nc\tO O\n", [21, 22]),
        (
            '{"tokens": ["a"], "tags": ["O"]}\n{"tokens": ["a"], "tags": []}\n{"tokens": ["a"]}\n',
            [2, 3],
        ),
        ('{"tokens": ["a"], "tags": ["O"]}\n{"tokens": ["a",]}\n{"tokens" 1}\n', [2, 3]),
        (">a\nMKLVV\niiMoo\n>b\nMKLVV\niiM\n" * 2, [4, 10]),
        ("# global.columns = ID FORM NE\n1\ta\n2\tb\tO\n4\tc\tO\n5\td\tO\n", [2, 4]),
        ("#FORMAT=WebAnno TSV 3.3\n#T_SP=E|v\n\n1-1\t0-1\ta\n1-2\t0-1\tb\t_\nx\n", [4, 6]),
        ("<a>\n<s><N>x</M></s>\n</a>", [2]),
        ('<!DOCTYPE a [\n<!ENTITY e "x">]><a><s><N>&e;</N></s></a>', [2]),
        ("tokens,tags\n\"['a', ..., 'b']\",\"[0, ..., 1]\"\n", [2]),
    ],
)
def test_one_error_names_all_faulty_lines(text, lines):
    with pytest.raises(ValueError, match="the open file, line") as raised:
        read(text)
    assert list(map(int, re.findall(r"line (\d+)", str(raised.value)))) == lines


def test_a_formula_among_a_line_of_labels_stays_text_and_reads_back():
    text = parse_table("to oslo\tO B-c\n", "data").with_predictions(["=1+1", "O"], 1)
    assert text == "to oslo\t'=1+1 O\n"
    assert read(text)[1] == [["=1+1", "O"]]


def test_no_more_than_ten_faulty_lines_are_named():
    with pytest.raises(ValueError, match="There are more") as raised:
        read("a O\nb O\nc\n" * 50)
    assert str(raised.value).count("line ") - str(raised.value).count("a line") < 13


@pytest.mark.parametrize(
    ("text", "word", "label"),
    [
        ("EU NNP B-NP B-ORG\nsays VBZ B-VP O\n", ("EU", "NNP", "B-NP"), "B-ORG"),  # CoNLL-2003
        ("Oslo B-gaz LOC\nsleeps O O\nnow O O\n", ("Oslo", "B-gaz"), "LOC"),
        ("Ada\tPERSON\tN\nleft\t\tV\nit\t\tN\n", ("Ada", "PERSON"), "N"),
        ("Ada PER ann1\nleft O -\n", "Ada", "PER"),
        ("word chunk ner\nEU B-NP 3\nsays B-VP 0\n", ("EU", "B-NP"), "3"),
        ("Oslo B-LOC Q585\nsleeps O _\n", "Oslo", "B-LOC"),
        ("pos word tag\nN Oslo B-LOC\nV sleeps O\n", ("Oslo", "N"), "B-LOC"),
        ("word label shape\nOslo B-LOC Xx\nsleeps O x\n", ("Oslo", "Xx"), "B-LOC"),
        ("Oslo B-LOC 0.5\nsleeps O 0.25\n", ("Oslo", 0.5), "B-LOC"),
    ],
)
def test_roles_of_columns(text, word, label):
    X, y = read(text)
    assert (X[0][0], y[0][0]) == (word, label)


def test_parts_of_speech_after_span_tags_are_a_second_reading():
    text = "".join(
        f"w{chr(97 + k % 26)} {'B-NP' if k % 2 else 'O'} {'ABCDEFGHIJ'[k % 10]}T\n"
        for k in range(90)
    )
    with pytest.raises(ValueError, match=r"--label-column 1 for 'B-NP'.*--label-column 2 for 'AT'"):
        read(text)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("EU B-NP 3\nsays B-VP 0\n", ["1", "2"]),
        ('{"tokens": ["a"], "upos": ["N"], "misc": ["x"]}', ["upos", "misc"]),
        ("# global.columns = FORM A B\nx\tB-P\tB-Q\n", ["A", "B"]),
    ],
)
def test_where_readings_remain_each_has_its_option(text, options):
    with pytest.raises(ValueError, match="could be the labels") as raised:
        read(text)
    assert re.findall(r"--label-column (\w+)", str(raised.value)) == options


def test_tags_with_the_types_of_the_labels_are_no_input():
    text = "word prev tag\nAda O B-PER\nleft B-PER O\n"
    assert read(text, label_column="tag")[0] == [["Ada", "left"]]


def test_a_column_of_any_name_groups_rows_if_asked():
    text = "word,speaker,tag\nAda,ann,B-P\nleft,ann,O\nTom,bob,B-P\n"
    assert read(text, sequence_column="speaker")[0] == [["Ada", "left"], ["Tom"]]
    with pytest.raises(ValueError, match="--sequence-column does not apply"):
        read("Ada/N left/V\n", sequence_column=0)


def test_ids_of_documents_leave_the_sentences_to_blank_lines():
    text = "doc_id word tag\nd1 Ada N\nd1 ran V\n\nd1 Tom N\n\nd2 Eve N\nd2 sat V\n"
    assert read(text)[0] == [["Ada", "ran"], ["Tom"], ["Eve", "sat"]]


@pytest.mark.parametrize(
    "tags", [("B-LOC", "I-LOC", "I-LOC"), ("LOC",) * 3, ("LOC-B", "LOC-I", "LOC-E")]
)
def test_words_without_blank_lines_are_cut_at_stops_outside_spans(tags):
    sentence = ["See", "St", ".", "Paul", "!", "!"]
    text = "".join(map("{} {}\n".format, sentence, ["O", *tags, "O", "O"])) * 50
    assert read(text)[0] == [sentence] * 50
    assert len(read(text + "\n" + text)[0]) == 2


def test_letters_without_blank_lines_stay_one_sequence():
    assert len(read("A x\nC y\n. x\nG y\n" * 100)[0]) == 1


@pytest.mark.parametrize(
    "names",
    [
        ["O", "B-PER"],
        {"O": 0, "B-PER": 1},
        {0: "O", 1: "B-PER"},
        io.StringIO("O\nB-PER\n"),
        io.StringIO(json.dumps({"id2label": {"0": "O", "1": "B-PER"}})),
    ],
)
def test_integers_take_their_names(names):
    assert read('{"tokens": ["a", "b"], "tags": [1, 0]}', label_names=names)[1] == [["B-PER", "O"]]


def test_names_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="line 2: the label 2 has no name"):
        read("a 0\nb 2\n", label_names=["O", "B-PER"])
    with pytest.raises(ValueError, match="must list the labels' names"):
        read("a 0\n", label_names={"O": 0, "B": 0})


def test_a_key_that_is_left_out_is_outside_any_span():
    row = "{}\tw\t_\tX\t_\t{}\t0\t_\t_\t{}\n".format
    text = row(1, "Case=Nom", "NE=B-PER|x=y") + row(2, "_", "SpaceAfter=No")
    assert read_conllu(io.StringIO(text), "MISC:NE")[1] == [["B-PER", "O"]]
    assert read_conllu(io.StringIO(text), "FEATS:Case")[1] == [["Nom", "_"]]
    with pytest.raises(ValueError, match=r"no MISC:name; the keys are \['NE', 'SpaceAfter', 'x'\]"):
        read_conllu(io.StringIO(text), "MISC:name")


def test_of_stacked_annotations_the_longest_is_read():
    head = "#FORMAT=WebAnno TSV 3.3\n#T_SP=E|value\n\n"
    text = head + "1-1\t0-1\tOslo\tLOC[1]|ORG[2]\t\n1-1.1\t0-1\tOs\tX\t\n1-2\t2-3\tBank\tORG[2]\t\n"
    with pytest.warns(UserWarning, match="left out 2 spans of E"):
        assert read(text) == ([["Oslo", "Bank"]], [["B-ORG", "I-ORG"]])


def test_real_addresses_agree_with_element_tree(data_dir):
    for name in ("train_labeled", "us50_test_tagged"):
        path = data_dir / f"addresses/{name}.xml.gz"
        root = ElementTree.fromstring(gzip.decompress(path.read_bytes()))
        assert read_columns(path) == as_read(
            [[(e.text.strip(), e.tag) for e in own] for own in root]
        )
