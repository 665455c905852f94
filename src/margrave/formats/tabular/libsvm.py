"""The sparse format of LIBSVM and SVMlight: ``label index:value index:value # comment``."""

import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from margrave._core import checks
from margrave._core.spelling import ENOUGH_TO_DOUBT
from margrave.formats import limits
from margrave.formats.faults import Faults, refuse
from margrave.formats.files import Source
from margrave.formats.memory import require_memory
from margrave.formats.pieces import at_line, held, is_first
from margrave.formats.positions import require_rows
from margrave.formats.tabular.values import PLAIN_NUMBER, are_measurements, as_labels
from margrave.formats.text import display_name, read_text, rewritten
from margrave.formats.tokens.parsed_file import Count

_PAIR = re.compile(rf"[0-9]{{1,20}}:{PLAIN_NUMBER}")
_PAIRS = re.compile(rf"(?:{_PAIR.pattern}(?:\s+|$))*+")
_LABELS = r"[^\s:#]++(?:(?<=,)[ \t]++[^\s:#]++(?!:))*+"  # a list may have spaces after its commas
_START = re.compile(rf"\s*(?:({_LABELS})(?:\s+|$))?(?:qid:([0-9]+)(?:\.[0-9]+)?(?:\s+|$))?")
_ROW_WITH_PAIRS = re.compile(
    r"(?m)^[ \t]*(?:[^\s:;#]+[ \t]+(?:(?<=, )[^\s:;#]+[ \t]+)*+)?(?:qid|[0-9]+):[^\s:,;]+(?:\s|$)"
)
_ZERO_DECIMALS = re.compile(r"(?<=[0-9])\.0*(?:[eE]\+?0+)?(?=,|$)")
_SIZES = re.compile(r"\s*[0-9]+ +([0-9]{1,9}) +[0-9]+\s*")  # rows, features and labels
_LINE_BYTES, _PAIR_BYTES = 100, 40
_MOST_NAMED = 2**20  # features; beyond it, their names would outweigh a model's weights


@dataclass(frozen=True)
class Indexing:
    """How a LIBSVM training file numbered its features. Its fields are plain JSON."""

    n_features: Count
    first_index: Count | None  # None if no file has shown it
    encoding: str | None = None
    format: str = "libsvm"

    @classmethod
    def of(cls, file: "LibsvmFile", encoding: str | None) -> Self:
        return cls(file.entries.shape[1] - file.first_index, file.first_index, encoding)

    def feature_names(self, features: Sequence[int] | None = None) -> list[str]:
        """Return the features' indices in the file: by default all, unless there are millions."""
        if features is None:
            features = range(self.n_features if self.n_features <= _MOST_NAMED else 0)
        return [f"feature {i + (self.first_index or 0)}" for i in features]

    def matrix(self, entries: Any, name: str = "") -> Any:
        """Return a later file's rows with these features, given its own indices as columns."""
        own = self._first_index_of(entries)
        first = held(name, "first index", lambda: own)
        is_sure = self.first_index is None or (entries.columns == 0).sum() >= ENOUGH_TO_DOUBT
        if own < first and is_sure:
            raise ValueError(
                f"{at_line(name, 0)} and those after it have the index 0, but earlier lines were "
                "read as counting from 1; move a line with that index to the top"
            )
        return entries.window(first, self.n_features).matrix(name)

    def _first_index_of(self, entries: Any) -> int:
        """Return the training file's first index, unless a later file is plainly off by one."""
        indices, last = entries.columns, self.n_features
        if self.first_index is None:
            return int(indices.all())
        # Only a file that counts from 0 has a 0, and only one that counts from 1 reaches `last`.
        zeros, lasts = int((indices == 0).sum()), int((indices == last).sum())
        if indices.max(initial=0) > last or (zeros and lasts):
            return self.first_index
        if zeros >= min(ENOUGH_TO_DOUBT, entries.shape[0]):
            return 0
        return 1 if lasts >= ENOUGH_TO_DOUBT else self.first_index


@dataclass(frozen=True)
class LibsvmFile:
    """A parsed file, which keeps its lines so that it can be written back with predictions."""

    name: str
    lines: list[str]
    row_lines: list[int]
    label_cells: list[str]  # empty where a row has no label
    entries: Any  # `Entries` whose columns are the file's own indices
    has_sizes: bool = False  # in its first line, as the extreme classification repository has

    @property
    def first_index(self) -> int:
        """1, as the format has it, unless the file shows that it counts from 0."""
        return int(self.entries.columns.all() and not self.has_sizes)

    def labels(self) -> list[str]:
        """Return each row's one label."""
        with Faults(self.name) as faults:
            for index, cell in zip(self.row_lines, self.label_cells, strict=True):
                if not cell or "," in cell:
                    fault = f"{cell[:40]!r} is several labels" if cell else "the label is missing"
                    faults.add(f"{at_line(self.name, index)}: {fault}")
        return self.label_cells

    def require_classes(self) -> None:
        """Raise if the file is one for regression."""
        if are_measurements(counts := Counter(self.label_cells)):
            raise ValueError(
                f"{self.name} looks like a file for regression: its {counts.total():,} rows have "
                f"{len(counts):,} distinct labels, such as {self.label_cells[0][:40]}. Cut them "
                "into classes; or if they are classes, pass --label-column 0 (classes=True to "
                "read_libsvm)"
            )

    def with_predictions(self, predictions: Sequence[str], may_be_empty: bool = False) -> str:
        """Return the file's text with predictions in the place of its labels."""
        if re.search(r"[\s:#]", "".join(predictions)) or not (may_be_empty or all(predictions)):
            raise ValueError("the model has a label that a LIBSVM file cannot hold")
        rows = (
            f"{new} {_without_labels(self.lines[index])}".rstrip()
            for index, new in zip(self.row_lines, predictions, strict=True)
        )
        return rewritten(self.lines, self.row_lines, rows)


def read_libsvm(
    path: Source,
    n_features: int | None = None,
    *,
    zero_based: bool | None = None,
    classes: bool = False,
    encoding: str | None = None,
) -> tuple[Any, list[int] | list[str]]:
    """Read a LIBSVM (SVMlight) file as training or test data for a classifier.

    Parameters
    ----------
    path : str, path-like or file
        The file, plain or compressed; ``"-"`` is standard input.
    n_features : int, optional
        The number of features; any beyond it are dropped. By default, up to the file's last.
    zero_based : bool, optional
        Whether indices count from 0. By default they count from 1, unless the file has a 0.
    classes : bool, default=False
        Take the labels as classes even if they look like the targets of a regression.
    encoding : str, optional
        The file's encoding, detected by default.

    Returns
    -------
    X : sparse array of shape (n_rows, n_features)
        It carries ``feature_names``, by which a model matches its indices to the training file's.
    y : list of int or str
        Integers if every label is a whole number.
    """
    from margrave.formats.tabular.named import named

    if n_features is not None:
        checks.integer("n_features", n_features)
    file = parse_libsvm(read_text(path, encoding), display_name(path))
    labels = as_labels(file.labels())
    if not classes:
        file.require_classes()
    first = file.first_index if zero_based is None else int(not zero_based)
    if first > file.first_index:
        raise ValueError(f"{file.name} has the index 0, so zero_based cannot be False")
    width = file.entries.shape[1] - first if n_features is None else n_features
    X = file.entries.window(first, width).matrix()
    layout = Indexing(X.shape[1], first, encoding)
    return named(X, layout.feature_names(), asdict(layout)), labels


def sureness(text: str, name: str = "") -> bool:
    """Tell whether one of the first rows begins as a row of this format does."""
    return _ROW_WITH_PAIRS.search(text, 0, 1 << 16) is not None


def sparse_rows(
    lines: list[str], name: str, faults: Faults, first: int = 0
) -> Iterator[tuple[int, str, str, list[str]]]:
    """Yield each row's line index, label and qid (or ""), and its indices and values in turn."""
    for index, line in enumerate(lines[first:], first):
        row = line.partition("#")[0].strip()
        if row and (start := _START.match(row)):
            pairs, label = row[start.end() :], start[1] or ""
            if not _PAIRS.fullmatch(pairs):
                wrong = next(pair for pair in pairs.split() if not _PAIR.fullmatch(pair))
                faults.add(
                    f"{at_line(name, index)}: expected index:value, such as 3:0.5, but found "
                    f"{wrong[:40]!r}"
                )
                continue
            label = _ZERO_DECIMALS.sub("", label) if "." in label else label
            yield index, label, start[2] or "", pairs.replace(":", " ").split()


def _without_labels(line: str) -> str:
    start = _START.match(line.partition("#")[0])
    return line[max(start.end(1), 0) if start else 0 :].lstrip()


def parse_libsvm(text: str, name: str) -> LibsvmFile:
    import numpy as np

    from margrave.formats.tabular.entries import Entries

    size = _LINE_BYTES * text.count("\n") + _PAIR_BYTES * text.count(":")
    require_memory(size, f"reading {name}", "split the file")
    lines = text.split("\n")
    row_lines, labels, sizes, pairs_in_turn = [], [], [], array("d")
    declared = _SIZES.fullmatch(lines[0]) if is_first(name) else None
    with Faults(name) as faults:
        for index, label, _, pairs in sparse_rows(lines, name, faults, bool(declared)):
            row_lines.append(index)
            labels.append(label)
            sizes.append(len(pairs) // 2)
            pairs_in_turn.extend(map(float, pairs))
    require_rows(name, sizes)

    numbers = np.asarray(pairs_in_turn)
    rows = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    if (is_too_large := numbers[::2] > limits.FEATURE_INDEX.most).any():
        raise limits.FEATURE_INDEX.error(at_line(name, row_lines[rows[is_too_large.argmax()]]))
    indices, values = numbers[::2].astype(np.int32), numbers[1::2].copy()
    width = max(int(indices.max(initial=1)) + 1, int(declared[1]) if declared else 0)
    cells = np.sort(rows * np.int64(width) + indices, kind="stable")  # soon done if in order
    kinds = {
        "an index occurs twice": cells[1:][cells[1:] == cells[:-1]] // width,
        "a value is too large": rows[np.isinf(values)],
    }
    found = sorted({(row, fault) for fault, own in kinds.items() for row in own[:20].tolist()})
    refuse(name, (f"{at_line(name, row_lines[row])}: {fault}" for row, fault in found))
    entries = Entries(rows, indices, values, (len(sizes), width))
    return LibsvmFile(name, lines, row_lines, labels, entries, bool(declared))
