"""Each form of input that a tagger takes, so that no slow one hides."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pycrfsuite  # type: ignore[import-untyped]
import scipy.sparse

from benchmarks import crfsuite
from benchmarks.chunking import fresh
from benchmarks.crfsuite import PEER
from benchmarks.harness.measuring import Meter, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import Row, Table, comparison, cost
from margrave import SequenceTagger, compat
from margrave.datasets import load_addresses

N_SENTENCES, N_NUMBERS = 1000, 20

Form = Callable[[list[Any]], Any]  # from a sentence of (word, tag) pairs


@section
def one_string() -> Table:
    X, y = load_addresses("train")
    test, rows = load_addresses("test")[0] + load_addresses("us50")[0], []
    for form, describe in ("nested", _nested_address), ("flat", _flat_address):
        with TemporaryDirectory() as folder:
            crfsuite.fit_lbfgs(map(describe, X), y, model := Path(folder, "m"), {"c1": 0.1})
            taggers = [library.Tagger() for library in (compat.pycrfsuite, pycrfsuite)]
            for tagger in taggers:
                tagger.open(str(model))
        inputs = list(map(describe, test))
        if list(map(taggers[0].tag, inputs)) != list(map(taggers[1].tag, inputs)):
            raise RuntimeError("the two sides tag differently")
        for job, work in ("`tag`", _tag_each), ("With probabilities", _weigh_each):
            runs = medians(*(timing(work, tagger, inputs) for tagger in taggers), runs=9)
            times = (1e6 * run["seconds"] / len(inputs) for run in runs)
            rows.append(cost(f"{job}, {form} dicts", "{:.1f} µs", *times))
    return comparison(PEER, rows)


def _tag_each(tagger: Any, inputs: list[Any]) -> None:
    for tokens in inputs:
        tagger.tag(tokens)


def _weigh_each(tagger: Any, inputs: list[Any]) -> None:
    for tokens in inputs:
        tagger.probability(tags := tagger.tag(tokens))
        for position, tag in enumerate(tags):
            tagger.marginal(tag, position)


def _nested_address(words: list[str]) -> list[dict[str, Any]]:
    """Describe each word, with its neighbours' descriptions nested in its own."""
    own, edge = list(map(_describe, words)), {"outside": True}
    around = zip([edge, *own], own, [*own[1:], edge], strict=False)
    return [token | {"previous": before, "next": after} for before, token, after in around]


def _flat_address(words: list[str]) -> list[dict[str, float]]:
    return pycrfsuite.ItemSequence(_nested_address(words)).items()


def _describe(word: str) -> dict[str, Any]:
    bare = re.sub(r"\W", "", word).lower()
    return {
        "word": not bare.isdigit() and bare,
        "digits": "all" if bare.isdigit() else "some" if re.search(r"\d", bare) else "none",
        "length": f"{bare.isdigit():d}:{len(bare)}",
        "ending": not word[-1].isalnum() and word[-1],
        "is_abbreviation": word.endswith("."),
        "is_direction": bare in ("n", "s", "e", "w", "north", "south", "east", "west"),
        "is_street": bare in ("st", "street", "ave", "avenue", "rd", "road"),
        "ends_in_zero": bare.endswith("0"),
        "has_vowel": bool(re.search("[aeiou]", bare)),
    }


def _dicts(sentence: list[Any]) -> list[dict[str, Any]]:
    tokens = crfsuite.chunking_attributes(sentence)
    return [dict(name.split(":", 1) for name in token) for token in tokens]


def _grouped(kind: Any, sentence: list[Any]) -> list[dict[str, Any]]:
    tokens = _dicts(sentence) if kind is dict else crfsuite.chunking_attributes(sentence)
    items = [list(token.items()) if kind is dict else token for token in tokens]
    return [{"words": kind(own[:7]), "tags": kind(own[7:])} for own in items]


def _numbers(sentence: list[Any]) -> Any:
    return np.random.default_rng(len(sentence)).normal(size=(len(sentence), N_NUMBERS))


def _keyed_numbers(sentence: list[Any]) -> list[dict[str, float]]:
    keys = [f"x{k}" for k in range(N_NUMBERS)]
    return [dict(zip(keys, row, strict=True)) for row in _numbers(sentence).tolist()]


SHARED_FORMS: dict[str, Form] = {
    "Lists of strings": crfsuite.chunking_attributes,
    "Dicts of strings": _dicts,
    "Nested dicts": partial(_grouped, dict),
    "Lists as values": partial(_grouped, list),
    "Sets as values": partial(_grouped, set),
    "Dicts of numbers": _keyed_numbers,
}
OWN_FORMS: dict[str, Form] = {
    "Words": lambda sentence: [word for word, _ in sentence],
    "Columns of text": list,
    "Columns of text and numbers": lambda sentence: [(w, t, len(w) / 7) for w, t in sentence],
    "Data frames of text": partial(pd.DataFrame, columns=["word", "tag"]),
    "Data frames of numbers": lambda sentence: pd.DataFrame(_numbers(sentence)).add_prefix("x"),
    "Arrays of float64": _numbers,
    "Arrays of float32": lambda sentence: _numbers(sentence).astype(np.float32),
    "Sparse matrices": lambda sentence: scipy.sparse.csr_array(_numbers(sentence)),
    "Arrays as values": lambda sentence: [{"x": row} for row in _numbers(sentence)],
    "Lists of numbers as values": lambda sentence: [{"x": x} for x in _numbers(sentence).tolist()],
}


@section
def input_forms() -> Table:
    (train, y), test = fresh("train", N_SENTENCES), fresh("test", N_SENTENCES)[0]
    n_tokens = sum(map(len, test))
    rows: list[Row] = []
    for name, form in (SHARED_FORMS | OWN_FORMS).items():
        X, X_test = list(map(form, train)), list(map(form, test))
        tagger = SequenceTagger(solver="perceptron", max_iter=3)
        trials = [partial(_fit, tagger, X, y), timing(tagger.predict, X_test)]
        if name in SHARED_FORMS:
            with TemporaryDirectory() as folder:
                crfsuite.Perceptron().fit(X, y, 3, model := Path(folder, "model"))
                trials.append(timing(_tag_each, crfsuite.open_tagger(model), X_test))
        fit, ours, *theirs = (run["seconds"] for run in medians(*trials, runs=5))
        times = (f"{1e6 * seconds / n_tokens:.2f} µs" for seconds in (fit, ours, *theirs))
        rows.append((name, *times, *([f"{theirs[0] / ours:.2f}×"] if theirs else ["", ""])))
    return Table(("Form", "Fit", "Tagging", f"{PEER}'s tagging", "Ratio"), rows)


def _fit(tagger: SequenceTagger, X: list[Any], y: list[Any], meter: Meter) -> None:
    with meter:
        tagger.fit(X, y)
