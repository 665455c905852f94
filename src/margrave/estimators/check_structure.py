"""Try a user's structure on their examples, and name the contract that it breaks."""

import copy
from collections.abc import Callable
from typing import Any, NamedTuple

import joblib
import numpy as np
import scipy.sparse

from margrave._core import checks
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave.structures.user import latent
from margrave.structures.user.base import ROUNDING, Adapter, Case, Vector, as_labelled, broken, call
from margrave.structures.user.ways import adapt


def check_structure(
    structure: Any, X: Any, y: Any, *, n_trials: int = 12, random_state: Any = 0
) -> None:
    """Test a structure for `StructuredPredictor`, with random weights.

    It checks shapes and values; that losses are not negative and loss(y, y) is 0; that
    ``to_parts`` and ``from_parts`` undo each other; that no method changes its arguments; that
    loss-augmented inference uses the loss; that ``decode`` returns the truth when only its parts
    score above 0; and, unless the structure says ``exact = False``, that no search returns
    something worse than any other output that was seen, or than the truth, even at weights that
    are chosen to favour the truth. It checks that ``marginals`` are the slopes of its log-sum, and
    that ``latent`` keeps the label, changes no loss and returns the best completion that was seen.
    Passing is evidence, not proof. Neither the structure nor the data is changed.

    Parameters
    ----------
    structure : object
    X, y : iterables of examples and their outputs
        All are tried, so a few dozen are enough.
    n_trials : int, default=12
        The number of weight vectors.
    random_state : int, Generator or None, default=0

    Raises
    ------
    ValueError
        Naming the method, the example and the broken contract. An error in the structure's own
        code keeps its type, and gets a note of the method and the example.
    """
    n_trials, rng = checks.integer("n_trials", n_trials), np.random.default_rng(random_state)
    adapter = adapt(structure)
    adapter.call = _watched_call
    X, y = copy.deepcopy(as_labelled(X, y))
    adapter.initialize(X, y)
    is_latent = latent.is_latent(adapter.structure)
    cases = adapter.cases(X, latent.first_completion(adapter, X, y, rng) if is_latent else y)
    for case in cases:
        case.check_truth()
    # From weights that the loss outweighs to weights that outweigh the loss.
    trials = [rng.normal(0, scale, adapter.n_weights) for scale in np.logspace(-4, 2, n_trials)]
    if is_latent:
        _check_completions(adapter, cases, y, trials)
    for case in cases:
        _check_searches(case, trials)
        case.check_reach()
        case.check_marginals(rng)


class _Output(NamedTuple):
    vector: Vector
    loss: float

    def value(self, w: Float64s, loss_scale: int) -> float:
        return self.vector.dot(w) + loss_scale * self.loss


def _check_searches(case: Case, trials: list[Float64s]) -> None:
    def measure(output: Any) -> _Output:
        case.check_output(output)
        return _Output(case.vector(output), case.loss(output))

    adapter, truth = case.adapter, measure(case.truth)
    loss_scales = (0, 1) if adapter.can_augment else (0,)
    answers = [[measure(case.infer(w, scale)) for w in trials] for scale in loss_scales]
    seen = [truth, *(output for outputs in answers for output in outputs)]
    for scale in loss_scales:
        method, problem = adapter.searches[scale], _find_miss(answers[scale], seen, trials, scale)
        if problem and method != adapter.searches[0] and all(map(_is_same, *answers)):
            ignored = "it ignores the loss: it answers as inference does where the loss matters"
            raise broken(method, case.where, ignored)
        if problem and adapter.exact:
            raise broken(method, case.where, problem)


def _check_completions(
    adapter: Adapter[Any], cases: list[Case], y: list[Any], trials: list[Float64s]
) -> None:
    """Each case's truth is its first completion."""
    X = [case.x for case in cases]
    found = [latent.best_completion(adapter, X, y, Weights.of(w)) for w in trials]
    if adapter.has("label_from_latent"):
        for outputs in found:
            _check_labels("latent", cases, latent.labels_of(adapter, outputs), y)
        firsts = latent.labels_of(adapter, [case.y for case in cases])
        _check_labels("init_latent" if adapter.has("init_latent") else "latent", cases, firsts, y)
    for case, *others in zip(cases, *(adapter.cases(X, own) for own in found), strict=True):
        seen = [_Output(case.vector(own.truth), case.loss(own.truth)) for own in (case, *others)]
        loss = max(output.loss for output in seen)
        problem = f"two completions of one truth have a loss of {loss:g}; hidden variables cost 0"
        case.require(loss == 0, "latent", problem)
        if adapter.exact and (miss := _find_miss(seen[1:], seen, trials, 0)):
            raise broken("latent", case.where, miss)


def _check_labels(method: str, cases: list[Case], found: list[Any], y: list[Any]) -> None:
    for case, label, given in zip(cases, found, y, strict=True):
        try:
            np.testing.assert_equal(label, given)  # which compares any nesting of lists and arrays
        except AssertionError:
            problem = f"its output has the label {label!r:.60}, but the truth is {given!r:.60}"
            raise broken(method, case.where, problem) from None


def _find_miss(
    answers: list[_Output], seen: list[_Output], trials: list[Float64s], loss_scale: int
) -> str | None:
    """Describe an answer that one of the outputs seen, of which the first is the truth, beats."""
    for answer, w in zip(answers, trials, strict=True):
        values = [output.value(w, loss_scale) for output in seen]
        best, own = int(np.argmax(values)), answer.value(w, loss_scale)
        scale = answer.vector.reach(w) + seen[best].vector.reach(w) + loss_scale * seen[best].loss
        if values[best] - own > ROUNDING * scale:
            rival = "an output that was returned for other weights" if best else "the truth"
            return (
                f"it does not maximise the score{' plus the loss' * loss_scale}: its output has "
                f"{own:.7g}, but {rival} has {values[best]:.7g}. The search must agree with the "
                "features and be able to return the truth; a heuristic must declare exact = False"
            )
    return None


def _is_same(first: _Output, second: _Output) -> bool:
    return first.loss == second.loss and not first.vector.minus(second.vector).values.any()


def _watched_call(function: Callable[..., Any], method: str, where: str, *arguments: Any) -> Any:
    before = _snapshot(arguments)
    result = call(function, method, where, *arguments)
    for position, (old, new) in enumerate(zip(before, _snapshot(arguments), strict=True), 1):
        if old != new:
            raise broken(method, where, f"it changed its argument {position}; work on a copy")
    return result


def _snapshot(value: Any) -> Any:
    """Reduce a value to what compares by content, without the caches that reading it may fill."""
    if isinstance(value, str | int | float | np.generic | None):
        return value
    if isinstance(value, list | tuple):
        return [_snapshot(item) for item in value]
    if isinstance(value, dict):
        return {key: _snapshot(item) for key, item in value.items()}
    if scipy.sparse.issparse(value):
        entries = value.tocoo(copy=True)
        entries.sum_duplicates()
        return _snapshot([entries.shape, entries.row, entries.col, entries.data])
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        return None  # such as the weights, which may be large
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return array.shape, _snapshot(array.tolist()) if array.dtype == object else array.tobytes()
    try:
        return joblib.hash(value)
    except Exception:  # what cannot be pickled is not watched
        return None
