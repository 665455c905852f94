"""Convert what release 0.1 kept for a warm start or a stream into a solver's plain memory."""

from typing import Any

import numpy as np

from margrave._pickles.encoders import used

_PADDING = 8  # spare items at the end of a weight vector
_STREAMS = {"passive_aggressive": "pa"}  # the others are named as their modules were


def upgraded_memory(old: Any, objective: float | None, C: float) -> dict[str, Any] | None:
    """Take an estimator's ``_memory``, ``objective_`` and ``C``, with holders for old classes.

    The old hash of the training set cannot be computed again, so the objective stands in for it.
    """
    proof = {"objective": objective, "C": C}
    match old:
        case (type() as run, bool() as is_averaged), state, *extra:
            return _stream(run.__module__.rpartition(".")[2], is_averaged, state, extra)
        case _ if objective is None:
            return None
        case type(), _:
            return proof | {"kind": "weights 1"}
        case str(), sets:
            return proof | {"kind": "working sets 1"} | _sets(sets)
        case (_, "planes", importance), (sets, planes):
            kept = {"importance": np.frombuffer(importance), "planes": _planes(planes)}
            return proof | {"kind": "planes 1"} | _sets(sets) | kept
        case ((_, importance, squared), options), own_C, groups:
            kept = {"importance": np.frombuffer(importance), "points": list(map(_points, groups))}
            return proof | {"kind": "points 1", "C": own_C, "squared": squared, **options} | kept
    return None


def _stream(module: str, is_averaged: bool, state: Any, extra: list[Any]) -> dict[str, Any]:
    memory = {
        "kind": f"{_STREAMS.get(module, module)} 1",
        "is_averaged": is_averaged,
        "vector": weights_of(state.vector),
        "scale": state.scale,
        "n_steps": state.n_steps,
        "scale_sum": state.average.reach,
        "share_sum": state.average.mass,
        "correction": weights_of(state.average.lateness),
    }
    if module == "arow":
        memory["precision"] = weights_of(extra[0])
    if module == "l2sgd":
        memory["rate"] = extra[0]
    return memory


def weights_of(weights: Any) -> Any:
    return (weights.single if len(weights.single) else weights.double)[:-_PADDING]


def _sets(sets: Any) -> dict[str, Any]:
    # An example without dual mass may have no slack, and then the objective does not vouch for it.
    arena, blocks = used(sets.arena), zip(sets.starts, sets.n_outputs, strict=True)
    has_mass = np.array([arena[start : start + n_outputs].any() for start, n_outputs in blocks])
    index = {key: getattr(sets, key) * has_mass for key in ("starts", "n_outputs", "n_parts")}
    return {"n_examples": len(has_mass), "sets": index | {"arena": arena}}


def _planes(planes: Any) -> dict[str, Any]:
    vectors = {key: used(getattr(planes.vectors, key)) for key in ("indptr", "indices", "values")}
    arrays = {key: getattr(planes, key) for key in ("losses", "duals", "idle", "gram")}
    return arrays | {"vectors": vectors}


def _points(points: Any) -> dict[str, Any]:
    arrays = {key: getattr(points, key) for key in ("offsets", "shares", "blocks", "idle", "_gram")}
    pulls = points.pulls
    rows = pulls if points.is_dense else [pulls.data, pulls.indices, pulls.indptr]
    return arrays | {"pulls": rows}
