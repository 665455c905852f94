"""The web service of the manual, run as a user runs it, on loopback."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

import margrave as mg
from tests.estimators.fits import EXAMPLES
from tests.fixtures.make import FOLDER, MODELS

TAGGER = FOLDER / "command-tagger.margrave"


@contextmanager
def serving(model):
    command = [sys.executable, EXAMPLES / "service.py", model, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = urlsplit(process.stdout.readline().split()[-1])
            assert url.hostname == "127.0.0.1"
            yield url.hostname, url.port
        finally:
            process.kill()


@pytest.fixture(scope="module")
def address():
    with serving(TAGGER) as found:
        yield found


def ask(address, body, method="POST", path="/predict", **headers):
    with closing(HTTPConnection(*address, timeout=120)) as connection:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        assert response.getheader("Content-Type") == "application/json"
        return response.status, json.load(response)


def test_threads_get_the_model_s_answers_while_a_client_is_silent(address):
    X, _ = mg.formats.read_columns(EXAMPLES / "ner-train.txt")
    batches = [X[k : k + 1 + k % 3] for k in range(len(X))] + [[], [[]], [["Zoë", "東京"]]]
    bodies = [json.dumps(batch, ensure_ascii=False).encode() for batch in batches]
    with socket.create_connection(address), ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda body: ask(address, body), bodies))
    assert found == [(200, mg.load(TAGGER).predict(batch)) for batch in batches]


@pytest.mark.parametrize(
    ("body", "options", "status", "message"),
    [
        ("[[", {}, 400, "line 1 column 3"),
        ("", {}, 400, "line 1 column 1"),
        (b'[["\xff"]]', {}, 400, "utf-8"),
        ("[" * 100_000, {}, 400, "recursion"),
        ('{"text": "Ada left"}', {}, 400, "a JSON list"),
        ('["Ada", "left"]', {}, 400, "sequence"),
        ('[["Ada"], ["left", {"a": 1}]]', {}, 400, "sequence 1"),
        ("[[null]]", {}, 400, "sequence 0"),
        (None, {"path": "/"}, 404, "/predict"),
        (None, {"method": "GET"}, 405, "POST"),
        (None, {"Content-Length": "-1"}, 411, "Content-Length"),
        (None, {"Content-Length": "1000001"}, 413, "at most"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request_is_explained_and_the_next_one_served(
    address, body, options, status, message
):
    found, result = ask(address, body, **options)
    assert found == status
    assert message in result["error"]
    assert ask(address, '[["Ada"]]')[0] == 200


def test_it_serves_a_model_that_predicts_arrays():
    X, _ = MODELS["classifier"][1]()
    expected = json.loads((FOLDER / "classifier.json").read_text())["predictions"]
    with serving(FOLDER / "classifier.margrave") as address:
        assert ask(address, json.dumps(X.tolist())) == (200, expected)
