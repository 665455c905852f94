import gzip
import hashlib
import io
import json
import pickle
import re
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file

from margrave import datasets
from margrave.datasets import fetch
from margrave.datasets.sources import SOURCES
from margrave.formats.text import read_text

TEXT = b"Ada NNP B-NP\nleft VBD B-VP\n"
PARSED = [[("Ada", "NNP"), ("left", "VBD")]], [["B-NP", "B-VP"]]


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """Send all downloads to a loopback server, which serves each entry of this dict once."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in files else 404)
            self.end_headers()
            self.wfile.write(files.pop(self.path, b""))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setattr(fetch, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(fetch, "_cache_folder", lambda: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MARGRAVE_DATA", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield files
        server.shutdown()


@pytest.fixture
def publish(served, monkeypatch):
    def publish(name, content, expected=None):
        source = SOURCES[name]._replace(sha256=hashlib.sha256(expected or content).hexdigest())
        monkeypatch.setitem(SOURCES, name, source)
        served[f"/{source.commit}/{source.path}"] = content

    return publish


@pytest.fixture
def real_data(data_dir, served, monkeypatch):
    monkeypatch.setenv("MARGRAVE_DATA", str(data_dir))
    return data_dir


def zipped(member, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr(member, content)
    return archive.getvalue()


def test_a_download_is_kept_and_a_damaged_copy_replaced(publish):
    publish("conll2002/esp.train", TEXT)
    assert datasets.load_conll2002("train") == PARSED
    assert datasets.load_conll2002("train") == PARSED  # the server has nothing more to give
    fetch.fetch("conll2002/esp.train").write_bytes(b"damaged")
    publish("conll2002/esp.train", TEXT)
    assert datasets.load_conll2002("train") == PARSED


def test_a_member_of_an_archive_is_loaded(publish):
    publish("conll2000/test.txt", zipped("conll2000/test.txt", TEXT), expected=TEXT)
    assert datasets.load_conll2000("test") == PARSED


@pytest.mark.parametrize(
    "content",
    [None, b"<html>", zipped("other", TEXT), zipped("conll2000/test.txt", TEXT + b"!")],
    ids=["missing", "no archive", "no member", "altered"],
)
def test_a_bad_download_is_explained_and_not_kept(publish, tmp_path, content):
    if content:
        publish("conll2000/test.txt", content, expected=TEXT)
    with pytest.raises(OSError, match=r"set MARGRAVE_DATA .* conll2000/test\.txt"):
        datasets.load_conll2000("test")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_only_a_verified_pickle_is_loaded(publish, tmp_path):
    words = {"data": [np.eye(2, 128), np.eye(1, 128)], "labels": [[0, 25], [1]], "folds": [3, 4]}
    (tmp_path / "ocr").mkdir()
    (tmp_path / "ocr/letters.pickle").write_bytes(pickle.dumps(words))
    publish("ocr/letters.npz", pickle.dumps(words), expected=b"something else")
    with pytest.raises(OSError, match="does not match"):
        datasets.load_ocr()
    publish("ocr/letters.npz", pickle.dumps(words))
    X, y = datasets.load_ocr(3)
    np.testing.assert_array_equal(X, [np.eye(2, 128)])
    assert y == [["a", "z"]]


def test_a_member_of_a_json_object_is_loaded(publish):
    part = [{"tokens": ["Ada"], "entities": [], "relations": []}]
    whole = json.dumps({"train": [], "dev": part}, indent=1)
    publish("conll04/conll04_dev.json", whole.encode(), expected=json.dumps(part).encode())
    assert datasets.load_conll04("dev") == ([{"tokens": ["Ada"], "mentions": []}], [([], [])])


@pytest.mark.usefixtures("real_data")
def test_both_forms_of_conll04_agree():
    def facts(X, y, word):
        return [
            tuple(" ".join(map(word, x["tokens"][slice(*e[k][:2])])) for k in (head, tail))
            for x, (e, relations) in zip(X, y, strict=True)
            for head, tail, _ in relations
        ]

    X, y = datasets.load_conll04_corpus()
    whole = facts(X, y, lambda token: token[0])
    assert (len(X), sum(len(entities) for entities, _ in y), len(whole)) == (5516, 14_177, 2048)
    part = facts(*datasets.load_conll04("train"), str)
    assert len(part) == 1283
    assert len(set(part) - set(whole)) < 0.02 * len(part)  # a few are tokenised otherwise


def test_the_published_snakes_list_their_grids(publish):
    image, labels = np.eye(2, 3)[None], np.array([[0, 1]])
    publish("snakes/snakes.npz", pickle.dumps({"X_test": [image], "Y_test": [labels]}))
    np.testing.assert_equal(datasets.load_snakes("test", as_graphs=False), ([image], [labels]))
    [(nodes, edges, on_edges)], y = datasets.load_snakes("test")
    assert nodes.shape == (2, 18)
    np.testing.assert_equal((edges, on_edges, y), ([[0, 1]], [[0, 1, 1, 0, 0, 0, 0, 0]], labels))


def test_a_plain_local_file_needs_no_download(tmp_path):
    (tmp_path / "conll2000").mkdir()
    (tmp_path / "conll2000/train.txt").write_bytes(TEXT)
    assert datasets.load_conll2000("train") == PARSED


@pytest.mark.parametrize(
    ("load", "arguments", "choices"),
    [
        (datasets.load_conll2000, ["dev"], "train, test,"),
        (datasets.load_conll2002, ["test"], "train, testa, testb,"),
        (datasets.load_ud, ["la_perseus", "dev"], "train, test,"),
        (datasets.load_ud, ["en", "dev"], "en_ewt, la_perseus,"),
        (datasets.load_dna, ["dev"], "'train', 'test'"),
        (datasets.load_ocr, [10], "0 to 9"),
        (datasets.load_ocr, ["train"], "0 to 9"),
    ],
)
def test_a_wrong_name_lists_the_choices(load, arguments, choices):
    with pytest.raises(ValueError, match=choices):
        load(*arguments)


@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(
    ("load", "arguments", "n_sequences", "n_tokens"),
    [
        (datasets.load_conll2000, ["test"], 2012, 47_377),
        (datasets.load_conll2002, ["testb"], 1517, 51_533),
        (datasets.load_ud, ["en_ewt", "dev"], 2001, 25_147),
        (datasets.load_ud, ["la_perseus", "test"], 939, 10_964),
        (datasets.load_ocr, [], 6877, 52_152),
    ],
)
def test_real_sets_have_their_known_sizes(load, arguments, n_sequences, n_tokens):
    X, y = load(*arguments)
    assert list(map(len, X)) == list(map(len, y))
    assert (len(X), sum(map(len, X))) == (n_sequences, n_tokens)


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize("name", [name for name in SOURCES if not name.endswith(".npz")])
def test_checksums_are_those_of_the_real_files(name):
    content = gzip.decompress(fetch.fetch(name).read_bytes())
    if name == "protein/protein-secondary-structure.train":  # its source has no header
        content = content[content.index(b"<>") :]
    assert hashlib.sha256(content).hexdigest() == SOURCES[name].sha256


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(
    ("split", "sizes"), [("train", (1513, 10722)), ("test", (146, 1094)), ("us50", (687, 4627))]
)
def test_addresses_pair_each_token_with_its_element(split, sizes):
    X, y = datasets.load_addresses(split)
    assert (len(X), sum(map(len, X))) == sizes
    name = next(name for name in SOURCES if name.startswith(f"addresses/{split}"))
    fields = re.findall(r"<(\w+)>[^<]*</", read_text(fetch.fetch(name)))
    assert [field for fields in y for field in fields] == fields


@pytest.mark.usefixtures("real_data")
def test_scene_has_its_known_size():
    assert [part.shape for part in datasets.load_scene("test")] == [(1196, 294), (1196, 6)]


@pytest.mark.usefixtures("real_data")
def test_dna_is_what_scikit_learn_reads():
    X, y = datasets.load_dna("test")
    expected, labels = load_svmlight_file(fetch.fetch("multiclass/dna.scale.t"))
    assert X.shape == (1186, 180)
    np.testing.assert_array_equal(X.toarray(), expected.toarray())
    assert y == labels.tolist()


def test_the_template_has_the_features_of_the_crfpp_example(data_dir):
    def rules(text):
        return re.findall(r"^(?:U\d+:(.+)|(B))$", text, re.MULTILINE)

    original = rules(read_text(data_dir / "formats/crfpp/chunking.template.gz"))
    assert rules(datasets.load_chunking_template()) == original
    assert len(original) == 20
