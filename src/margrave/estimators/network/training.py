"""From a network's parameters and training table to its variables, graph and oracle."""

import math
import numbers
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import column_or_1d

from margrave._core import checks
from margrave._core.contract import Oracle, Workspace
from margrave._core.distributions import Distributions
from margrave._core.losses import VariableLoss, cost_matrix
from margrave._core.oracles.answers import Answers
from margrave._core.oracles.parts import ORACLES, PartsOracle
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave.estimators.arguments import as_generator, as_importance
from margrave.estimators.generative import GenerativeModel
from margrave.estimators.network.graphs import classifier_edges, covering_targets
from margrave.estimators.network.variables import (
    Columns,
    Variable,
    as_array,
    columns_of,
    has_names,
    length_of,
)
from margrave.formats.bif import Bif, read_bif
from margrave.structures.network.dag import Dag, place_of
from margrave.structures.network.plan import Limit
from margrave.structures.network.slices import ScaledLoss, Slices

_BUILT_GRAPHS = ("tan", "naive")
_MAX_CELLS = {"exact": 2**22, "approximate": 2**10}


class Goal(NamedTuple):
    """What ``fit`` is told of each row, which travels to `_prepare` in place of y."""

    y: Any = None
    targets: Any = None
    loss_scale: Any = None


class NetworkTraining(GenerativeModel):
    graph: Any
    targets: Any
    states: Any
    bins: int | None
    loss: Any
    rescale: str
    selection: float | None
    inference: str
    max_cells: int | None

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        goal, bif = y, self._read_graph()
        outputs = self._outputs(goal.y, self._fixed_targets())
        columns = self._training_columns(X, outputs, bif)
        targets = list(outputs) or self._fixed_targets() or []
        variables = self._learn_variables(columns, targets, bif)
        names = [variable.name for variable in variables]
        codes = np.column_stack([v.encode_known(columns[v.name]) for v in variables])
        importance = as_importance(sample_weight, len(codes))
        edges = bif.edges if bif else self.graph
        if isinstance(edges, str):
            if len(targets) != 1:
                raise ValueError(
                    f"graph={edges!r} requires y to be passed, but the target y is None or has "
                    "several columns; or name one class in targets, or give edges or a BIF file"
                )
            label = place_of(targets[0], names, "targets")
            edges = [
                (names[a], names[b]) for a, b in classifier_edges(edges, codes, importance, label)
            ]
        self._lay_out(variables, edges, targets, len(names) - len(outputs))

        cells = self._dag.cells(codes)
        shares = np.broadcast_to(importance[:, None], cells.shape)[cells >= 0]
        self._counts = np.bincount(cells[cells >= 0], shares, self._dag.starts[-1]).astype(float)
        if self.solver == "ml":
            return None, importance  # type: ignore[return-value]
        is_target = self._target_mask(goal.targets, len(codes)) & (codes >= 0)
        oracle, loss = self._oracle(codes, is_target, goal.loss_scale)
        importance *= is_target.any(axis=1) & self._selected(oracle, loss)
        if not importance.any():
            raise ValueError("no row is left to train on: give targets, or raise selection")
        self.n_selected_ = int(np.count_nonzero(importance))
        return oracle, importance

    def _read_graph(self) -> Bif | None:
        if not isinstance(self.graph, str | os.PathLike) or self.graph in _BUILT_GRAPHS:
            return None
        return read_graph(self.graph)

    def _fixed_targets(self) -> list[Any] | None:
        if self.targets is None or isinstance(self.targets, numbers.Integral):
            return None
        return [self.targets] if isinstance(self.targets, str) else list(self.targets)

    def _outputs(self, y: Any, names: list[Any] | None) -> Columns:
        """Return the columns of y by name."""
        if y is None:
            return {}
        if has_names(y):
            return columns_of(y, None, "y")
        array = as_array(y)
        if array.ndim == 2 and array.shape[1] > 1:
            return columns_of(array, names or [f"y{k}" for k in range(array.shape[1])], "y")
        name = getattr(y, "name", None)
        names = names or ["class" if name is None else name]
        return columns_of(column_or_1d(array, warn=True)[:, None], names, "y")

    def _training_columns(self, X: Any, outputs: Columns, bif: Bif | None) -> Columns:
        if outputs and self.targets is not None and self._fixed_targets() != list(outputs):
            raise ValueError(f"targets is {self.targets!r}, but y holds {list(outputs)}")
        for name in outputs if bif else ():
            place_of(name, list(bif.states) if bif else [], "y (which targets can rename)")
        names = [name for name in bif.states if name not in outputs] if bif else None
        columns = columns_of(X, names, "X")
        if not length_of(columns):
            raise ValueError("X has no rows")
        if both := [name for name in outputs if name in columns]:
            raise ValueError(f"{both[0]!r} is a column of both X and y")
        if has_names(X) and all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = np.array(list(columns), object)
        return joined(columns, outputs)

    def _learn_variables(
        self, columns: Columns, targets: list[Any], bif: Bif | None
    ) -> list[Variable]:
        declared = (bif.states if bif else {}) | dict(self.states or {})
        for name in declared:
            place_of(name, list(columns), "the graph" if bif else "states")
        for name in columns if bif else ():
            place_of(name, list(declared), "X")
        bins = None if self.bins is None else checks.integer("bins", self.bins, least=2)
        return [
            Variable.checked(name, declared[name])
            if name in declared
            else Variable.learn(name, column, None if name in targets else bins)
            for name, column in columns.items()
        ]

    def _lay_out(
        self, variables: list[Variable], edges: Any, targets: list[Any], n_inputs: int
    ) -> None:
        """The variables that X lacks, because y holds them, come last."""
        names = [variable.name for variable in variables]
        self._dag = Dag.of(names, [len(variable.states) for variable in variables], edges)
        self._variables, self._distributions = variables, Distributions(self._dag.rows())
        self.variables_, self.n_features_in_ = names, n_inputs
        self.states_ = {variable.name: list(variable.states) for variable in variables}
        self.bins_ = {v.name: list(v.cuts) for v in variables if v.cuts is not None}
        self.edges_ = [(names[p], names[f[-1]]) for f in self._dag.families for p in f[:-1]]
        labels = [variables[k].labels for k in self._places(targets)]
        self.targets_, self.classes_ = targets, labels[0] if len(labels) == 1 else labels

    def _places(self, names: Any) -> list[int]:
        names = [names] if isinstance(names, str | numbers.Integral) else names
        return [place_of(name, self.variables_, "targets") for name in names]

    def _target_mask(self, given: Any, n_rows: int) -> NDArray[np.bool_]:
        """Return whether each variable is to be predicted in each row."""
        mask = np.zeros((n_rows, len(self.variables_)), bool)
        if given is None and self.targets_:
            mask[:, self._places(self.targets_)] = True
        elif given is None:
            size = 1 if self.targets is None else self.targets
            size = checks.integer("targets", size, most=mask.shape[1])
            return covering_targets(*mask.shape, size, as_generator(self.random_state))
        elif len(given := list(given)) != n_rows:
            raise ValueError(f"X has {n_rows} rows, but targets has {len(given)}")
        else:
            for row, names in enumerate(given):
                if np.asarray(names).dtype == bool:
                    raise TypeError(f"targets[{row}] must list variables' names, not booleans")
                mask[row, self._places(names)] = True
        return mask

    def _limit(self) -> Limit:
        default = _MAX_CELLS[checks.one_of("inference", self.inference, _MAX_CELLS)]
        cells = default if self.max_cells is None else checks.integer("max_cells", self.max_cells)
        return Limit(cells, self.inference == "approximate")

    def _oracle(
        self, codes: NDArray[Any], is_target: NDArray[np.bool_], loss_scale: Any
    ) -> tuple[PartsOracle, ScaledLoss]:
        limit = self._limit()
        slices = Slices.of(self._dag, codes, is_target.astype(np.uint8), limit)
        if checks.one_of("rescale", self.rescale, ORACLES) == "slack":
            n_outputs = max(math.prod(plan.sizes.tolist()) for plan in slices.network.plans)
            if n_outputs > limit.max_cells:
                raise ValueError(
                    f"rescale='slack' tries all {n_outputs:,} outputs of a row, over max_cells="
                    f"{limit.max_cells:,}; predict fewer variables at once, or use rescale='margin'"
                )
        kinds = np.nonzero(is_target)[1]
        sizes, costs = np.array(self._dag.sizes)[kinds], self._costs(set(kinds.tolist()))
        loss = ScaledLoss(
            loss=VariableLoss.of(slices.network.starts, sizes, kinds, costs),
            scales=_loss_scales(loss_scale, len(codes)),
        )
        return ORACLES[self.rescale].of(slices, slices.network, loss, codes[is_target]), loss

    def _costs(self, predicted: set[int]) -> list[Float64s]:
        given = self.loss
        if not isinstance(given, Mapping):
            if not isinstance(given, str) and len(self.targets_) != 1:
                raise ValueError("with several targets, loss must map variables to cost matrices")
            given = {self.variables_[k]: given for k in predicted}
        for name in given:
            place_of(name, self.variables_, "loss")
        return [
            cost_matrix(given.get(v.name), v.states) if k in predicted else np.zeros((0, 0))
            for k, v in enumerate(self._variables)
        ]

    def _selected(self, oracle: PartsOracle, loss: ScaledLoss) -> Any:
        """Tell which rows' truth trails the ML model's answer by at most ``selection``."""
        if self.selection is None or self.selection == math.inf:
            return True
        level = checks.positive("selection", self.selection, or_zero=True)
        free = ScaledLoss(loss=loss.loss, scales=np.zeros(oracle.n_examples))
        plain = PartsOracle.of(oracle.features, oracle.structure, free, oracle.truth)
        counts = self._counts + checks.positive("smoothing", self.smoothing)
        weights = Weights.of(np.log(self._distributions.normalised(counts)))
        answers = Answers.room_for(plain, 1, False)
        answers.ask(plain, weights, np.arange(plain.n_examples), Workspace())
        return answers.slacks <= level + 1e-12

    def _flatten_tables(self, tables: Any) -> Float64s:
        if not isinstance(tables, Mapping) or set(tables) != set(self.variables_):
            raise ValueError("the regularizer must map every variable to a table, as tables_ does")
        for name, shape in zip(self.variables_, self._dag.shapes, strict=True):
            if (found := np.shape(tables[name])) != shape:
                raise ValueError(
                    f"the regularizer's table of {name!r} has shape {found}, not {shape}"
                )
        return np.concatenate([tables[name] for name in self.variables_], None, dtype=np.float64)


def read_graph(path: Any) -> Bif:
    if not os.path.exists(path):
        raise ValueError(f"graph must be 'tan', 'naive', edges or a BIF file; {path!r} is no file")
    return read_bif(path)


def joined(inputs: Columns, outputs: Columns) -> Columns:
    if outputs and length_of(outputs) != length_of(inputs):
        raise ValueError(f"X has {length_of(inputs)} rows, but y has {length_of(outputs)}")
    return inputs | outputs


def _loss_scales(given: Any, n_rows: int) -> Float64s:
    scales = np.ones(n_rows) if given is None else np.array(given, np.float64)
    if scales.shape != (n_rows,) or not (np.isfinite(scales) & (scales >= 0)).all():
        raise ValueError(f"loss_scale needs a finite number, 0 or more, for each of {n_rows} rows")
    return scales
