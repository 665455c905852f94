"""What the cells of one column show: span tags, a count, ids, words or notes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from margrave.formats.tokens.tags import IN_SPAN, spelling_of, split_tags

PLACEHOLDERS = frozenset({"", "_", "-", "*", "--", "-X-"})
SAMPLED_CELLS = 2000
_MOSTLY = 0.9
_TAG_SET = range(8, 200)  # how many values parts of speech have, unlike flags or words


def span_types(cells: Sequence[str]) -> set[str]:
    """Return the types in a column of tags such as B-PER, and none for any other column."""
    for some in (cells[:SAMPLED_CELLS], cells):  # most columns fail on a sample
        counts = Counter(some)
        counts -= Counter({cell: counts[cell] for cell in PLACEHOLDERS})
        spelling = spelling_of(labels := list(counts))
        tags = dict(zip(labels, split_tags(labels, spelling), strict=True))
        fits = (tag == ("O", "") or (tag[0] in IN_SPAN and tag[1]) for tag in tags.values())
        n_tags = sum(n for n, is_tag in zip(counts.values(), fits, strict=True) if is_tag)
        if spelling not in ("prefix", "suffix") or n_tags < _MOSTLY * counts.total():
            return set()
    return {kind for prefix, kind in tags.values() if kind and prefix in IN_SPAN}


def holds_tags(cells: Sequence[str]) -> bool:
    """Tell whether a column marks spans in any spelling, even if it has none."""
    counts = Counter(sample := cells[:SAMPLED_CELLS])
    is_mostly_outside = 3 * counts["O"] > counts.total()
    return is_mostly_outside or spelling_of(list(counts)) == "GROBID" or bool(span_types(sample))


def counts_up(cells: Sequence[str], bounds: Sequence[int]) -> bool:
    """Tell whether a column goes up by one from each token to the next."""
    if not (cells[0].isascii() and cells[0].isdigit()):
        return False
    steps = [
        a.isdecimal() and len(a) < 19 and b == str(int(a) + 1)
        for start, stop in pairwise(bounds)
        if start < SAMPLED_CELLS
        for a, b in pairwise(cells[start : min(stop, SAMPLED_CELLS)])
    ]
    return len(steps) > 1 and sum(steps) >= _MOSTLY * len(steps)


def numbers_tokens(cells: Sequence[str]) -> bool:
    """Tell whether a column counts tokens from 0 or 1, and begins again in each sequence."""
    starts = [k for k, cell in enumerate(cells[:SAMPLED_CELLS]) if cell == cells[0]]
    return cells[0] in ("0", "1") and len(starts) > 1 and counts_up(cells, [*starts, len(cells)])


def could_group(cells: Sequence[str]) -> bool:
    return len(runs := runs_of(cells)) < 0.8 * len(cells) or are_ids(runs)


def runs_of(cells: Sequence[str]) -> list[str]:
    """Return each run's value. An empty cell goes on with the one above."""
    return [cell for cell, _ in groupby(filter(None, cells))]


def are_ids(cells: Sequence[str]) -> bool:
    return all(re.search("[0-9]", cell) for cell in cells[:SAMPLED_CELLS])


def has_letters(cells: Sequence[str]) -> bool:
    """Tell words from numbers and from identifiers."""
    sample = cells[:SAMPLED_CELLS]
    return 2 * sum(not re.search("[0-9]", cell) for cell in sample) > len(sample)


def is_tag_set(cells: Sequence[str], bounds: Sequence[int]) -> bool:
    """Tell parts of speech, and tags as numbers or letters, from notes and from words."""
    counts = Counter(cells)
    if len(counts) > 1 and all(re.fullmatch(f"[0-9]{{1,2}}|[{IN_SPAN}]", cell) for cell in counts):
        return True
    n_changes = sum(a != b for a, b in pairwise(cells))  # an annotator's name holds for long
    is_varied = 2 * max(counts.values()) < len(cells) and n_changes > 2 * len(bounds)
    is_closed = len(counts) in _TAG_SET and 5 * len(counts) < len(cells)
    return is_closed and is_varied and has_letters(cells)


def is_note(cells: Sequence[str]) -> bool:
    """Tell whether a column is mostly empty, or holds marks such as + and -."""
    sample = cells[:SAMPLED_CELLS]
    return 2 * sum(not re.search(r"[^\W_]", cell) for cell in sample) >= len(sample)
