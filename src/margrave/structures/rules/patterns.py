"""Rules on the order of a chain's labels, which its decoder obeys as automata."""

from collections.abc import Sequence
from typing import Any, cast

from margrave.structures.automaton.higher import HigherOrder
from margrave.structures.automaton.states import Automaton
from margrave.structures.automaton.structure import StateChain
from margrave.structures.rules.language import Pattern, Rule
from margrave.structures.rules.names import Names

_PLAIN = HigherOrder()


class Patterns:
    def __init__(self, rules: Sequence[Rule], names: Names) -> None:
        self.machines = []
        for rule in rules:
            try:
                self.machines += [
                    (rule, own) for own in names.machines(cast(Pattern, rule._formula))
                ]
            except ValueError as error:
                raise ValueError(f"rule {rule}: {error}") from None
        self._latest: tuple[Any, Any, Automaton] | None = None  # as a model keeps its mask

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_latest": None}

    def over(self, chain: Any) -> StateChain:
        """Return a chain with the same parts, which gives only outputs that obey the patterns."""
        is_rich, latest = isinstance(chain, StateChain), self._latest
        plain, higher = (chain.plain, chain.higher) if is_rich else (chain, _PLAIN)
        mask = plain.mask
        if latest is None or latest[:2] != (mask, higher):
            automaton = Automaton.of(mask, higher, [own for _, own in self.machines])
            latest = self._latest = mask, higher, automaton
        return StateChain.over(plain, higher, latest[2])

    def broken_by(self, labels: Sequence[int]) -> Rule | None:
        return next((rule for rule, own in self.machines if not own.takes(labels)), None)

    def rules(self) -> list[Rule]:
        return list(dict.fromkeys(rule for rule, _ in self.machines))
