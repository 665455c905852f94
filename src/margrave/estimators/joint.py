"""What the estimators share that label several variables at once, under constraints."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from margrave._core import checks
from margrave._core.contract import QUALITIES, Features, Oracle
from margrave._core.losses import VariableLoss
from margrave._core.oracles.each_variable import EachVariable
from margrave._core.oracles.parts import PartsOracle
from margrave._core.threads import count_threads
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave.estimators.arguments import FitOptions
from margrave.estimators.calibration import fit_temperatures
from margrave.estimators.engine import Layout, share_prediction
from margrave.estimators.linear import LinearModel
from margrave.features.tables import Shape
from margrave.solvers.base import Problem, Solver
from margrave.solvers.registry import resolve
from margrave.structures.factors import FactorStructure, list_variables
from margrave.structures.rules.constrained import INFERENCES, Constrained
from margrave.structures.rules.language import Rule
from margrave.structures.rules.names import Names
from margrave.structures.rules.parsing import as_rules
from margrave.structures.rules.rulebook import Rulebook


class JointModel(LinearModel):
    """A subclass lays out its tables with `_set_layout`, and packs features and a structure.

    `_joint_oracle` then trains them, globally or locally, and `_infer` predicts.
    """

    constraints: Any
    learning: str
    inference: str
    time_limit: float | None

    _plain_state: ClassVar[tuple[str, ...]] = ("local_temperatures_", "_learned_rules")
    _layout: Layout
    _learned_rules: list[str]
    _fitted_rules: frozenset[Rule]
    local_temperatures_: list[float]
    _book: tuple[Any, Rulebook] | None = None  # the last one used to predict, and its rules
    _added_rules: Sequence[Rule] = ()  # by the command line, as if passed to every `predict`

    @property
    def penalties_(self) -> dict[str, float]:
        if not self._learned_rules:
            return {}
        rewards = self._layout.intercept(self._weights, len(self._layout.shapes) - 1)
        return dict(zip(self._learned_rules, (-rewards).tolist(), strict=True))

    def _names(self) -> Names:
        """Return what the names in rules mean."""
        raise NotImplementedError

    def _own_rules(self) -> list[Rule]:
        """Return the rules that the model always obeys."""
        return as_rules(self.constraints)

    def _describe_rules(self) -> list[dict[str, Any]]:
        """Return each of the model's rules with its kind and its penalty, as JSON."""
        described = []
        for rule in self._own_rules():
            kind = {None: "learned", math.inf: "hard"}.get(rule._penalty, "soft")
            penalty = None if kind == "hard" else self.penalties_.get(str(rule), rule._penalty)
            described.append({"rule": str(rule), "kind": kind, "penalty": penalty})
        return described

    def _shape_parameters(self) -> list[Any]:
        return [*super()._shape_parameters(), self.learning, _learned(as_rules(self.constraints))]

    def _shaping_names(self) -> list[str]:
        return [*super()._shaping_names(), "learning", "the rules with learned penalties"]

    def _set_layout(self, *shapes: Shape, is_new: bool = True) -> None:
        """Lay out these tables and the learned penalties, for a fit or else for a loaded model."""
        if is_new:
            if self.time_limit is not None:
                checks.positive("time_limit", self.time_limit)
            self._learned_rules, self.local_temperatures_ = _learned(as_rules(self.constraints)), []
        for temperature in self.local_temperatures_:
            checks.positive("a temperature", temperature)
        self._fitted_rules = frozenset(as_rules(self.constraints))
        n_learned, self._book = len(self._learned_rules), None
        self._layout = Layout(*shapes, *[Shape(0, n_learned, True)] * bool(n_learned))

    def _features(self, inputs: Sequence[Any]) -> Features:
        return self._layout.features([*inputs, *[None] * bool(self._learned_rules)])

    def _carried(self, earlier: Any, weights: Weights, columns: Sequence[Any]) -> Weights:
        every = [*columns, *[slice(None)] * bool(self._learned_rules)]
        return self._layout.carry(weights, earlier._layout, every)

    def _joint_oracle(
        self,
        features: Features,
        structure: FactorStructure,
        truth: Int32s,
        costs: Sequence[Float64s],
        importance: Float64s,
    ) -> tuple[Oracle, Float64s]:
        """Take a cost matrix for each group of variables, and each example's weight.

        Local learning leaves out the variables whose truth is -1; in global learning it becomes 0.
        """
        book = Rulebook(self._own_rules(), self._names())
        inference = checks.one_of("inference", self.inference, INFERENCES)
        trained = Constrained.of(
            structure, book, "fast" if inference == "auto" else inference, self.time_limit
        )
        _check_examples(book, len(importance))
        _report_breaches(trained, truth)
        is_known, truth = truth >= 0, truth.clip(0)
        sizes, parts, groups = list_variables(structure)
        loss = VariableLoss.of(structure.starts, sizes, groups, costs)
        if checks.one_of("learning", self.learning, ("global", "local")) == "global":
            if book.non_additive() and resolve(self.solver, self.slack)[0].is_likelihood:
                raise ValueError(
                    f"rule {book.non_additive()[0]} ties many parts together, so likelihood cannot "
                    "sum over it: pass it to predict only, or use a solver that trains by margin"
                )
            return PartsOracle.of(features, trained, loss, truth), importance

        if self._learned_rules:
            raise ValueError(f"{self._learned_rules[0]} needs a penalty, or learning='global'")
        oracle = EachVariable.of(features, loss, parts, groups, truth)
        return oracle, importance.repeat(np.diff(structure.starts)) * is_known

    def _check_cluster(self) -> None:
        super()._check_cluster()
        if self.learning == "local":
            raise ValueError(
                "learning='local' calibrates on held-out examples, which a cluster cannot do"
            )
        for rule in as_rules(self.constraints):
            if rule._example is not None:
                raise ValueError(f"rule {rule} names an example, but shards number their own")

    def _before_training(self, solver: Solver, problem: Problem, options: FitOptions) -> None:
        super()._before_training(solver, problem, options)
        oracle = problem.oracle
        if isinstance(oracle, EachVariable) and not (options.is_partial or solver.is_likelihood):
            self.local_temperatures_ = fit_temperatures(oracle, solver, problem, self.max_time)

    def _rulebook(self, constraints: Any = None, n_examples: int = 0) -> Rulebook:
        """Return the model's rules for prediction, with any that a caller adds."""
        own = []
        for rule in self._own_rules():
            if rule._example is None:
                own.append(rule)
            elif rule not in self._fitted_rules:
                raise ValueError(
                    f"rule {rule} is on a training example: fit, or pass it to predict"
                )
        rules = [*own, *self._added_rules, *as_rules(constraints)]
        cached = self._book
        if cached is None or cached[0] != rules:
            if _learned(rules) != self._learned_rules:
                raise ValueError(
                    f"the model learned penalties for {self._learned_rules}, not for "
                    f"{_learned(rules)}: give a new soft rule its penalty, or fit again"
                )
            cached = self._book = rules, Rulebook(rules, self._names())
        _check_examples(cached[1], n_examples)
        return cached[1]

    def _under_rules(
        self, structure: FactorStructure, book: Rulebook, first: int = 0
    ) -> Constrained:
        """Wrap a structure for prediction; its example 0 is the caller's example ``first``."""
        inference = "exact" if self.inference in ("auto", "lp") else self.inference
        scales = 1 / np.array(self.local_temperatures_[: len(book.column_starts) - 1], np.float64)
        return Constrained.of(structure, book, inference, self.time_limit, scales, first)

    def _infer(
        self,
        features: Features,
        structure: FactorStructure,
        weights: Weights,
        constraints: Any = None,
    ) -> tuple[Int32s, list[str]]:
        """Return all variables' labels, and what each example's answer is worth."""
        qualities = np.zeros(len(structure.starts) - 1, np.int32)
        ruled = self._under_rules(structure, self._rulebook(constraints, len(qualities)))
        labels = share_prediction(features, ruled, weights, count_threads(self.n_jobs), qualities)
        return labels, name_qualities(qualities)


def name_qualities(qualities: Int32s) -> list[str]:
    return [QUALITIES[quality] for quality in qualities.tolist()]


def with_quality(outputs: Any, qualities: list[str], return_quality: bool) -> Any:
    """Return predictions as ``predict`` should: an inexact one never passes in silence."""
    if return_quality:
        return outputs, qualities
    warn_of_unproven(qualities, "return_quality=True", stacklevel=4)
    return outputs


def warn_of_unproven(qualities: list[str], witness: str, stacklevel: int = 3) -> None:
    if "heuristic" in qualities:
        warnings.warn(
            f"{qualities.count('heuristic')} of {len(qualities)} outputs are legal but not proven "
            f"the best; {witness} says which",
            stacklevel=stacklevel,
        )


def warn_of_unsummed(book: Rulebook) -> None:
    if left_out := book.non_additive():
        warnings.warn(
            f"probabilities leave out {len(left_out)} rule(s) that tie many parts together, such "
            f"as {left_out[0]}; predicted labels obey them",
            stacklevel=3,
        )


def _learned(rules: Iterable[Rule]) -> list[str]:
    learned = [rule for rule in rules if rule._penalty is None]
    if single := [rule for rule in learned if rule._example is not None]:
        raise ValueError(f"{single[0]}: a rule for one example needs a given penalty")
    return list(map(str, learned))


def _check_examples(book: Rulebook, n_examples: int) -> None:
    if len(book.examples) and book.examples[-1] >= n_examples:
        raise ValueError(f"rule {book.rules[-1]}: there are only {n_examples} examples")


def _report_breaches(structure: Constrained, truth: Int32s) -> None:
    book = structure.setting.book
    if not book.rules:
        return
    broken = structure.first_breaches(truth.clip(0))
    broken[structure.starts.searchsorted(np.flatnonzero(truth < 0), "right") - 1] = -1
    if len(examples := np.flatnonzero(broken >= 0)):
        warnings.warn(
            f"{len(examples)} of {len(broken)} training examples break a hard rule; example "
            f"{examples[0]} breaks {book.rules[broken[examples[0]]]}. They are learned from as "
            "they stand, but no prediction will break the rule; .soft() would allow exceptions",
            stacklevel=6,
        )
