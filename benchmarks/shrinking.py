"""What shrinking a tagger saves and costs, beside CRFsuite's model file."""

import gzip
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import crfsuite
from benchmarks.chunking import Corpus
from benchmarks.harness.measuring import added_megabytes, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, Table
from benchmarks.tagger import LBFGS
from margrave import SequenceTagger, load_predictor
from margrave.datasets import load_conll2000, load_conll2002
from margrave.metrics import span_f1

SIZE = "{:.2f} MB"
PEER_SETTINGS = LBFGS["L-BFGS, as in the tutorial"]  # whose L1 penalty makes its files small


@section
def shrinking() -> Table:
    rows = []
    for data, load, split, attributes in [
        ("Chunks", load_conll2000, "test", crfsuite.chunking_attributes),
        ("Entities", load_conll2002, "testb", crfsuite.entity_attributes),
    ]:
        train, test = load("train"), load(split)
        with TemporaryDirectory() as folder:
            own = [
                *_ours(train, test, Path(folder)),
                _theirs(train, test, Path(folder), attributes),
            ]
        rows += [[data, *row] for row in own]
    return Table(("Data", "Model", "File", "Ratio", "Test F1", "Loading", "Its peak memory"), rows)


def _ours(train: Corpus, test: Corpus, folder: Path) -> list[list[str]]:
    whole, small, tenth, tiny = (folder / name for name in ("whole", "small", "tenth", "tiny"))
    SequenceTagger(random_state=0).fit(*train).save(whole)
    for path, keep in (small, None), (tenth, 0.1), (tiny, 1e-4):
        load_predictor(whole).shrink(keep).save(path)
    paths = {"As trained": whole, "Shrunk": small, "Shrunk, keeping 0.1": tenth}
    loads = medians(*(timing(load_predictor, path) for path in paths.values()), runs=7)
    return [
        [
            name,
            SIZE.format(path.stat().st_size / 1e6),
            f"{whole.stat().st_size / path.stat().st_size:.1f}×",
            PERCENT.format(span_f1(test[1], load_predictor(path).predict(test[0]))),
            f"{1000 * load['seconds']:.0f} ms",
            MEGABYTES.format(added_megabytes(partial(_load, path), partial(load_predictor, tiny))),
        ]
        for (name, path), load in zip(paths.items(), loads, strict=True)
    ]


def _load(path: Path, meter: Any) -> None:
    timing(load_predictor, path)(meter)


def _theirs(train: Corpus, test: Corpus, folder: Path, attributes: Callable[..., Any]) -> list[str]:
    crfsuite.fit_lbfgs(map(attributes, train[0]), train[1], path := folder / "peer", PEER_SETTINGS)
    labels = list(map(crfsuite.open_tagger(path).tag, map(attributes, test[0])))
    plain = path.read_bytes()
    sizes = (SIZE.format(len(own) / 1e6) for own in (plain, gzip.compress(plain, 6)))
    f1 = PERCENT.format(span_f1(test[1], labels))
    return [crfsuite.PEER, "{} ({} gzipped)".format(*sizes), "", f1, "", ""]
