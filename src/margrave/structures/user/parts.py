"""A structure given by the features of its parts, and a decoder that chooses among them."""

import itertools
from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

import numpy as np

from margrave._core.contract import Oracle, Workspace
from margrave._core.oracles.parts import PartsOracle
from margrave._core.prediction import SHARED, Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s, offsets, runs_of
from margrave._jit.decorators import is_jitted
from margrave.features.matrices import as_matrix, pack_matrix
from margrave.features.rows import Rows
from margrave.features.tables import Layout, Shape
from margrave.structures.user.base import Adapter, Case, Vector, as_numbers, broken, describe
from margrave.structures.user.decoder import (
    PARTS,
    Decoder,
    PartPrices,
    PartSets,
    as_parts,
    decode_checked,
    sum_checked,
)

_NUDGE = 1e-2  # to the scores; slopes over it are right to within as much, even in float32


class PartsCase(Case):
    def __init__(self, adapter: Any, x: Any, y: Any, where: str) -> None:
        super().__init__(adapter, x, y, where)
        what = f"part_features, on {where}:"
        matrix = as_matrix(self.ask("part_features", x), f"{what} its result")
        self.n_parts, n_features = matrix.shape
        self.check_size("part_features", n_features)
        self.rows = pack_matrix(matrix, lambda part: f"{what} part {part}").compressed()
        self.context = self._context()

    def _context(self) -> Int64s:
        given = self.ask("context", self.x) if self.adapter.has("context") else []
        context = as_numbers(given, "biu")
        if context is None or context.ndim != 1:
            problem = f"it must return a list or 1-D array of integers, not {describe(given)}"
            raise broken("context", self.where, problem)
        return np.array(context, np.int64)

    @cached_property
    def truth(self) -> Int64s:
        return self._parts_of(self.y)

    @cached_property
    def prices(self) -> Float64s:
        """What each part adds to an output's loss."""
        prices = np.ones(self.n_parts)
        if self.adapter.has("part_costs"):
            given = self.ask("part_costs", self.x, self.y)
            costs = as_numbers(given, "biuf")
            if costs is None or costs.shape != prices.shape:
                problem = f"it must return {self.n_parts} costs, one a part, not {describe(given)}"
                raise broken("part_costs", self.where, problem)
            if (wrong := np.flatnonzero(~np.isfinite(costs) | (costs < 0))).size:
                problem = f"part {wrong[0]} costs {costs[wrong[0]]}"
                raise broken("part_costs", self.where, f"{problem}: costs are finite, 0 or more")
            prices[:] = costs
        prices[self.truth] *= -1
        return prices

    def _parts_of(self, y: Any) -> Int64s:
        return as_parts(self.ask("to_parts", self.x, y), self.n_parts, "to_parts", self.where)

    def labels(self) -> Int32s:
        return np.bincount(self.truth, minlength=self.n_parts).astype(np.int32)

    def check_truth(self) -> None:
        self.check_output(self.truth)

    def check_output(self, output: Int64s) -> None:
        parts = np.sort(output)
        again = np.sort(self._parts_of(self.ask("from_parts", self.x, parts.copy())))
        if not np.array_equal(again, parts):
            problem = f"the parts {parts} came back as {again}; each must undo the other"
            raise broken("from_parts and to_parts", self.where, problem)

    def check_reach(self) -> None:
        scores = 2.0 * self.labels() - 1
        found = np.sort(decode_checked(self.adapter.decode, scores, self.context, self.where))
        if not np.array_equal(found, truth := np.sort(self.truth)):
            problem = (
                f"it cannot return the truth: with a score of 1 on the true parts {truth} and -1 "
                f"on all others, it returned {found}"
            )
            raise broken("decode", self.where, problem)

    def check_marginals(self, rng: np.random.Generator) -> None:
        """A part's probability is the slope of the log-sum in its score."""
        if not self.adapter.has("marginals"):
            return
        scores, direction = rng.normal(size=(2, self.n_parts))
        (_, below), (shares, _), (_, above) = (
            sum_checked(self.adapter.marginals, scores + step * direction, self.context, self.where)
            for step in (-_NUDGE, 0, _NUDGE)
        )
        slope, expected = (above - below) / (2 * _NUDGE), shares @ direction
        problem = (
            f"its probabilities and its log Σ exp(score) disagree: as the scores move, the sum has "
            f"the slope {slope:.4g}, but the probabilities give {expected:.4g}"
        )
        margin = _NUDGE * (1 + shares @ np.abs(direction))
        self.require(abs(slope - expected) <= margin, "marginals", problem)

    def infer(self, w: Float64s, loss_scale: float) -> Int64s:
        scores = self.rows.matrix(len(w)) @ w + loss_scale * self.prices
        return decode_checked(self.adapter.decode, scores, self.context, self.where)

    def vector(self, output: Int64s) -> Vector:
        rows = self.rows.subset(output)
        return Vector(rows.indices.astype(np.int64), rows.amounts())

    def loss(self, output: Int64s) -> float:
        return float(self.prices[output].sum() - self.prices[self.truth].sum())


class PartsAdapter(Adapter[PartsCase]):
    case = PartsCase
    way = "parts"
    required = ("part_features", "to_parts", "from_parts", "decode")
    searches = ("decode", "decode")

    @property
    def decode(self) -> Any:
        return self._function("decode")

    @property
    def marginals(self) -> Any:
        return self._function("marginals")

    def _function(self, name: str) -> Any:
        # A compiled function cannot take self, so it is static even if not marked as such.
        method = getattr(self.structure, name, None)
        unbound = getattr(method, "__func__", None)
        return unbound if is_jitted(unbound) else method

    def oracle(self, X: list[Any], y: list[Any]) -> Oracle:
        cases = self.cases(X, y)
        features, structure = self._pack(cases, "")
        prices = np.concatenate([case.prices for case in cases])
        loss = PartPrices(starts=structure.starts, prices=prices)
        oracle = PartsOracle.of(features, structure, loss, _truth_of(cases))
        oracle.is_audited = self.exact

        work = Workspace()  # the first call compiles the decoder, which is not training time
        work.scores.fill(np.zeros(cases[0].n_parts))
        cast(PartSets, structure).decoder.choose(0, work)
        return oracle

    def predict(self, X: list[Any], weights: Weights, n_threads: int) -> list[Any]:
        if not (cases := self.cases(X, None)):
            return []
        packed = self._pack(cases, "")
        labels, bounds = SHARED.best(packed, weights, n_threads)[0], packed.structure.starts
        return [
            case.ask("from_parts", case.x, np.flatnonzero(labels[first:end]))
            for case, (first, end) in zip(cases, itertools.pairwise(bounds), strict=True)
        ]

    def scorer(
        self, X: list[Any], y: list[Any], importance: Float64s, suffix: str, n_threads: int
    ) -> Callable[[Weights], float]:
        packed, truth = self.labelled(X, y, suffix)
        on_parts = importance.repeat(np.diff(packed.structure.starts))

        def score(weights: Weights) -> float:
            labels = SHARED.best(packed, weights, n_threads)[0]
            return float(1 - on_parts @ (labels != truth) / (on_parts @ (labels + truth) or 1))

        return score

    def labelled(self, X: list[Any], y: list[Any], suffix: str) -> tuple[Packed, Int32s]:
        """Pack examples, and say of each part whether the truth has it."""
        cases = self.cases(X, y, suffix)
        return self._pack(cases, suffix), _truth_of(cases)

    def probabilities(
        self, X: list[Any], weights: Weights, temperature: float, n_threads: int
    ) -> list[Float64s]:
        if not (cases := self.cases(X, None)):
            return []
        packed = self._pack(cases, "")
        found = SHARED.marginals(packed, weights, [PARTS], temperature, n_threads).blocks[PARTS]
        return runs_of(found.clip(0, 1), packed.structure.starts)

    def _pack(self, cases: list[PartsCase], suffix: str) -> Packed:
        rows = Rows.joined([case.rows for case in cases])
        starts = offsets([case.n_parts for case in cases])
        contexts = [case.context for case in cases]
        decoder = Decoder(self.decode, self.marginals, contexts, suffix)
        layout = Layout({PARTS: Shape(self.n_weights, 1, False)})
        structure = PartSets(starts=starts, decoder=decoder, exact=self.exact)
        return Packed(layout.features(structure.blocks(), {PARTS: rows}), structure)


def _truth_of(cases: list[PartsCase]) -> Int32s:
    return np.concatenate([case.labels() for case in cases])
