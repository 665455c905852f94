"""Latin morphology, whose 744 labels are the parts of speech with all their features."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import crfsuite
from benchmarks.chunking import Corpus
from benchmarks.harness.measuring import Meter, added_megabytes
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, SECONDS, Table
from margrave import SequenceTagger
from margrave.datasets import load_ud
from margrave.metrics import token_accuracy

PASSES = 10


@section
def many_labels() -> Table:
    sides = {
        "CRFsuite's perceptron": partial(_fit_theirs, PASSES),
        "Perceptron": partial(_fit_ours, True, {"solver": "perceptron"}),
        "Default SVM": partial(_fit_ours, True, {}),
        "Default SVM, built-in features": partial(_fit_ours, False, {}),
    }
    _warm_up()
    rows = []
    for name, fit in sides.items():
        accuracy = fit(meter := Meter(), scored=True)
        # The peer's memory does not depend on the number of passes.
        lean = partial(_fit_theirs, 1) if fit.func is _fit_theirs else fit
        figures = MEGABYTES.format(added_megabytes(lean, _warm_up)), PERCENT.format(accuracy)
        rows.append((name, SECONDS.format(meter.figures["seconds"]), *figures))
    return Table(("Learner", "Fit", "Memory that it adds", "Accuracy"), rows)


def _latin(split: str, as_lists: bool) -> Corpus:
    X, tags = load_ud("la_perseus", split)
    features = load_ud("la_perseus", split, label_column="FEATS")[1]
    y = [list(map("{}|{}".format, *pair)) for pair in zip(tags, features, strict=True)]
    return list(map(crfsuite.word_attributes, X)) if as_lists else X, y


def _fit_ours(as_lists: bool, options: dict[str, Any], meter: Meter, scored: bool = False) -> Any:
    X, y = _latin("train", as_lists)
    with meter:
        tagger = SequenceTagger(**options).fit(X, y)
    return scored and tagger.score(*_latin("test", as_lists))


def _fit_theirs(passes: int, meter: Meter, scored: bool = False) -> Any:
    X, y = _latin("train", True)
    with TemporaryDirectory() as folder:
        with meter:
            crfsuite.Perceptron().fit(X, y, passes, model := Path(folder, "model"))
        X, y = _latin("test", True)
        return scored and token_accuracy(y, list(map(crfsuite.open_tagger(model).tag, X)))


def _warm_up() -> None:
    for as_lists in True, False:
        X, y = _latin("train", as_lists)
        for solver in "perceptron", "dcd":
            SequenceTagger(solver=solver).fit(X[:120], y[:120])
