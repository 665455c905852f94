"""The README's table and picture, taken from the tables that other sections wrote."""

from matplotlib.figure import Figure

from benchmarks.harness.pages import published_rows
from benchmarks.harness.sections import section
from benchmarks.harness.tables import Table

JOBS = {
    "Raw columns to a trained tagger": ("tagger-from-columns", "Whole fit, 10 passes"),
    "A perceptron pass": ("tagger-from-columns", "One pass"),
    "Tagging raw tokens": ("tagger-prediction", "From raw columns"),
    "A CRF by L-BFGS, as sklearn-crfsuite": ("compat-tutorial", "`fit`, one thread"),
    "Tagging one short sentence": ("tagger-latency", "From raw columns"),
    "An SVM to a 2% gap, against its perceptron": (
        "tagger-dcd",
        "Solver, against the 10 passes alone",
    ),
}


@section
def headline() -> Table:
    rows = [[job, *published_rows(name)[measure][:3]] for job, (name, measure) in JOBS.items()]
    figure = Figure(figsize=(7, 2.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    ratios = [float(row[-1].rstrip("×")) for row in rows]
    axes.bar_label(axes.barh(list(JOBS), ratios), fmt="%.1f×", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Times as fast as CRFsuite, on one thread")
    axes.spines[["top", "right"]].set_visible(False)
    return Table(("Job", "Margrave", "CRFsuite", "Ratio"), rows, figure=figure)
