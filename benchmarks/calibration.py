"""How well the default tagger's confidence matches how often it is right."""

from typing import Any

import numpy as np
from seqeval.metrics.sequence_labeling import get_entities

from benchmarks.harness.sections import section
from benchmarks.harness.tables import Table
from margrave import SequenceTagger
from margrave.datasets import load_conll2000, load_conll2002

_BINS = 15


def calibration_error(judged: list[tuple[float, Any]]) -> float:
    confidences, is_right = np.transpose(judged)
    bins = np.minimum(confidences * _BINS, _BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - is_right)).sum() / len(bins))


@section
def tagger_calibration() -> Table:
    rows = []
    for name, load, split in [
        ("Chunks", load_conll2000, "test"),
        ("Entities", load_conll2002, "testb"),
    ]:
        tagger, (X, y) = SequenceTagger().fit(*load("train")), load(split)
        tokens, spans, sequences = [], [], []
        for best, truth in zip(tagger.predict_confidence(X), y, strict=True):
            tokens += zip(best.tokens, np.equal(best.labels, truth), strict=True)
            true_spans = get_entities(truth)
            spans += [
                (s.confidence, (s.type, s.start, s.end - 1) in true_spans) for s in best.spans
            ]
            sequences.append((best.sequence, best.labels == truth))
        errors = [calibration_error(judged) for judged in (tokens, spans, sequences)]
        rows.append([name, *(f"{error:.3f}" for error in errors)])
    return Table(["Data", "Tokens", "Spans", "Sequences"], rows)
