"""Rules on the order of a chain's labels, which its decoder obeys as automata."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from margrave._jit.arrays import Int32s, Int64s
from margrave.structures.automaton.higher import HigherOrder
from margrave.structures.automaton.machines import Machine
from margrave.structures.automaton.states import Automaton
from margrave.structures.automaton.structure import StateChain
from margrave.structures.rules.language import Pattern, Rule
from margrave.structures.rules.names import Names

_PLAIN = HigherOrder()
_MOST_KEPT = 8  # automata


class Patterns:
    def __init__(self, rules: Sequence[Rule], names: Names) -> None:
        self.rules, self._names = rules, names
        self._machines(1)  # which checks the names
        patterns = (cast(Pattern, rule._formula) for rule in rules)
        bounds = (
            x or 0 for own in patterns if own.word == "run_length" for x in own.arguments[1:3]
        )
        self._largest_bound = max(bounds, default=0)
        # By mask, further parts and horizon, as a model keeps the first two.
        self._automata: dict[tuple[Any, ...], Automaton] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_automata": {}}

    def over(self, chain: Any) -> StateChain:
        """Return a chain with the same parts, which gives only outputs that obey the patterns."""
        is_rich = isinstance(chain, StateChain)
        plain, higher = (chain.plain, chain.higher) if is_rich else (chain, _PLAIN)
        key = plain.mask, higher, self._horizon(chain.starts)
        if (automaton := self._automata.get(key)) is None:
            automaton = Automaton.of(plain.mask, higher, [own for _, own in self._machines(key[2])])
            self._automata = dict([*self._automata.items(), (key, automaton)][-_MOST_KEPT:])
        return StateChain.over(plain, higher, automaton)

    def broken_by(self, labels: Int32s, starts: Int64s, examples: Iterable[int]) -> Iterator[Any]:
        """Yield for each of these examples a rule that its labels break, or None."""
        machines = self._machines(self._horizon(starts))
        for k in examples:
            own = labels[starts[k] : starts[k + 1]].tolist()
            yield next((rule for rule, machine in machines if not machine.takes(own)), None)

    def _horizon(self, starts: Int64s) -> int:
        """Round the longest length up, so that few automata serve all. A bound past it is free."""
        return 1 << min(int(np.diff(starts).max(initial=0)), self._largest_bound).bit_length()

    def _machines(self, horizon: int) -> list[tuple[Rule, Machine]]:
        found = []
        for rule in self.rules:
            try:
                machines = self._names.machines(cast(Pattern, rule._formula), horizon)
            except ValueError as error:
                raise ValueError(f"rule {rule}: {error}") from None
            found += [(rule, machine) for machine in machines]
        return found
