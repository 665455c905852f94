"""`predict` and `evaluate` give in pieces what they give on the whole file."""

import bz2
import gc
import gzip
import json
import lzma
import os
import random
import select
import subprocess
import sys
from pathlib import Path

import pytest

from margrave.formats import streaming, text_stream
from margrave.formats.pieces import Piece
from tests.formats.writers import WRITERS

RNG = random.Random(0)
WORDS = [("Ada", "N", "B-PER"), ("Roma", "N", "B-LOC"), ("é", "V", "O"), ("#", "P", "O")]
SENTENCES = [[WORDS[0], *RNG.choices(WORDS, k=RNG.randrange(1, 6))] for _ in range(120)]
TAGGED = [
    [(word.replace("#", "to"), tag) for word, _, tag in [*own, WORDS[2]]] for own in SENTENCES
]
ROWS = [(round(RNG.gauss(k % 2, 1), 2), RNG.choice("uv"), k % 2, k % 3 // 2) for k in range(300)]


def sequences(line, end="\n"):
    return "".join("".join(line(k, *w) for k, w in enumerate(s, 1)) + end for s in SENTENCES)


def rows(line):
    return "".join(line(*row) + "\n" for row in ROWS)


def relations(indent):
    entities = [{"type": "P", "start": 0, "end": 1}, {"type": "L", "start": 1, "end": 2}]
    found = {"entities": entities, "relations": [{"type": "in", "head": 0, "tail": 1}]}
    records = ({"tokens": [w for w, *_ in s]} | found for s in SENTENCES[:40])
    return "".join(json.dumps(record, indent=indent) + "\n" for record in records)


COLUMNS = sequences(lambda k, *cells: " ".join(cells) + "\n")
CONLLU = sequences(lambda k, w, p, t: f"{k}\t{w}\t_\t{p}\t_\t_\t{k - 1}\t{t}\t_\t_\n", "\n# c\n\n")
TABLE = "x,kind,label\n" + rows(lambda x, c, a, b: f"{x},{c},{'ab'[a]}")
ARFF = "% a, b\n@relation 'r: -C -2'\n@attribute x numeric\n@attribute c {u,v}\n" + (
    "@attribute a {0,1}\n@attribute b {0,1}\n@data\n"
)
FILES = {
    "columns": ("tagger", "-DOCSTART- X O\n\n# a note\n" + COLUMNS + "\n\n# the end\n"),
    "header": ("tagger", "word\tpos\ttag\n" + COLUMNS.replace(" ", "\t")),
    "conllu": ("tagger", CONLLU),
    "crfsuite": ("tagger --format crfsuite", sequences(lambda k, w, p, t: f"{t}\tw={w}\t{p}\n")),
    "svmhmm": ("tagger", "".join(f"{k % 2 + 1} qid:{k // 7} {k % 3 + 1}:1\n" for k in range(400))),
    "hmm": ("hmm --solver ml", COLUMNS),
    "parser": ("parser --hash-bits 10", CONLLU),
    "table": ("classifier", TABLE + TABLE + "\n# the end\n"),
    "quotes": ("classifier", "x;t;y\n" + rows(lambda x, c, a, b: f'{x};"{c}\n;""\n{c}";{a}')),
    "libsvm": ("classifier", rows(lambda x, c, a, b: f"{a} 1:{x} {2 + b}:1")),
    "network": ("network --solver ml", TABLE),
    "arff": ("multilabel", ARFF + rows(lambda *row: ",".join(map(str, row)))),
    "lists": ("multilabel", rows(lambda x, c, a, b: f"{a},{2 + b} 1:{x}")),
    "jsonl": ("relations", relations(None)),
    "indented": ("relations", relations(0)),
    "fasta": ("tagger", ">p1\nMKLVVAAK\niiMMMMoo\n>p2\nMRLLIVD\niMMMMoo\n" * 60),
    **{f"tagged {name}": ("tagger", write(TAGGED)) for name, (_, write) in WRITERS.items()},
}


@pytest.fixture
def cut(monkeypatch):
    def cut(size):
        monkeypatch.setattr(streaming, "PIECE_BYTES", size)
        monkeypatch.setattr(text_stream, "_BLOCK_BYTES", size)

    return cut


def train(run, kind):
    task, text = FILES[kind]
    Path("data").write_text(text, "utf-8")
    run(f"train {task} data -o model -q --max-iter 2")
    return text


@pytest.mark.parametrize("kind", FILES)
def test_pieces_give_what_the_whole_gives(run, cut, kind):
    text = train(run, kind)
    commands = "predict model data", "evaluate model data --json"
    whole = list(map(run, commands))
    for size in (157, 1000):
        cut(size)
        assert list(map(run, commands)) == whole
    assert run("predict model -", stdin=text).out == whole[0].out


@pytest.mark.parametrize("kind", FILES)
def test_no_piece_waits_for_the_collector(run, cut, kind):
    """The command seldom collects cycles, so with one in each piece, memory grows with the file."""
    train(run, kind)
    cut(500)
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        run("predict model data")
        run("evaluate model data")
        gc.collect()
        n_pieces = sum(isinstance(found, Piece) for found in gc.garbage)
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
    assert not n_pieces


@pytest.mark.parametrize(
    "save",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: bz2.compress(text.encode()),
        lambda text: lzma.compress(text.encode()),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.replace("\n", "\r\r\n").encode("utf-8-sig") + b"\x1a",
        lambda text: text.encode("cp1252"),
    ],
)
def test_however_the_file_was_saved(run, cut, save):
    text = "Ada N B-PER\n\n" * 100 + train(run, "columns")
    expected = run("predict model -", stdin=text).out
    Path("saved").write_bytes(save(text))
    cut(101)
    run("predict model saved -o out.gz")
    assert gzip.decompress(Path("out.gz").read_bytes()).decode() == expected


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("columns", b"Ada N\n"),
        ("columns", b"\xe9 V O\n"),
        ("conllu", b"7\tx\n"),
        ("crfsuite", b"O\tw:x\n"),
        ("svmhmm", b"1 qid:99 x\n"),
        ("quotes", b"1;2;3;4\n"),
        ("table", b"x1,u,a\n"),
        ("libsvm", b"1 1:1 1:2\n"),
        ("arff", b"1,w,0,1\n"),
        ("jsonl", b"{]\n"),
    ],
)
def test_a_late_fault_has_its_line_and_costs_no_file(run, cut, kind, fault):
    text = train(run, kind)
    Path("faulty").write_bytes(text.encode() + fault)
    Path("out").write_text("earlier")
    before = os.listdir()
    cut(500)
    error = run("predict model faulty -o out", status=1).err
    assert f"faulty, line {text.count(chr(10)) + 1}" in error
    assert (Path("out").read_text(), os.listdir()) == ("earlier", before)


@pytest.mark.parametrize("kind", ["table", "network"])
def test_checks_judge_the_file_and_not_a_piece(run, cut, kind):
    train(run, kind)
    header, _, known = TABLE.partition("\n")
    unknown = known.replace("u", "p").replace("v", "q").replace("a", "c").replace("b", "d")
    cut(400)
    for parts in ([unknown, known], [known, unknown], [unknown, known[:10]]):
        text = f"{header}\n{''.join(parts)}".rpartition("\n")[0]
        Path("later").write_text(text)
        assert run("predict model later").out.count("\n") == text.count("\n") + 1
        run("evaluate model later")
    Path("later").write_text(f"{header}\n{unknown}")
    result = run("predict model later", status=1)
    assert "knows none" in result.err
    assert not result.out


def test_a_decision_that_proves_wrong_is_an_error(run, cut):
    train(run, "table")
    cut(200)
    Path("later").write_text("x;kind\n" + "1.234;u\n" * 100 + "1,5;v\n")
    assert "',' is the decimal mark" in run("predict model later", status=1).err
    Path("later").write_bytes("x,kind\n1,é\n".encode("cp1252") + b"1,u\n" * 300 + "1,é\n".encode())
    assert "line 303 is UTF-8" in run("predict model later", status=1).err


@pytest.mark.skipif(sys.platform == "win32", reason="select takes no pipes")
def test_a_slow_producer_gets_each_answer_and_little_is_imported(run):
    train(run, "table")
    expected = run("predict model data").out.encode().splitlines(keepends=True)
    command = [sys.executable, "-X", "importtime", "-m", "margrave", "predict", "model", "-"]
    with (
        open("imports", "wb") as log,
        subprocess.Popen(command, 0, stdin=-1, stdout=-1, stderr=log) as process,
    ):
        for k, line in enumerate(TABLE.encode().splitlines(keepends=True)[:20]):
            process.stdin.write(line)
            for answer in expected[k - (k == 1) : k + 1] if k else ():
                assert select.select([process.stdout], [], [], 120)[0]
                assert process.stdout.readline() == answer
    assert process.returncode == 0
    imported = {line.split()[-1] for line in Path("imports").read_text().splitlines()}
    assert "numpy" in imported
    assert not imported & {"numba", "scipy", "sklearn", "chardet", "xopen", "rich", "clevercsv"}
