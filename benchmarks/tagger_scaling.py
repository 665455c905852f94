"""How the tagger's time and memory grow with the data and with the labels."""

from collections import Counter
from functools import partial

from benchmarks.chunking import Corpus, Job, fresh, warm_up
from benchmarks.crfsuite import PEER
from benchmarks.harness.measuring import added_megabytes, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, SECONDS, Table, comparison, cost

N_SENTENCES = 1000  # few enough for CRFsuite to finish ten copies, or 300 labels, in seconds
N_GROWN = 4000


@section
def tagger_scaling() -> Table:
    warm_up()
    times, sizes = [], []
    for name, corpus in [
        ("one copy", partial(_copies, 1)),
        ("ten copies", partial(_copies, 10)),
        ("300 labels", partial(_relabelled, 300)),
    ]:
        job = Job(passes=3, corpus=corpus)
        fits = job.fit_ours, job.fit_theirs
        times.append(cost(f"Time, {name}", SECONDS, *(run["seconds"] for run in medians(*fits))))
        peaks = (added_megabytes(fit, warm_up) for fit in fits)
        sizes.append(cost(f"Memory, {name}", MEGABYTES, *peaks))
    return comparison(PEER, times + sizes)


@section
def tagger_growth() -> Table:
    warm_up()
    rows = []
    for solver in "dcd", "perceptron":
        jobs = (Job(corpus=partial(_copies, n, N_GROWN)) for n in (1, 10))
        fits = [partial(job.fit_ours, solver=solver) for job in jobs]
        times = [run["seconds"] for run in medians(*fits)]
        sizes = [added_megabytes(fit, warm_up) for fit in fits]
        for name, form, (one, ten) in ("time", SECONDS, times), ("memory", MEGABYTES, sizes):
            rows.append(
                (f"`{solver}`, {name}", form.format(one), form.format(ten), f"{ten / one:.1f}×")
            )
    return Table(("Measure", "One copy", "Ten copies", "Growth"), rows)


def _copies(n: int, n_sentences: int = N_SENTENCES) -> Corpus:
    """Repeat the corpus, each copy with words and tags of its own, so that features grow too."""
    X, y = fresh("train", n_sentences)
    return [[(f"{w}~{k}", f"{t}~{k}") for w, t in tokens] for k in range(n) for tokens in X], y * n


def _relabelled(n_labels: int) -> Corpus:
    """Deal the (word, chunk tag) pairs out to `n_labels` labels, commonest first."""
    X, y = fresh("train", N_SENTENCES)
    pairs = [
        [(word, label) for (word, _), label in zip(tokens, labels, strict=True)]
        for tokens, labels in zip(X, y, strict=True)
    ]
    counts = Counter(pair for sentence in pairs for pair in sentence)
    ranks = {pair: rank for rank, (pair, _) in enumerate(counts.most_common())}
    return X, [[f"L{ranks[pair] % n_labels}" for pair in sentence] for sentence in pairs]
