"""US addresses, with and without the rule that a field forms at most one span."""

import copy
import warnings
from collections import Counter
from functools import partial
from itertools import groupby

from sklearn.model_selection import train_test_split

from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, Row, Table
from margrave import SequenceTagger
from margrave.constraints import at_most, spans
from margrave.datasets import load_addresses

HEADER = "Rules", "With a repeat", "Wholly right", "Tagging"
MOST_EXCEPTIONS = 0.01  # of the training addresses that have a field


@section
def rules_addresses() -> Table:
    X, X_test, y, y_test = train_test_split(
        *load_addresses("train"), train_size=300, random_state=0
    )
    uses = Counter(field for fields in y for field in set(fields))
    repeats = Counter(field for fields in y for field in _repeated(fields))
    single = {field for field in uses if repeats[field] <= MOST_EXCEPTIONS * uses[field]}
    rules = [at_most(1, spans(field)) for field in sorted(single)]
    free = SequenceTagger().fit(X, y)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*break a hard rule")
        taggers = {
            "none": free,
            "at prediction": copy.deepcopy(free).set_params(constraints=rules),
            "in training too": SequenceTagger(constraints=rules).fit(X, y),
        }

    def trial(tagger: SequenceTagger, meter: Meter) -> None:
        with meter:
            predicted = tagger.predict(X_test)
        meter.figures["repeats"] = sum(bool(_repeated(fields) & single) for fields in predicted)
        meter.figures["right"] = sum(a == b for a, b in zip(predicted, y_test, strict=True))

    results = medians(*(partial(trial, tagger) for tagger in taggers.values()), runs=9)
    rows: list[Row] = []
    for way, run in zip(taggers, results, strict=True):
        right = PERCENT.format(run["right"] / len(y_test))
        rows.append((way, f"{run['repeats']:g}", right, f"{1e3 * run['seconds']:.1f} ms"))
    return Table(HEADER, rows)


def _repeated(fields: list[str]) -> set[str]:
    return {field for field, n in Counter(field for field, _ in groupby(fields)).items() if n > 1}
