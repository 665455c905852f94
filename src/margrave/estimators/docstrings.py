"""Describe once the parameters and attributes that mean the same in every estimator."""

import inspect
import re
import textwrap

_SHARED = {
    "training parameters": """\
solver : str or object from `margrave.solvers`, default="dcd"
C : float, list of float or "auto", optional
    The objective is ½‖w‖² + C Σ ξ, or ½‖w‖² + C Σ ξ², summed over examples. By default it follows
    from the solver and the size of the features, and very long chains are trained in pieces.
    Of a list, or with "auto" of values around the default, the one with the best `score` is taken:
    on the development data, or else by cross-validation.
cv : int or a splitter of scikit-learn's, optional
    Cross-validate in so many folds, even for one C, before training on all the data. By default
    a choice of C takes five, or fewer if they are large.
slack : "auto", "linear" or "squared", default="auto"
    "auto" is squared for the solvers that can train it; with no ``C``, linear for long examples.
tol : float, default=0.05
    Stop at this certified relative gap, (primal − dual) / primal.
max_iter : int, optional
    The most passes over the data: by default 10 for perceptrons, "pa" and "arow", 100 for "sgd"
    and "l2sgd", and 1,000 for the others.
max_time : float, optional
    The most seconds to spend in ``fit``.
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
    "joint parameters": """\
constraints : rule, list of rules or str, optional
    From `margrave.constraints`. They hold in global training and in every prediction.
learning : "global" or "local", default="global"
    "global" runs inference, under the constraints, inside the solver. "local" trains a classifier
    for the variables one by one, calibrates it, and leaves the constraints to prediction.
inference : "auto", "fast", "exact", "ilp" or "lp", default="auto"
    "fast" is a compiled search, which settles for a legal answer if it cannot soon prove the best.
    "exact" then goes on with HiGHS, and "ilp" uses HiGHS alone. "auto" trains with "fast" and
    predicts with "exact". "lp" trains on the linear relaxation and predicts with "exact".
time_limit : float or None, default=10
    The most seconds to spend on one example.""",
    "joint attributes": """\
penalties_ : dict
    The learned penalty of each soft rule that was given none.
local_temperatures_ : list of float
    After local learning, what each kind of variable's scores are divided by.""",
    "segments": """\
max_segment : int, optional
    Also score whole segments: each span under a tag scheme, or else each run of one label. They
    get weights for each length up to this one, for the features of their ends, and for their
    words as a whole. Longer segments are still possible.""",
    "hidden states": """\
n_hidden : int, default=1
    Give each label so many hidden states, each with weights of its own, which training assigns.
    The weights then have a row for each state: label k has those from ``k * n_hidden``. The
    objective is not convex, so ``duality_gap_`` is None.""",
    "scale": """\
scale : bool, default=True
    Train on standardised numbers, so that their units do not matter. Features that are 0 or 1 stay
    as they are, and ``coef_`` is in the input's units. False gives the plain objective.""",
    "probability parameters": """\
auto_calibrate : bool, default=True
    After training by margin, fit ``temperature_``: on the development data or, without any, by a
    small run of its own with some examples held out.""",
    "probability attributes": """\
temperature_ : float or None
    What scores are divided by to give probabilities: 1 after training by likelihood, and fitted
    after training by margin. None if it was not.""",
    "training attributes": """\
C_ : float
slack_ : "linear" or "squared"
    Those of the objective that was trained.
C_path_ : list of dict
    Only after a choice of C or with ``cv``: each "C" that was tried, and its held-out "score".
objective_ : float or None
    The primal value of the weights, on the scaled features; None after ``partial_fit``.
duality_gap_ : float or None
    A certified bound on how far ``objective_`` is above the optimum, relative to it.
n_iter_ : int
history_ : list of dict
    For each pass: "pass", "seconds", "training_loss", "estimated_gap", "objective",
    "duality_gap" and "dev_score", with None for what was not measured. With hidden variables, an
    entry of training by margin is a whole round.
file_layout_ : dict
    Only after a fit on what a reader or ``margrave train`` read: how the file was read.
    Its keys are private.""",
}


def complete_docstring(cls: type) -> None:
    """Replace each line such as ``{training parameters}`` in a class's docstring."""
    if cls.__doc__:
        cls.__doc__ = re.sub(
            rf"( *)\{{({'|'.join(_SHARED)})\}}",
            lambda match: textwrap.indent(_SHARED[match[2]], match[1]),
            cls.__doc__,
        )
        if solver := inspect.signature(cls).parameters.get("solver"):
            cls.__doc__ = cls.__doc__.replace('default="dcd"', f'default="{solver.default}"')
