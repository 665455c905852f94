"""python-crfsuite as a careful user drives it, and the attribute strings that it needs."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pycrfsuite  # type: ignore[import-untyped]

PEER = "CRFsuite"

Sentence = Sequence[Any]
Attributes = list[list[str]]


class Perceptron(pycrfsuite.Trainer):  # type: ignore[misc]
    """The averaged perceptron, which also times its stages."""

    def fit(self, X: Iterable[Attributes], y: Any, passes: int, model: Path) -> None:
        self.select("ap")
        self.set_params({"max_iterations": passes, "epsilon": 0})
        for attributes, labels in zip(X, y, strict=True):
            self.append(attributes, labels)
        self.train(str(model))

    def message(self, message: str) -> None:
        # Its log gives only rounded CPU times. The settings come just before the first pass, and
        # each pass's heading just after that pass.
        if message.startswith("epsilon:"):
            self._began, self.n_passes = time.perf_counter(), 0
        elif message.startswith("***** Iteration"):
            self.solver_seconds = time.perf_counter() - self._began
            self.n_passes += 1


def fit_lbfgs(X: Iterable[Attributes], y: Any, model: Path, settings: dict[str, Any]) -> None:
    trainer = pycrfsuite.Trainer("lbfgs", settings, verbose=False)
    for attributes, labels in zip(X, y, strict=True):
        trainer.append(attributes, labels)
    trainer.train(str(model))


def open_tagger(model: Path) -> Any:
    tagger = pycrfsuite.Tagger()
    tagger.open(str(model))
    return tagger


def chunking_attributes(sentence: Sentence) -> Attributes:
    """Expand `load_chunking_template` on (word, tag) pairs, with one f-string an attribute."""
    words, tags = zip(*sentence, strict=True)
    return [
        [
            f"U00:{a}", f"U01:{b}", f"U02:{c}", f"U03:{d}", f"U04:{e}",
            f"U05:{b}/{c}", f"U06:{c}/{d}",
            f"U07:{p}", f"U08:{q}", f"U09:{r}", f"U10:{s}", f"U11:{t}",
            f"U12:{p}/{q}", f"U13:{q}/{r}", f"U14:{r}/{s}", f"U15:{s}/{t}",
            f"U16:{p}/{q}/{r}", f"U17:{q}/{r}/{s}", f"U18:{r}/{s}/{t}",
        ]
        for a, b, c, d, e, p, q, r, s, t in zip(*_window(words), *_window(tags), strict=True)
    ]  # fmt: skip


def word_attributes(words: Sequence[str]) -> Attributes:
    """Return the usual features of plain words: affixes, case and a window."""
    lower = _window([word.lower() for word in words])
    case = _window([f"{w.istitle():d}{w.isupper():d}{w.isdigit():d}{'-' in w:d}" for w in words])
    return [
        [
            f"word={word}",
            *(f"prefix{n}={word[:n]}" for n in (1, 2, 3, 4)),
            *(f"suffix{n}={word[-n:]}" for n in (1, 2, 3, 4)),
            *(f"lower{k}={column[i]}" for k, column in enumerate(lower)),
            *(f"case{k}={column[i]}" for k, column in enumerate(case)),
        ]
        for i, word in enumerate(words)
    ]


def entity_attributes(sentence: Sentence) -> Attributes:
    both = chunking_attributes(sentence), word_attributes([word for word, _ in sentence])
    return [first + second for first, second in zip(*both, strict=True)]


def _window(column: Sequence[str]) -> list[list[str]]:
    """Return a column as seen from two tokens back to two ahead, padded as CRF++ pads it."""
    padded = ["_B-2", "_B-1", *column, "_B+1", "_B+2"]
    return [padded[k : k + len(column)] for k in range(5)]
