"""How labels spell spans. Each is a prefix, such as B or O, and a type; or has neither."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from margrave._core.enums import plain
from margrave._core.warnings import warn

Tag: TypeAlias = tuple[str, str]

IN_SPAN = "BIMESLU"
OPEN = "BIM"  # a span can go on after these...
INNER = "IMEL"  # ...with one of these
SPAN_TAG = re.compile(rf"O|[{IN_SPAN}][-_].+")  # in the usual spelling

_PREFIXED = re.compile(rf"([{IN_SPAN}])[-_](.+)", re.IGNORECASE | re.DOTALL | re.ASCII)
_SUFFIXED = re.compile(rf"(.+)[-_]([{IN_SPAN}])", re.IGNORECASE | re.DOTALL | re.ASCII)
_ANY_PREFIX = re.compile(r"([A-Z])(?:[-_](.*))?", re.DOTALL)
_OUTSIDE, _FOREIGN = ("O", ""), ("", "")
UNTYPED = "span"
_MOST_LETTERS = 5  # beside O; more are an alphabet, or parts of speech


def _prefix_first(label: str) -> Tag:
    found = _ANY_PREFIX.fullmatch(label) or _PREFIXED.fullmatch(label)
    return (found[1].upper(), found[2] or "") if found else _OUTSIDE if label == "o" else _FOREIGN


def _prefix_last(label: str) -> Tag:
    found = _SUFFIXED.fullmatch(label)
    return (found[2].upper(), found[1]) if found else _OUTSIDE if label in ("O", "o") else _FOREIGN


def _type_alone(label: str) -> Tag:
    return _OUTSIDE if label in ("O", "o") else ("I", label) if label else _FOREIGN


def _begin_marked(label: str) -> Tag:
    """In GROBID's files, ``I-`` begins a field and the bare name goes on with it."""
    if (kind := label.removeprefix("I-")) in ("<other>", "O"):
        return _OUTSIDE
    return ("I" if kind == label else "B", kind) if kind else _FOREIGN


SPELLINGS: dict[str, Callable[[str], Tag]] = {
    "prefix": _prefix_first,
    "suffix": _prefix_last,
    "letter": lambda label: _prefix_first(label.upper()),
    "IO": _type_alone,
    "GROBID": _begin_marked,
}


def spelling_of(labels: Sequence[object]) -> str:
    """Return the key in `SPELLINGS` that suits a set of labels."""
    texts = set(_texts(labels))
    others = texts - {"O", "o", ""}
    prefixed = set(filter(_PREFIXED.fullmatch, others))
    if sum(map(bool, map(_SUFFIXED.fullmatch, others))) > max(len(prefixed), len(others) / 2):
        return "suffix"
    if prefixed and all(label[:2] == "I-" for label in prefixed):
        are_fields = texts == others and all(label[2] == "<" for label in prefixed)
        if are_fields or any(label[2:] in others for label in prefixed):
            return "GROBID"
    if "b" in texts and len(texts) > 1 and texts <= set("biomes"):
        return "letter"
    bare = others - prefixed - set(IN_SPAN)
    are_types = len(others) <= _MOST_LETTERS or 2 * sum(len(x) > 1 for x in bare) > len(others)
    has_outside = "O" in texts or ("o" in texts and all(len(x) > 1 for x in others))
    return "IO" if has_outside and 2 * len(bare) > len(others) and are_types else "prefix"


def split_tags(labels: Sequence[object], spelling: str | None = None) -> list[Tag]:
    """Return the prefix and the type of each label, by default in the spelling that suits them."""
    return list(map(SPELLINGS[spelling or spelling_of(labels)], _texts(labels)))


def continues(before: Tag, after: Tag) -> bool:
    """Tell whether two adjacent tags lie in one span, by conlleval's rules."""
    return before[1] == after[1] and (before[0] or "O") in OPEN and (after[0] or "O") in INNER


def spans_in(tags: Sequence[Tag]) -> Iterator[tuple[int, int, str]]:
    """Yield the start, the exclusive end and the type of each span in a sequence."""
    starts = [k for k in range(len(tags)) if not (k and continues(tags[k - 1], tags[k]))]
    for start, end in pairwise([*starts, len(tags)]):
        if (tags[start][0] or "O") in IN_SPAN:
            yield start, end, tags[start][1]


def typed_runs(sequences: Sequence[Sequence[str]]) -> list[list[tuple[int, int, str]]]:
    """Return each sequence's spans. A label that is no tag of a span stands for its own token."""
    labels = list({label for labels in sequences for label in labels})
    spelling = spelling_of(labels)
    tags = {
        label: tag if tag[1] or label == "O" or tag == _OUTSIDE else ("S", label)
        for label, tag in zip(labels, split_tags(labels, spelling), strict=True)
    }
    return [list(spans_in([tags[label] for label in labels])) for labels in sequences]


def entity_runs(sequences: Sequence[Sequence[str | None]]) -> list[list[tuple[int, int, Any]]]:
    """Do the same for entities. Tags without a type get `UNTYPED`, and None is not known."""
    labels = {label for labels in sequences for label in labels} - {None}
    if labels and all(str(label).isdecimal() for label in labels):
        warn("each integer label is taken as a type of entity; --label-names gives their tags")
    is_bare = "B" in {str(x).upper() for x in labels} and all(
        str(x).upper() in f"O{IN_SPAN}" and len(str(x)) == 1 for x in labels
    )
    spelled = {
        x: f"{str(x).upper()}-{UNTYPED}" if is_bare and x not in ("O", "o") else x for x in labels
    }
    found = typed_runs([[spelled.get(label) or "O" for label in labels] for labels in sequences])
    return [
        [*runs, *((k, k + 1, None) for k, label in enumerate(labels) if label is None)]
        for runs, labels in zip(found, sequences, strict=True)
    ]


def are_bare(labels: Sequence[object]) -> bool:
    """Say whether labels name types alone, and mark no beginnings."""
    spelling = spelling_of(labels)
    is_marked = any(kind or prefix == "B" for prefix, kind in split_tags(labels, spelling))
    return spelling == "IO" or not is_marked


def span_tags(kind: str, length: int) -> list[str]:
    return [f"B-{kind}", *[f"I-{kind}"] * (length - 1)][:length]


def _texts(labels: Sequence[object]) -> list[str]:
    return [label if isinstance(label, str) else "" for label in map(plain, labels)]
