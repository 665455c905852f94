"""Restricted simplicial decomposition against a conic solver, on the tests' tiny models."""

import itertools

from benchmarks.harness.sections import section
from benchmarks.harness.tables import Table

NAMES = {"uniform": "KL, uniform", "ml": "KL, ML estimate", "given": "KL, given tables", "l2": "L2"}


@section
def rsd_exactness() -> Table:
    from tests.solvers import probability_tables as tiny  # slow to import, for other sections

    rows = []
    for regularizer, name in NAMES.items():
        grid = itertools.product(tiny.MODELS, [regularizer], tiny.SLACKS, tiny.PENALTIES, [1])
        runs = [tiny.judged(tiny.Variant(*each), way) for each in grid for way in tiny.SCHEDULES]
        errors, invalid, certified, passes = zip(*runs, strict=True)
        figures = len(runs), sum(certified), max(passes), f"{max(errors):.1e}", sum(invalid)
        is_met = max(errors) < 1e-6 and not any(invalid)
        rows.append([name, *map(str, figures), "< 1e-6; none", "yes" if is_met else "**no**"])
    measures = "Runs", "Certified", "Most passes", "Worst relative error", "Invalid bounds"
    return Table(("Regulariser", *measures, "Target", "Met"), rows, ["cvxpy", "clarabel"])
