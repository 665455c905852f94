"""The README's table and picture, taken from the tables that the sections wrote."""

from benchmarks.harness import pages
from benchmarks.harness.tables import Table

JOBS = {
    "Default SVM, from raw columns": ("tagger-svm", "Whole fit, from raw columns"),
    "Default SVM, from the same lists": ("tagger-svm", "Whole fit, from attribute lists"),
    "Perceptron, from raw columns": ("tagger-training", "Whole fit, from raw columns"),
    "Perceptron, from the same lists": ("tagger-training", "Whole fit, from attribute lists"),
    "A CRF by L-BFGS, as sklearn-crfsuite": ("compat-crf", "`fit`, one thread"),
    "Tagging raw tokens": ("tagger-prediction", "The test file, from raw columns"),
    "Tagging the same lists": ("tagger-prediction", "The test file, from attribute lists"),
    "Tagging one short sentence, raw": ("tagger-prediction", "One sentence, from raw columns"),
}


def publish() -> None:
    """Rewrite the README's block, if every job has been measured."""
    from matplotlib.figure import Figure  # late, as it loads NumPy, which reads thread settings

    cells = {job: pages.published_rows(name).get(row) for job, (name, row) in JOBS.items()}
    rows = [[job, *figures] for job, figures in cells.items() if figures]
    if len(rows) < len(JOBS):
        return
    figure = Figure(figsize=(7, 3.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    ratios = [float(row[-1].rstrip("×")) for row in rows]
    axes.bar_label(axes.barh(list(JOBS), ratios), fmt="%.1f×", padding=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.invert_yaxis()
    axes.set_xlabel("Times as fast as CRFsuite, on one thread")
    axes.spines[["top", "right"]].set_visible(False)
    table = Table(("Job", "Margrave", "CRFsuite", "Ratio"), rows, figure)
    pages.publish(pages.README, "headline", table)
