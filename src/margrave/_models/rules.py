"""The rules of a model that labels several variables at once.

Most taggers have none, so `structures.rules` is imported only once it is needed.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.blocks import BREACHES
from margrave._core.contract import QUALITIES
from margrave._core.prediction import Packed, warn_of_unproven
from margrave._core.weights import Weights
from margrave._models.base import Model, Settings, State
from margrave.features.rows import AnyRows
from margrave.features.tables import Layout, Shape
from margrave.structures.factors import FactorStructure

if TYPE_CHECKING:
    from margrave.structures.rules.constrained import Constrained
    from margrave.structures.rules.language import Rule
    from margrave.structures.rules.names import Names
    from margrave.structures.rules.rulebook import Rulebook


class Examples(NamedTuple):
    """What a model makes of its input, before rules apply."""

    structure: FactorStructure
    rows: Mapping[str, AnyRows]  # of attributes, for each table of weights that has any


class RuleSet:
    """Packs a model's examples under its rules.

    It follows the settings ``constraints``, ``learning``, ``inference`` and ``time_limit``.
    Its ``layout`` has the model's tables of weights, and then one for any learned penalties.
    ``names`` makes what resolves the rules' labels.
    ``implied`` gives the rules that a model derives for itself, from those that were declared.
    """

    def __init__(
        self,
        settings: Settings,
        names: Callable[[], "Names"],
        shapes: dict[str, Shape],
        state: State | None = None,
        implied: Callable[[list["Rule"]], list["Rule"]] | None = None,
    ) -> None:
        """Begin a fit, or take up a saved `state`."""
        self.settings, self.names, self.implied = settings, names, implied
        self.fitted = frozenset(declared := _listed(settings.constraints))
        if state is None and settings.time_limit is not None:
            checks.positive("time_limit", settings.time_limit)
        self.learned = _learned(declared) if state is None else state["_learned_rules"]
        self.temperatures = [] if state is None else state["local_temperatures_"]
        for temperature in self.temperatures:
            checks.positive("a temperature", temperature)
        breaches = {BREACHES: Shape(0, len(self.learned), True)} if self.learned else {}
        self.layout = Layout(shapes | breaches)
        self.added: Sequence[Rule] = ()  # as if passed to every prediction
        self._latest: tuple[list[Rule], Rulebook] | None = None  # kept for the next prediction

    def penalties(self, weights: Weights) -> dict[str, float]:
        rewards = self.layout.intercept(weights, BREACHES) if self.learned else np.empty(0)
        return dict(zip(self.learned, (-rewards).tolist(), strict=True))

    def state(self) -> State:
        return {"_learned_rules": self.learned, "local_temperatures_": self.temperatures}

    def own(self) -> list["Rule"]:
        """Return the rules that the model always obeys."""
        declared = _listed(self.settings.constraints)
        return declared + self.implied(declared) if self.implied else declared

    def describe(self, penalties: dict[str, float]) -> list[dict[str, Any]]:
        """Return each of the model's rules with its kind and its penalty, as JSON."""
        described = []
        for rule in self.own():
            kind = {None: "learned", math.inf: "hard"}.get(rule._penalty, "soft")
            penalty = None if kind == "hard" else penalties.get(str(rule), rule._penalty)
            described.append({"rule": str(rule), "kind": kind, "penalty": penalty})
        return described

    def pack(self, examples: Examples, constraints: Any = None) -> Packed:
        """Ready examples to be decoded or, for their probabilities, summed over."""
        book = self.book(constraints, len(examples.structure.starts) - 1)
        ruled = self.over(examples.structure, book)
        return Packed(self.layout.features(ruled.blocks(), examples.rows), ruled)

    def book(self, constraints: Any = None, n_examples: int = 0) -> "Rulebook | None":
        """Return the rules for predicting so many examples, with a caller's own; None if none."""
        latest, rules = self._latest, []
        is_bare = constraints is None and self.settings.constraints is None and not self.implied
        if is_bare and not (self.learned or self.added):  # as on most calls of a server
            return None
        for rule in self.own():
            if rule._example is None:
                rules.append(rule)
            elif rule not in self.fitted:
                raise ValueError(
                    f"rule {rule} is on a training example: fit, or pass it to predict"
                )
        rules += [*self.added, *_listed(constraints)]
        if latest is None or latest[0] != rules:
            if _learned(rules) != self.learned:
                raise ValueError(
                    f"the model learned penalties for {self.learned}, not for "
                    f"{_learned(rules)}: give a new soft rule its penalty, or fit again"
                )
            latest = self._latest = rules, self.new_book(rules)
        latest[1].require_examples(n_examples)
        return latest[1] if rules else None

    def new_book(self, rules: list["Rule"]) -> "Rulebook":
        from margrave.structures.rules.rulebook import Rulebook

        return Rulebook(rules, self.names())

    @functools.cached_property
    def _blank_book(self) -> "Rulebook":
        return self.new_book([])

    def over(
        self, structure: FactorStructure, book: "Rulebook | None", first: int = 0
    ) -> "Constrained":
        """Wrap a structure for prediction; its example 0 is the caller's example ``first``."""
        from margrave.structures.rules.constrained import Constrained

        inference, book = self.settings.inference, book or self._blank_book
        inference = "exact" if inference in ("auto", "lp") else inference
        scales = 1 / np.array(self.temperatures[: len(book.column_starts) - 1], np.float64)
        return Constrained.of(structure, book, inference, self.settings.time_limit, scales, first)


def shaped_with_rules(self: Any) -> dict[str, Any]:
    """The `Model.shaped_by` of a model that has rules."""
    learned = {"the rules with learned penalties": _learned(_listed(self.settings.constraints))}
    return Model.shaped_by(self) | {"learning": self.settings.learning} | learned


def with_quality(outputs: Any, qualities: list[int], return_quality: bool) -> Any:
    """Return predictions as ``predict`` should: an inexact one never passes in silence."""
    if return_quality:
        return outputs, [QUALITIES[quality] for quality in qualities]
    warn_of_unproven(qualities, "return_quality=True")
    return outputs


def _listed(constraints: Any) -> list["Rule"]:
    if constraints is None:
        return []
    from margrave.structures.rules.parsing import as_rules

    return as_rules(constraints)


def _learned(rules: Iterable["Rule"]) -> list[str]:
    learned = [rule for rule in rules if rule._penalty is None]
    if single := [rule for rule in learned if rule._example is not None]:
        raise ValueError(f"{single[0]}: a rule for one example needs a given penalty")
    return list(map(str, learned))
