"""Describe once the parameters and attributes that mean the same in every estimator."""

import re
import textwrap

_SHARED = {
    "training parameters": """\
solver : str or object from `margrave.solvers`, default="dcd"
C : float, default=0.1
    The objective is ½‖w‖² + C Σ ξ, or ½‖w‖² + C Σ ξ², summed over examples.
slack : "auto", "linear" or "squared", default="auto"
    "auto" is squared for the solvers that can train it.
tol : float, default=0.05
    Stop at this certified relative gap, (primal − dual) / primal.
max_iter : int, optional
    The most passes over the data: by default 10 for perceptrons, 100 for "sgd" and 1,000 for the
    solvers with a certificate.
max_time : float, optional
    The most seconds to spend in the solver.
patience : int or None, default=5
    With development data, stop after this many passes without a better score.
warm_start : bool, default=False
    Go on from the last fit. A solver with a certificate reuses the duals, if that fit had
    ``warm_start`` too and the data is the same. An online solver starts from the weights, and
    keeps their labels and features.
n_jobs : int, optional
    Threads for prediction and for passes at fixed weights. None is 1, and -1 is every core.
random_state : int, RandomState, Generator or None, default=0
    Seeds the order in which examples are visited.
verbose : int, default=0
    Show progress on standard error.""",
    "training attributes": """\
objective_ : float or None
    The primal value of the weights; None after ``partial_fit``.
duality_gap_ : float or None
    A certified bound on how far ``objective_`` is above the optimum, relative to it.
n_iter_ : int
history_ : list of dict
    For each pass: "pass", "seconds", "training_loss", "estimated_gap", "objective",
    "duality_gap" and "dev_score", with None for what was not measured.""",
}


def complete_docstring(cls: type) -> None:
    """Replace each line such as ``{training parameters}`` in a class's docstring."""
    if cls.__doc__:
        cls.__doc__ = re.sub(
            rf"( *)\{{({'|'.join(_SHARED)})\}}",
            lambda match: textwrap.indent(_SHARED[match[2]], match[1]),
            cls.__doc__,
        )
