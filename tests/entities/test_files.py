import json
import shutil
from pathlib import Path

import pytest

import margrave as mg
from tests.cli.conftest import run  # noqa: F401

TEXT = "🌧 Ada Byron joined Acme."
SPANS = [(2, 11, "PER"), (19, 23, "ORG")]
OBJECTS = [{"start": a, "end": b, "label": c} for a, b, c in SPANS]
LINKED = [{"id": 70 + a, "start_offset": a, "end_offset": b, "label": c} for a, b, c in SPANS]


def studio(shift=0, **more):
    values = [
        {"start": a + shift, "end": b + shift, "text": TEXT[a:b], "labels": [c]}
        for a, b, c in SPANS
    ]
    result = [{"id": f"r{k}", "type": "labels", "value": own} for k, own in enumerate(values)]
    result.append(
        {"type": "relation", "from_id": "r1", "to_id": "r0", "direction": "left", "labels": ["at"]}
    )
    return {
        "data": {"text": TEXT},
        "annotations": [{"result": [], "was_cancelled": False}, {"result": result}],
    } | more


RECORDS = {
    "prodigy": {
        "text": TEXT,
        "spans": OBJECTS,
        "tokens": [{"text": "🌧"}],
        "answer": "accept",
        "relations": [
            {
                "head": 2,
                "child": 4,
                "head_span": OBJECTS[0],
                "child_span": OBJECTS[1],
                "label": "at",
            }
        ],
    },
    "doccano": {"id": 1, "text": TEXT, "label": SPANS, "Comments": []},
    "old doccano": {"data": TEXT, "labels": SPANS},
    "linked": {
        "text": TEXT,
        "entities": LINKED,
        "relations": [{"id": 5, "from_id": 72, "to_id": 89, "type": "at"}],
    },
    "spacy": {"text": TEXT, "ents": OBJECTS, "label": "news"},
    "studio": studio(),
    "studio, in UTF-16 units": studio(1),
    "studio, in bytes": studio(3),
    "studio's short form": {
        "text": TEXT,
        "label": [own["value"] for own in studio(1)["annotations"][1]["result"][:2]],
    },
}


def write(path, *records):
    Path(path).write_text("".join(json.dumps(own) + "\n" for own in records))
    return path


@pytest.mark.parametrize("name", RECORDS)
def test_each_tools_export(name, tmp_path):
    lines, array = write(tmp_path / "a", RECORDS[name]), write(tmp_path / "b", [RECORDS[name]])
    assert mg.formats.read_spans(lines) == mg.formats.read_spans(array) == ([TEXT], [SPANS])


@pytest.mark.parametrize("name", ["prodigy", "linked", "studio, in UTF-16 units"])
def test_relations_from_raw_text(name, run):  # noqa: F811
    X, y = mg.formats.read_relations(write("a.jsonl", RECORDS[name]))
    assert (X, y) == ([{"text": TEXT, "mentions": [(2, 11), (19, 23)]}], [(SPANS, [(0, 1, "at")])])
    run("train relations a.jsonl -o m")
    assert json.loads(run("evaluate m a.jsonl --end-to-end --json").out)["strict_relation_f1"] == 1
    Path("b.jsonl").write_text(run("predict m -", stdin=TEXT + "\n").out)
    assert mg.formats.read_relations("b.jsonl") == (X, y)
    assert mg.load("m").predict([TEXT, (TEXT, [(1, 11), (19, 22)])]) == [
        y[0],
        ([(1, 11, "PER"), (19, 22, "ORG")], [(0, 1, "at")]),
    ]


@pytest.mark.parametrize("name", [name for name in RECORDS if not name.startswith("studio")])
def test_predictions_keep_the_files_layout(name, run):  # noqa: F811
    run(f"train entities {write('a.jsonl', RECORDS[name])} -o m")
    Path("b.jsonl").write_text(run("predict m a.jsonl").out)
    assert mg.formats.read_spans("b.jsonl") == ([TEXT], [SPANS])
    assert json.loads(Path("b.jsonl").read_text()).keys() == RECORDS[name].keys()


def test_label_studio_gets_predictions(run):  # noqa: F811
    run(f"train entities {write('a.json', [studio(1)])} -o m")
    [task] = json.loads(
        run(f"predict m {write('b.json', [{'data': {'text': TEXT}}])} --confidence").out
    )
    result = task["predictions"][0]["result"]
    assert [own["value"]["text"] for own in result] == ["Ada Byron", "Acme"]
    assert 0 < result[0]["score"] <= 1


def test_spacys_pairs(tmp_path):
    assert mg.formats.read_spans(write(tmp_path / "a.json", [[TEXT, {"entities": SPANS}]])) == (
        [TEXT],
        [SPANS],
    )


@pytest.mark.parametrize(
    "unlabelled",
    [{"text": "No", "spans": [], "answer": "reject"}, {"data": {"text": "No"}, "annotations": []}],
)
def test_texts_set_aside_are_counted(unlabelled, tmp_path):
    path = write(
        tmp_path / "a", unlabelled, RECORDS["prodigy"], {"text": "Yes", "answer": "accept"}
    )
    with pytest.warns(UserWarning, match="skipped 1 text.*line 1"):
        assert mg.formats.read_spans(path) == ([TEXT, "Yes"], [SPANS, []])


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "Ada", "label": [[0, 9, "P"]]}, "line 2.*runs from 0 to 9"),
        (
            {"text": "Ada", "spans": [{"start": 0, "end": 2, "label": "P", "text": "Ada"}]},
            "not exclusive",
        ),
        ({"text": "Ada", "spans": [{"start": 0, "end": 3}]}, "no label"),
        ({"text": "Ada", "spans": [[0, 3, "P"]], "label": [[0, 3, "Q"]]}, "under both"),
        ({"body": "Ada"}, r"line 2.*has the keys \['body'\]"),
    ],
)
def test_faults_are_named(record, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        mg.formats.read_spans(write(tmp_path / "a", RECORDS["doccano"], record))


def test_a_relation_without_its_entity_is_refused_where_relations_are_read(tmp_path):
    record = {"text": "Ada", "label": [[0, 3, "P"]], "relations": [{"head": 0, "tail": 4}]}
    with pytest.raises(ValueError, match=r"line 1.*links no two"):
        mg.formats.read_relations(write(tmp_path / "a.jsonl", record))


ANN = "T1\tPER 0 9\tAda Byron\nT2\tORG 17 21\tAcme\nT3\tPER {0}\tTom\nR1\tat Arg1:T1 Arg2:T2\t\n"
ANN += "#1\tNotes T2\tfirm\n"


@pytest.mark.parametrize(
    ("end", "place"), [("\n", "23 26"), ("\r\n", "24 27"), ("\r\n", "23 26"), ("\n", "24 27")]
)
def test_brat_with_either_line_end(end, place, tmp_path):
    text = f"Ada Byron joined Acme.{end}Tom stayed."
    (tmp_path / "a.txt").write_bytes(text.encode())
    (tmp_path / "a.ann").write_text(ANN.format(place))
    for path in tmp_path, tmp_path / "a.ann":
        [found], [spans] = mg.formats.read_spans(path)
        assert (found, [text[a:b] for a, b, _ in spans]) == (text, ["Ada Byron", "Acme", "Tom"])
        assert mg.formats.read_relations(path)[1][0].relations == [(0, 1, "at")]


def test_brats_fragments_and_faults(tmp_path):
    (tmp_path / "a.txt").write_text("New\nYork and Rome bus")
    (tmp_path / "a.ann").write_text("T1\tL 0 3;4 8\tNew York\nT2\tX 4 8;18 21\tYork bus\n")
    with pytest.warns(UserWarning, match="1 span with gaps"):
        assert mg.formats.read_spans(tmp_path)[1] == [[(0, 8, "L"), (4, 8, "X"), (18, 21, "X")]]
    (tmp_path / "a.ann").write_text("T1\tL 0 3\tNew\nT2 L three\n")
    with pytest.raises(ValueError, match=r"a\.ann, line 2"):
        mg.formats.read_spans(tmp_path)


def test_commands_on_a_folder(run):  # noqa: F811
    Path("docs").mkdir()
    Path("docs/a.txt").write_text("Ada Byron joined Acme.\nTom stayed.\n")
    Path("docs/a.ann").write_text(ANN.format("23 26"))
    facts = json.loads(run("check entities docs --json").out)
    assert (facts["n_spans"], facts["n_labels"], facts["first"][:2]) == (3, 2, ["Ada", "Byron"])
    facts = json.loads(run("check relations docs/a.ann --json").out)
    assert (facts["n_spans"], facts["n_relations"]) == (3, 1)
    run("train entities docs -o m")
    assert json.loads(run("evaluate m docs --json").out)["f1"] == 1
    shutil.copy("docs/a.txt", "docs/b.txt")
    first, second = map(json.loads, run("predict m docs").out.splitlines())
    assert first["spans"] == second["spans"] != []


def test_plain_text_gives_a_line_for_each(run):  # noqa: F811
    run("train entities ner-train.txt -o m")
    texts = ["Ada Lovelace left", "", "Alan Turing came", "They saw London", "[1] <i>Ada</i> \x1b"]
    records = list(
        map(json.loads, run("predict m - --confidence", stdin="\n".join(texts)).out.splitlines())
    )
    assert [own["text"] for own in records] == texts
    assert records[0]["spans"][0].items() >= {"start": 0, "end": 12, "label": "PER"}.items()
    page = run("predict m - --html", stdin="\n".join(texts)).out
    assert ">Ada Lovelace</mark>" in page
    assert "<i>" not in page
    assert "\x1b" not in page
    assert "Lovelace" in run("explain m - --token 1", stdin=texts[0]).out


def test_files_of_tokens_keep_their_tokens(run):  # noqa: F811
    run("train entities entities-train.jsonl -o m")
    scores = json.loads(run("evaluate m ner-test.txt --json").out)
    blocks = run("predict m ner-test.txt").out.strip().split("\n\n")
    true, found = (
        [[line.split()[k] for line in own.split("\n")] for own in blocks] for k in (1, 2)
    )
    assert 0.5 < scores["f1"] == pytest.approx(mg.metrics.span_f1(true, found))
    assert run("predict m words.txt").out.split("\n")[0].split()[1] == "O"


def test_tags_beside_words_are_inputs_only_if_named(run):  # noqa: F811
    Path("a.txt").write_text("Ada NNP B-PER\nleft VBD O\n\nTom NNP B-PER\nran VBD O\n")
    run("train entities a.txt -o m")
    assert mg.load("m").predict(["Ada left"]) == [[(0, 3, "PER")]]
    run("train entities a.txt -o m --columns 0,1")
    assert json.loads(run("evaluate m a.txt --json").out)["f1"] == 1
    with pytest.raises(TypeError, match="no raw text"):
        mg.load("m").predict(["Ada left"])


def test_a_long_file_streams(run, monkeypatch):  # noqa: F811
    run("train entities entities-train.jsonl -o m --max-iter 1")
    commands = (
        "predict m texts.txt",
        "predict m entities-test.jsonl",
        "evaluate m entities-test.jsonl --errors --json",
    )
    whole = [run(command).out for command in commands]
    monkeypatch.setattr("margrave.formats.streaming.PIECE_BYTES", 64)
    monkeypatch.setattr("margrave.formats.text_stream._BLOCK_BYTES", 64)
    assert [run(command).out for command in commands] == whole


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("😀😀 Ada left London today.", [[5, 8, "PER"], [14, 20, "LOC"]]),
        ("Hi\r\nAda left London today.", [[3, 6, "PER"], [12, 18, "LOC"]]),
    ],
)
def test_offsets_without_quotes_are_converted_where_only_another_unit_fits(tmp_path, text, given):
    path = write(tmp_path / "a.jsonl", {"text": text, "label": given})
    with pytest.warns(UserWarning, match="1 text whose offsets fit the words only"):
        _, [spans] = mg.formats.read_spans(path)
    assert [text[a:b] for a, b, _ in spans] == ["Ada", "London"]


@pytest.mark.filterwarnings("error")
def test_a_span_inside_a_word_stays_where_it_is(tmp_path):
    path = write(tmp_path / "a.jsonl", {"text": "Für Zürichs See", "label": [[4, 10, "LOC"]]})
    assert mg.formats.read_spans(path)[1] == [[(4, 10, "LOC")]]


@pytest.mark.parametrize(
    "more",
    [
        {"spans": OBJECTS[:1], "_view_id": "ner"},
        {"spans": [OBJECTS[0] | {"answer": "accept"}, OBJECTS[1] | {"answer": "reject"}]},
    ],
)
def test_binary_answers_leave_the_rest_of_a_text_unknown(tmp_path, more):
    path = write(tmp_path / "a.jsonl", {"text": TEXT, "answer": "accept"} | more)
    with pytest.warns(UserWarning, match="answers for single spans"):
        texts, spans = mg.formats.read_spans(path)
    assert spans == [[SPANS[0], (0, 2, None), (11, len(TEXT), None)]]
    assert mg.EntityRecognizer().fit(texts, spans).classes_.tolist() == ["PER"]


def task(data, kind="labels", **value):
    value = {"start": 2, "end": 11, "text": "Ada Byron", "labels": ["PER"]} | value
    value = {key: own for key, own in value.items() if own}
    return {"data": data, "annotations": [{"result": [{"type": kind, "value": value}]}]}


def test_label_studio_s_text_is_the_field_that_its_spans_quote(tmp_path):
    data = {"source": "the wire", "body": TEXT}
    path = write(tmp_path / "a.jsonl", {"data": data, "annotations": [{"result": []}]}, task(data))
    assert mg.formats.read_spans(path) == ([TEXT, TEXT], [[], SPANS[:1]])


def test_a_taxonomy_labels_a_span(tmp_path):
    own = task({"text": TEXT}, "taxonomy", labels=None, taxonomy=[["Agent", "PER"]])
    assert mg.formats.read_spans(write(tmp_path / "a.jsonl", own))[1] == [SPANS[:1]]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (task({"text": TEXT}, "hypertextlabels"), "has hypertextlabels"),
        (task({"text": "/data/upload/1/a.txt"}, text=None), "has the address of its text"),
    ],
)
def test_spans_that_are_not_in_a_task_s_text_are_refused(tmp_path, record, message):
    with pytest.raises(ValueError, match=message):
        mg.formats.read_spans(write(tmp_path / "a.jsonl", record))


def test_label_studio_s_table(tmp_path):
    cell = json.dumps(RECORDS["studio's short form"]["label"]).replace('"', '""')
    path = tmp_path / "a.csv"
    path.write_text(f'annotation_id,annotator,label,text\n1,1,"{cell}",{TEXT}\n2,1,,Rain\n')
    assert mg.formats.read_spans(path) == ([TEXT, "Rain"], [SPANS, []])


@pytest.mark.parametrize(
    "record",
    [
        {"classes": ["PER"], "annotations": [[TEXT, {"entities": SPANS}], None]},
        {"text": TEXT, "spans": SPANS, "data": {"source": "the wire"}},
        RECORDS["linked"] | {"relations": [{"from_id": 72, "to_id": 1, "type": "at"}]},
    ],
)
def test_what_else_a_record_holds_does_not_matter(tmp_path, record):
    assert mg.formats.read_spans(write(tmp_path / "a.json", record)) == ([TEXT], [SPANS])


def test_brat_s_offsets_may_count_a_byte_order_mark(tmp_path):
    (tmp_path / "a.txt").write_text("Ada left.", encoding="utf-8-sig")
    (tmp_path / "a.ann").write_text("T1\tPER 1 4\tAda\n")
    assert mg.formats.read_spans(tmp_path / "a.txt") == (["Ada left."], [[(0, 3, "PER")]])


@pytest.mark.parametrize(
    ("given", "written"), [("PER", "PER"), ("PER-B", "B-PER"), ("B-PER", "B-PER")]
)
def test_predict_knows_a_file_of_tokens_in_any_spelling(run, given, written):  # noqa: F811
    Path("a.txt").write_text(f"Ada {given}\nleft O\n\n" * 3)
    run("train entities a.txt -o a.margrave")
    assert run("predict a.margrave a.txt").out.split()[:3] == ["Ada", given, written]


@pytest.mark.filterwarnings("error")
def test_a_span_inside_a_word_is_not_moved_to_where_bytes_would_put_it(tmp_path):
    text = "éééééééé Roma anoLyon"  # as bytes, these offsets would give "Roma"
    path = write(tmp_path / "a.jsonl", {"text": text, "label": [[17, 21, "LOC"]]})
    assert mg.formats.read_spans(path)[1] == [[(17, 21, "LOC")]]
