"""The oracle that trains a network's margins, and the rows that it trains on."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.losses import VariableLoss, cost_matrix
from margrave._core.oracles.parts import ORACLES, PartsOracle
from margrave._jit.arrays import Float64s
from margrave._models.base import Settings
from margrave._models.network.domain import Domain
from margrave._models.tables import Counts
from margrave.structures.network.dag import place_of
from margrave.structures.network.plan import OBSERVED, TARGET, TableLimit
from margrave.structures.network.slices import ScaledLoss, Slices

_MAX_CELLS = {"exact": 2**22, "approximate": 2**10}


def table_limit(settings: Settings) -> TableLimit:
    cells = _MAX_CELLS[checks.one_of("inference", settings.inference, _MAX_CELLS)]
    if settings.max_cells is not None:
        cells = checks.integer("max_cells", settings.max_cells)
    return TableLimit(cells, settings.inference == "approximate")


def margin_oracle(
    domain: Domain,
    settings: Settings,
    codes: NDArray[Any],
    is_target: NDArray[np.bool_],
    loss_scale: Any,
) -> PartsOracle:
    limit = table_limit(settings)
    roles = np.where(is_target, TARGET, OBSERVED).astype(np.uint8)  # nothing is summed in training
    slices = Slices.of(domain.dag, codes, roles, limit)
    if checks.one_of("rescale", settings.rescale, ORACLES) == "slack":
        n_outputs = max(math.prod(plan.sizes.tolist()) for plan in slices.network.plans)
        if n_outputs > limit.max_cells:
            raise ValueError(
                f"rescale='slack' tries all {n_outputs:,} outputs of a row, over max_cells="
                f"{limit.max_cells:,}; predict fewer variables at once, or use rescale='margin'"
            )
    kinds = np.nonzero(is_target)[1]
    sizes = np.array(domain.dag.sizes)[kinds]
    costs = _costs(domain, settings.loss, set(kinds.tolist()))
    loss = ScaledLoss(
        loss=VariableLoss.of(slices.network.starts, sizes, kinds, costs),
        scales=_loss_scales(loss_scale, len(codes)),
    )
    return ORACLES[settings.rescale].of(slices, slices.network, loss, codes[is_target])


def selected_rows(oracle: PartsOracle, counts: Counts, selection: Any) -> Any:
    """Tell which rows' truth trails the ML model's answer by at most ``selection``."""
    if selection is None or selection == math.inf:
        return True
    level = checks.positive("selection", selection, or_zero=True)
    no_loss = oracle.loss.but(scales=np.zeros(oracle.n_examples))
    plain = PartsOracle.of(oracle.features, oracle.structure, no_loss, oracle.truth)
    return counts.slacks(plain) <= level + 1e-12


def _costs(domain: Domain, given: Any, predicted: set[int]) -> list[Float64s]:
    if not isinstance(given, Mapping):
        if not isinstance(given, str) and len(domain.targets) != 1:
            raise ValueError("with several targets, loss must map variables to cost matrices")
        given = {domain.names[k]: given for k in predicted}
    for name in given:
        place_of(name, domain.names, "loss")
    return [
        cost_matrix(given.get(v.name), v.states) if k in predicted else np.zeros((0, 0))
        for k, v in enumerate(domain.variables)
    ]


def _loss_scales(given: Any, n_rows: int) -> Float64s:
    scales = np.ones(n_rows) if given is None else np.array(given, np.float64)
    if scales.shape != (n_rows,) or not (np.isfinite(scales) & (scales >= 0)).all():
        raise ValueError(f"loss_scale needs a finite number, 0 or more, for each of {n_rows} rows")
    return scales
