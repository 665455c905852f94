"""Scores for tagged sequences. A token whose true label is unknown is left out."""

from collections import Counter
from collections.abc import Hashable
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core.enums import plain
from margrave._core.missing import mark_unknown
from margrave._core.spelling import match
from margrave.metrics.counts import Sequences, Tally, fact_scores, paired
from margrave.metrics.schemes import SCHEMES, Spans, scheme_of


def token_accuracy(y_true: Sequences, y_pred: Sequences) -> float:
    """Return the share of tokens whose label is right.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences of labels
        The true and the predicted labels, one sequence an example.

    Returns
    -------
    float
        From 0 to 1.
    """
    return _pack(y_true, y_pred).accuracy()


def span_f1(y_true: Sequences, y_pred: Sequences) -> float:
    """Return the micro-averaged F1 of spans, by conlleval's rules.

    A span is right if its type and both of its ends are. A tag that cannot continue a span, such
    as an ``I-PER`` after an ``O``, begins one.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences of labels
        The true and the predicted tags, in any scheme of `tagging_report`.

    Returns
    -------
    float
        From 0 to 1; 0 if there are no spans.

    Raises
    ------
    ValueError
        If the labels do not mark spans.
    """
    report = tagging_report(y_true, y_pred)
    if "f1" not in report:
        raise ValueError(
            f"the labels do not mark spans in any of {', '.join(SCHEMES)}; use token_accuracy"
        )
    return float(report["f1"])


def tagging_report(
    y_true: Sequences, y_pred: Sequences, *, tag_scheme: str | None = None, by_label: bool = False
) -> dict[str, Any]:
    """Return token accuracy and, where labels mark spans, span scores overall and per type.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences of labels
        The true and the predicted labels, one sequence an example.
    tag_scheme : str, optional
        "IOB1", "IOB2", "BIOES", "BILOU", "BMES", "IOE1", "IOE2", "BIOE", "IO" or "GROBID". By
        default, the one that most true spans follow, if any.
    by_label : bool, default=False
        Add ``labels``: each label's ``precision``, ``recall``, ``f1`` and ``support`` over tokens.

    Returns
    -------
    dict
        Plain values, ready for JSON. Scores run from 0 to 1, and 0 / 0 counts as 0.
        ``accuracy`` is always there. Where labels mark spans, so are:

        - ``precision``, ``recall``, ``f1``: micro-averaged, by conlleval's rules (see `span_f1`);
        - ``support``: the number of true spans;
        - ``types``: those four for each type (the type of bare ``B`` and ``I`` is ``""``);
        - ``strict``: those five, counting only spans that are well formed in the scheme;
        - ``scheme``: its name.
    """
    if tag_scheme is not None and tag_scheme not in SCHEMES:
        raise ValueError(f"tag_scheme must be one of {', '.join(SCHEMES)}, not {tag_scheme!r}")
    return tagging_scores(tally_tags(y_true, y_pred, tag_scheme), tag_scheme, by_label)


def tally_tags(y_true: Sequences, y_pred: Sequences, scheme: str | None = None) -> Tally:
    """Count what `tagging_scores` needs, for one scheme, or whichever it proves to be."""
    packed = _pack(y_true, y_pred)
    n_right = int(np.count_nonzero(packed.true == packed.predicted))
    tally: Tally = Counter(tokens=len(packed.true), right=n_right)
    tally.update(packed.by_label())
    tally.update(packed.transitions("true", packed.true))
    tally.update(packed.transitions("predicted", packed.predicted))
    for group, alike in groupby([scheme] if scheme else SCHEMES, _lenient):
        tally.update(packed.spans(group, list(alike)))
    return tally


def tagging_scores(
    tally: Tally, scheme: str | None = None, by_label: bool = False
) -> dict[str, Any]:
    report: dict[str, Any] = {"accuracy": tally["right"] / tally["tokens"]}
    if by_label:
        report["labels"] = fact_scores(tally, "labels")["types"]
    if scheme := scheme or _scheme(tally):
        strict = fact_scores(tally, scheme)
        report |= fact_scores(tally, _lenient(scheme)) | {"strict": strict, "scheme": scheme}
    return report


def _lenient(scheme: str) -> str:
    """Name the counts by conlleval's rules, which depend only on how a scheme spells its tags."""
    return f"lenient {SCHEMES[scheme].spelling}"


def _scheme(tally: Tally) -> str | None:
    for side in ("true", "predicted"):  # where the truth is all O, only the predictions can tell
        pairs = {key[1:]: n for key, n in tally.items() if type(key) is tuple and key[0] == side}
        labels = list({label for label, _ in pairs if label is not None})
        if labels != ["O"]:
            break
    else:
        return "IOB2"  # no spans on either side, which is so in every scheme

    def count_transitions() -> Any:
        index = {label: k for k, label in enumerate([None, *labels])}
        counts = np.zeros((len(index), len(index)), np.int64)
        for (before, after), n in pairs.items():
            counts[index[before], index[after]] = n
        return counts[0], counts * (np.arange(len(index)) > 0)[:, None], counts[:, 0]

    return scheme_of(labels, count_transitions)


class _Packed(NamedTuple):
    """Both labellings as flat indices into `labels`, which lists the true labels first."""

    labels: list[Hashable]
    true: NDArray[np.intp]
    predicted: NDArray[np.intp]
    starts: NDArray[np.intp]

    def accuracy(self) -> float:
        return float(np.mean(self.true == self.predicted))

    def by_label(self) -> dict[Any, int]:
        """Count the right, true and predicted tokens of each label, as `tally_facts` does."""
        sides = self.true[self.true == self.predicted], self.true, self.predicted
        return {
            ("labels", name.item() if isinstance(name, np.generic) else plain(name), side): n
            for side, own in enumerate(sides)
            for name, n in zip(self.labels, np.bincount(own).tolist(), strict=False)
        }

    def transitions(self, side: str, ids: NDArray[np.intp]) -> dict[Any, int]:
        """Count the pairs of adjacent labels, with None before and after each sequence."""
        names = [*self.labels, None]
        chained = np.insert(ids, np.unique(self.starts), len(self.labels))
        codes, counts = np.unique(chained[:-1] * len(names) + chained[1:], return_counts=True)
        pairs = zip(*np.divmod(codes, len(names)), counts.tolist(), strict=True)
        return {(side, names[before], names[after]): n for before, after, n in pairs}

    def spans(self, lenient: str, schemes: list[str]) -> dict[Any, int]:
        """Count the right, true and predicted spans by type, as `tally_facts` does.

        All go in the group `lenient`, and the well-formed ones in that of each scheme.
        """
        true, predicted = (
            Spans(self.labels, ids, self.starts, schemes[0]) for ids in (self.true, self.predicted)
        )
        # Spans do not overlap, so only those that begin together can match.
        _, i, j = np.intersect1d(true.rows[:, 0], predicted.rows[:, 0], True, return_indices=True)
        is_right = (true.rows[i] == predicted.rows[j]).all(axis=1)
        i, j, kinds = i[is_right], j[is_right], (true.rows[:, 2], predicted.rows[:, 2])
        groups = {lenient: (kinds[0][i], *kinds)}
        for scheme in schemes:
            a, b = true.are_well_formed(scheme), predicted.are_well_formed(scheme)
            groups[scheme] = kinds[0][i[a[i] & b[j]]], kinds[0][a], kinds[1][b]
        return {
            (group, name, side): n
            for group, sides in groups.items()
            for side, own in enumerate(sides)
            for name, n in zip(true.type_names, np.bincount(own).tolist(), strict=False)
        }


def _pack(y_true: Sequences, y_pred: Sequences) -> _Packed:
    true, predicted = paired(y_true, y_pred)
    starts = np.cumsum([0, *map(len, true)])
    if not starts[-1]:
        raise ValueError("there are no tokens to score")
    right, guessed = mark_unknown(list(chain(*true))), list(chain(*predicted))
    try:
        own, others = dict.fromkeys(right), dict.fromkeys(guessed)
    except TypeError as error:
        raise TypeError(f"labels must be strings or integers ({error})") from None
    if None in own:
        kept = [k for k, label in enumerate(right) if label is not None]
        if not kept:
            raise ValueError("every label in y_true is unknown")
        right, guessed = [right[k] for k in kept], [guessed[k] for k in kept]
        starts = np.searchsorted(kept, starts)
        del own[None]
    index = {label: i for i, label in enumerate(own)}
    if own.keys().isdisjoint(others):  # the two sides may just be spelled in different ways
        index |= {label: i for label, i in match(others, own).items() if i >= 0}
    new = [label for label in others if label not in index]
    index |= {label: i for i, label in enumerate(new, len(own))}
    ids = [np.fromiter(map(index.__getitem__, x), np.intp, len(x)) for x in (right, guessed)]
    return _Packed([*own, *new], ids[0], ids[1], starts)
