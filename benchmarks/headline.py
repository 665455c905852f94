"""The README's table and picture, taken from the tables that the sections wrote."""

from benchmarks.harness import pages
from benchmarks.harness.tables import Table

JOBS = {
    "Raw columns to a trained tagger": ("tagger-training", "Whole fit, from raw columns"),
    "A perceptron pass": ("tagger-training", "One pass"),
    "Tagging raw tokens": ("tagger-prediction", "The test file, from raw columns"),
    "A CRF by L-BFGS, as sklearn-crfsuite": ("compat-crf", "`fit`, one thread"),
    "Tagging one short sentence": ("tagger-prediction", "One sentence, from raw columns"),
    "An SVM to a 2% gap, against its perceptron": ("tagger-svm", "Solver, against the passes"),
}


def publish() -> None:
    """Rewrite the README's block, if every job has been measured."""
    from matplotlib.figure import Figure  # late, as it loads NumPy, which reads thread settings

    cells = {job: pages.published_rows(name).get(row) for job, (name, row) in JOBS.items()}
    rows = [[job, *figures] for job, figures in cells.items() if figures]
    if len(rows) < len(JOBS):
        return
    figure = Figure(figsize=(7, 2.6), dpi=110, layout="constrained")
    axes = figure.subplots()
    ratios = [float(row[-1].rstrip("×")) for row in rows]
    axes.bar_label(axes.barh(list(JOBS), ratios), fmt="%.1f×", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Times as fast as CRFsuite, on one thread")
    axes.spines[["top", "right"]].set_visible(False)
    table = Table(("Job", "Margrave", "CRFsuite", "Ratio"), rows, figure)
    pages.publish(pages.README, "headline", table)
