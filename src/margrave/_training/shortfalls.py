"""Tell the user when training ended short of what was asked."""

from sklearn.exceptions import ConvergenceWarning

from margrave._core.warnings import warn
from margrave.solvers.loop import Result


def warn_of_shortfall(result: Result, tol: float) -> None:
    if result.faulty_example is not None:
        warn(
            f"on example {result.faulty_example}, inference returned an output that scores "
            "below the truth or one that it returned before. It is not exact, so the duality "
            "gap is not certified; mg.check_structure can help to find out why",
        )
    gap = "an uncertified gap" if result.gap is None else f"a gap of {result.gap:.3g}"
    if result.is_stuck:
        warn(
            f"training can make no more progress, with {gap}: scale the features, or lower C",
            ConvergenceWarning,
        )
    if result.is_short:
        warn(
            f"training stopped at {result.stop} with {gap}, above tol={tol:g}. Raise "
            f"{result.stop} or tol, lower C, or scale the features",
            ConvergenceWarning,
        )
