"""Start a run on a cluster. A pass of the shared loop is then one round, or one step of L-BFGS."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.cluster import consensus, gradients, mixing
from margrave.solvers.cluster.shard import Shard
from margrave.solvers.cluster.team import Team
from margrave.solvers.registry import require

_METHODS: dict[str, tuple[Callable[..., Run], type[Shard]]] = {
    "consensus": (consensus.ConsensusRun, consensus.DualShard),
    "gradients": (gradients.start, Shard),
    "mixing": (mixing.MixingRun, Shard),
}


def check_solver(solver: Solver) -> None:
    require(solver, lambda one: one.cluster_method, "train on a cluster")


def start_on_cluster(
    client: Any,
    solver: Solver,
    problem: Problem,
    pieces: Sequence[Callable[[], Problem]],
    max_time: float = math.inf,
) -> Run:
    """Begin a run on a problem without examples, whose pieces the workers will make."""
    solver = solver._checked(problem)
    start, kind = _METHODS[str(solver.cluster_method)]
    makers = [functools.partial(_make, kind, piece, solver._serial()) for piece in pieces]
    return start(problem, Team(client, makers, max_time), solver)


def _make(kind: type[Shard], piece: Callable[[], Problem], solver: Solver) -> Shard:
    problem = piece()
    problem.is_shard = True
    return kind(problem, solver)
