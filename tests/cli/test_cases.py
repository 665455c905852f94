"""Small files with the layouts of real corpora, in tests/formats/cases, and their right results."""

import json
import shutil
from pathlib import Path

import pytest

import margrave as mg

CASES = Path(__file__).parents[1] / "formats" / "cases"
PERCEPTRON = "--solver perceptron --max-iter 20 -q"


@pytest.fixture(autouse=True)
def _cases(run):
    shutil.copytree(CASES, ".", dirs_exist_ok=True)


def checked(run, arguments, task="tagger"):
    return json.loads(run(f"check {task} {arguments} --json").out)


def scores(run, file):
    return json.loads(run(f"evaluate model {file} --json").out)


# The arguments, then the numbers of sequences, tokens, labels and spans, and the first word.
TAGGED = [
    ("trailing-metadata.iob2", 2, 5, 3, 2, "Mira"),
    ("space-after-column.txt", 2, 6, 3, 2, "Mira"),
    ("index-two-labels.tsv --label-column 2", 2, 7, 5, 3, "Mira"),
    ("plus.conllup", 2, 5, 3, 2, "Mira"),
    ("plus.conllup --label-column UPOS", 2, 5, 3, None, "Mira"),
    ("header-unusual-names.tsv", 2, 4, 3, 2, "Mira"),
    ("sentence-column.tsv", 3, 7, 3, 3, "Mira"),
    ("sentence-tab-tags.txt", 3, 11, 3, 3, "fly"),
    ("sequence-per-line.txt", 3, 22, 3, None, "M"),
    ("entity-in-misc.conllu --label-column MISC:name", 2, 6, 3, 2, "Mira"),
    ("no-blank-lines.txt", 3, 10, 3, 3, "Mira"),
    ("document-markers.txt", 2, 4, 3, 2, "Ada"),
    ("begin-marked-fields.txt", 2, 12, 4, 6, "Ada"),
    ("bmes.txt", 2, 9, 5, 3, "青"),
    ("suffix-tags.txt", 2, 6, 4, 2, "Mira"),
    ("io-tags.txt", 2, 6, 3, 2, "Mira"),
    ("sentence-column.csv", 2, 7, 3, 2, "Mira"),
    ("word-tag.csv", 2, 5, 3, 2, "Mira"),
    ("title-semicolons.csv", 2, 5, 3, 2, "Mira"),
    ("tokens-tags.jsonl", 2, 5, 3, None, "Mira"),
    ("word-slash-tag.txt", 3, 10, 6, None, "Mira"),
    ("label-with-space.conll", 2, 5, 2, 1, "Ask"),
    ("space-as-token.txt", 2, 6, 2, 1, "山"),
    ("webanno.tsv", 2, 5, 4, 2, "Mira"),
    ("three-line.fasta", 2, 15, 3, None, "M"),
    ("elements.xml", 2, 5, 3, None, "7"),
    ("integer-tags.jsonl", 2, 5, 4, None, "Ada"),
    ("integer-tags.jsonl --label-names integer-tags.names.json", 2, 5, 4, 2, "Ada"),
    ("list-cells.csv", 2, 6, 4, 2, "Ada"),
    ("spaced-words.txt --format segmented", 2, 12, 3, 7, "我"),
]


@pytest.mark.parametrize("case", TAGGED, ids=lambda case: case[0])
def test_tagged_files_are_read_learned_and_written_back(run, case):
    arguments, *counts, word = case
    found = checked(run, arguments)
    assert [found.get(f"n_{key}") for key in ("sequences", "tokens", "labels", "spans")] == counts
    assert (found["first"][0], found["warnings"]) == (word, [])

    file = arguments.split()[0]
    run(f"train tagger {arguments} -o model {PERCEPTRON}")
    learned = scores(run, file)
    assert (learned["accuracy"], learned["n_tokens"]) == (1, counts[1])
    assert learned.get("support") == counts[3]
    written, given = run(f"predict model {file}").out, Path(file).read_text("utf-8")
    assert written.count("\n") == given.count("\n") + file.endswith(".conllup")


@pytest.mark.parametrize(
    ("file", "roles"),
    [
        ("trailing-metadata.iob2", "counts, word, label, empty, not read"),
        ("space-after-column.txt", "word, label, not read"),
        ("index-two-labels.tsv --label-column 2", "counts, word, label, not read"),
        ("header-unusual-names.tsv", "word, label, not read, not read"),
        ("sentence-column.csv", "groups rows, word, input, label"),
    ],
)
def test_roles(run, file, roles):
    assert ", ".join(column["role"] for column in checked(run, file)["columns"]) == roles


@pytest.mark.parametrize(
    ("arguments", "parts"),
    [
        ("tagger index-two-labels.tsv", ["--label-column 2 for 'B-PER'", "--label-column 3 for"]),
        ("tagger one-nul.txt", ["line 3", "NUL"]),
        ("tagger offsets.jsonl", ["margrave train entities"]),
        ("tagger spaced-words.txt", []),
        ("parser two-bad-trees.conllu", ["line 1: the heads form", "line 9: the heads form"]),
        ("parser two-trees.conllu --label-names x", ["takes no --label-names"]),
    ],
)
def test_refusals(run, arguments, parts):
    for command in (f"train {arguments} -o model", f"check {arguments}"):
        [error] = run(command, status=1).err.splitlines()
        assert all(part in error for part in parts), error


@pytest.mark.parametrize(
    ("arguments", "bare", "expected"),
    [
        ("word-slash-tag.txt", "Mira sings .\n", "Mira/NNP sings/VBZ ./.\n"),
        ("word-slash-tag.txt", "Mira\nsings\n", "Mira NNP\nsings VBZ\n"),
        ("sentence-tab-tags.txt", "fly to oslo\n", "fly to oslo\tO O B-city\n"),
        ("sequence-per-line.txt", "x MKLVVAAK\n", "x MKLVVAAK iiMMMMoo\n"),
        ("three-line.fasta", ">x\nMKLV\nVAAK\n", ">x\nMKLVVAAK\niiMMMMoo\n"),
        ("spaced-words.txt --format segmented", "今天天气好\n", "今天 天气 好\n"),
        ("tokens-tags.jsonl", '{"words": ["Mira"]}', '{"words": ["Mira"], "ner_tags": [1]}\n'),
        (
            "integer-tags.jsonl --label-names integer-tags.names.json",
            '{"tokens": ["Visit", "Bergen"]}',
            '{"tokens": ["Visit", "Bergen"], "ner_tags": ["O", "B-LOC"]}\n',
        ),
        (
            "sentence-column.tsv",
            "word\tsentence_id\nMira\t7\nsings\t7\nOslo\t8\n",
            "word\tsentence_id\tpredicted\nMira\t7\tB-per\nsings\t7\tO\nOslo\t8\tB-geo\n",
        ),
        (
            "word-tag.csv",
            "word,id\nMira,1\nsings,2\n",
            "word,id,predicted\nMira,1,B-per\nsings,2,O\n",
        ),
        ("trailing-metadata.iob2", "1\tMira\n2\tsings\n", "1\tMira\tB-PER\n2\tsings\tO\n"),
        (
            "elements.xml",
            "<All><Address>9 Ink</Address></All>",
            "<All><Address><Number>9</Number> <Street>Ink</Street></Address></All>\n",
        ),
        (
            "entity-in-misc.conllu --label-column MISC:name",
            "1\tMira\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No\n",
            "1\tMira\t_\t_\t_\t_\t_\t_\t_\tSpaceAfter=No|name=B-PER\n\n",
        ),
        (
            "plus.conllup",
            "1\tMira\t_\tPROPN\t_\t_\t_\t_\t_\t_\n",
            "1\tMira\t_\tPROPN\t_\t_\t_\t_\t_\tNE=B-PER\n\n",
        ),
        (
            "webanno.tsv",
            "#FORMAT=WebAnno TSV 3.3\n#T_SP=x.Entity|value\n\n1-1\t0-4\tMira\t_\t\n"
            "1-2\t5-8\tDal\t_\t\n",
            "#FORMAT=WebAnno TSV 3.3\n#T_SP=x.Entity|value\n\n1-1\t0-4\tMira\tPER[1]\t\n"
            "1-2\t5-8\tDal\tPER[1]\t\n",
        ),
    ],
)
def test_new_text_comes_back_in_its_own_layout(run, arguments, bare, expected):
    run(f"train tagger {arguments} -o model {PERCEPTRON}")
    assert run("predict model -", bare).out == expected


@pytest.mark.parametrize(
    "arguments",
    [
        "integer-tags.jsonl --label-names integer-tags.names.json",
        "entity-in-misc.conllu --label-column MISC:name",
        "elements.xml",
        "three-line.fasta",
        "word-slash-tag.txt",
        "sentence-tab-tags.txt",
        "webanno.tsv",
    ],
)
def test_right_predictions_leave_a_file_as_it_was(run, arguments):
    run(f"train tagger {arguments} -o model {PERCEPTRON}")
    file = arguments.split()[0]
    assert run(f"predict model {file}").out.replace("[2]", "[1]") == Path(file).read_text("utf-8")


def test_sentences_in_a_later_table_are_found_by_name(run):
    Path("data").write_text("Sentence #,text,slots\n1,fly to oslo,O O B-city\n2,go now,O B-time\n")
    run(f"train tagger data -o model {PERCEPTRON}")
    written = run("predict model -", "Sentence #,text\n1,go now\n").out
    assert written == "Sentence #,text,predicted\n1,go now,O B-time\n"


@pytest.mark.parametrize(
    ("file", "text"),
    [("trailing-metadata.iob2", "Ada left Rome .\n"), ("bmes.txt", "今天天气好\n")],
)
def test_raw_text_is_not_taken_for_tokens(run, file, text):
    Path("bmes.txt").write_text(Path("bmes.txt").read_text("utf-8") * 2, "utf-8")
    run(f"train tagger {file} -o model {PERCEPTRON}")
    assert "one token a line" in run("predict model -", text, status=1).err


@pytest.mark.parametrize(
    "text", ["1 Ada B-PER\n2 left O\n3 it O\n", "s1 Ada B-PER\ns1 left O\ns2 it O\ns2 fell O\n"]
)
def test_a_later_file_may_lack_the_numbers_or_the_ids(run, text):
    run(f"train tagger - -o model {PERCEPTRON}", text)
    assert run("predict model -", "Ada O\nleft O\n").out == "Ada O B-PER\nleft O O\n"


def test_marks_of_documents_get_the_new_column(run):
    run(f"train tagger label-with-space.conll -o model {PERCEPTRON}")
    assert mg.load("model").classes_.tolist() == ["B-First Name", "O"]
    lines = run("predict model label-with-space.conll").out.splitlines()
    assert {len(line.split("\t")) for line in lines if line} == {5}


def test_unknown_parts_of_speech_and_decomposed_accents(run):
    found = checked(run, "partial-upos.conllu")
    assert (found["n_labels"], found["n_unknown"]) == (3, 9)
    run(f"train tagger composed.txt -o model {PERCEPTRON}")
    assert scores(run, "decomposed.txt")["accuracy"] == 1


def test_read_columns_reads_conllu_as_its_own_reader_does():
    assert mg.formats.read_columns("two-trees.conllu") == mg.formats.read_conllu("two-trees.conllu")


@pytest.mark.parametrize(
    ("file", "n_trees", "n_known"),
    [
        ("eight-columns.conll", 2, 4),
        ("root-is-own-head.conllu", 2, 6),
        ("partial-heads.conllu", 3, 8),
    ],
)
def test_treebanks(run, file, n_trees, n_known):
    assert checked(run, file, "parser")["n_sequences"] == n_trees
    run(f"train parser {file} -o model --hash-bits 12 -q")
    found = scores(run, file)
    assert (found["n_tokens"], found["uas"], found["las"]) == (n_known, 1, 1)
    given = Path(file).read_text().split("\n")[0]
    assert run(f"predict model {file}").out.split("\n")[0] == given


def test_new_heads_leave_no_stale_deps(run):
    run("train parser two-trees.conllu -o model --hash-bits 12 -q")
    rows = [line.split("\t") for line in run("predict model stale-deps.conllu").out.split("\n")[:3]]
    assert [row[6:9] for row in rows] == [
        ["2", "nsubj", "_"],
        ["0", "root", "_"],
        ["2", "obj", "_"],
    ]


@pytest.mark.parametrize(
    ("file", "counts"),
    [
        ("document-offsets.jsonl", [2, 11, 4, 2]),
        ("subject-object.json", [2, 9, 4, 1]),
        ("no-relation-label.jsonl", [2, 8, 4, 1]),
    ],
)
def test_relations(run, file, counts):
    found = checked(run, file, "relations")
    assert [found[f"n_{key}"] for key in ("sequences", "tokens", "spans", "relations")] == counts
    run(f"train relations {file} -o model -C 10 -q")
    learned = scores(run, file)
    assert (learned["relations"]["support"], learned["strict_relation_f1"]) == (counts[3], 1)
    if "no-relation" not in file:  # whose no_relation is not written
        assert json.loads(run(f"predict model {file}").out) == json.loads(Path(file).read_text())


@pytest.mark.parametrize(
    ("file", "n_features", "labels"),
    [("xmc-header.txt", 4, ["0", "1", "2"]), ("labels-comma-space.txt", 2, ["2", "3", "6"])],
)
def test_lists_of_labels(run, file, n_features, labels):
    found = checked(run, file, "multilabel")
    assert (found["n_rows"], found["n_features"], sorted(found["labels"])) == (
        3,
        n_features,
        labels,
    )
    run(f"train multilabel {file} -o model -C 100 -q")
    assert scores(run, file)["accuracy"] == 1
    assert run(f"predict model {file}").out.endswith(Path(file).read_text()[-5:])


def test_states_as_intervals():
    network = mg.BayesianNetwork.from_bif("states-as-intervals.bif")
    assert {k: list(v) for k, v in network.states_.items()} == {
        "age": ["(0_40]", "(40_99]"],
        "risk": ["low", "high"],
    }
    assert network.tables_["risk"].ravel() == pytest.approx([0.9, 0.1, 0.4, 0.6])
