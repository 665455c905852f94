"""Input that changes while it is read gives an answer or an error, and never a crash."""

import contextlib
import os
import subprocess
import sys
import threading
from pathlib import Path

from margrave.features.attributes import AttributeEncoder
from margrave.features.sequences import as_batch
from margrave.features.text.columns import ColumnEncoder
from margrave.features.text.templates import word_templates
from margrave.features.vocabulary import Vocabulary

TOKENS = {
    "dicts": lambda k: {f"a{k}": [f"b{k}", f"c{k}"], f"d{k}": f"e{k}" * 99, f"f{k}": k / 2},
    "attributes": lambda k: [f"a{k}" * 99, f"b{k}", f"é{k}e\u0301"],
    "columns": lambda k: [f"a{k}" * 99, f"b{k}"],
}


def read_while_refilled(form, n_times):
    def refill():
        while not done.is_set():
            old, sentence[:] = sentence[:], list(map(TOKENS[form], range(50)))
            for token in old:
                token.clear()

    sentence, done = list(map(TOKENS[form], range(50))), threading.Event()
    batch = as_batch([sentence])
    threading.Thread(target=refill).start()
    try:
        for _ in range(n_times):  # a new encoder grows, which runs Python in mid-token
            encoder = AttributeEncoder(Vocabulary(), {})
            encoder = ColumnEncoder(word_templates(2), 2, 0) if form == "columns" else encoder
            with contextlib.suppress(RuntimeError, ValueError):
                encoder.encode(batch, learn=True)
    finally:
        done.set()


class Emptying:
    """A value that frees its own token when it is read."""

    def __init__(self, sentence):
        self.sentence = sentence

    def __iter__(self):
        self.sentence.clear()
        return iter(["word"])


def main():
    sentence = [{}, {"last": 1}]
    sentence[0].update(first=Emptying(sentence), second="word")
    encoder = AttributeEncoder(Vocabulary(), {})
    encoder.encode(as_batch([sentence]), learn=True)
    assert encoder.names(0, range(3)) == ["first:word", "second:word", "last"]
    for form in TOKENS:
        read_while_refilled(form, 1)  # loads the kernels
        sys.setswitchinterval(1e-5)
        read_while_refilled(form, 25)


def test_a_sentence_may_change_while_it_is_read():
    done = subprocess.run(
        [sys.executable, "-c", "from tests.features.test_changing_input import main; main()"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONMALLOC": "debug"},  # overwrites what is freed
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
