"""See the user's examples behind an oracle, which local learning splits into many."""

from typing import NamedTuple, Self

import numpy as np

from margrave._core.contract import Features, Oracle, Structure
from margrave._core.oracles.each_variable import EachVariable
from margrave._core.oracles.one_versus_all import OneVersusAll
from margrave._core.oracles.parts import PartsOracle
from margrave._jit import EMPTY
from margrave._jit.arrays import Float64s, Int32s
from margrave._models.base import Model
from margrave.features.tables.table import Table
from margrave.structures.choice import Choice


class Whole(NamedTuple):
    features: Features
    importance: Float64s  # of each of the user's examples
    structure: Structure | None = None  # if they are learned as structures, or as one choice
    truth: Int32s = EMPTY  # of all variables, with -1 for unknown; empty if there is no such list

    @classmethod
    def of(cls, oracle: Oracle, importance: Float64s) -> Self:
        if isinstance(oracle, PartsOracle):
            return cls(oracle.features, importance, oracle.structure, oracle.known_truth())
        if isinstance(oracle, EachVariable):
            owners = oracle.owners
            means = np.bincount(owners, importance) / np.bincount(owners).clip(1)
            return cls(oracle.features.fields()["inner"], means, None, oracle.truth)
        if isinstance(oracle, OneVersusAll):
            choice = Choice.for_rows(len(oracle.truth), oracle.width)
            return cls(oracle.features.fields()["inner"], importance, choice, oracle.truth)
        return cls(oracle.features, importance)

    def tables(self, model: Model) -> dict[str, Table]:
        """Return the tables that have attributes, by name. Not every model is made of tables."""
        tables = getattr(self.features, "tables", ())
        return model.layout.with_attributes(tables) if tables and hasattr(model, "layout") else {}
