"""The sparse format of LIBSVM and SVMlight: ``label index:value index:value # comment``."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from margrave._core import checks
from margrave._core.warnings import warn
from margrave.formats import limits
from margrave.formats.files import StrPath
from margrave.formats.tabular.values import PLAIN_NUMBER, as_labels
from margrave.formats.text import display_name, read_text, rewritten
from margrave.formats.tokens.parsed_file import require_rows

_PAIR = re.compile(rf"[0-9]{{1,20}}:{PLAIN_NUMBER}")
_PAIRS = re.compile(rf"(?:{_PAIR.pattern}(?:\s+|$))*+")
_START = re.compile(r"\s*(?:([^\s:#]+)(?:\s+|$))?(?:qid:([0-9]+)(?:\s+|$))?")
_ROW_WITH_PAIRS = re.compile(r"(?m)^[ \t]*(?:[^\s:;#]+[ \t]+)?(?:qid|[0-9]+):[^\s:,;]+(?:\s|$)")


@dataclass(frozen=True)
class LibsvmFile:
    """A parsed file, which keeps its lines so that it can be written back with predictions."""

    name: str
    lines: list[str]
    row_lines: list[int]
    label_cells: list[str]  # empty where a row has no label
    entries: Any  # a sparse matrix whose columns are the file's own indices

    @property
    def first_index(self) -> int:
        """1, as the format has it, unless the file shows that it counts from 0."""
        return int(self.entries.indices.all())

    def matrix(self, n_features: int | None, first_index: int | None) -> Any:
        """Return the rows, without the features beyond `n_features`."""
        first = self.first_index if first_index is None else first_index
        if first > self.first_index:
            warn(f"feature 0 of {self.name} was ignored, as features count from 1 here")
        X = self.entries[:, first:]
        if n_features is not None:
            X.resize((X.shape[0], n_features))
        return X

    def labels(self) -> list[str]:
        """Return each row's one label."""
        for index, cell in zip(self.row_lines, self.label_cells, strict=True):
            if not cell or "," in cell:
                fault = f"{cell[:40]!r} is several labels" if cell else "the label is missing"
                raise ValueError(f"{self.name}, line {index + 1}: {fault}")
        return self.label_cells

    def with_predictions(self, predictions: Sequence[str], may_be_empty: bool = False) -> str:
        """Return the file's text with predictions in the place of its labels."""
        if re.search(r"[\s:#]", "".join(predictions)) or not (may_be_empty or all(predictions)):
            raise ValueError("the model has a label that a LIBSVM file cannot hold")
        rows = (
            f"{new} {self.lines[index].lstrip().removeprefix(old).lstrip()}".rstrip()
            for index, old, new in zip(self.row_lines, self.label_cells, predictions, strict=True)
        )
        return rewritten(self.lines, self.row_lines, rows)


def read_libsvm(
    path: StrPath,
    n_features: int | None = None,
    *,
    zero_based: bool | None = None,
    encoding: str | None = None,
) -> tuple[Any, list[int] | list[str]]:
    """Read a LIBSVM (SVMlight) file as training or test data for a classifier.

    Parameters
    ----------
    path : str or path-like
        The file, plain or compressed; ``"-"`` is standard input.
    n_features : int, optional
        For test data, the number of training features. Any beyond it are dropped.
    zero_based : bool, optional
        Whether indices count from 0. By default they count from 1, unless the file has a 0.
    encoding : str, optional
        The file's encoding, detected by default.

    Returns
    -------
    X : sparse array of shape (n_rows, n_features)
    y : list of int or str
        Integers if every label is a whole number.
    """
    if n_features is not None:
        checks.integer("n_features", n_features)
    file = parse_libsvm(read_text(path, encoding), display_name(path))
    first_index = None if zero_based is None else int(not zero_based)
    return file.matrix(n_features, first_index), as_labels(file.labels())


def looks_like_libsvm(text: str) -> bool:
    """Tell whether one of the first rows begins as a row of this format does."""
    return _ROW_WITH_PAIRS.search(text, 0, 1 << 16) is not None


def sparse_rows(lines: list[str], name: str) -> Iterator[tuple[int, str, str, list[str]]]:
    """Yield each row's line index, label and qid (or ""), and its indices and values in turn."""
    for index, line in enumerate(lines):
        row = line.partition("#")[0].strip()
        if row and (start := _START.match(row)):
            pairs = row[start.end() :]
            if not _PAIRS.fullmatch(pairs):
                wrong = next(pair for pair in pairs.split() if not _PAIR.fullmatch(pair))
                raise ValueError(
                    f"{name}, line {index + 1}: expected index:value, such as 3:0.5, but found "
                    f"{wrong[:40]!r}"
                )
            yield index, start[1] or "", start[2] or "", pairs.replace(":", " ").split()


def parse_libsvm(text: str, name: str) -> LibsvmFile:
    import numpy as np
    from scipy import sparse

    lines = text.split("\n")
    row_lines, labels, rows = [], [], []
    for index, label, _, pairs in sparse_rows(lines, name):
        row_lines.append(index)
        labels.append(label)
        rows.append(np.array(pairs, float))
    require_rows(name, rows)

    numbers = np.concatenate(rows)
    sizes = [len(row) // 2 for row in rows]
    starts = np.cumsum([0, *sizes], dtype=np.int32)
    if (too_large := np.flatnonzero(numbers[::2] > limits.FEATURE_INDEX.most)).size:
        line = row_lines[np.searchsorted(starts, too_large[0], "right") - 1] + 1
        raise limits.FEATURE_INDEX.error(f"{name}, line {line}")
    indices, values = numbers[::2].astype(np.int32), numbers[1::2].copy()
    entries = sparse.csr_array((values, indices, starts), (len(rows), indices.max(initial=1) + 1))
    entries.sum_duplicates()
    faults = {
        "an index occurs twice": np.diff(entries.indptr) < sizes,
        "a value is too large": np.isinf(abs(entries).max(axis=1).toarray().ravel()),
    }
    for fault, is_at in faults.items():
        if is_at.any():
            raise ValueError(f"{name}, line {row_lines[is_at.argmax()] + 1}: {fault}")
    return LibsvmFile(name, lines, row_lines, labels, entries)
