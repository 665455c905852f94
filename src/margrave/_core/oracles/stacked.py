"""Two training sets over one weight vector, as one."""

from typing import Any

from margrave._core.contract import Features, Oracle, Workspace
from margrave._core.weights import Vectors, Weights
from margrave._jit import Ints, compiled, inline


class _StackedFeatures(Features):
    first: Features
    second: Features
    n_first: int

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        if example < self.n_first:
            self.first.expand(example, parts, vectors)
        else:
            self.second.expand(example - self.n_first, parts, vectors)


class Stacked(Oracle):
    """Its examples are those of the first oracle, and then those of the second."""

    first: Oracle
    second: Oracle

    @classmethod
    def of(cls, first: Oracle, second: Oracle) -> "Stacked":
        features = _StackedFeatures(
            n_weights=first.features.n_weights,
            largest_value=max(first.features.largest_value, second.features.largest_value),
            first=first.features,
            second=second.features,
            n_first=first.n_examples,
        )
        n_examples = first.n_examples + second.n_examples
        stacked = cls(n_examples=n_examples, features=features, first=first, second=second)
        return stacked.but(is_latent=first.is_latent or second.is_latent)

    def completed(self) -> "Stacked":
        """Return an oracle whose truth stays at each example's latest completion."""
        both: Any = self.first, self.second
        return self.of(*(own.completed() if own.is_latent else own for own in both))

    def needs_gil(self) -> bool:
        return self.first.needs_gil() or self.second.needs_gil()

    @compiled
    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        owner, own = _locate(self, example, work)
        owner.find(own, weights, loss_scale, work)

    @compiled
    def add_gradient(
        self,
        example: int,
        weights: Weights,
        scale: float,
        step: float,
        target: Weights,
        work: Workspace,
    ) -> float:
        owner, own = _locate(self, example, work)
        return owner.add_gradient(own, weights, scale, step, target, work)


@inline
def _locate(oracle: Stacked, example: int, work: Workspace) -> tuple[Oracle, int]:
    work.upcoming = -1  # the hint is in the wrong numbering
    if example < oracle.first.n_examples:
        return oracle.first, example
    return oracle.second, example - oracle.first.n_examples
