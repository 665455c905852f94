"""The Bayesian network's model: a domain, and the logarithms of its tables as weights."""

import functools
import os
from collections.abc import Callable, Mapping, Sized
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks, enums
from margrave._core.distributions import Distributions
from margrave._core.prediction import Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave._models.arguments import as_generator
from margrave._models.base import Data, Labelled, Model, SolverTraits, State, TrainingSet
from margrave._models.network.domain import Domain, fixed_targets, learn_domain
from margrave._models.network.export import as_bif, normalised
from margrave._models.network.margins import margin_oracle, selected_rows, table_limit
from margrave._models.network.variables import MISSING, Variable
from margrave._models.tables import Counts, checked_tables, distance_from_ml, temperature_of
from margrave.features.frames import checked_column_names
from margrave.formats.bif import Bif, write_bif
from margrave.formats.files import StrPath
from margrave.structures.network.plan import OBSERVED, SUMMED, TARGET
from margrave.structures.network.slices import Slices

_LOG_ZERO = -800.0  # its exponential is 0, yet impossible evidence gives no NaN


class Goal(NamedTuple):
    """What ``fit`` is told of each row, which is the y of a network's `Data`."""

    y: Any = None
    targets: Any = None
    loss_scale: Any = None

    def with_rows(self, take: Callable[[Any], Any]) -> "Goal":
        return Goal(*(take(own) if isinstance(own, Sized) else own for own in self))


class NetworkModel(Model):
    kind = "BayesianNetwork"
    stored = ("n_selected_", "temperature_")

    domain: Domain
    counts: Counts
    temperature_: float | None = 1.0  # as counted and given tables have it
    distance_from_ml = distance_from_ml

    def predict(self, X: Any, targets: Any = None) -> NDArray[Any]:
        """Return the targets' most probable joint states, with missing values summed out.

        Parameters
        ----------
        X : table
            A state that training never saw counts as missing. The targets' own values are ignored.
        targets : str or list, optional
            By default ``targets_``.

        Returns
        -------
        ndarray of shape (n_rows, n_targets), or (n_rows,) for one target
        """
        codes, places = self._query(X, targets)
        found = self._decode(codes, _in_every_row(places, codes))
        columns = [self.domain.variables[k].labels[found[:, k]] for k in places]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def predict_proba(self, X: Any, target: Any = None) -> Float64s:
        """Return the probabilities of one variable's states, given each row's observed values.

        The logarithms of a target's are first divided by ``temperature_``.

        Parameters
        ----------
        X : table
        target : name, optional
            Needed unless the network has one target. Its own values in X are ignored.

        Returns
        -------
        ndarray of shape (n_rows, n_states)
        """
        codes, places = self._query(X, None if target is None else [target])
        if len(places) != 1:
            raise ValueError(f"predict_proba needs one target; choose from {self.targets_}")
        slices = self._slices(codes, _in_every_row(places, codes))
        scores = slices.label_scores(self.weights, self.domain.dag.sizes[places[0]], self.n_jobs)
        if not self.targets_ or places[0] in self.domain.places(self.targets_):
            scores /= temperature_of(self)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def impute(self, X: Any, targets: Any = None) -> dict[Any, NDArray[Any]]:
        """Fill in each row with the most probable joint states of the variables that it lacks.

        Parameters
        ----------
        X : table
        targets : list of lists, optional
            The variables to predict in each row; the other missing ones are then summed out.

        Returns
        -------
        dict
            A column of states for each variable, with None for what is still missing.
        """
        codes, domain = self.domain.codes(X), self.domain
        mask = codes < 0
        if targets is not None:
            mask = domain.target_mask(targets, len(codes), self.settings)
        found = self._decode(codes, mask).clip(MISSING)
        return {
            variable.name: np.array([*variable.states, None], object)[column]
            for variable, column in zip(domain.variables, found.T, strict=True)
        }

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the share of targets that get the right state, of those that are not missing.

        Parameters
        ----------
        X : table
        y : column or table, optional
            The targets, unless X holds them. Without fixed ones, they are drawn as in training.
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        float
        """
        return self.scorer(Data(X, Goal(y), sample_weight))(self.weights)

    def to_bif(self, path: StrPath, *, repair: str = "exact") -> None:
        """Write the network as a BIF file, in which every row sums to 1.

        The file holds the tables, but not ``temperature_``.

        Parameters
        ----------
        path : str or path-like
        repair : "exact", "evidence" or "rescale", default="exact"
            What to do with missing mass. "exact" moves it towards the roots, which changes no
            answer, and raises ValueError if the graph does not allow that. "evidence" then gives
            each table that is still short a new variable, NAME_kept: with those observed as "yes",
            no answer changes. "rescale" divides those tables' rows by their sums, which does.
        """
        checks.one_of("repair", repair, ("exact", "evidence", "rescale"))
        write_bif(path, as_bif(self.domain, self.weights.values, repair))

    def sample(
        self, n_rows: int = 1, random_state: Any = None, *, repair: str = "exact"
    ) -> dict[Any, NDArray[Any]]:
        """Draw rows from the joint distribution.

        Parameters
        ----------
        n_rows : int, default=1
        random_state : int, RandomState or Generator, optional
        repair : "exact" or "rescale", default="exact"
            As in `to_bif`.

        Returns
        -------
        dict
            A column for each variable, as ``fit`` and ``pandas.DataFrame`` take them. A binned
            variable's column holds the names of its bins.
        """
        checks.one_of("repair", repair, ("exact", "rescale"))
        tables = list(normalised(self.domain, self.weights.values, repair)[0].values())
        n_rows = checks.integer("n_rows", n_rows, least=0)
        codes = self.domain.dag.sample(tables, n_rows, as_generator(random_state))
        return {
            v.name: v.labels[column]
            for v, column in zip(self.domain.variables, codes.T, strict=True)
        }

    def strongest_weights(self, n: int = 20) -> list[tuple[str, str, float]]:
        """Return the cells that are most above what an even row would give them.

        Parameters
        ----------
        n : int, default=20

        Returns
        -------
        list of (str, str, float)
            The parents' states, the variable's state, and the log-probability.
        """
        rows, dag, logs, found = self.counts.rows, self.domain.dag, self.weights.values, []
        for cell in np.argsort(-logs - np.log(rows.sizes[rows.rows]), kind="stable")[:n]:
            owner = np.searchsorted(dag.starts, cell, "right") - 1
            states = np.unravel_index(cell - dag.starts[owner], dag.shapes[owner])
            members = (self.domain.variables[k] for k in dag.families[owner])
            *given, own = (f"{v.name}={v.states[k]}" for v, k in zip(members, states, strict=True))
            found.append((", ".join(given), own, float(logs[cell])))
        return found

    @property
    def tables_(self) -> dict[Any, NDArray[np.float64]]:
        tables = self.domain.dag.tables(np.exp(self.weights.values))
        return dict(zip(self.variables_, tables, strict=True))

    @property
    def missing_mass_(self) -> dict[Any, NDArray[np.float64]]:
        missing = self.counts.missing_mass(self.weights)
        tables = self.domain.dag.tables(missing[self.counts.rows.rows])
        return {name: table[..., 0] for name, table in zip(self.variables_, tables, strict=True)}

    def take_bif(self, bif: Bif) -> None:
        """Become the network with a BIF file's probabilities."""
        variables = [Variable.declared(name, states) for name, states in bif.states.items()]
        domain = Domain(variables, bif.edges, fixed_targets(self.settings), len(variables))
        rows, cells = self._lay_out(domain), self.flatten_tables(bif.tables)
        self.counts = Counts(rows, np.maximum(cells, np.finfo(float).tiny))
        self.finish(Weights.of(np.where(cells > 0, np.log(self.counts.values), _LOG_ZERO)))

    def count(self, data: Data) -> tuple[NDArray[np.int32], Float64s]:
        """Learn the domain and the counts; return the table's codes, and each row's weight."""
        domain, codes, importance = learn_domain(self.settings, data._replace(y=data.y.y))
        rows, count = self._lay_out(domain), functools.partial(domain.dag.uses, codes)
        self.counts = Counts.of(rows, count, importance, self.settings.smoothing)
        return codes, importance

    def prepare(self, data: Data, earlier: None, solver: SolverTraits) -> TrainingSet:
        (codes, importance), settings, goal = self.count(data), self.settings, data.y
        is_target = self.domain.target_mask(goal.targets, len(codes), settings) & (codes >= 0)
        oracle = margin_oracle(self.domain, settings, codes, is_target, goal.loss_scale)
        is_selected = selected_rows(oracle, self.counts, settings.selection)
        importance = importance * is_target.any(axis=1)
        if not (selected := importance * is_selected).any():
            raise ValueError("no row is left to train on: give targets, or raise selection")
        self.n_selected_ = int(np.count_nonzero(selected))
        return TrainingSet(oracle, selected, unselected=importance - selected)

    def flatten_tables(self, tables: Any) -> Float64s:
        """Check the shapes of a user's tables, and lay them out as the weights are."""
        if not isinstance(tables, Mapping) or set(tables) != set(self.variables_):
            raise ValueError("the regularizer must map every variable to a table, as tables_ does")
        for name, shape in zip(self.variables_, self.domain.dag.shapes, strict=True):
            if (found := np.shape(tables[name])) != shape:
                raise ValueError(
                    f"the regularizer's table of {name!r} has shape {found}, not {shape}"
                )
        return np.concatenate([tables[name] for name in self.variables_], None, dtype=np.float64)

    def labelled(self, data: Data) -> Labelled:
        codes, suffix = self.domain.codes(data.X, data.y.y, data.suffix), data.suffix
        is_target = self.domain.target_mask(None, len(codes), self.settings)
        if not (is_given := codes[is_target] != MISSING).any():
            raise ValueError(f"neither X{suffix} nor y{suffix} holds a value of the targets")
        slices = self._slices(codes, is_target)
        return Labelled(Packed(slices, slices.network), codes[is_target].clip(MISSING), is_given)

    def finish(self, *results: Any, **named: Any) -> None:
        self.counts = self.counts._replace(recount=None)  # which holds the training data
        super().finish(*results, **named)

    def saved_settings(self) -> dict[str, Any]:
        saved, graph = super().saved_settings(), self.settings.graph
        is_path = isinstance(graph, str | os.PathLike)
        return saved | {"graph": os.fspath(graph) if is_path else self.edges_}

    def state(self) -> State:
        variables = self.domain.variables
        return {
            "labels": self.states_[self.targets_[0]] if len(self.targets_) == 1 else [],
            "weights": self.weights.values,
            "counts": self.counts.values,
            "variables": [(v.name, enums.all_plain(v.states), v.cuts) for v in variables],
            "edges": self.edges_,
            "targets": self.targets_,
            "n_inputs": self.n_features_in_,
            "is_named": self.domain.is_named,
            "file_columns": self.domain.file_columns,
        }

    def restore(self, state: State) -> None:
        variables = [Variable.checked(*fields) for fields in state["variables"]]
        labels = state.get("labels", [])
        for k, variable in enumerate(variables):  # a lone target's states may be an Enum's members
            if [variable.name] == state["targets"] and variable.states == enums.all_plain(labels):
                variables[k] = replace(variable, states=list(labels))
        if len({variable.name for variable in variables}) < len(variables):
            raise ValueError("two of its variables have one name")
        n_inputs = checks.integer("its number of inputs", state["n_inputs"], most=len(variables))
        is_named = bool(state["is_named"])
        columns = checked_column_names(state.get("file_columns", []), n_inputs)
        domain = Domain(variables, state["edges"], state["targets"], n_inputs, is_named, columns)
        self.weights, self.counts = checked_tables(self._lay_out(domain), state)

    def _lay_out(self, domain: Domain) -> Distributions:
        self.domain, variables = domain, domain.variables
        self.variables_, self.edges_, self.targets_ = domain.names, domain.edges, domain.targets
        self.states_ = {variable.name: list(variable.states) for variable in variables}
        self.bins_ = {v.name: list(v.cuts) for v in variables if v.cuts is not None}
        labels = [variables[k].labels for k in domain.places(domain.targets)]
        self.classes_ = labels[0] if len(labels) == 1 else labels
        self.n_features_in_ = domain.n_inputs
        if domain.is_named:
            self.feature_names_in_ = np.array(domain.names[: domain.n_inputs], object)
        return Distributions(domain.dag.rows())

    def _query(self, X: Any, targets: Any) -> tuple[NDArray[np.int32], list[int]]:
        if not (places := self.domain.places(self.targets_ if targets is None else targets)):
            raise ValueError("this network has no fixed targets: name some, or use impute")
        return self.domain.codes(X, unread=places), places

    def _slices(self, codes: NDArray[np.int32], is_target: NDArray[np.bool_]) -> Slices:
        roles = np.where(is_target, TARGET, np.where(codes < 0, SUMMED, OBSERVED)).astype(np.uint8)
        return Slices.of(self.domain.dag, codes, roles, table_limit(self.settings))

    def _decode(self, codes: NDArray[np.int32], is_target: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Return the codes, with predictions for the targets."""
        slices, found = self._slices(codes, is_target), codes.copy()
        packed = Packed(slices, slices.network)
        found[is_target], _ = self.predictor.best(packed, self.weights, self.n_jobs)
        return found


def _in_every_row(places: list[int], codes: NDArray[Any]) -> NDArray[np.bool_]:
    return np.broadcast_to(np.isin(np.arange(codes.shape[1]), places), codes.shape)
