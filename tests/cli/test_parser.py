import json
import re
from pathlib import Path

import conllu
import pytest

import margrave as mg

TRAIN = "train parser --hash-bits 13 -o parser.margrave"
FULL = """\
# newdoc
# text = We cannot swim
1 We we PRON PRP Case=Nom {} 4:nsubj _
2-3 cannot _ _ _ _ _ _ _ Note=é
2 can can AUX MD VerbForm=Fin {} 4:aux _
3 not not PART RB Polarity=Neg {} 4:advmod _
3.1 go go VERB _ _ _ _ 4:conj _
4 swim swim VERB VB VerbForm=Inf {} 0:root SpaceAfter=No

"""
ARCS = "4 nsubj", "4 aux", "4 advmod", "0 root"
EVERYTHING = "trees-train.conllu", *range(10)


def full(*arcs):
    lines = FULL.format(*arcs).split("\n")
    return "\n".join(line if line[:1] == "#" else line.replace(" ", "\t") for line in lines)


def fields(text, *names):
    words = (sentence.filter(id=lambda x: isinstance(x, int)) for sentence in conllu.parse(text))
    return [[tuple(word[name] for name in names) for word in sentence] for sentence in words]


def keeping(path, *kept):
    rows = [line.split("\t") for line in Path(path).read_text().split("\n")]
    return "\n".join("\t".join(c if k in kept else "_" for k, c in enumerate(r)) for r in rows)


@pytest.fixture
def trained(run):
    run(f"{TRAIN} trees-train.conllu")


@pytest.mark.parametrize("given", ["_ _", "9 old"])
def test_only_heads_and_relations_change(run, trained, given):
    expected = re.sub(r"\t(4:(nsubj|aux|advmod)|0:root)\t", "\t_\t", full(*ARCS))  # stale DEPS
    assert run("predict parser.margrave -", full(*[given] * 4))[1:] == (expected, "")
    assert run("predict parser.margrave -", "").out == ""


def test_scores_are_those_of_the_output_as_conllu_reads_it(run):
    run(f"{TRAIN} trees-test.conllu --max-iter 1")
    texts = run("predict parser.margrave trees-train.conllu").out, keeping(*EVERYTHING)
    ours, true = ([w for s in fields(text, "head", "deprel") for w in s] for text in texts)
    right = [
        (a[1].split(":")[0], b[1].split(":")[0])
        for a, b in zip(ours, true, strict=True)
        if a[0] == b[0]
    ]
    scores = json.loads(run("evaluate parser.margrave trees-train.conllu --json").out)
    assert scores["uas"] == len(right) / len(true)
    assert scores["las"] == sum(a == b for a, b in right) / len(true) < scores["uas"] < 1
    assert f"{100 * scores['las']:.2f}" in run("evaluate parser.margrave trees-train.conllu").out


@pytest.mark.parametrize("form", ["conllu", "columns"])
def test_words_go_through_the_tagger_and_the_parser(run, trained, form):
    run("train tagger trees-train.conllu -o tagger.margrave")
    expected = fields(keeping(*EVERYTHING), "form", "upos", "head", "deprel")
    lines = "\n\n".join("\n".join(word[0] for word in words) for words in expected)
    words = keeping("trees-train.conllu", 0, 1) if form == "conllu" else lines
    parsed = run("predict parser.margrave -", run("predict tagger.margrave -", words).out)
    assert (fields(parsed.out, "form", "upos", "head", "deprel"), parsed.err) == (expected, "")
    assert "has no tags (UPOS)" in run("predict parser.margrave -", words, status=1).err


def test_a_column_file_keeps_its_markers_and_names_its_columns(run, trained):
    text = "-DOCSTART-\n\n# first one\nNew York\tx\tNOUN\n#\tx\tPUNCT\n\nsang\tx\tVERB\n"
    assert "--columns 0,1" in run("predict parser.margrave -", text, status=1).err
    out = run("predict parser.margrave - --columns 0,2", text).out
    assert out.startswith("# -DOCSTART-\n# first one\n1\t")
    expected = [[("New York", "NOUN"), ("#", "PUNCT")], [("sang", "VERB")]]
    assert fields(out, "form", "upos") == expected


@pytest.mark.parametrize("header", ["UPOS FORM", "tag word", "lemma pos token"])
def test_a_header_names_the_words_and_the_tags(run, trained, header):
    rows = [row[-len(header.split()) :] for row in [("x", "NOUN", "birds"), ("x", "VERB", "sang")]]
    text = "\n".join([header, *map(" ".join, rows * 2)])
    expected = [[("birds", "NOUN"), ("sang", "VERB")] * 2]
    assert fields(run("predict parser.margrave -", text).out, "form", "upos") == expected


def test_later_relations_are_held_to_those_of_training(run, trained):
    def evaluate(change, **options):
        rows = [line.split("\t") for line in Path("trees-train.conllu").read_text().split("\n")]
        lines = ("\t".join([*row[:7], *map(change, row[7:8]), *row[8:]]) for row in rows)
        return run("evaluate parser.margrave - --json", "\n".join(lines), **options)

    assert evaluate(str.upper).out == evaluate(str).out
    error = evaluate("x-{}".format, status=1).err
    assert "'x-" in error.split("trained on")[0]
    assert "'x-" not in error.split("trained on")[1]


def test_fine_tags_serve_where_a_treebank_has_no_others(run):
    run(f"{TRAIN} -", keeping("trees-train.conllu", 0, 1, 4, 6, 7))
    assert json.loads(run("inspect parser.margrave --json").out)["file_layout"]["columns"] == [1, 4]
    untagged = keeping("trees-train.conllu", 0, 1)
    assert "run a tagger" in run("predict parser.margrave -", untagged, status=1).err


def test_a_treebank_of_words_and_heads(run):
    text = keeping("trees-train.conllu", 0, 1, 6)
    assert run(f"{TRAIN} - -q", text).err == ""
    assert run("predict parser.margrave -", keeping("trees-train.conllu", 0, 1))[1:] == (text, "")
    scores = json.loads(run("evaluate parser.margrave trees-train.conllu --json").out)
    assert (scores["uas"], "las" in scores) == (1, False)


def test_options_several_files_inspect_and_compare(run):
    options = "--non-projective --multi-root --columns FORM,XPOS --dev trees-test.conllu"
    assert "Kept pass" in run(f"{TRAIN} trees-train.conllu trees-test.conllu {options}").err
    facts = json.loads(run("inspect parser.margrave --json").out)
    assert (facts["projective"], facts["single_root"], facts["n_features"]) == (False, False, 8192)
    assert (facts["strongest_weights"], facts["file_layout"]["columns"]) == ([], [1, 4])
    assert "Weight" not in run("inspect parser.margrave").out
    options += " --hash-bits 10 --max-iter 3 --solvers dcd,sgd -o curves.svg"
    compared = run(f"compare parser trees-test.conllu {options}")
    assert "sgd" in compared.out


def test_a_model_from_python_reads_the_usual_fields(run):
    X, y = mg.formats.read_trees("trees-train.conllu", ["FORM", "UPOS"])
    mg.DependencyParser(hash_bits=13).fit(X, y).save("python.margrave")
    assert run("predict python.margrave trees-train.conllu").out == keeping(*EVERYTHING)


@pytest.mark.parametrize(
    ("arc", "message"),
    [
        ("3 advmod", "the heads form a cycle, 3 -> 3"),
        ("5 advmod", "the head is 5, but the sentence has 4 words"),
        ("-1 advmod", "the head is -1"),
        ("3.1 advmod", "the head is '3.1'"),
        ("4 _", "the relation is missing"),
    ],
)
def test_a_bad_tree_is_named_by_file_and_line(run, arc, message):
    Path("bad.conllu").write_text(full(*ARCS) + full(*ARCS[:2], arc, ARCS[3]), encoding="utf-8")
    for files in "bad.conllu", "trees-test.conllu --dev bad.conllu":
        assert f"bad.conllu, line 15: {message}" in run(f"{TRAIN} {files}", status=1).err
    with pytest.raises(ValueError, match=f"line 15: {message}"):
        mg.formats.read_trees("bad.conllu")


def test_a_long_sentence_is_named_by_file_and_line(run, trained):
    rows = (f"{k + 1}\tw\t_\tX\t_\t_\t{k}\tdep\t_\t_\n" for k in range(1001))
    Path("long.conllu").write_text("\n\n" + "".join(rows))
    Path("long.txt").write_text("\n\n" + "w X\n" * 1001)
    for command in (
        f"{TRAIN} long.conllu",
        *map("predict parser.margrave long.{}".format, ["conllu", "txt"]),
    ):
        assert "line 3: the sentence has 1,001 words" in run(command, status=1).err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{TRAIN} ner-train.txt", "CoNLL-U has 10"),
        (f"{TRAIN} -", "no tokens"),
        (f"{TRAIN} trees-test.conllu --columns FORM,DEPREL", "none may hold the tree"),
        (f"{TRAIN} trees-test.conllu --label-column 3", "does not apply"),
        (f"{TRAIN} trees-test.conllu --format csv", "read from conllu"),
        ("predict parser.margrave trees-test.conllu --columns FORM", "reads 4 fields"),
    ],
)
def test_mistakes(run, trained, command, message):
    assert message in run(command, status=1).err
