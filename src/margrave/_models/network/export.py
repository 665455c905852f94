"""Give a network's trained tables rows that sum to 1, for sampling and for BIF files."""

from typing import Any

import numpy as np

from margrave._core import enums
from margrave._jit.arrays import Float64s
from margrave._models.network.domain import Domain
from margrave._models.tables import ROUNDING
from margrave.formats.bif import Bif


def normalised(
    domain: Domain, logs: Float64s, repair: str
) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Return tables by name, and the row sums of those whose missing mass no parent could take."""
    tables, short = {}, {}
    for name, table in zip(domain.names, domain.dag.repaired(np.exp(logs)), strict=True):
        sums = table.sum(axis=-1)
        tables[name] = table / sums[..., None]
        if sums.min() < 1 - ROUNDING:
            if repair == "exact":
                raise ValueError(
                    f"rows of {name!r} lack up to {1 - sums.min():.3g} of their mass, and no "
                    "parent's table can take it. Lower C, or pass repair='rescale', which changes "
                    "predictions; to_bif also takes repair='evidence', which does not"
                )
            short[name] = sums
    return tables, short


def as_bif(domain: Domain, logs: Float64s, repair: str) -> Bif:
    """With "evidence", a table that is still short gets a variable for the mass that it keeps."""
    tables, short = normalised(domain, logs, repair)
    states = {variable.name: enums.all_plain(variable.states) for variable in domain.variables}
    parents = {name: [a for a, b in domain.edges if b == name] for name in domain.names}
    for name, sums in short.items() if repair == "evidence" else ():
        if (flag := f"{name}_kept") in domain.names:
            raise ValueError(f"repair='evidence' needs the name {flag!r}, which is taken")
        states[flag], parents[flag] = ["yes", "no"], parents[name]
        tables[flag] = np.stack([sums, 1 - sums], axis=-1).clip(0, 1)
    return Bif(states, parents, tables)
