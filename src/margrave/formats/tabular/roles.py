"""What a training table's columns are, where the user does not say: label, identifier or text."""

import re
from collections.abc import Collection, Container, Sequence

from margrave._core.identifiers import ID_NAME
from margrave._core.spelling import ENOUGH_TO_DOUBT
from margrave._core.warnings import warn
from margrave.formats.tabular.sheet import Sheet
from margrave.formats.tabular.values import MANY_VALUES, are_measurements, count_values, is_number
from margrave.formats.wording import count_of

_AMOUNT = re.compile(r"[-(]?(?:[$€£¥]\s?-?[0-9][0-9., ]*|[0-9][0-9.,\s]*[%$€£¥])\)?")
_WITH_UNIT = re.compile(r"-?[0-9][0-9.,]*\s?([^0-9]+)")
_COUNT = re.compile("[0-9]{1,18}")
_MOSTLY = 0.9  # an identifier's values may repeat now and then


def default_label(sheet: Sheet) -> int:
    """Return the last column, unless its values hardly repeat or never vary."""
    last, n_rows = len(sheet.columns) - 1, len(sheet.row_lines)
    counts = sheet.counts(last)
    hardly_repeats = len(counts) > max(MANY_VALUES, n_rows / 2) or are_measurements(counts)
    if hardly_repeats or len(counts) == 1 < n_rows:
        sizes = [len(set(sheet.columns[i][:10_000])) for i in range(last)]
        likelier = min(range(last), key=lambda i: (sizes[i] < 2, sizes[i]))
        raise ValueError(
            f"{sheet.name}: the last column has {count_of(len(counts), 'distinct value')} "
            f"and does not look like labels. If they are in {sheet.title(likelier)}, pass "
            f"--label-column {likelier} (label_column={likelier} in Python); "
            f"--label-column {last} keeps the last"
        )
    return last


def without_identifiers(sheet: Sheet, columns: list[int], kept: Container[int]) -> list[int]:
    """Leave out the columns that only name the rows, unless there are no others.

    In a file sorted by label they would predict it, and in no other file.
    """
    names = sheet.column_names or [""] * len(sheet.columns)
    doubted = [i for i in columns if i not in kept]
    ids = {i for i in doubted if ID_NAME.fullmatch(names[i]) and _names_rows(sheet, i)}
    texts = [i for i in doubted if i not in ids and _holds_names(sheet, i)]
    if not (inputs := [i for i in columns if i not in ids and i not in texts]):
        return columns
    if not sheet.header and 0 in doubted and len(inputs) > 1 and _counts_rows(sheet.columns[0]):
        others = ",".join(str(i) for i in inputs if i)
        raise ValueError(
            f"{sheet.name} has no header to say whether column 0, which counts up, only numbers "
            f"the rows. If it does, pass --columns {others}; if it is an input, pass "
            f"--columns 0,{others} (columns= in Python)"
        )
    for title in map(sheet.title, texts):
        warn(
            f"{sheet.name}: {title} was left out, as its values hardly repeat; "
            "--columns can keep it"
        )
    return inputs


def holds_text(sheet: Sheet, column: int) -> bool:
    """Tell categories from numbers. A stray word among numbers is left for `numbers` to report."""
    if sheet.is_plain(column) or sum(map(is_number, set(sheet.sample(column)))) > MANY_VALUES:
        return False
    cells, counts = sheet.texts(column), count_values(sheet.counts(column))
    words = [cell for cell in counts if not is_number(cell)]
    n_words = sum(counts[word] for word in words)
    if 10 * n_words <= counts.total() or len(counts) - len(words) > MANY_VALUES:
        return False
    if _are_amounts(words):
        return False
    if len(words) < len(counts):
        warn(
            f"{sheet.where(cells.index(words[0]))}: {sheet.title(column)} has text such as "
            f"{words[0][:40]!r}, which was read as categories, and so were its numbers; "
            "--categorical confirms this"
        )
    return True


def _are_amounts(words: Collection[str]) -> bool:
    """Tell numbers with a unit, such as "$12", "5%" or many like "101 g", from categories."""
    units = {found[1] if (found := _WITH_UNIT.fullmatch(word)) else None for word in words}
    has_one_unit = len(units) == 1 and None not in units and len(words) > MANY_VALUES
    return has_one_unit or all(map(_AMOUNT.fullmatch, words))


def _names_rows(sheet: Sheet, column: int) -> bool:
    """Tell whether nearly every row has a value of its own, and none is a measurement."""
    distinct = set(sheet.columns[column])
    has_fractions = any(re.fullmatch(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*", cell) for cell in distinct)
    return len(distinct) > max(1, _MOSTLY * len(sheet.row_lines)) and not has_fractions


def _counts_rows(cells: Sequence[str]) -> bool:
    """Tell whether a column holds each of a run of whole numbers once."""
    if len(cells) < ENOUGH_TO_DOUBT or not all(map(_COUNT.fullmatch, cells)):
        return False
    numbers = set(map(int, cells))
    return len(numbers) == len(cells) == max(numbers) - min(numbers) + 1


def _holds_names(sheet: Sheet, column: int) -> bool:
    """Tell whether a column holds text that hardly repeats."""
    if len(sheet.row_lines) <= MANY_VALUES or sheet.is_plain(column):
        return False
    sample = sheet.sample(column)
    if len(set(sample)) <= _MOSTLY * len(sample) or any(map(is_number, sample)):
        return False
    return not _are_amounts(count_values(sample)) and _names_rows(sheet, column)
