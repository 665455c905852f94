"""Give a matrix that was read on its own the features of a training file."""

import re
from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse

from margrave.formats.positions import match_names
from margrave.formats.tabular.entries import Entries
from margrave.formats.tabular.libsvm import Indexing
from margrave.formats.tabular.moments import find_moved
from margrave.formats.tabular.schema import Schema
from margrave.formats.tabular.values import label_text, match_cells, require_known

_ADVICE = "read the file with like=, naming the training file or the model"

Columns = dict[str, dict[str | None, int]]  # each category's feature; None stands for a number


def select(X: Any, own: list[str], gaps: Any, wanted: list[str]) -> Any:
    """Return the wanted features of a matrix whose features have the names `own`."""
    if (have := _indexing(own)) and (want := _indexing(wanted)):
        X, first = sparse.coo_array(sparse.csr_array(X)), have.first_index or 0
        shape = X.shape[0], X.shape[1] + first
        return want.matrix(Entries(X.row, X.col + first, X.data, shape))
    ours, theirs = _columns(own), _columns(wanted)
    entries = sparse.csc_array(X)
    pairs: list[tuple[int, int]] = []  # of a feature of X, and a wanted one
    recoded = []
    for name, found in _pair(list(theirs), list(ours)).items():
        features, places = ours.get(found, {}), theirs[name]
        if None in places and None not in features:
            fault = "holds text in" if features else "has no"
            raise ValueError(f"X {fault} column {name!r}, which the model reads as numbers")
        if None in places:
            pairs.append((features[None], places[None]))
        elif not features:
            raise ValueError(f"X has no column {name!r}, which the model needs; {_ADVICE}")
        elif None in features:  # this file's categories are all numbers, or all missing
            values = _numbers(entries, features[None], gaps)
            rows = np.flatnonzero(~np.isnan(values))
            cells = [label_text(repr(value)) for value in values[rows].tolist()]
            codes = _match(Counter(cells), places, name)
            recoded += [(r, codes[c]) for r, c in zip(rows, cells, strict=True) if c in codes]
        else:
            sizes = np.diff(entries.indptr)
            counts = Counter({str(value): int(sizes[k]) for value, k in features.items()})
            pairs += [(features[cell], k) for cell, k in _match(counts, places, name).items()]
    chosen = entries @ _ones(pairs, (len(own), len(wanted)))
    chosen = sparse.csr_array(chosen + _ones(recoded, chosen.shape))
    return chosen if sparse.issparse(X) else chosen.toarray()


def check_order(own: Schema, trained: Schema) -> None:
    """Raise if a table that is matched by position shows that its columns have changed places."""
    by_position = _are_positions(own.field_names) or _are_positions(trained.field_names)
    ours, theirs = own.moments_of(own.inputs), trained.moments_of(trained.inputs)
    n_rows = min(own.n_rows, trained.n_rows)
    if by_position and len(ours) == len(theirs) and (moved := find_moved(ours, theirs, n_rows)):
        raise ValueError(
            f"X seems to have its columns in another order: its {own.field_names[moved[0]]!r} is "
            f"like the training file's {trained.field_names[moved[1]]!r}. Read the file with "
            "like=, naming the model, and columns=, listing the inputs in their training order"
        )


def restate(X: Any, gaps: Any, own: Schema, trained: Schema) -> Any:
    """Return X with the training table's means in its gaps, and that table's shifts and scales."""
    is_doubtful = trained.decimal == "," and own.decimal == ""
    if gaps is None and not (own.is_scaled or trained.is_scaled or is_doubtful):
        return X
    theirs = dict(zip(trained.field_names, trained.fields, strict=True))
    fields = {ours: theirs[name] for name, ours in _pair(list(theirs), own.field_names).items()}
    entries, blocks, feature = sparse.csc_array(X), [], 0
    for name, field in zip(own.field_names, own.fields, strict=True):
        block, other = entries[:, feature : feature + field.width], fields.get(name)
        if field.categories is None and other is not None:
            given = _numbers(entries, feature, None) * field.scale + field.shift
            is_gap = np.isnan(_numbers(entries, feature, gaps))
            if is_doubtful and (np.abs(given - given.round())[~is_gap] > 1e-6).any():
                raise ValueError(
                    f"column {name!r} of X was read with decimal points, but in the training file "
                    f"points group thousands; {_ADVICE}"
                )
            is_gap &= np.isclose(given, field.fill or 0.0)  # unless it was written over since
            values = np.where(is_gap, other.fill or 0.0, given)
            block = sparse.csc_array((values[:, None] - other.shift) / other.scale)
        blocks.append(block)
        feature += field.width
    joined = sparse.hstack(blocks, format="csr")
    return joined if sparse.issparse(X) else joined.toarray()


def _indexing(names: list[str]) -> Indexing | None:
    """Return the numbering of a LIBSVM file's features, if these are such."""
    numberings = (Indexing(len(names), first) for first in (1, 0))
    return next((each for each in numberings if each.feature_names() == names), None)


def _columns(names: list[str]) -> Columns:
    columns: Columns = {}
    for feature, name in enumerate(names):
        column, sign, value = name.partition("=")
        columns.setdefault(column, {})[value if sign else None] = feature
    return columns


def _are_positions(names: list[str]) -> bool:
    return all(re.fullmatch(r"(column|feature) \d+", name) for name in names)


def _pair(wanted: list[str], own: list[str]) -> dict[str, str]:
    """Give each wanted column its own, or "": by name, or in order if either side has no names."""
    if _are_positions(wanted) or _are_positions(own):
        if len(wanted) != len(own):
            raise ValueError(
                f"X has {len(own)} input columns, but the model reads {len(wanted)}, and without "
                f"a header in both files they cannot be matched; {_ADVICE}"
            )
        return dict(zip(wanted, own, strict=True))
    places = match_names(wanted, own)
    return {name: own[k] if k >= 0 else "" for name, k in zip(wanted, places, strict=True)}


def _match(counts: Counter[str], places: dict[str | None, int], column: str) -> dict[str, int]:
    """Give the values that the model knows their features."""
    known = list(map(str, places))
    codes = {cell: places[known[k]] for cell, k in match_cells(counts, known).items() if k >= 0}
    if not any(map(counts.__getitem__, codes)):
        require_known(f"column {column!r} of X", +counts, known)
    return codes


def _numbers(entries: Any, feature: int, gaps: Any) -> Any:
    """Return a column, with NaN where its numbers were filled in."""
    values = entries[:, [feature]].toarray().ravel().astype(float)
    if gaps is not None:
        values[gaps[:, [feature]].toarray().ravel()] = np.nan
    return values


def _ones(places: list[Any], shape: tuple[int, ...]) -> Any:
    rows, columns = np.array(places, np.int32).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
