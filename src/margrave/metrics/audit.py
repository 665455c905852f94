"""What looks wrong in labelled data, before any model is trained on it."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np

from margrave._core.spelling import loosely
from margrave.formats.tokens.tags import IN_SPAN, split_tags
from margrave.formats.wording import count_of
from margrave.metrics.schemes import Spans, detect_scheme

Place = Callable[[int], str]  # names an example, given its index

_RARE, _PLENTY = 3, 100  # a label's count, among so many uses of all
_SLIP = 0.05  # a misspelled label's count, as a share of the right one's
_MOST_SLIPS = 20
_MOST_COMPARED, _SHOWN = 500, 5
_ENOUGH = 20  # labels, to tell a copy from chance


class SpanAudit(NamedTuple):
    scheme: str | None
    number: int | None  # None if the labels mark no spans
    warnings: list[str]


def audit_spans(y: Sequence[Sequence[Any]], place: Place, scheme: str | None = "auto") -> SpanAudit:
    """Count the spans in sequences of tags, and point to those that are ill formed."""
    labels = list(dict.fromkeys(label for own in y for label in own if label is not None))
    index = {label: k for k, label in enumerate(labels)} | {None: -1}
    ids, starts = np.array([index[label] for label in chain(*y)]), np.cumsum([0, *map(len, y)])
    if (scheme := detect_scheme(labels, ids, starts) if scheme == "auto" else scheme) is None:
        n_tags = sum(bool(kind) and prefix in IN_SPAN for prefix, kind in split_tags(labels))
        message = "the labels look like tags of spans but follow no scheme, so spans are not scored"
        return SpanAudit(None, None, [message] * (2 * n_tags > len(labels)))
    found = Spans([*labels, None], ids, starts, scheme)
    broken = found.rows[~found.are_well_formed(scheme), 0]
    examples = starts.searchsorted(broken, "right") - 1
    is_whole = [None not in y[k] for k in examples]  # an unknown tag could mend it
    places = [
        f"{labels[ids[token]]!r:.40} at token {token - starts[k]} of {place(k)}"
        for token, k in zip(broken[is_whole][:_SHOWN], examples[is_whole], strict=False)
    ]
    message = f"{count_of(sum(is_whole), 'span')} ill-formed in {scheme}: {', '.join(places)}"
    return SpanAudit(scheme, len(found.rows), [message] * bool(places))


def audit_labels(counts: Mapping[str, int]) -> Iterator[str]:
    """Point to labels that are rare, and to those that may be slips for others."""
    ranked = sorted(counts, key=lambda label: -counts[label])
    rare = [label for label in ranked if counts[label] < _RARE]
    if rare and sum(counts.values()) >= _PLENTY:
        listed = _some(f"{label!r:.40} ({counts[label]})" for label in reversed(rare))
        yield f"{count_of(len(rare), 'rare label')}, seen under {_RARE} times: {listed}"
    kinds = dict(zip(ranked, split_tags(ranked), strict=True))
    if alike := list(_near_duplicates(ranked[:_MOST_COMPARED], counts, kinds)):
        pairs = (f"{b!r:.40} ({counts[b]:,}) and {a!r:.40} ({counts[a]:,})" for a, b in alike)
        yield f"near-duplicate labels: {_some(pairs)}"


def audit_repeats(inputs: Iterable[Hashable], outputs: Iterable[Any], place: Place) -> list[str]:
    """Point to examples that repeat an earlier one's input with other labels."""
    first: dict[Hashable, tuple[int, Any]] = {}
    pairs = []
    for k, (x, y) in enumerate(zip(inputs, outputs, strict=True)):
        if (earlier := first.setdefault(x, (k, y)))[1] != y:
            pairs.append((k, earlier[0]))
    listed = _some(f"{place(k)} repeats {place(earlier)}" for k, earlier in pairs)
    return [f"{count_of(len(pairs), 'repeated example')} with different labels: {listed}"] * bool(
        pairs
    )


def audit_inputs(columns: Mapping[str, Sequence[Hashable]], labels: Sequence[Any]) -> Iterator[str]:
    """Point to inputs that give the label away: their few values each go with one label."""
    counts = Counter(labels)
    n_hard = len(labels) - max(counts.values())  # which the commonest label gets wrong
    for name, cells in columns.items():
        best: dict[Hashable, int] = {}
        for (cell, _), n in Counter(zip(cells, labels, strict=True)).items():
            best[cell] = max(n, best.get(cell, 0))
        is_telling = len(labels) >= max(_ENOUGH, 5 * len(best)) and len(best) <= 2 * len(counts)
        is_telling = is_telling and len(labels) - sum(best.values()) <= n_hard / 50
        if n_hard and (is_telling or list(cells) == list(labels)):
            yield f"the input {name} copies the label; leave it out of --columns"


def _near_duplicates(
    ranked: list[str], counts: Mapping[str, int], tags: Mapping[str, tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    """Yield pairs that differ only in case or punctuation, or of which one is a rare near miss."""
    bare = {label: re.sub(r"[-_ .]", "", loosely(label)).replace("0", "o") for label in ranked}
    for k, label in enumerate(ranked):
        for usual in ranked[:k]:
            is_slip = (
                counts[label] <= np.clip(_SLIP * counts[usual], 1, _MOST_SLIPS) < counts[usual] - 1
            )
            # B-PER and I-PER are not alike, and nor are the codes a and A unless one is rare.
            if bare[label] == bare[usual] != "" and (is_slip or len(bare[label]) > 1):
                yield usual, label
                break
            own, other = (tags[x][1] or x for x in (label, usual))
            may_be = (
                is_slip
                and tags[label][0] == tags[usual][0]
                and own != other
                and abs(len(own) - len(other)) < 3
            )
            is_name = 3 <= len(own) <= 20 and not re.search(r"[0-9=:|$]", own + other)
            is_code = not tags[label][1] and len(own) < 5  # as NNP and NNPS are
            if (
                may_be
                and is_name
                and not is_code
                and difflib.get_close_matches(own, [other], 1, 0.8)
            ):
                yield usual, label
                break


def _some(items: Iterable[str]) -> str:
    listed = list(islice(items, _SHOWN + 1))
    return ", ".join(listed[:_SHOWN]) + ", ..." * (len(listed) > _SHOWN)
