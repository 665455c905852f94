"""Inputs past each limit. `main` tries them all under a cap on memory and processor time."""

import functools
import gzip
import json
import resource
import struct
from pathlib import Path

import numpy as np
import psutil
import scipy.sparse

import margrave as mg
from margrave import formats
from margrave.compat import import_model
from margrave.formats import model_file
from margrave.formats.bif import read_bif
from tests.estimators.tampering import changed
from tests.fixtures.make import FOLDER

SPARE_BYTES = 1_000_000_000
SPARE_SECONDS = 120  # far more than is needed, as some kernels may have to be compiled


def file(content):
    path = Path("input")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def packed(n_mebibytes, noise=0):
    """Return short rows, packed. So many random bytes in each mebibyte lower the ratio."""
    return file(
        gzip.compress(b"a O\n" * 2**18 + np.random.default_rng(0).bytes(noise)) * n_mebibytes
    )


def forged(outline, size=None):
    body = gzip.compress(struct.pack("<Q", size or len(outline)) + outline, 1)
    header = model_file._HEADER.pack(model_file.MAGIC, 1, len(body))
    return mg.load(file(header + body + model_file._checksum(header, [body])))


def declared(n_weights):
    return forged(json.dumps({"array": "float64", "shape": [n_weights]}).encode())


def altered(name, **state):
    content = model_file.read_model(FOLDER / f"{name}.margrave")
    model_file.write_model("input", changed(content, ["state"], lambda old: old | state))
    return mg.load("input")


def crfsuite_header(n_labels):
    return file(struct.pack("<4sI4sI4x2I5I", b"lCRF", 48, b"FOMC", 100, n_labels, *[0] * 6))


def network(n_parents, n_states, n_children=1):
    """Return a small file whose `default` rows stand for large tables."""
    parents, states = [f"p{k}" for k in range(n_parents)], ", ".join(map(str, range(n_states)))
    children, row = [f"c{k}" for k in range(n_children)], ", ".join([str(1 / n_states)] * n_states)
    kind = f"type discrete [ {n_states} ] {{ {states} }};"
    lines = [f"variable {name} {{ {kind} }}" for name in parents + children]
    lines += [f"probability ( {c} | {', '.join(parents)} ) {{ default {row}; }}" for c in children]
    return file("\n".join(lines))


def distinct(n):
    return [["word"] * n], [list(range(n))]


def wide(n_features, n_classes, **parameters):
    X = scipy.sparse.csr_array((n_classes, n_features))
    return mg.Classifier(**parameters).fit(X, range(n_classes))


def endless_dict():
    token = {}
    token["self"] = token
    return token


def deep_rule():
    return functools.reduce(lambda rule, _: ~rule, range(5000), mg.constraints.has("a"))


def many_scores():
    X, y = [["a"] * 200_000], [list(range(100)) * 2000]
    return mg.SequenceTagger(mg.Templates("U:%x[0,0]\nB:%x[0,0]")).fit(X, y)


def large_program():
    model = fit(*distinct(100), solver="perceptron", max_iter=1, auto_calibrate=False)
    return model.set_params(inference="ilp").predict([["word"] * 1000])


def fit(X, y, **parameters):
    return mg.SequenceTagger(**parameters).fit(X, y)


# What the message must hold, and what provokes it.
CASES = {
    "input, line 2: the line's length": lambda: formats.read_columns(file("a O\n" + "a " * 9**8)),
    "input: the ratio of unpacked": lambda: formats.read_columns(packed(200)),
    "input: the unpacked size": lambda: formats.read_columns(packed(3000, noise=5000)),
    "reading input needs at least 1.26": lambda: formats.read_columns(packed(600, noise=5000)),
    "reading input needs at least 1.44": lambda: formats.read_columns(file("\n" * (3 * 10**7))),
    "the number of columns is 1,000,001": lambda: formats.read_columns(file("a " * 1_000_001)),
    "line 1: a feature's index": lambda: formats.read_libsvm(file("1 4000000000:1")),
    "line 1: the depth of nesting": lambda: formats.read_relations(file("[" * 10**6)),
    "line 2: the depth of nesting": lambda: formats.read_relations(
        file("\n" + "[" * 40 + "]" * 40)
    ),
    "token 0, key 'self:self": lambda: fit([[endless_dict()]], [["a"]]),
    "~~~: the depth of nesting": lambda: mg.constraints.parse("~" * 500 + "has('a')"),
    "the depth of nesting is over": lambda: fit([["a"]], [["a"]], constraints=deep_rule()),
    "a rule's length": lambda: mg.constraints.parse("has('a') & " * 10**5),
    "the number of templates": lambda: mg.Templates("U:%x[0,0]\n" * 10**5),
    "a template's length": lambda: mg.Templates("u:" + "%x[0,0]" * 10**6),
    "a template's number of macros": lambda: mg.Templates("U:" + "%x[0,0]" * 1200),
    "line 22: with the table of 'c0', the number of cells": lambda: read_bif(network(20, 4)),
    "'c2', the number of cells in all tables": lambda: read_bif(network(2, 256, n_children=500)),
    "a variable's number of parents": lambda: read_bif(network(100, 1)),
    "a comment does not end": lambda: read_bif(file("/* " * 10**6)),
    "sequence 1: the number of tokens": lambda: fit([["a"], ["a"] * (10**7 + 1)], [["a"], []]),
    "200,000 tokens: the number of scores": many_scores,
    "labels is 20,000, over the limit of 5,000": lambda: fit(*distinct(20_000)),
    "labels is 30,000, over the limit of 5,000": lambda: mg.HMM().fit(*distinct(30_000)),
    "labels is 6,000, over": lambda: mg.GraphLabeler().fit(
        [(np.ones((6000, 1)), [])], [range(6000)]
    ),
    "labels is 200,000, over the limit of 100,000": lambda: wide(1, 200_000),
    "local learning on 50,000 rows": lambda: wide(1, 50_000, learning="local"),
    "a model of 999,999,999 features needs": lambda: wide(10**9 - 1, 3),
    "the number of weights is 3,000,003,000": lambda: wide(10**6, 3000),
    "1,000,001,000 weights needs at least 8.00 GB": lambda: wide(10**6, 1000),
    "weights needs at least 4.00 GB": lambda: wide(10**6, 1000, solver="perceptron"),
    "a model of 30,000,030 weights needs": lambda: wide(10**6, 30, solver="lbfgs"),
    "min_count, or set or lower hash_bits, or leave all_pairs off, or choose a solver": lambda: fit(
        [[[str(k)]] for k in range(200_000)],
        [[k % 1000] for k in range(200_000)],
        all_pairs=True,
    ),
    "a graph of 20,000 labels needs": lambda: mg.MultilabelClassifier("full").fit(
        [[0], [1]], np.eye(2, 20_000, dtype=int)
    ),
    "its integer program has over 5,000,000": large_program,
    "the outline's size": lambda: forged(b"", size=2**40),
    "input: the model needs at least 1.68 GB": lambda: forged(b"[" + b"[]," * (3 * 10**7)),
    "the arrays' size": lambda: declared(2**40),
    "input: the model needs at least 16.00 GB": lambda: declared(2 * 10**9),
    "used: the number of distinct labels": lambda: altered("tagger-words", labels=[*range(90_000)]),
    "labels is 90,000": lambda: altered("hmm", labels=[*range(90_000)]),
    "labels is 70,000": lambda: import_model(crfsuite_header(70_000)),
}


def main():
    """Print each case's message as a line of JSON. Any other outcome ends the process."""
    own = psutil.Process()
    caps = {
        resource.RLIMIT_AS: own.memory_info().vms + SPARE_BYTES,
        resource.RLIMIT_CPU: int(sum(own.cpu_times()[:2])) + SPARE_SECONDS,
    }
    for kind, cap in caps.items():
        resource.setrlimit(kind, (cap, cap))
    for expected, provoke in CASES.items():
        try:
            provoke()
        except ValueError as error:
            print(json.dumps([expected, str(error)]), flush=True)
