"""How the tagger's time and memory grow with the data and with the labels."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from benchmarks.chunking import Corpus, Job, fresh, warm_up
from benchmarks.crfsuite import PEER
from benchmarks.harness.measuring import Trial, added_megabytes, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, SECONDS, TIMES, Row, Table, comparison, cost, value

PASSES = 3
N_SENTENCES = 1000  # few enough for CRFsuite to finish ten copies, or 300 labels, in seconds
N_TEMPLATES = 19


@section
def tagger_more_data() -> Table:
    sizes = {"one copy": partial(_copies, 1), "ten copies": partial(_copies, 10)}
    return _growth(sizes, time_limit=10, memory_limit=10)


@section
def tagger_large_data() -> Table:
    warm_up()
    fits = [Job(passes=PASSES, corpus=partial(_copies, n, None)).fit_ours for n in (1, 10)]
    rows = []
    for (measure, unit), (small, large) in _time_and_memory(fits).items():
        rows += [
            value(f"{measure}, one copy", unit, small),
            value(f"{measure}, ten copies", unit, large),
            value(f"{measure}, growth", TIMES, large / small, target=("≤", 10)),
        ]
    header = "Measure", "Margrave", "Target", "Met"
    return Table(header, [(*row[:2], *row[-2:]) for row in rows])


@section
def tagger_more_labels() -> Table:
    few, many = 30, 300
    sizes = {f"{n} labels": partial(_relabelled, n) for n in (few, many)}
    work = many * (N_TEMPLATES + many) / (few * (N_TEMPLATES + few))
    return _growth(sizes, time_limit=work, memory_limit=many / few)


def _growth(
    sizes: Mapping[str, Callable[[], Corpus]], time_limit: float, memory_limit: float
) -> Table:
    warm_up()
    jobs = [Job(passes=PASSES, corpus=corpus) for corpus in sizes.values()]
    results = _time_and_memory([fit for job in jobs for fit in (job.fit_ours, job.fit_theirs)])
    limits = time_limit, memory_limit
    rows: list[Row] = []
    for ((measure, unit), figures), limit in zip(results.items(), limits, strict=True):
        ours, theirs = figures[::2], figures[1::2]
        for size, our, their in zip(sizes, ours, theirs, strict=True):
            rows.append(cost(f"{measure}, {size}", unit, our, their))
        growth = ours[1] / ours[0], theirs[1] / theirs[0]
        rows.append(value(f"{measure}, growth", TIMES, *growth, ("≤", limit)))
    return comparison(PEER, rows)


def _time_and_memory(fits: Sequence[Trial]) -> dict[tuple[str, str], list[float]]:
    return {
        ("Time", SECONDS): [figures["seconds"] for figures in medians(*fits)],
        ("Memory", MEGABYTES): [added_megabytes(fit, warm_up) for fit in fits],
    }


def _copies(n: int, n_sentences: int | None = N_SENTENCES) -> Corpus:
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
