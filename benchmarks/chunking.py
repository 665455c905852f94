"""CoNLL-2000 chunking with the 19 templates: the same job for Margrave and for CRFsuite."""

import gzip
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.crfsuite import Attributes, Perceptron, chunking_attributes, open_tagger
from benchmarks.harness.measuring import Meter
from margrave import SequenceTagger, Templates
from margrave.datasets import load_chunking_template, load_conll2000
from margrave.metrics import span_f1

Corpus = tuple[list[Any], list[Any]]

_HEADER_BYTES = 24  # before the gzip stream of a model file


def fresh(split: str = "train", n_sentences: int | None = None) -> Corpus:
    """Load a corpus whose strings are new, unshared, and have no cached hash."""
    X, y = load_conll2000(split)
    return (
        [[tuple(map(_copy, token)) for token in sentence] for sentence in X[:n_sentences]],
        [list(map(_copy, labels)) for labels in y[:n_sentences]],
    )


def _copy(text: str) -> str:
    return text.encode().decode()


def forget_words(tagger: Any) -> None:
    """Drop what a tagger keeps of the new words that it has tagged, as new text has others."""
    encoder = tagger._model.encoder
    getattr(getattr(encoder, "text", encoder), "recent", {}).clear()


@dataclass(frozen=True)
class Job:
    """Its methods are trials, on raw columns or on attribute lists built off the clock."""

    raw: bool = True
    passes: int = 10
    corpus: Callable[[], Corpus] = fresh
    scored: bool = False  # also record the test F1 and the model's size

    def fit_ours(self, meter: Meter, **options: Any) -> SequenceTagger:
        """Fit the perceptron, unless `options` ask for another solver."""
        X, y = self.corpus()
        X = self._input(X)
        features = Templates(load_chunking_template()) if self.raw else "auto"
        options = options or {"solver": "perceptron", "max_iter": self.passes}
        tagger = SequenceTagger(features, tag_scheme=None, **options)
        with meter:
            tagger.fit(X, y)
        solver = tagger.history_[-1]["seconds"]
        meter.figures |= {"solver": solver, "pass": solver / tagger.n_iter_}
        if tagger.duality_gap_ is not None:
            meter.figures["gap"] = tagger.duality_gap_
        if self.scored:
            with TemporaryDirectory() as folder:
                tagger.save(model := Path(folder, "model"))
                packed = model.read_bytes()
            plain = zlib.decompressobj(wbits=31).decompress(packed[_HEADER_BYTES:])
            self._score(meter, plain, packed, partial(self.tag_ours, tagger))
        return tagger

    def fit_theirs(self, meter: Meter) -> Any:
        X, y = self.corpus()
        X, trainer = self._input(X), Perceptron()
        with TemporaryDirectory() as folder:
            with meter:
                trainer.fit(self._strings(X), y, self.passes, model := Path(folder, "model"))
            solver = trainer.solver_seconds
            meter.figures |= {"solver": solver, "pass": solver / trainer.n_passes}
            tagger = open_tagger(model)
            if self.scored:
                plain = model.read_bytes()
                self._score(meter, plain, gzip.compress(plain, 6), partial(self.tag_theirs, tagger))
        return tagger

    def tag_ours(self, tagger: SequenceTagger, meter: Meter) -> list[Any]:
        X = self._input(fresh("test")[0])
        forget_words(tagger)
        with meter:
            return tagger.predict(X)

    def tag_theirs(self, tagger: Any, meter: Meter) -> list[Any]:
        X = self._input(fresh("test")[0])
        with meter:
            return list(map(tagger.tag, self._strings(X)))

    def _input(self, X: list[Any]) -> list[Any]:
        return X if self.raw else list(map(chunking_attributes, X))

    def _strings(self, X: list[Any]) -> Iterable[Attributes]:
        # A sentence at a time: holding all the strings would cost the peer time and memory.
        return map(chunking_attributes, X) if self.raw else X

    def _score(
        self, meter: Meter, plain: bytes, packed: bytes, tag: Callable[[Meter], list[Any]]
    ) -> None:
        meter.figures["f1"] = span_f1(load_conll2000("test")[1], tag(Meter()))
        meter.figures |= {"plain": len(plain) / 1e6, "packed": len(packed) / 1e6}


def warm_up() -> None:
    """Load the compiled code, and check that both sides see the same attributes."""
    sample, names = partial(fresh, "train", 20), []
    for raw in True, False:
        job = Job(raw, corpus=sample)
        job.fit_theirs(Meter())
        job.fit_ours(Meter(), solver="dcd")
        tagger = job.fit_ours(Meter())
        tagger.predict(job._input(sample()[0]))
        names.append(set(tagger.get_feature_names_out()))
    if names[0] != names[1]:
        raise RuntimeError(f"the sides' attributes differ, as in {min(names[0] ^ names[1])!r}")
