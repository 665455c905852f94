"""A network's probability tables: showing, repairing, sampling, exporting and saving them."""

import os
from dataclasses import astuple
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.weights import Weights
from margrave.estimators.arguments import as_generator
from margrave.estimators.generative import ROUNDING
from margrave.estimators.network.training import NetworkTraining
from margrave.estimators.network.variables import Variable
from margrave.formats.bif import Bif, read_bif, write_bif
from margrave.formats.files import StrPath
from margrave.solvers.loop import Result

_LOG_ZERO = -800.0  # its exponential is 0, yet impossible evidence gives no NaN


class NetworkTables(NetworkTraining):
    _plain_state = ("n_selected_",)

    @classmethod
    def from_bif(cls, path: StrPath, **parameters: Any) -> Self:
        """Return a network that has a BIF file's probabilities, ready to predict and sample.

        Parameters
        ----------
        path : str or path-like
        **parameters
            Those of the constructor, such as ``targets``.

        Returns
        -------
        BayesianNetwork
        """
        bif, model = read_bif(path), cls(graph=os.fspath(path), **parameters)
        variables = [Variable(name, states) for name, states in bif.states.items()]
        model._lay_out(variables, bif.edges, model._fixed_targets() or [], len(variables))
        cells = model._flatten_tables(bif.tables)
        model._counts = np.maximum(cells, np.finfo(float).tiny)
        logs = np.where(cells > 0, np.log(model._counts), _LOG_ZERO)
        model._adopt(Result(Weights.of(logs)))
        return model

    @property
    def tables_(self) -> dict[Any, NDArray[np.float64]]:
        self._check_fitted()
        tables = self._dag.tables(np.exp(self._weights.values))
        return dict(zip(self.variables_, tables, strict=True))

    @property
    def missing_mass_(self) -> dict[Any, NDArray[np.float64]]:
        tables = self._dag.tables(self._missing_mass()[self._distributions.rows])
        return {name: table[..., 0] for name, table in zip(self.variables_, tables, strict=True)}

    def to_bif(self, path: StrPath, *, repair: str = "exact") -> None:
        """Write the network as a BIF file, in which every row sums to 1.

        Parameters
        ----------
        path : str or path-like
        repair : "exact", "evidence" or "rescale", default="exact"
            What to do with missing mass. "exact" moves it towards the roots, which changes no
            answer, and raises ValueError if the graph does not allow that. "evidence" then gives
            each table that is still short a new variable, NAME_kept: with those observed as "yes",
            no answer changes. "rescale" divides those tables' rows by their sums, which does.
        """
        tables, short = self._repaired(repair, ("exact", "evidence", "rescale"))
        parents = {name: [a for a, b in self.edges_ if b == name] for name in self.variables_}
        bif = Bif(dict(self.states_), parents, tables)
        for name, sums in short.items() if repair == "evidence" else ():
            if (flag := f"{name}_kept") in self.states_:
                raise ValueError(f"repair='evidence' needs the name {flag!r}, which is taken")
            bif.states[flag], parents[flag] = ["yes", "no"], parents[name]
            tables[flag] = np.stack([sums, 1 - sums], axis=-1).clip(0, 1)
        write_bif(path, bif)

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
        tables = list(self._repaired(repair, ("exact", "rescale"))[0].values())
        n_rows = checks.integer("n_rows", n_rows, least=0)
        codes = self._dag.sample(tables, n_rows, as_generator(random_state))
        return {
            v.name: v.labels[column] for v, column in zip(self._variables, codes.T, strict=True)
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
        self._check_fitted()
        rows, dag, logs, found = self._distributions, self._dag, self._weights.values, []
        for cell in np.argsort(-logs - np.log(rows.sizes[rows.rows]), kind="stable")[:n]:
            owner = np.searchsorted(dag.starts, cell, "right") - 1
            states = np.unravel_index(cell - dag.starts[owner], dag.shapes[owner])
            members = (self._variables[k] for k in dag.families[owner])
            *given, own = (f"{v.name}={v.states[k]}" for v, k in zip(members, states, strict=True))
            found.append((", ".join(given), own, float(logs[cell])))
        return found

    def _repaired(
        self, repair: str, ways: tuple[str, ...]
    ) -> tuple[dict[Any, Any], dict[Any, Any]]:
        """Return normalised tables, and the row sums of those that could not be repaired."""
        self._check_fitted()
        checks.one_of("repair", repair, ways)
        tables, short = {}, {}
        for name, table in zip(
            self.variables_, self._dag.repaired(np.exp(self._weights.values)), strict=True
        ):
            sums = table.sum(axis=-1)
            tables[name] = table / sums[..., None]
            if sums.min() < 1 - ROUNDING:
                short[name] = sums
        if short and repair == "exact":
            name, sums = next(iter(short.items()))
            raise ValueError(
                f"rows of {name!r} lack up to {1 - sums.min():.3g} of their mass, and no parent's "
                "table can take it. Lower C, or pass repair='rescale', which changes predictions; "
                "to_bif also takes repair='evidence', which does not"
            )
        return tables, short

    def _to_file(self) -> dict[str, Any]:
        content = super()._to_file()
        if not isinstance(self.graph, str):
            is_path = isinstance(self.graph, os.PathLike)
            content["parameters"]["graph"] = os.fspath(self.graph) if is_path else self.edges_
        return content

    def _state(self) -> dict[str, Any]:
        return self._table_state() | {
            "variables": list(map(astuple, self._variables)),
            "edges": self.edges_,
            "targets": self.targets_,
            "n_inputs": self.n_features_in_,
            "is_named": hasattr(self, "feature_names_in_"),
        }

    def _restore(self, state: dict[str, Any]) -> None:
        variables = [Variable.checked(*fields) for fields in state["variables"]]
        if len({variable.name for variable in variables}) < len(variables):
            raise ValueError("two of its variables have one name")
        n_inputs = checks.integer("its number of inputs", state["n_inputs"], most=len(variables))
        self._lay_out(variables, state["edges"], state["targets"], n_inputs)
        if state["is_named"]:
            self.feature_names_in_ = np.array(self.variables_[:n_inputs], object)
        self._restore_tables(state)
