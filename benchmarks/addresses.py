"""US addresses, with and without the rule that a field forms at most one span."""

import copy
import warnings
from collections import Counter
from functools import partial
from itertools import groupby
from typing import Any

from sklearn.model_selection import train_test_split

from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, TIMES, Row, Table
from margrave import SequenceTagger
from margrave.constraints import at_most, spans
from margrave.datasets import load_addresses

HEADER = "Set", "Rules", "Addresses with a repeat", "Wholly right", "Time", "Slowdown", "Met"
MOST_EXCEPTIONS = 0.01  # of the training addresses that have a field
MOST_SLOWDOWN = 3


@section
def addresses() -> Table:
    X, y = load_addresses("train")
    X_few, X_rest, y_few, y_rest = train_test_split(X, y, train_size=300, random_state=0)
    rows = _rows("test", X, y, *load_addresses("test"))
    rows += _rows("us50", X, y, *load_addresses("us50"))
    rows += _rows("rest of train", X_few, y_few, X_rest, y_rest)
    return Table(HEADER, rows)


def _rows(name: str, X: Any, y: Any, X_test: Any, y_test: Any) -> list[Row]:
    uses = Counter(field for fields in y for field in set(fields))
    repeats = Counter(field for fields in y for field in _repeated(fields))
    single = {field for field in uses if repeats[field] <= MOST_EXCEPTIONS * uses[field]}
    rules = [at_most(1, spans(field)) for field in sorted(single)]
    free = SequenceTagger().fit(X, y)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*break a hard rule")
        taggers = {
            "none": free,
            f"{len(rules)}, at prediction": copy.copy(free).set_params(constraints=rules),
            f"{len(rules)}, in training too": SequenceTagger(constraints=rules).fit(X, y),
        }

    def trial(tagger: SequenceTagger, meter: Meter) -> None:
        with meter:
            predicted = tagger.predict(X_test)
        meter.figures["repeats"] = sum(bool(_repeated(fields) & single) for fields in predicted)
        meter.figures["right"] = sum(a == b for a, b in zip(predicted, y_test, strict=True))

    results = medians(*(partial(trial, tagger) for tagger in taggers.values()), runs=9)
    plain, rows = results[0], list[Row]()
    for way, result in zip(taggers, results, strict=True):
        broken, right, seconds = result["repeats"], result["right"], result["seconds"]
        slowdown = seconds / plain["seconds"]
        is_met = not broken and right >= plain["right"] and slowdown <= MOST_SLOWDOWN
        figures = f"{broken:g}", PERCENT.format(right / len(y_test)), f"{1e3 * seconds:.1f} ms"
        verdict = TIMES.format(slowdown), "yes" if is_met else "**no**"
        rows.append((name, way, *figures, *(("", "") if result is plain else verdict)))
    return rows


def _repeated(fields: list[str]) -> set[str]:
    return {field for field, n in Counter(field for field, _ in groupby(fields)).items() if n > 1}
