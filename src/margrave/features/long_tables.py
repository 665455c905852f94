"""A data frame with a row for each token, and a key that groups the rows into sequences."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._jit.arrays import Int64s, offsets, runs_of
from margrave.features.frames import Name, by_name
from margrave.features.sequences import as_sequences
from margrave.formats.tokens.roles import LABELS, WORDS


class LongTable(NamedTuple):
    """Its sequences are in the order of their first rows, and each keeps its rows' order."""

    inputs: Any  # the frame, without the columns of its groups
    order: Int64s  # the rows, a sequence after another
    starts: Int64s

    @classmethod
    def of(cls, X: Any, groups: Any, name: str = "X") -> Self:
        """Take one key for each row, the name of a column, or a list of such keys or names."""
        if not hasattr(X, "iloc"):
            raise TypeError(
                f"with groups, {name} must be a pandas data frame with a row for each token, not "
                f"a {type(X).__name__}"
            )
        frame = X.to_frame() if X.ndim == 1 else X
        are_several = isinstance(groups, list) and 0 < len(groups) != len(frame)
        keys = [_column(frame, key, "groups") for key in (groups if are_several else [groups])]
        for key in keys:
            if key.isna().any():
                raise ValueError(
                    f"the row {key.index[key.isna().argmax()]!r} of {name} has no group; if only "
                    "the first row of each sequence names it, pass groups.ffill()"
                )
        numbers = frame.groupby([key.to_numpy() for key in keys], sort=False).ngroup().to_numpy()
        order = np.argsort(numbers, kind="stable")
        return cls(_without(frame, keys), order, offsets(np.bincount(numbers)))

    def labelled(self, y: Any, name: str = "y") -> tuple[Self, list[list[Any]]]:
        """Return the table without any column that holds these labels, and each sequence's."""
        column = _column(self.inputs, y, name)
        labels = column.astype(object).where(column.notna(), None).to_numpy()[self.order].tolist()
        return self._replace(inputs=_without(self.inputs, [column])), self._cut(labels)

    def sequences(self, columns: Sequence[Name] = ()) -> list[Any]:
        """Return the sequences of these columns. The first is a frame, to carry their names."""
        words = [
            name
            for name in self.inputs
            if WORDS.fullmatch(str(name)) and self.inputs[name].dtype.kind not in "biuf"
        ][:1]
        wanted = list(columns or dict.fromkeys([*words, *self.inputs]))
        frame = by_name(self.inputs, wanted, "X").iloc[self.order]
        for name, cells in frame.select_dtypes(exclude=["number", "bool"]).items():
            if cells.isna().any() and cells.map(type).eq(str).any():
                raise ValueError(
                    f"the row {cells.index[cells.isna().argmax()]!r} has no {name!r}; pandas reads "
                    "words such as NA and null as missing, unless given keep_default_na=False"
                )
        [tokens] = as_sequences([frame], "X")  # at once, as each frame costs far more than a list
        return [frame.iloc[:end] for end in self.starts[1:2]] + self._cut(tokens)[1:]

    def per_row(self, values: Sequence[Sequence[Any]], columns: Any = None) -> Any:
        """Return the sequences' labels as a Series, or their arrays as a frame, with our index."""
        import pandas as pd

        places, index = np.argsort(self.order), self.inputs.index
        if columns is None:
            flat = list(chain.from_iterable(values))
            return pd.Series([flat[k] for k in places.tolist()], index, name="predicted")
        rows = np.concatenate([np.empty((0, len(columns))), *values])
        return pd.DataFrame(rows[places], index, columns)

    def _cut(self, values: Any) -> list[Any]:
        return runs_of(values, self.starts)


def _column(frame: Any, given: Any, what: str) -> Any:
    """Return a Series with a value for each row, given them or a column's name."""
    import pandas as pd

    if np.isscalar(given):
        if given not in frame.columns:
            raise ValueError(f"{what} is {given!r}, but the columns are {list(frame)!r:.200}")
        return frame[given]
    if len(given) != len(frame):
        raise ValueError(f"the table has {len(frame)} rows, but {what} has {len(given)}")
    if not isinstance(given, pd.Series):
        return pd.Series(given, frame.index, object)
    if not given.index.equals(frame.index) and frame.index.isin(given.index).all():
        raise ValueError(
            f"{what} has the table's index in another order; pass {what}.loc[X.index] to match "
            f"rows by their index, or {what}.to_numpy() by their position"
        )
    return given


def _without(frame: Any, keys: list[Any]) -> Any:
    """Drop the columns that these were taken from: by their names, or as they are the same."""

    def is_source(name: Any, key: Any) -> bool:
        if key.name is not None:
            return bool(key.name == name)
        own = frame[name]
        if len(own) and _are_equal(own.to_numpy(object), key.to_numpy(object)):
            return True
        is_like_labels = LABELS.fullmatch(str(name))  # which may be given as codes
        return bool(is_like_labels) and _are_equal(own.factorize()[0], key.factorize()[0])

    return frame.drop(columns=[name for name in frame if any(is_source(name, key) for key in keys)])


def _are_equal(own: Any, other: Any) -> bool:
    import pandas as pd

    return bool(pd.Series(own).equals(pd.Series(other)))
