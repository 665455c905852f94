"""A structure given by ``joint_feature``, ``inference`` and ``loss``, all in plain Python."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.contract import HEURISTIC, Features, Oracle, Workspace
from margrave._core.processes import Workers
from margrave._core.sparse import is_sparse
from margrave._core.weights import Vectors, Weights
from margrave._jit import Ints, compiled, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave.features.rows import VALUE_RULE, is_usable
from margrave.structures.user.base import (
    ROUNDING,
    Adapter,
    Case,
    Vector,
    as_numbers,
    broken,
    describe,
)

_REACH_ROUNDS = 50


class JointCase(Case):
    def __init__(self, adapter: Any, x: Any, y: Any, where: str) -> None:
        super().__init__(adapter, x, y, where)
        self.truth = y

    def check_truth(self) -> None:
        self._check_labels("y", self.y)
        self.vector(self.y)
        loss = self.loss(self.y)
        self.require(loss == 0, "loss", f"loss(y, y) must be 0, but it is {loss:g}")

    def check_reach(self) -> None:
        """Seek weights at which the truth beats every answer, by Wolfe's nearest-point method.

        An exact search refutes all such weights. A heuristic may fail to, and still be sound.
        """
        if not self.adapter.exact:
            return
        truth, size = self.vector(self.y), self.adapter.n_weights
        for loss_scale in (0, 1) if self.adapter.can_augment else (0,):
            w, leads, largest_loss = np.zeros(size), list[Vector](), 0.0
            for _ in range(_REACH_ROUNDS):
                output = self.infer(w, loss_scale)
                lead, loss = truth.minus(self.vector(output)), loss_scale * self.loss(output)
                margin = lead.dot(w) - loss
                self.require(
                    margin <= ROUNDING * (truth.reach(w) + lead.reach(w) + loss),
                    self.adapter.searches[loss_scale],
                    f"it cannot return the truth, even at weights where that leads its output by "
                    f"{margin:.7g}; a heuristic must declare exact = False",
                )
                leads, largest_loss = [*leads, lead], max(largest_loss, loss)
                if (direction := _favouring(leads, size)) is None:
                    break
                w = direction * (1 + 100 * largest_loss)

    def infer(self, w: Float64s, loss_scale: float) -> Any:
        # Dividing the weights by the scale has the same maximiser as multiplying the loss by it.
        w = w.view() if loss_scale in (0, 1) else w / loss_scale
        w.flags.writeable = False
        method = self.adapter.searches[loss_scale != 0]
        output = self.ask(method, self.x, self.y, w) if loss_scale else self.ask(method, self.x, w)
        self._check_labels(method, output)
        return output

    def vector(self, output: Any) -> Vector:
        given = self.ask("joint_feature", self.x, output)
        is_dense = not is_sparse(given)
        array = as_numbers(given, "biuf") if is_dense else given.tocoo()
        if array is None or array.dtype.kind == "c" or math.prod(array.shape) not in array.shape:
            problem = f"it must return a vector of real numbers, not {describe(given)}"
            raise broken("joint_feature", self.where, problem)
        self.check_size("joint_feature", size := math.prod(array.shape))
        indices = np.flatnonzero(array) if is_dense else array.row + array.col  # one of them is 0
        values = array.ravel()[indices] if is_dense else array.data
        checks.indices(f"joint_feature, on {self.where}: its indices", indices, size)
        vector = Vector(indices.astype(np.int64), values.astype(np.float64))
        if not (usable := is_usable(vector.values)).all():
            problem = f"feature {indices[usable.argmin()]} is {values[usable.argmin()]}"
            raise broken("joint_feature", self.where, f"{problem}: {VALUE_RULE}")
        return vector

    def loss(self, output: Any) -> float:
        return self._amount("loss", self.y, output)

    def max_loss(self) -> float:
        return self._amount("max_loss", self.y)

    def _amount(self, method: str, *arguments: Any) -> float:
        given = self.ask(method, *arguments)
        amount = as_numbers(given, "biuf")
        if amount is None or amount.size != 1 or not 0 <= amount.item() < math.inf:
            problem = (
                f"it must return one finite number that is not negative, not {describe(given)}"
            )
            raise broken(method, self.where, problem)
        return float(amount.item())

    def _check_labels(self, method: str, output: Any) -> None:
        n_states = getattr(self.adapter.structure, "n_states", None)
        if n_states is None:
            return
        rule = f"with n_states = {n_states}, labels are integers from 0 to {n_states - 1}"
        labels = as_numbers(output, "biuf")
        if labels is None:
            raise broken(method, self.where, f"it gave {describe(output)}, but {rule}")
        if self.y is not None and labels.shape != np.shape(self.y):
            problem = f"its output has shape {labels.shape}, but the truth has {np.shape(self.y)}"
            raise broken(method, self.where, problem)
        if (illegal := labels[(labels < 0) | (labels >= n_states) | (labels % 1 != 0)]).size:
            raise broken(method, self.where, f"it gave the label {illegal[0]}, but {rule}")


def _favouring(leads: list[Vector], size: int) -> Float64s | None:
    """Return the shortest weights that give each vector a score of 1 or more, if any do."""
    import scipy.optimize

    used = np.unique(np.concatenate([lead.indices for lead in leads]))
    matrix = np.zeros((len(used) + 1, len(leads)))
    for column, lead in enumerate(leads):
        matrix[used.searchsorted(lead.indices), column] = lead.values
    unit = np.abs(matrix).max() or 1.0
    matrix /= unit
    matrix[-1], target = 1.0, np.append(np.zeros(len(used)), 1.0)
    # Least-distance programming (Lawson and Hanson 1974).
    rest = matrix @ scipy.optimize.lsq_linear(matrix, target, (0, np.inf), "bvls").x - target
    if -rest[-1] < 1e-9:
        return None
    w = np.zeros(size)
    w[used] = rest[:-1] / (-rest[-1] * unit)
    return w


class JointAdapter(Adapter[JointCase]):
    case = JointCase
    way = "joint features"
    required = ("joint_feature", "inference", "loss")
    searches = ("inference", "loss_augmented_inference")

    def initialize(self, X: list[Any], y: list[Any]) -> None:
        super().initialize(X, y)
        self.n_weights = self._declared_size()

    def restore(self, n_weights: int) -> None:
        super().restore(n_weights)
        if self.has("initialize") and getattr(self.structure, "size_joint_feature", 0) is None:
            raise ValueError("the structure is not initialised: call its initialize(X, y) first")
        if (size := self._declared_size()) not in (0, n_weights):
            raise ValueError(f"it has {n_weights} weights, but size_joint_feature is {size}")

    def _declared_size(self) -> int:
        size = getattr(self.structure, "size_joint_feature", None)
        return 0 if size is None else checks.integer("size_joint_feature", size)

    def oracle(self, X: list[Any], y: list[Any]) -> Oracle:
        cases = self.cases(X, y)
        for case in cases:
            case.check_truth()
        return _JointOracle(self, cases)

    def predict(self, X: list[Any], weights: Weights, n_threads: int) -> list[Any]:
        return _predictor(self.cases(X, None), n_threads)(weights)

    def scorer(
        self, X: list[Any], y: list[Any], importance: Float64s, suffix: str, n_threads: int
    ) -> Callable[[Weights], float]:
        cases = self.cases(X, y, suffix)
        worst = importance @ [case.max_loss() for case in cases] if self.has("max_loss") else 0
        predict = _predictor(cases, n_threads)

        def score(weights: Weights) -> float:
            losses = np.array(list(map(JointCase.loss, cases, predict(weights))))
            if worst:
                return float(1 - importance @ losses / worst)
            return float(np.average(losses == 0, weights=importance))

        return score


class _Cases(list[JointCase]):
    def needs_gil(self) -> bool:
        return True


def _infer(cases: list[JointCase], weights: Weights, examples: Int64s) -> list[Any]:
    return [cases[example].infer(weights.values, 0) for example in examples]


def _predictor(cases: list[JointCase], n_jobs: int) -> Callable[[Weights], list[Any]]:
    """Outputs are the user's own objects, not labels, so a `Predictor` cannot hold them."""
    workers, subject, examples = Workers(_infer), _Cases(cases), np.arange(len(cases))

    def predict(weights: Weights) -> list[Any]:
        outputs: dict[int, Any] = {}

        def infer(thread: int, some: Int64s) -> None:
            outputs.update(zip(some.tolist(), _infer(cases, weights, some), strict=True))

        for some, found in workers.share(infer, subject, weights, examples, n_jobs):
            outputs.update(zip(some.tolist(), found, strict=True))
        return [outputs[example] for example in range(len(cases))]

    return predict


class _Identity(Features):
    """Each weight is a part, whose amount is the value of its feature."""

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        indptr = resize(vectors.indptr, parts.size + 1)
        indices, values = resize(vectors.indices, parts.size), resize(vectors.values, parts.size)
        indptr[0] = 0
        for k in range(parts.size):
            indptr[k + 1], indices[k], values[k] = k + 1, parts.data[k], 1.0


class _JointOracle(Oracle):
    def __init__(self, adapter: JointAdapter, cases: list[JointCase]) -> None:
        super().__init__(
            n_examples=len(cases),
            features=_Identity(n_weights=adapter.n_weights, largest_value=math.inf),
            can_augment=adapter.can_augment,
            is_audited=adapter.exact,
        )
        self.cases = cases

    def needs_gil(self) -> bool:
        return True

    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        case, w = self.cases[example], np.asarray(weights.values, np.float64)
        output = case.infer(w, loss_scale)
        truth = case.vector(case.truth)  # anew each time, as it may be dense
        difference, loss = truth.minus(case.vector(output)), case.loss(output)
        margin = difference.dot(w)
        if (lead := margin - loss_scale * loss) > 0:
            scale = truth.reach(w) + difference.reach(w) + loss_scale * loss
            if self.is_audited and lead > ROUNDING * scale:
                work.faulty_example = example
            difference, loss, margin = truth.minus(truth), 0.0, 0.0
        work.difference.ids.fill(difference.indices)
        work.difference.amounts.fill(difference.values)
        work.loss, work.margin = loss, margin
        if not case.adapter.exact:
            work.quality = HEURISTIC
