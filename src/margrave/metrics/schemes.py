"""Tag schemes: recognising them, the transitions they allow, and the spans they mark.

Sequences come packed: `labels` lists the distinct labels, `ids` holds an index into it for every
token, and sequence i is `ids[starts[i]:starts[i + 1]]`.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core.enums import plain

Mask = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]


class _Scheme(NamedTuple):
    prefixes: str
    needs_previous: str  # prefixes legal only after a B or an I of their type
    needs_next: str  # prefixes after which the span must go on
    single: str  # the prefix of a lone one-token span


# In order of preference, for data that follows several equally well.
SCHEMES = {
    "IOB2": _Scheme("BI", needs_previous="I", needs_next="", single="B"),
    "IOB1": _Scheme("BI", needs_previous="B", needs_next="", single="I"),
    "BIOES": _Scheme("BIES", needs_previous="IE", needs_next="BI", single="S"),
    "BILOU": _Scheme("BILU", needs_previous="IL", needs_next="BI", single="U"),
}

_TAG = re.compile(r"([A-Z])(?:[-_](.*))?", re.DOTALL)
_SPAN_PREFIXES = "BIESLU"
_OPEN_PREFIXES = "BI"  # a span can go on after these...
_INNER_PREFIXES = "IEL"  # ...with one of these


class _Tags:
    """Labels split into prefix and type; both are empty for a label of another form."""

    def __init__(self, labels: Sequence[object]) -> None:
        labels = list(map(plain, labels))
        matches = [_TAG.fullmatch(label) if isinstance(label, str) else None for label in labels]
        self.prefixes = np.array([match[1] if match else "" for match in matches], dtype=str)
        names = [(match[2] or "") if match else "" for match in matches]
        self.type_names = sorted(set(names))
        index = {name: i for i, name in enumerate(self.type_names)}
        self.types = np.array([index[name] for name in names], dtype=np.intp)

    def among(self, prefixes: str) -> Mask:
        return np.isin(self.prefixes, list(prefixes))

    def links(self, prefixes: str) -> Mask:
        """Return the pairs that lead from a B or an I to one of `prefixes` of the same type."""
        same_type: Mask = self.types[:, None] == self.types
        return same_type & self.among(_OPEN_PREFIXES)[:, None] & self.among(prefixes)

    def rules(self, scheme: _Scheme) -> tuple[Mask, Mask, Mask]:
        """Return the labels that need no predecessor, the links, and those that need no sequel."""
        first, last = ~self.among(scheme.needs_previous), ~self.among(scheme.needs_next)
        return first, self.links(scheme.needs_previous), last


def detect_scheme(labels: Sequence[object], ids: Indices, starts: Indices) -> str | None:
    """Return the name of the scheme that most spans follow, or None if there is none.

    An illegal transition is a fault, and so is a token with a label that is no tag at all, such as
    "<pad>". A prefix that a scheme lacks, such as the M of BMES, rules the scheme out. A transition
    to or from an unknown label, -1, is no fault.
    """
    return scheme_of(labels, lambda: _count_transitions(len(labels) + 1, ids + 1, starts))


def scheme_of(labels: Sequence[object], count_transitions: Callable[[], Any]) -> str | None:
    """Detect a scheme from counts such as `_count_transitions` gives, the unknown label first."""
    tags = _Tags(labels)
    in_span, foreign = tags.among(_SPAN_PREFIXES), tags.prefixes == ""
    used = set(tags.prefixes.tolist()) - {"", "O"}
    candidates = {name: scheme for name, scheme in SCHEMES.items() if used <= set(scheme.prefixes)}
    if not candidates or foreign.sum() > in_span.sum():
        return None

    firsts, pairs, lasts = count_transitions()
    tokens = (firsts + pairs.sum(axis=0))[1:]
    firsts, pairs, lasts = firsts[1:], pairs[1:, 1:], lasts[1:]
    n_spans = tokens[in_span].sum() - pairs[tags.links(_INNER_PREFIXES)].sum()
    faults = {}
    for name, scheme in candidates.items():
        first, links, last = tags.rules(scheme)
        illegal = ~(links | np.outer(last, first))
        count = firsts[~first].sum() + pairs[illegal].sum() + lasts[~last].sum()
        count += tokens[foreign].sum()
        # With no tag for one-token spans, faults are likely those spans, written another way
        # (as in BIOE). The masks would then forbid them all, so far fewer are tolerated.
        if n_spans and count <= n_spans * (0.5 if scheme.single in used else 0.05):
            faults[name] = count
    return min(faults, key=faults.__getitem__, default=None)


def allowed_transitions(labels: Sequence[object], scheme: str) -> tuple[Mask, Mask, Mask]:
    """Return which labels may come first, which may follow which (from x to), and last.

    The rules bend only where the labels are too few to obey them: every label stays reachable,
    and every length has a legal output.
    """
    first, links, last = _Tags(labels).rules(SCHEMES[scheme])
    first |= ~links[first].any(axis=0)  # as for an I-X where there is no B-X
    last |= ~links[:, last].any(axis=1)  # as for a B-X where there is no E-X
    if not (first & last).any():  # no label can stand alone, so one token would have no output
        last |= first
    return first, links | np.outer(last, first), last


def joins(labels: Sequence[object]) -> Mask:
    """Return the pairs of labels (from x to) that lie in one span, by conlleval's rules."""
    return _Tags(labels).links(_INNER_PREFIXES)


def extract_spans(
    labels: Sequence[object], ids: Indices, starts: Indices, scheme: str | None = None
) -> tuple[NDArray[np.intp], list[str]]:
    """Return the spans as rows of (begin, end, type), and the names that the types index.

    Positions index `ids`, and ends are exclusive. Without a scheme, conlleval's rules apply: any
    tag that cannot continue a span begins one. With a scheme, ill-formed spans are left out.
    """
    tags = _Tags(labels)
    types = tags.types[ids]
    # Entry i describes the gap before token i; the extra one is the gap after the last token.
    joinable = np.zeros(len(ids) + 1, dtype=bool)
    joinable[1:-1] = tags.among(_OPEN_PREFIXES)[ids[:-1]] & (types[:-1] == types[1:])
    joinable[starts] = False
    joined = joinable & np.append(tags.among(_INNER_PREFIXES)[ids], False)
    in_span = tags.among(_SPAN_PREFIXES)[ids]
    begins, ends = np.flatnonzero(in_span & ~joined[:-1]), np.flatnonzero(in_span & ~joined[1:]) + 1
    spans = np.column_stack([begins, ends, types[begins]])
    if scheme is not None:
        rules = SCHEMES[scheme]
        known = tags.among(rules.prefixes)
        opens, closes = known & ~tags.among(rules.needs_previous), ~tags.among(rules.needs_next)
        adjacent = joinable[begins] & known[ids[begins]]  # what IOB1 asks of a B
        spans = spans[(opens[ids[begins]] | adjacent) & (known & closes)[ids[ends - 1]]]
    return spans, tags.type_names


def _count_transitions(
    n_labels: int, ids: Indices, starts: Indices
) -> tuple[Indices, Indices, Indices]:
    """Count how often each label comes first, each pair occurs, and each label comes last."""
    begins = starts[:-1][np.diff(starts) > 0]
    pairs = np.multiply(ids[:-1], n_labels, dtype=np.intp)
    pairs += ids[1:]
    pairs[begins[1:] - 1] = n_labels**2  # a spare bin for pairs that straddle two sequences
    return (
        np.bincount(ids[begins], minlength=n_labels),
        np.bincount(pairs, minlength=n_labels**2 + 1)[:-1].reshape(n_labels, n_labels),
        np.bincount(ids[begins - 1], minlength=n_labels),  # index -1 is the last sequence's end
    )
