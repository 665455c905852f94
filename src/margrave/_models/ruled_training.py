"""Training under rules: on whole outputs, or on each variable apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.losses import LabelLoss, VariableLoss
from margrave._core.oracles.each_variable import EachVariable
from margrave._core.oracles.parts import PartsOracle
from margrave._core.warnings import warn
from margrave._jit.arrays import Float64s, Int32s
from margrave._models.base import SolverTraits, TrainingSet
from margrave._models.rules import Examples, RuleSet
from margrave.structures.factors import list_variables
from margrave.structures.rules.constrained import INFERENCES, Constrained
from margrave.structures.rules.rulebook import Rulebook


def training_set(
    rules: RuleSet,
    examples: Examples,
    truth: Int32s,
    costs: Sequence[Float64s],
    importance: Float64s,
    solver: SolverTraits,
) -> TrainingSet:
    """Pack examples under rules, with a cost matrix for each group of variables.

    Local learning leaves out the variables whose truth is -1; in global learning it becomes 0.
    """
    settings, structure = rules.settings, examples.structure
    book = rules.new_book(rules.own())
    inference = checks.one_of("inference", settings.inference, INFERENCES)
    ruled = Constrained.of(
        structure, book, "fast" if inference == "auto" else inference, settings.time_limit
    )
    book.require_examples(len(importance))
    _report_breaches(ruled, book, truth)
    is_known, truth = truth >= 0, truth.clip(0)
    features = rules.layout.features(ruled.blocks(), examples.rows)
    is_global = checks.one_of("learning", settings.learning, ("global", "local")) == "global"
    if is_global and len(costs) == 1:  # which needs no memory for each variable
        loss: Any = LabelLoss.of(costs[0])
    else:
        sizes, parts, groups = list_variables(structure)
        loss = VariableLoss.of(structure.starts, sizes, groups, costs)
    if is_global:
        ruled.is_rough = not solver.is_likelihood
        return TrainingSet(PartsOracle.of(features, ruled, loss, truth), importance)

    if rules.learned:
        raise ValueError(f"{rules.learned[0]} needs a penalty, or learning='global'")
    oracle = EachVariable.of(features, loss, parts, groups, truth)
    return TrainingSet(oracle, importance.repeat(np.diff(structure.starts)) * is_known)


def _report_breaches(structure: Constrained, book: Rulebook, truth: Int32s) -> None:
    if not (book.rules or book.patterns):
        return
    broken = structure.first_breaches(truth.clip(0))
    for k in np.unique(structure.starts.searchsorted(np.flatnonzero(truth < 0), "right") - 1):
        broken[k] = None
    if examples := [k for k, rule in enumerate(broken) if rule is not None]:
        rule = broken[examples[0]]
        warn(
            f"{len(examples)} of {len(broken)} training examples break a hard rule; example "
            f"{examples[0]} breaks {rule}. They are learned from as they stand, but no prediction "
            "will break the rule" + "; .soft() would allow exceptions" * (rule in book.rules)
        )
