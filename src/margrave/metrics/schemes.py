"""Tag schemes: recognising them, the transitions they allow, and the spans they mark.

Sequences come packed: `labels` lists the distinct labels, `ids` holds an index into it for every
token, and sequence i is `ids[starts[i]:starts[i + 1]]`.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core.enums import plain
from margrave._core.spelling import match
from margrave.formats.tokens.tags import IN_SPAN, INNER, OPEN, spelling_of, split_tags

Mask = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]


class _Scheme(NamedTuple):
    prefixes: str
    needs_previous: str  # prefixes legal only after an open tag of their type
    needs_next: str  # prefixes legal only before an inner tag of their type
    single: str  # the prefix of a lone one-token span
    spelling: str | None = None  # if it has its own, with no prefixes to see
    may_be_classes: bool = False  # bare, its letters are as likely I for intron and E for exon


# In order of preference, for data that follows several equally well.
SCHEMES = {
    "IOB2": _Scheme("BI", needs_previous="I", needs_next="", single="B"),
    "IOB1": _Scheme("BI", needs_previous="B", needs_next="", single="I"),
    "BIOES": _Scheme("BIES", needs_previous="IE", needs_next="BI", single="S"),
    "BILOU": _Scheme("BILU", needs_previous="IL", needs_next="BI", single="U"),
    "BMES": _Scheme("BMES", needs_previous="ME", needs_next="BM", single="S"),
    "IOE2": _Scheme("IE", needs_previous="", needs_next="I", single="E", may_be_classes=True),
    "IOE1": _Scheme("IE", needs_previous="", needs_next="E", single="I", may_be_classes=True),
    "BIOE": _Scheme("BIE", needs_previous="IE", needs_next="I", single="B", may_be_classes=True),
    "IO": _Scheme("I", needs_previous="", needs_next="", single="I", spelling="IO"),
    "GROBID": _Scheme("BI", needs_previous="I", needs_next="", single="B", spelling="GROBID"),
}
_STRAYS = "BI"  # the prefixes that people write by habit, in any scheme
_OWN_SPELLINGS = {scheme.spelling for scheme in SCHEMES.values()} - {None}


class _Tags:
    """Labels split into prefix and type; both are empty for a label of another form."""

    def __init__(self, labels: Sequence[object], scheme: str | None = None) -> None:
        self.spelling = (scheme and SCHEMES[scheme].spelling) or spelling_of(labels)
        if scheme and not SCHEMES[scheme].spelling and self.spelling in _OWN_SPELLINGS:
            self.spelling = "prefix"
        tags = split_tags(labels, self.spelling)
        self.prefixes = np.array([prefix for prefix, _ in tags], dtype=str)
        self.type_names = sorted({name for _, name in tags})
        index = {name: i for i, name in enumerate(self.type_names)}
        self.types = np.array([index[name] for _, name in tags], dtype=np.intp)

    def among(self, prefixes: str) -> Mask:
        return np.isin(self.prefixes, list(prefixes))

    def links(self, before: str = OPEN, after: str = INNER) -> Mask:
        """Return the pairs of one type that lead from one of these prefixes to one of those."""
        same_type: Mask = self.types[:, None] == self.types
        return same_type & self.among(before)[:, None] & self.among(after)

    def rules(self, scheme: _Scheme) -> tuple[Mask, Mask, Mask]:
        """Return the labels that need no predecessor, the links, and those that need no sequel."""
        first, last = ~self.among(scheme.needs_previous), ~self.among(scheme.needs_next)
        before, after = ("".join(set(own) & set(scheme.prefixes)) for own in (OPEN, INNER))
        return first, self.links(before + scheme.needs_next, after + scheme.needs_previous), last


def detect_scheme(
    labels: Sequence[object], ids: Indices, starts: Indices, among: Collection[str] = SCHEMES
) -> str | None:
    """Return the name of the scheme that most spans follow, or None if there is none.

    An illegal transition is a fault, and so is a token with a label that is no tag at all, such as
    "<pad>". Any other prefix that a scheme lacks, but a stray B or I, rules it out. A transition
    to or from an unknown label, -1, is no fault.
    """
    return scheme_of(labels, lambda: _count_transitions(len(labels) + 1, ids + 1, starts), among)


def scheme_of(
    labels: Sequence[object], count_transitions: Callable[[], Any], among: Collection[str] = SCHEMES
) -> str | None:
    """Detect a scheme from counts such as `_count_transitions` gives, the unknown label first."""
    tags = _Tags(labels)
    in_span, foreign = tags.among(IN_SPAN), tags.prefixes == ""
    used = set(tags.prefixes.tolist()) - {"", "O"}
    are_letters = tags.type_names == [""] and "O" not in tags.prefixes
    candidates = {
        name: scheme
        for name, scheme in SCHEMES.items()
        if name in among and used <= {*scheme.prefixes, *_STRAYS}
        if scheme.spelling == (tags.spelling if tags.spelling in _OWN_SPELLINGS else None)
        if not (are_letters and scheme.may_be_classes)
    }
    if not candidates or foreign.sum() > in_span.sum():
        return None

    firsts, pairs, lasts = count_transitions()
    tokens = (firsts + pairs.sum(axis=0))[1:]
    firsts, pairs, lasts = firsts[1:], pairs[1:, 1:], lasts[1:]
    n_spans = tokens[in_span].sum() - pairs[tags.links()].sum()
    faults = {}
    for name, scheme in candidates.items():
        first, links, last = tags.rules(scheme)
        illegal = ~(links | np.outer(last, first))
        count = firsts[~first].sum() + pairs[illegal].sum() + lasts[~last].sum()
        count += tokens[~tags.among(scheme.prefixes + "O")].sum()
        count -= lasts[foreign].sum()  # a label of the whole sequence, such as ATIS's intent
        # With no tag for one-token spans, faults are likely those spans, written another way.
        # The masks would then forbid them all, so far fewer are tolerated.
        is_plain = scheme.single in used and not scheme.may_be_classes
        if n_spans and count <= n_spans * (0.5 if is_plain else 0.05):
            faults[name] = count
    return min(faults, key=faults.__getitem__, default=None)


def allowed_transitions(labels: Sequence[object], scheme: str) -> tuple[Mask, Mask, Mask]:
    """Return which labels may come first, which may follow which (from x to), and last.

    The rules bend only where the labels are too few to obey them: every label but a stray one
    stays reachable, and every length has a legal output.
    """
    tags = _Tags(labels, scheme)
    first, links, last = tags.rules(SCHEMES[scheme])
    is_kept = ~tags.among(_STRAYS) | tags.among(SCHEMES[scheme].prefixes)
    is_kept |= not is_kept.any()
    first, last = first & is_kept, last & is_kept
    first |= is_kept & ~links[first].any(axis=0)  # as for an I-X where there is no B-X
    last |= is_kept & ~links[:, last].any(axis=1)  # as for a B-X where there is no E-X
    if not (first & last).any():  # no label can stand alone, so one token would have no output
        last |= first
    return first, links | np.outer(last, first), last


def require_scheme_of(labels: Sequence[object], scheme: str) -> None:
    """Refuse labels that are not this scheme's tags, of which its rules would know nothing."""
    tags = _Tags(labels, scheme)
    if (is_foreign := tags.among(IN_SPAN) & ~tags.among(SCHEMES[scheme].prefixes + _STRAYS)).any():
        raise ValueError(
            f"the tag scheme {scheme} has no tag such as {labels[int(is_foreign.argmax())]!r}"
        )
    if not tags.among(IN_SPAN).any():
        raise ValueError("tag_scheme needs labels that are tags, such as ['O', 'B-PER', 'I-PER']")


def tags_named(name: Any, labels: Sequence[object]) -> Mask:
    """Say which labels a name stands for: the one that it spells, or else a type's tags."""
    if (place := match([name := plain(name)], map(plain, labels))[name]) >= 0:
        return np.asarray(np.arange(len(labels)) == place)
    tags = _Tags(labels)
    if name == "" or (place := match([name], tags.type_names)[name]) < 0:
        raise ValueError(f"no label or type is called {name!r}; the labels are {labels!r:.200}")
    return np.asarray(tags.types == place)


def restricts(scheme: str | None) -> bool:
    """Tell whether a scheme forbids any sequence of labels."""
    return scheme is not None and bool(SCHEMES[scheme].needs_previous + SCHEMES[scheme].needs_next)


def joins(labels: Sequence[object], scheme: str | None = None) -> Mask:
    """Return the pairs of labels (from x to) that lie in one span, by conlleval's rules."""
    return _Tags(labels, scheme).links()


class Spans:
    """The spans by conlleval's rules: any tag that cannot continue a span begins one.

    Of a `scheme`, only its spelling of tags matters here.
    """

    def __init__(
        self, labels: Sequence[object], ids: Indices, starts: Indices, scheme: str | None = None
    ) -> None:
        tags = self._tags = _Tags(labels, scheme)
        types = tags.types[ids]
        # Entry i describes the gap before token i; the extra one is the gap after the last token.
        alike, is_open, is_inner = np.zeros((3, len(ids) + 1), dtype=bool)
        alike[1:-1] = types[:-1] == types[1:]
        alike[starts] = False
        is_open[1:], is_inner[:-1] = tags.among(OPEN)[ids], tags.among(INNER)[ids]
        is_edge, in_span = ~(alike & is_open & is_inner), tags.among(IN_SPAN)[ids]
        begins = np.flatnonzero(in_span & is_edge[:-1])
        ends = np.flatnonzero(in_span & is_edge[1:]) + 1
        self.rows = np.column_stack([begins, ends, types[begins]])  # the ends are exclusive
        self.type_names = tags.type_names
        self._firsts, self._lasts = ids[begins], ids[ends - 1]
        # IOB1's B and IOE1's E are well formed only beside another span of their type.
        self._follows, self._precedes = (alike & is_open)[begins], (alike & is_inner)[ends]

    def are_well_formed(self, scheme: str) -> Mask:
        rules, tags = SCHEMES[scheme], self._tags
        opens = ~tags.among(rules.needs_previous)[self._firsts] | self._follows
        closes = ~tags.among(rules.needs_next)[self._lasts] | self._precedes
        known = tags.among(rules.prefixes)
        sound: Mask = opens & closes & known[self._firsts] & known[self._lasts]
        return sound


def extract_spans(
    labels: Sequence[object],
    ids: Indices,
    starts: Indices,
    scheme: str | None = None,
    is_strict: bool = True,
) -> tuple[NDArray[np.intp], list[str]]:
    """Return the spans as rows of (begin, end, type), and the names that the types index.

    Positions index `ids`. If a scheme `is_strict`, ill-formed spans are left out.
    """
    found = Spans(labels, ids, starts, scheme)
    rows = found.rows[found.are_well_formed(scheme)] if scheme and is_strict else found.rows
    return rows, found.type_names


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
