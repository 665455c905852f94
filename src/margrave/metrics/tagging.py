"""Scores for tagged sequences. A token whose true label is unknown is left out."""

from collections.abc import Hashable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core.missing import mark_unknown
from margrave._core.spelling import match
from margrave.metrics.counts import Sequences, match_scores, paired
from margrave.metrics.schemes import SCHEMES, detect_scheme, extract_spans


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
        The true and the predicted tags, in IOB1, IOB2, BIOES or BILOU.

    Returns
    -------
    float
        From 0 to 1; 0 if there are no spans.

    Raises
    ------
    ValueError
        If the labels do not mark spans.
    """
    packed = _pack(y_true, y_pred)
    if packed.scheme() is None:
        raise ValueError(
            f"the labels do not mark spans in any of {', '.join(SCHEMES)}; use token_accuracy"
        )
    return float(packed.span_scores()["f1"])


def tagging_report(
    y_true: Sequences, y_pred: Sequences, *, tag_scheme: str | None = None
) -> dict[str, Any]:
    """Return token accuracy and, where labels mark spans, span scores overall and per type.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences of labels
        The true and the predicted labels, one sequence an example.
    tag_scheme : {"IOB1", "IOB2", "BIOES", "BILOU"}, optional
        The tag scheme. By default, the one that most true spans follow, if any.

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
    packed = _pack(y_true, y_pred)
    report: dict[str, Any] = {"accuracy": packed.accuracy()}
    if scheme := tag_scheme or packed.scheme():
        report |= packed.span_scores() | {"strict": packed.span_scores(scheme), "scheme": scheme}
    return report


class _Packed(NamedTuple):
    """Both labellings as flat indices into `labels`, which lists the true labels first."""

    labels: list[Hashable]
    true: NDArray[np.intp]
    predicted: NDArray[np.intp]
    starts: NDArray[np.intp]

    def accuracy(self) -> float:
        return float(np.mean(self.true == self.predicted))

    def scheme(self) -> str | None:
        if all(label == "O" for label in self.labels):
            return "IOB2"  # no spans on either side, which is so in every scheme
        true_labels = self.labels[: self.true.max() + 1]
        if true_labels == ["O"]:  # only the predictions can tell
            return detect_scheme(self.labels, self.predicted, self.starts)
        return detect_scheme(true_labels, self.true, self.starts)

    def span_scores(self, scheme: str | None = None) -> dict[str, Any]:
        true, names = extract_spans(self.labels, self.true, self.starts, scheme)
        predicted, _ = extract_spans(self.labels, self.predicted, self.starts, scheme)
        # Spans do not overlap, so only those that begin together can match.
        _, i, j = np.intersect1d(true[:, 0], predicted[:, 0], True, return_indices=True)
        right = true[i][(true[i] == predicted[j]).all(axis=1)]
        counts = np.column_stack(
            [np.bincount(spans[:, 2], minlength=len(names)) for spans in (right, true, predicted)]
        )
        rows = zip(names, counts.tolist(), strict=True)
        types = {name: match_scores(*row) for name, row in rows if any(row)}
        return {**match_scores(len(right), len(true), len(predicted)), "types": types}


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
