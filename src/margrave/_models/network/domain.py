"""A network's variables, graph and targets: how they are learned, and how they read a table."""

import numbers
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.missing import mark_unknown
from margrave._jit.arrays import Float64s
from margrave._models.arguments import as_generator, as_importance
from margrave._models.base import Data, Settings
from margrave._models.labels import as_column
from margrave._models.network.columns import Columns, columns_of, has_names, length_of, unmasked
from margrave._models.network.graphs import classifier_edges, covering_targets
from margrave._models.network.identifiers import identifiers
from margrave._models.network.variables import MISSING, Variable
from margrave.features.frames import Name, by_name, is_from_reader, names_of
from margrave.formats.bif import Bif, read_bif
from margrave.structures.network.dag import Dag, place_of

_BUILT_GRAPHS = ("tan", "naive")


class Domain:
    """The variables that X lacks, because y holds them, come after its ``n_inputs``."""

    def __init__(
        self,
        variables: list[Variable],
        edges: Any,
        targets: list[Any],
        n_inputs: int,
        is_named: bool = False,
        file_columns: Sequence[Name] = (),
    ) -> None:
        self.variables, self.names = variables, [variable.name for variable in variables]
        self.dag = Dag.of(self.names, [len(variable.states) for variable in variables], edges)
        self.edges = [(self.names[p], self.names[f[-1]]) for f in self.dag.families for p in f[:-1]]
        self.targets, self.n_inputs, self.is_named = targets, n_inputs, is_named
        self.file_columns = list(file_columns)  # the inputs' names, if a reader gave the matrix

    def places(self, names: Any) -> list[int]:
        names = [names] if isinstance(names, str | numbers.Integral) else names
        return [place_of(name, self.names, "targets") for name in names]

    def codes(
        self, X: Any, y: Any = None, suffix: str = "", unread: Sequence[int] = ()
    ) -> NDArray[np.int32]:
        """Return rows × variables: each one's state, or a negative number if it is not observed."""
        inputs, what = self.variables[: self.n_inputs], f"X{suffix}"
        names = [variable.name for variable in inputs]
        if self.file_columns or is_from_reader(X):
            X = by_name(X, self.file_columns or names * self.is_named, what)
        columns = columns_of(X, names, what)
        if lacking := [v.name for v in inputs if v.name not in columns and not v.is_ignored]:
            if len(inputs) < len(self.names):
                raise ValueError(
                    f"{what} lacks the column {lacking[0]!r}; if unknown, fill it with None"
                )
            for name in columns:  # an absent column is unobserved, unless it is only misspelt
                place_of(name, self.names, what)
        for name in (outputs := _outputs(y, self.targets)):
            place_of(name, self.names, f"y{suffix}")
        columns = _joined(columns, outputs)
        codes = np.full((length_of(columns), len(self.variables)), MISSING, np.int32)
        for k, variable in enumerate(self.variables):
            if (column := columns.get(variable.name)) is not None and k not in unread:
                if variable.name in self.targets:
                    column = _as_labels(column, variable.states)
                source = f"y{suffix}" if variable.name in outputs else what
                codes[:, k] = variable.encode_later(column, source)
        return codes

    def target_mask(self, given: Any, n_rows: int, settings: Settings) -> NDArray[np.bool_]:
        """Return whether each variable is to be predicted in each row."""
        mask = np.zeros((n_rows, len(self.names)), bool)
        if given is None and self.targets:
            mask[:, self.places(self.targets)] = True
        elif given is None:
            size = 1 if settings.targets is None else settings.targets
            size = checks.integer("targets", size, most=mask.shape[1])
            return covering_targets(*mask.shape, size, as_generator(settings.random_state))
        elif len(given := list(given)) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but targets has {len(given)}")
        else:
            for row, names in enumerate(given):
                if np.asarray(names).dtype == bool:
                    raise TypeError(f"targets[{row}] must list variables' names, not booleans")
                mask[row, self.places(names)] = True
        return mask


def learn_domain(settings: Settings, data: Data) -> tuple[Domain, NDArray[np.int32], Float64s]:
    """Return the domain of a training table, with the table's codes and each row's weight."""
    is_path = isinstance(settings.graph, str | os.PathLike) and settings.graph not in _BUILT_GRAPHS
    bif, fixed = read_graph(settings.graph) if is_path else None, fixed_targets(settings)
    outputs = _outputs(data.y, fixed)
    if outputs and settings.targets is not None and fixed != list(outputs):
        raise ValueError(f"targets is {settings.targets!r}, but y holds {list(outputs)}")
    inputs, targets = _inputs(data.X, outputs, bif), list(outputs) or fixed
    columns = _joined(inputs, outputs)
    names, importance = list(columns), as_importance(data.sample_weight, length_of(columns))
    declared = _declared_variables(settings, names, bif)
    for name in columns.keys() & targets:
        columns[name] = _as_labels(columns[name], declared[name].states if name in declared else [])
    edges = bif.edges if bif else settings.graph
    if isinstance(edges, str):
        declared = identifiers(columns, {*targets, *declared}) | declared
    learned = _learn_variables(settings, columns, importance, targets, declared)
    variables = [(declared if name in declared else learned)[name] for name in names]
    codes = np.column_stack([v.encode_known(columns[v.name], importance) for v in variables])
    if isinstance(edges, str):
        if len(targets) != 1:
            raise ValueError(
                f"graph={edges!r} requires y to be passed, but the target y is None or has "
                "several columns; or name one class in targets, or give edges or a BIF file"
            )
        label = place_of(targets[0], names, "targets")
        others = [k for k, v in enumerate(variables) if k != label and not v.is_ignored]
        others.sort(key=lambda k: str(names[k]))  # which breaks the last ties
        found = classifier_edges(edges, codes, importance, label, others, settings.max_time)
        edges = [(names[parent], names[child]) for parent, child in found]
    is_named = has_names(data.X) and all(isinstance(name, str) for name in inputs)
    file_columns = names_of(data.X, "X") if is_from_reader(data.X) else []
    return Domain(variables, edges, targets, len(inputs), is_named, file_columns), codes, importance


def fixed_targets(settings: Settings) -> list[Any]:
    if settings.targets is None or isinstance(settings.targets, numbers.Integral):
        return []
    return [settings.targets] if isinstance(settings.targets, str) else list(settings.targets)


def read_graph(path: Any) -> Bif:
    if not os.path.exists(path):
        raise ValueError(f"graph must be 'tan', 'naive', edges or a BIF file; {path!r} is no file")
    return read_bif(path)


def _inputs(X: Any, outputs: Columns, bif: Bif | None) -> Columns:
    if bif:
        for name in outputs:
            place_of(name, list(bif.states), "y (which targets can rename)")
    columns = columns_of(X, bif and [name for name in bif.states if name not in outputs], "X")
    if not length_of(columns):
        raise ValueError("X has no rows")
    if both := [name for name in outputs if name in columns]:
        raise ValueError(f"{both[0]!r} is a column of both X and y")
    return columns


def _outputs(y: Any, names: list[Any]) -> Columns:
    """Return the columns of y by name."""
    if y is None:
        return {}
    if has_names(y):
        return columns_of(y, names or None, "y")
    array = unmasked(y)
    if array.ndim == 2 and array.shape[1] > 1:
        return columns_of(array, names or [f"y{k}" for k in range(array.shape[1])], "y")
    name = getattr(y, "name", None)
    return columns_of(as_column(array)[:, None], names or ["class" if name is None else name], "y")


def _joined(inputs: Columns, outputs: Columns) -> Columns:
    if outputs and length_of(outputs) != length_of(inputs):
        raise ValueError(f"X has {length_of(inputs)} rows, but y has {length_of(outputs)}")
    return inputs | outputs


def _as_labels(column: NDArray[Any], states: list[Any]) -> NDArray[Any]:
    """Return a target's column, with None wherever it marks a label as unknown."""
    marked = mark_unknown(labels := column.tolist(), states)
    return column if marked is labels else np.fromiter(marked, object)


def _declared_variables(settings: Settings, names: list[Any], bif: Bif | None) -> dict[Any, Any]:
    declared = (bif.states if bif else {}) | dict(settings.states or {})
    for name in declared:
        place_of(name, names, "the graph" if bif else "states")
    for name in names if bif else ():
        place_of(name, list(declared), "X")
    return {name: Variable.declared(name, states) for name, states in declared.items()}


def _learn_variables(
    settings: Settings, columns: Columns, importance: Float64s, targets: list[Any], known: Any
) -> dict[Any, Variable]:
    """A row without weight brings no state, but for a class."""
    bins = None if settings.bins is None else checks.integer("bins", settings.bins, least=2)
    used = importance > 0
    return {
        name: Variable.learn(name, column, importance, None)
        if name in targets
        else Variable.learn(name, column[used], importance[used], bins)
        for name, column in columns.items()
        if name not in known
    }
