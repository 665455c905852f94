"""Scores for tagged sequences, for dependency trees, and for entities and relations."""

from collections import Counter
from collections.abc import Hashable, Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core.spans import SCHEMES, detect_scheme, extract_spans
from margrave.formats.annotations import Annotation, as_annotations

__all__ = [
    "entity_f1",
    "las",
    "relation_f1",
    "relation_report",
    "span_f1",
    "tagging_report",
    "token_accuracy",
    "uas",
]

_Sequences = Iterable[Iterable[Hashable]]


def token_accuracy(y_true: _Sequences, y_pred: _Sequences) -> float:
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


def span_f1(y_true: _Sequences, y_pred: _Sequences) -> float:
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
    y_true: _Sequences, y_pred: _Sequences, *, tag_scheme: str | None = None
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


def uas(y_true: _Sequences, y_pred: _Sequences) -> float:
    """Return the unlabelled attachment score: the share of words with the right head.

    Punctuation counts.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences of (head, relation), or of heads

    Returns
    -------
    float
        From 0 to 1.
    """
    return token_accuracy(_arcs(y_true, "y_true", False), _arcs(y_pred, "y_pred", False))


def las(y_true: _Sequences, y_pred: _Sequences) -> float:
    """Return the labelled attachment score: the share of words with the right head and relation.

    As in the CoNLL 2018 shared task, punctuation counts, and subtypes do not: ``nmod:poss`` is
    taken as ``nmod``.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences of (head, relation)

    Returns
    -------
    float
        From 0 to 1.
    """
    return token_accuracy(_arcs(y_true, "y_true", True), _arcs(y_pred, "y_pred", True))


def _arcs(y: _Sequences, name: str, labelled: bool) -> list[list[Hashable]]:
    def counted(arc: Any, i: int) -> Hashable:
        is_pair = isinstance(arc, tuple | list) and len(arc) == 2
        head: Hashable = arc[0] if is_pair else arc
        if not isinstance(head, int | np.integer) or (labelled and not is_pair):
            wanted = "pairs (head, relation)" + ("" if labelled else " or heads")
            raise TypeError(f"{name}[{i}] has {arc!r:.40}; give {wanted}, with integers as heads")
        return (head, str(arc[1]).partition(":")[0]) if labelled else head

    return [[counted(arc, i) for arc in tree] for i, tree in enumerate(_as_lists(y, name))]


def entity_f1(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """Return the micro-averaged F1 of entities. One is right if its type and both ends are.

    Parameters
    ----------
    y_true, y_pred : iterable of (entities, relations)
        For each sentence, as `EntityRelationExtractor` takes and gives them.

    Returns
    -------
    float
        From 0 to 1; 0 if there are no entities.
    """
    return float(relation_report(y_true, y_pred)["entity_f1"])


def relation_f1(y_true: Iterable[Any], y_pred: Iterable[Any]) -> float:
    """Return the micro-averaged F1 of relations.

    One is right if its type, its direction and its two mentions are, whatever their entity types.

    Parameters
    ----------
    y_true, y_pred : iterable of (entities, relations)
        For each sentence, as `EntityRelationExtractor` takes and gives them.

    Returns
    -------
    float
        From 0 to 1; 0 if there are no relations.
    """
    return float(relation_report(y_true, y_pred)["relation_f1"])


def relation_report(y_true: Iterable[Any], y_pred: Iterable[Any]) -> dict[str, Any]:
    """Return the scores of entities and of relations, overall and per type.

    Parameters
    ----------
    y_true, y_pred : iterable of (entities, relations)
        For each sentence. The two sides may have different mentions, in any order.

    Returns
    -------
    dict
        ``entity_f1`` and ``relation_f1``; ``accuracy``, the share of true entities that were
        found and typed right; and under ``entities`` and ``relations``, their ``precision``,
        ``recall``, ``f1`` and ``support``, and in ``types`` those four for each type.
    """
    true, predicted = as_annotations(y_true, "y_true"), as_annotations(y_pred, "y_pred")
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} sentences, but y_pred has {len(predicted)}")
    entities, relations = map(_set_scores, _facts(true), _facts(predicted))
    return {
        "accuracy": entities["recall"],
        "entity_f1": entities["f1"],
        "relation_f1": relations["f1"],
        "entities": entities,
        "relations": relations,
    }


def _facts(y: list[Annotation]) -> tuple[set[Any], set[Any]]:
    """Return all entities and all relations, as tuples that end in their type."""
    return {(k, *entity) for k, (entities, _) in enumerate(y) for entity in entities}, {
        (k, entities[head][:2], entities[tail][:2], kind)
        for k, (entities, relations) in enumerate(y)
        for head, tail, kind in relations
    }


def _set_scores(true: set[Any], predicted: set[Any]) -> dict[str, Any]:
    counts = [Counter(fact[-1] for fact in facts) for facts in (true & predicted, true, predicted)]
    kinds = sorted(counts[1] | counts[2], key=str)
    types = {kind: _scores(*(count[kind] for count in counts)) for kind in kinds}
    return {**_scores(*(count.total() for count in counts)), "types": types}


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
        types = {name: _scores(*row) for name, row in rows if any(row)}
        return {**_scores(len(right), len(true), len(predicted)), "types": types}


def _scores(n_right: int, n_true: int, n_predicted: int) -> dict[str, float]:
    return {
        "precision": n_right / max(n_predicted, 1),
        "recall": n_right / max(n_true, 1),
        "f1": 2 * n_right / max(n_true + n_predicted, 1),
        "support": n_true,
    }


def _paired(y_true: _Sequences, y_pred: _Sequences) -> tuple[list[Any], list[Any]]:
    true, predicted = _as_lists(y_true, "y_true"), _as_lists(y_pred, "y_pred")
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} sequences, but y_pred has {len(predicted)}")
    for i, (left, right) in enumerate(zip(true, predicted, strict=True)):
        if len(left) != len(right):
            raise ValueError(
                f"sequence {i} has {len(left)} labels in y_true, but {len(right)} in y_pred"
            )
    return true, predicted


def _pack(y_true: _Sequences, y_pred: _Sequences) -> _Packed:
    true, predicted = _paired(y_true, y_pred)
    flat = list(chain(*true, *predicted))
    if not flat:
        raise ValueError("there are no tokens to score")
    try:
        index = {label: i for i, label in enumerate(dict.fromkeys(flat))}
    except TypeError as error:
        raise TypeError(f"labels must be strings or integers ({error})") from None
    ids = np.fromiter(map(index.__getitem__, flat), np.intp, len(flat)).reshape(2, -1)
    return _Packed(list(index), ids[0], ids[1], np.cumsum([0, *map(len, true)]))


def _as_lists(sequences: _Sequences, name: str) -> list[list[Hashable]]:
    lists = []
    for i, labels in enumerate(sequences):
        if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
            raise TypeError(
                f"{name} must be a list of sequences of labels, but item {i} is {labels!r}; "
                f"to score one sequence, pass [{name}]"
            )
        lists.append(labels.tolist() if isinstance(labels, np.ndarray) else list(labels))
    return lists


def __dir__() -> list[str]:
    return __all__
