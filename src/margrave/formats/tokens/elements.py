"""XML in which an element is a sequence, and the elements inside it label its tokens.

Each such element is one token, as usaddress and its kin have it. But where words also stand between
them, or many hold several words, they mark spans of words.
"""

import re
from collections import Counter
from typing import TYPE_CHECKING, Any

from margrave.formats import limits
from margrave.formats.detection import is_named
from margrave.formats.pieces import at_line, take
from margrave.formats.tokens.parsed_file import Hints
from margrave.formats.tokens.sequence_file import Cells, SequenceFile, require_writable
from margrave.formats.tokens.tags import span_tags, typed_runs

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_START = re.compile(r"\s*<[?!A-Za-z_]")
_TEXT_IN_AN_ELEMENT = re.compile(r">[^<>\n]*[^<>\s][^<>\n]*</")
_LABEL_ATTRIBUTES = ("type", "TYPE", "label", "tag", "pos")
_NAME = r"[^\W\d][-.\w]*"


def sureness(text: str, name: str) -> bool:
    if not _START.match(text):
        return False
    return is_named(name, ".xml") or _TEXT_IN_AN_ELEMENT.search(text[:10_000]) is not None


def parse(text: str, name: str, hints: Hints) -> SequenceFile:
    root, lines = _tree(take(name, text, lambda _: 0), name)  # a tree is read and written whole
    sequences = _sequences(root)
    children = [child for own in sequences for child in _parts(own)]
    between = (part or "" for own in sequences for part in (own.text, *(c.tail for c in own)))
    n_phrases = sum(len(_text(child).split()) > 1 for child in children)
    is_inline = 3 * n_phrases >= len(children) or any(re.search(r"\w", part) for part in between)
    attribute = next((a for a in _LABEL_ATTRIBUTES if children and a in children[0].attrib), None)

    def tagged(sequence: "Element") -> tuple[list[str], list[str]]:
        words = (sequence.text or "").split() * is_inline
        tags = ["O"] * len(words)
        for child in sequence:
            label, inside = child.get(attribute or "", child.tag), _text(child)
            if is_inline:
                own, after = inside.split(), (child.tail or "").split()
                words += own + after
                tags += span_tags(label, len(own)) + ["O"] * len(after)
            elif inside:
                words.append(inside)
                tags.append(label)
        return words, tags

    def write(predicted: Cells, label: int | None, confidences: Cells | None) -> str:
        from xml.etree.ElementTree import tostring

        runs = typed_runs(predicted) if is_inline else []
        names = [[kind for _, _, kind in own] for own in runs] or predicted
        require_writable(names, r"[^\0-\x1f]+" if attribute else _NAME, "an XML element's name")
        for k, sequence in enumerate(sequences):
            if is_inline:
                _mark_spans(sequence, tagged(sequence)[0], runs[k])
            for child, kind in zip(_parts(sequence), names[k], strict=True):
                if attribute:
                    child.tag = children[0].tag if is_inline else child.tag
                    child.set(attribute, kind)
                else:
                    child.tag = kind
        return tostring(root, "unicode") + "\n"

    found = ((lines[own], tagged(own)[: 1 + bool(children)]) for own in sequences)
    return SequenceFile.of(name, found, format="xml", units=["words"], write=write)


def _tree(text: str, name: str) -> tuple["Element", dict["Element", int]]:
    """Return the root, and each element's line. Names keep the prefixes of their namespaces."""
    from xml.etree.ElementTree import TreeBuilder
    from xml.parsers import expat

    builder, parser, lines = TreeBuilder(), expat.ParserCreate(), dict["Element", int]()
    n_blank = text[: len(text) - len(text.lstrip())].count("\n")

    def start(tag: str, attributes: dict[str, str]) -> None:
        lines[builder.start(tag, attributes)] = n_blank + parser.CurrentLineNumber - 1

    def refuse_entity(entity: str, *_: Any) -> None:  # which could expand to any size
        place = at_line(name, n_blank + parser.CurrentLineNumber - 1)
        raise ValueError(f"{place}: write out the entity {entity!r:.40}, as none is expanded")

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    try:
        parser.Parse(text.lstrip(), True)
    except expat.ExpatError as error:
        place, fault = at_line(name, n_blank + error.lineno - 1), expat.ErrorString(error.code)
        raise ValueError(f"{place}: this is not valid XML ({fault})") from None
    finally:  # the handlers and the parser hold each other
        parser.StartElementHandler = parser.EntityDeclHandler = parser.SkippedEntityHandler = None
    limits.check_nesting(root := builder.close(), list, name)
    return root, lines


def _sequences(root: "Element") -> list["Element"]:
    """Return the elements of the commonest name that holds only leaves, or else the leaves."""
    holders = [own for own in root.iter() if _parts(own) and not any(map(_parts, own))]
    if not holders or (holders == [root] and len({child.tag for child in root}) == 1):
        return list(root) or [root]
    [(tag, _)] = Counter(own.tag for own in holders).most_common(1)
    return [own for own in root.iter(tag) if len(list(own.iter(tag))) == 1]


def _parts(element: "Element") -> list["Element"]:
    """Return the children that hold text, unlike a line break."""
    return [child for child in element if any(text.strip() for text in child.itertext())]


def _text(element: "Element") -> str:
    return " ".join(part for text in element.itertext() if (part := text.strip()))


def _mark_spans(sequence: "Element", words: list[str], runs: list[tuple[int, int, str]]) -> None:
    """Give a sequence these words, with an element around each run."""
    starts = [start for start, _, _ in runs] + [len(words)]
    sequence[:] = []
    sequence.text = " ".join(words[: starts[0]] + [""] * bool(runs and starts[0]))
    for (start, end, _), following in zip(runs, starts[1:], strict=True):
        sequence.append(child := sequence.makeelement("span", {}))
        child.text = " ".join(words[start:end])
        child.tail = " ".join(["", *words[end:following], *[""] * (following < len(words))])
