"""Give the columns of a token file their roles, from the evidence in them.

The label is a column of span tags, if there is one. A column that counts tokens, groups rows or
holds a placeholder is no input, and nor is annotation to the right of the label.
"""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from margrave._core.spelling import match
from margrave.formats.tabular.values import is_number
from margrave.formats.tokens.evidence import (
    PLACEHOLDERS,
    SAMPLED_CELLS,
    are_ids,
    could_group,
    counts_up,
    has_letters,
    holds_tags,
    is_note,
    is_tag_set,
    runs_of,
    span_types,
)
from margrave.formats.tokens.tags import SPAN_TAG

if TYPE_CHECKING:
    from margrave.formats.tokens.parsed_file import ParsedFile

WORDS = re.compile(r"(?i)(word|token|form|text|char|character|sentence|seq|sequence)s?")
_INPUT = re.compile(r"(?i)(lemma|[ux]?pos|feat)s?([\W_]?tags?)?")
LABELS = re.compile(r"(?i)(\w+[-_ ])?(ner|entity|entities|tag|label)s?|chunks?")
_NUMBER_OF = r"[\W_]*(id|idx|index|no|nr|num|number|name)?"
SENTENCE_ID = re.compile(rf"(?i)sent(ence)?{_NUMBER_OF}")
_GROUP = re.compile(rf"(?i)(seq(uence)?|doc(ument)?|utterance|group){_NUMBER_OF}|(.*[\W_])?id")


def is_heading(cell: str) -> bool:
    """Tell whether a cell is a usual name for a column."""
    return any(pattern.fullmatch(cell) for pattern in (WORDS, _INPUT, LABELS, SENTENCE_ID, _GROUP))


def find_label(table: "ParsedFile") -> int:
    """Return the column to learn, or raise if two are as likely."""
    if (named := match(["label"], table.column_names)["label"]) >= 0:
        return named
    _refuse_words_as_labels(table)
    return only_one(table, _likely_labels(table))


def only_one(table: "ParsedFile", rivals: Sequence[int]) -> int:
    """Return the column that could hold the labels. If there are more, give each one's option."""
    columns = table.columns
    if len(rivals) > 1:
        options = (
            f"--label-column {title(table, k)} for {_some_values(columns[k])}" for k in rivals
        )
        raise ValueError(
            f"{table.name} has {len(rivals)} columns that could be the labels; pass "
            f"{', or '.join(options):.600} (label_column= in Python)"
        )
    return rivals[0]


def _likely_labels(table: "ParsedFile") -> list[int]:
    columns, names = table.columns, table.column_names
    # The first column holds the words, unless a header tells otherwise.
    first = int(not names or bool(table.units) or bool(WORDS.fullmatch(names[0])))
    *others, last = [k for k in range(first, table.width) if k not in table.groups] or [0]
    spans = {k: types for k in (*others, last) if (types := span_types(columns[k]))}
    if last in spans:  # chunks may stand before entities, but a second layer has the same types
        return [k for k in spans if spans[k] & spans[last]]
    if names and LABELS.fullmatch(names[last]):
        return [last]
    if holds_tags(columns[last]):
        return [*spans, last] if set(columns[last]) == {"O"} else [last]
    if spans:
        return [*spans, *[last] * is_tag_set(columns[last], table.bounds)]
    if tags := [k for k in others if holds_tags(columns[k])]:
        return [*tags, *[last] * (not is_note(columns[last]))]
    if names and (table.units or not _INPUT.fullmatch(names[last])):
        named = [k for k in others if LABELS.fullmatch(names[k])]
        return named[-1:] or [*others * bool(table.units), last]
    return [last]


def find_inputs(table: "ParsedFile", label: int | None) -> list[int]:
    """Return the columns to learn from, with the words first."""
    others = [k for k in range(table.width) if k != label]
    useful = [k for k in others if not role_of_no_input(table, k)] or others
    names = table.column_names or [""] * table.width
    if label is not None:
        # Only a header that names the label, as a data frame's does, leaves the order free.
        is_ordered = names[label].lower() != "label" and any(
            has_letters(table.columns[k]) for k in useful if k < label
        )
        types = span_types(table.columns[label][:SAMPLED_CELLS])

        def is_fair(k: int) -> bool:
            sample = table.columns[k][:SAMPLED_CELLS]
            if k > label:
                return _may_follow_label(sample, names[k], is_ordered)
            return not (types and types & span_types(sample))  # as the previous token's tag has

        useful = [useful[0], *filter(is_fair, useful[1:])]
    words = [k for k in useful if WORDS.fullmatch(names[k]) and has_letters(table.columns[k])]
    return list(dict.fromkeys([*words[:1], *useful]))


def role_of_no_input(table: "ParsedFile", column: int) -> str | None:
    """Say why a column tells nothing about its tokens, if that is so."""
    cells = table.columns[column]
    if column in table.groups:
        return "groups rows"
    if cells[0] in PLACEHOLDERS and cells.count(cells[0]) == len(cells):
        return "empty"
    return "counts" if counts_up(cells, table.bounds) else None


def find_groups(table: "ParsedFile") -> list[int]:
    """Return the columns that say which sequence, or document, each row belongs to."""
    names, found = table.column_names or [""] * table.width, list[int]()
    for k, (name, cells) in enumerate(zip(names, table.columns, strict=True)):
        is_sure, is_named = (bool(own.fullmatch(name)) for own in (SENTENCE_ID, _GROUP))
        # Without a name, a group's column comes before the words, unlike a sensor's slow reading.
        may_be = is_sure or (k + 1 < table.width if is_named else k == len(found) < table.width - 2)
        if not (may_be and cells and cells[0] and len(found) + 1 < table.width):
            continue
        runs = runs_of(cells)
        are_new = bool(found) or len(set(runs)) == len(runs)  # a document's sentences count from 1
        if is_sure or is_named:
            is_group = could_group(cells) if is_sure else are_new and len(runs) < 0.8 * len(cells)
        else:
            are_long = len(cells) >= (2 * len(runs) if len(runs) > 1 else 20)
            has_words = any(map(has_letters, table.columns[k + 1 : -1]))
            is_group = are_new and are_long and has_words and are_ids(runs)
        found += [k] * is_group
    return found


def title(table: "ParsedFile", column: int) -> str:
    """Return how an option names a column."""
    name = table.column_names[column] if table.column_names else ""
    is_usable = re.fullmatch(r"[^\W\d][-\w.:]*", name) and table.column_names.count(name) == 1
    return name if is_usable else str(column)


def _may_follow_label(sample: Sequence[str], name: str, is_ordered: bool) -> bool:
    if span_types(sample):
        return False
    is_measured = all(map(is_number, sample)) and not all(map(str.isdigit, sample))
    return not is_ordered or is_measured or bool(_INPUT.fullmatch(name) or WORDS.fullmatch(name))


def _some_values(cells: Sequence[str]) -> str:
    values = [cell for cell in dict.fromkeys(cells) if cell != "O"] or ["O"]
    return " ".join(f"{cell!r:.20}" for cell in values[:3]) + " ..." * (len(values) > 3)


def _refuse_words_as_labels(table: "ParsedFile") -> None:
    """Catch a file whose labels come first. Which end holds them is too much to guess."""
    columns, last = table.columns, table.width - 1
    first, final = set(columns[0]), set(columns[last])
    if (len(final) <= len(first) and len(final) <= 1000) or table.has_keys:
        return
    if any(map(LABELS.fullmatch, table.column_names)):
        return
    if (
        counts_up(columns[0], table.bounds)
        or 0 in table.groups
        or any(map(span_types, columns[1:]))
    ):
        likelier = None
    elif all(map(SPAN_TAG.fullmatch, first)) and not all(map(SPAN_TAG.fullmatch, final)):
        likelier = 0
    else:  # words rarely repeat in a small file, and run to hundreds in a large one
        are_words = len(final) > max(2 * len(first), min(len(columns[0]) / 5, 200))
        likelier = 0 if are_words else None
    if likelier is None and len(final) > 1000 and not any(map(span_types, columns[1:])):
        likelier = min(range(last), key=lambda column: len(set(columns[column])))
    if likelier is not None:
        raise ValueError(
            f"{table.name}: the last column has {len(final):,} different values and does not look "
            f"like labels. If they are in column {likelier}, pass --label-column {likelier} "
            f"(label_column={likelier} in Python); --label-column {last} keeps the last. For "
            "CRFsuite's attributes, pass --format crfsuite"
        )
