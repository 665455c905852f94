"""US addresses, with and without the rule that a field forms at most one span."""

from collections import Counter
from functools import partial
from itertools import groupby
from typing import Any

from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, TIMES, Row, Table
from margrave import SequenceTagger
from margrave.constraints import at_most, spans
from margrave.datasets import load_addresses

HEADER = "Set", "Rules", "Addresses with a repeat", "Wholly right", "Time", "Slowdown", "Met"
MOST_SLOWDOWN = 3


@section
def addresses() -> Table:
    X, y = load_addresses("train")
    single = {field for fields in y for field in fields} - set().union(*map(_repeated, y))
    rules = [at_most(1, spans(field)) for field in sorted(single)]
    plain = SequenceTagger().fit(X, y)
    ways = {
        "none": plain.predict,
        f"{len(rules)}, at prediction": partial(plain.predict, constraints=rules),
        f"{len(rules)}, in training too": SequenceTagger(constraints=rules).fit(X, y).predict,
    }
    return Table(HEADER, [row for split in ("test", "us50") for row in _rows(split, ways, single)])


def _rows(split: str, ways: dict[str, Any], single: set[str]) -> list[Row]:
    def trial(predict: Any, meter: Meter) -> None:
        X, y = load_addresses(split)
        with meter:
            predicted = predict(X)
        meter.figures["repeats"] = sum(bool(_repeated(fields) & single) for fields in predicted)
        meter.figures["right"] = sum(a == b for a, b in zip(predicted, y, strict=True)) / len(y)

    results = medians(*(partial(trial, predict) for predict in ways.values()), runs=15)
    plain, rows = results[0], list[Row]()
    for way, result in zip(ways, results, strict=True):
        repeats, right, slowdown = (
            result["repeats"],
            result["right"],
            result["seconds"] / plain["seconds"],
        )
        row = split, way, f"{repeats:g}", PERCENT.format(right), f"{1e3 * result['seconds']:.2f} ms"
        is_met = not repeats and right >= plain["right"] and slowdown <= MOST_SLOWDOWN
        verdict = TIMES.format(slowdown), "yes" if is_met else "**no**"
        rows.append((*row, *(("", "") if result is plain else verdict)))
    return rows


def _repeated(fields: list[str]) -> set[str]:
    return {field for field, n in Counter(field for field, _ in groupby(fields)).items() if n > 1}
