"""What CRFsuite's training parameters mean here: a solver, and a rule for stopping it."""

import math
import numbers
from typing import Any

from margrave._core import checks
from margrave._core.warnings import warn
from margrave.solvers import AROW, L2SGD, LBFGS, PassiveAggressive, Perceptron
from margrave.solvers.base import Solver
from margrave.solvers.loop import Entry

# CRFsuite's min_freq is 0, which drops half of an embedding: its sums are as often negative.
_FEATURES = {"min_freq": -math.inf, "all_possible_states": False, "all_possible_transitions": False}
_BY_MISTAKES = {"max_iterations": 100, "epsilon": 0.0}
# Each algorithm's parameters, with CRFsuite's defaults. For lbfgs, 0 iterations means no limit.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "lbfgs": {"c1": 0.0, "c2": 1.0, "max_iterations": 0, "num_memories": 6, "epsilon": 1e-5}
    | {"period": 10, "delta": 1e-5, "linesearch": None, "max_linesearch": None},
    "l2sgd": L2SGD().get_params() | {"c2": 1.0, "max_iterations": 1000},
    "ap": _BY_MISTAKES,
    "pa": _BY_MISTAKES | {"pa_type": 1, "c": 1.0, "error_sensitive": True, "averaging": True},
    "arow": _BY_MISTAKES | {"variance": 1.0, "gamma": 1.0},
}
_ALIASES = {"averaged-perceptron": "ap", "passive-aggressive": "pa"}
_WITHOUT_EFFECT = {
    "linesearch": "the line search always backtracks",
    "max_linesearch": "the line search has its own limit",
    "keep_tempfiles": "training writes no temporary files",
    "trainer_cls": "CRFsuite's trainer is not used",
}


class Parameters:
    """Takes the parameters of a `CRF`, and checks them."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        name = parameters["algorithm"] or "lbfgs"
        name = _ALIASES.get(name.lower(), name.lower()) if isinstance(name, str) else name
        self.algorithm = checks.one_of("algorithm", name, _DEFAULTS)
        self.values = _FEATURES | _DEFAULTS[name]
        for key, given in parameters.items():
            takers = [algorithm for algorithm, own in _DEFAULTS.items() if key in own]
            if given is None:
                continue
            if takers and name not in takers:
                raise ValueError(f"algorithm {name!r} takes no {key}; {', '.join(takers)} can")
            if key in _WITHOUT_EFFECT and given is not False:
                warn(f"{key} has no effect here: {_WITHOUT_EFFECT[key]}")
            elif key in self.values:
                self.values[key] = _checked(key, given, self.values[key])
        if name != "lbfgs":
            checks.integer("max_iterations", self["max_iterations"])

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def solver(self) -> Solver:
        """CRFsuite's penalty is c1 ‖w‖₁ + c2 ‖w‖², so l2 is twice c2."""
        if self.algorithm == "lbfgs":
            memory = checks.integer("num_memories", self["num_memories"], most=1000)
            return LBFGS(l1=self["c1"], l2=2 * self["c2"], memory=memory)
        if self.algorithm == "l2sgd":
            return L2SGD(**self._for(L2SGD) | {"l2": 2 * self["c2"]})
        if self.algorithm == "pa":
            variant = checks.one_of("pa_type", self["pa_type"], (0, 1, 2))
            own = self._for(PassiveAggressive)
            return PassiveAggressive(variant=variant, average=self["averaging"], **own)
        return AROW(**self._for(AROW)) if self.algorithm == "arow" else Perceptron()

    def _for(self, solver: type[Solver]) -> dict[str, Any]:
        return {name: self[name] for name in solver().get_params() if name in self.values}

    def says_stop(self, history: list[Entry], n_sequences: int) -> bool:
        """Apply those of CRFsuite's rules that the solver does not apply itself."""
        last = history[-1]
        if len(history) == self["max_iterations"]:
            return True
        if self.algorithm == "ap":
            return bool(last["training_loss"] < self["epsilon"] * n_sequences)
        if self.algorithm != "lbfgs":
            return False
        is_flat = last["gradient_norm"] <= self["epsilon"] * max(last["weight_norm"], 1)
        if not 0 < self["period"] < len(history):
            return bool(is_flat)
        gain = history[-1 - self["period"]]["value"] - last["value"]
        return bool(is_flat or gain < self["delta"] * last["value"])


def _checked(name: str, value: Any, default: Any) -> Any:
    if isinstance(default, bool):
        return checks.flag(name, value)
    is_number = isinstance(value, numbers.Real)
    if isinstance(default, int):
        return checks.integer(name, int(value) if is_number and value % 1 == 0 else value, least=0)
    if name == "min_freq" and is_number and not math.isnan(value):  # sums can be negative
        return float(value)
    return checks.positive(name, value, or_zero=True)
