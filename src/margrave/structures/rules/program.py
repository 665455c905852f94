"""One example as an integer linear program, for HiGHS.

HiGHS takes a number within a millionth of an integer for that integer, so a large coefficient would
let it cheat. Every row here has small whole coefficients: larger ones are split into digits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from margrave._core.pulse import Pulse
from margrave._core.sparse import csr
from margrave._jit.arrays import Float64s
from margrave.structures.factors import Factors, pair_columns
from margrave.structures.rules import highs
from margrave.structures.rules.names import EVERY
from margrave.structures.rules.rulebook import AND, NOT, Rulebook
from margrave.structures.rules.timing import seconds_left

LARGEST_PROGRAM = 5_000_000  # variables
_BASE = 1024  # of the digits
_HEAVIEST = 1e3  # times the largest score, is the most that a reward may be in the same objective


class TooLargeError(Exception):
    """The program would have more than `LARGEST_PROGRAM` variables."""


class Sum(NamedTuple):
    """A linear expression on the program's variables."""

    variables: Any
    coefficients: Any

    def plus(self, variables: Any, coefficients: Any) -> "Sum":
        return Sum(np.append(self.variables, variables), np.append(self.coefficients, coefficients))

    def minus(self, other: "Sum") -> "Sum":
        return self.plus(other.variables, -other.coefficients)


class Program:
    """A variable for each label of each variable, and one for each label pair of each edge."""

    def __init__(
        self, factors: Factors, forbidden: dict[int, Any], is_relaxed: bool, pulse: Pulse
    ) -> None:
        """Building it raises `TimeoutError` once time has run out."""
        self.is_relaxed, self.pulse = is_relaxed, pulse
        self.sizes, self.groups = factors.sizes.used().copy(), factors.groups.used().copy()
        self.uppers: list[Any] = []
        self.is_integer: list[Any] = []
        self.n_variables = 0
        self.rows: list[Any] = []  # blocks of (row numbers, variables, coefficients)
        self.bounds: list[tuple[float, float]] = []
        self.further: list[tuple[Any, Any]] = []  # variables of no factor, and their parts
        self.labels = [self.new(size, is_integer=True) for size in self.sizes]
        for variables in self.labels:
            self.require(Sum(variables, np.ones(len(variables))), 1, 1)
        ends = zip(factors.lefts.used(), factors.rights.used(), strict=True)
        # For each factor: its variables, and the column that each stands for.
        self.cells = [self._factor(left, right, factors.is_symmetric) for left, right in ends]
        self.first_parts = factors.parts.used().copy()
        for group, is_forbidden in forbidden.items():
            for variables, columns in self.cells[self.groups[group] : self.groups[group + 1]]:
                self.require(Sum(variables, is_forbidden[columns]), 0, 0)

    def new(self, count: int = 1, upper: float = 1, is_integer: bool = False) -> Any:
        if self.n_variables + count > LARGEST_PROGRAM:
            raise TooLargeError
        if seconds_left(self.pulse) <= 0:
            raise TimeoutError
        self.uppers.append(np.full(count, upper, float))
        self.is_integer.append(np.full(count, is_integer and not self.is_relaxed))
        self.n_variables += count
        return np.arange(self.n_variables - count, self.n_variables)

    def require(self, total: Sum, low: float, high: float) -> None:
        """Keep a sum with whole coefficients in a range."""
        if self._is_coarse(np.abs(total.coefficients).max(initial=0)):
            self.rows.append((np.full(len(total.variables), len(self.bounds)), *total))
            self.bounds.append((low, high))
            return
        for side, limit in _sides(total, low, high):  # as in long addition, last digit first
            (carry,) = self.new(upper=math.inf, is_integer=True)
            leading, last = np.divmod(side.coefficients, _BASE)
            self.require(Sum(side.variables, last).plus(carry, -_BASE), -math.inf, limit % _BASE)
            self.require(Sum(side.variables, leading).plus(carry, 1), -math.inf, limit // _BASE)

    def require_sums(self, variables: Any, owners: Any, totals: Any) -> None:
        """In each row, make every total the sum of the variables whose column it owns."""
        numbers = len(self.bounds) + np.arange(totals.size).reshape(totals.shape)
        self.rows.append((numbers[:, owners].ravel(), variables.ravel(), np.ones(variables.size)))
        self.rows.append((numbers.ravel(), totals.ravel(), -np.ones(totals.size)))
        self.bounds += [(0, 0)] * totals.size

    def _is_coarse(self, number: float) -> bool:
        return self.is_relaxed or number <= _BASE

    def _number(self, upper: float) -> Sum:
        """Return a new whole number, as digits, that can be anything from 0 to ``upper``."""
        if self._is_coarse(upper):
            return Sum(self.new(upper=upper, is_integer=True), np.ones(1))
        leading, last = self._number(upper // _BASE), self.new(upper=_BASE - 1, is_integer=True)
        return Sum(leading.variables, leading.coefficients * _BASE).plus(last, 1)

    def _factor(self, left: int, right: int, is_symmetric: bool) -> tuple[Any, Any]:
        if right < 0:
            return self.labels[left], np.arange(self.sizes[left])
        columns = pair_columns(self.sizes[left], self.sizes[right], is_symmetric)
        pairs = self.new(columns.size).reshape(columns.shape)
        for ends, own in zip(np.indices(columns.shape), (left, right), strict=True):
            self.require_sums(pairs.reshape(1, -1), ends.ravel(), self.labels[own][None])
        return pairs.ravel(), columns.ravel()

    def add_rule(self, book: Rulebook, rule: int) -> Sum:
        """Impose a hard rule; for a soft one, return its breach."""
        program = book.programs[book.program_starts[rule] : book.program_starts[rule + 1]]
        is_hard, breach = book.penalties[rule] == math.inf, Sum(np.zeros(0, int), np.zeros(0))
        if len(program) > 1:
            holds = self._evaluate(book, program)
            breach = breach.plus(self.new(upper=not is_hard)[0], 1)
            self.require(breach.plus(holds, 1), 1, 1)
            return breach
        total, reach = self._sum(book, program[0])
        low, high, unit = book.lows[program[0]], book.highs[program[0]], book.units[program[0]]
        if is_hard:
            self.require(total, low, high)
        elif book.is_additive[rule]:
            return Sum(total.variables, total.coefficients * unit)
        else:
            for side, limit in _sides(total, low, high):
                digits, places = self._excess(side, limit, reach + abs(limit) + 1)
                breach = breach.plus(digits, places * unit)
        return breach

    def _sum(self, book: Rulebook, index: int) -> tuple[Sum, float]:
        """Return a range's sum, and a bound on its magnitude."""
        weights: dict[int, Any] = {}  # of each factor's columns
        for term in range(book.term_starts[index], book.term_starts[index + 1]):
            group, position = book.groups[term], book.positions[term]
            factors = range(self.groups[group], self.groups[group + 1])
            chosen = factors if position == EVERY else factors[position : position + 1 or None]
            for factor in chosen:
                if factor not in weights:
                    weights[factor] = np.zeros(np.diff(book.column_starts)[group])
                weights[factor][book.columns[term]] += book.coefficients[term]
        variables = [np.zeros(0, int), *(self.cells[factor][0] for factor in weights)]
        values = np.concatenate([[], *(row[self.cells[k][1]] for k, row in weights.items())])
        reach = sum(np.abs(row).max() for row in weights.values())
        return Sum(np.concatenate(variables)[values != 0], values[values != 0]), reach

    def _exceeds(self, total: Sum, limit: float, big: float) -> Any:
        """Return a variable that is 1 exactly when a whole-numbered sum is above a limit."""
        (is_above,) = self.new(is_integer=True)
        self.require(total.plus(is_above, -big), limit + 1 - big, limit)
        return is_above

    def _excess(self, total: Sum, limit: float, big: float) -> Sum:
        """Return a sum that equals max(0, total − limit), whether it is sought or shunned."""
        is_above, excess = self._exceeds(total, limit, big), self._number(big)
        self.require(total.minus(excess), -math.inf, limit)
        self.require(total.minus(excess).plus(is_above, -big), limit - big, math.inf)
        self.require(excess.plus(is_above, -big), -math.inf, 0)
        return excess

    def _evaluate(self, book: Rulebook, program: Any) -> Any:
        """Return a variable that is 1 exactly when a formula holds."""
        stack: list[int] = []
        for step in program:
            (result,) = self.new()
            if step >= 0:
                total, reach = self._sum(book, step)
                sides = _sides(total, book.lows[step], book.highs[step])
                beyond = [
                    self._exceeds(side, limit, reach + abs(limit) + 1) for side, limit in sides
                ]
                self.require(Sum([result, *beyond], np.ones(len(beyond) + 1)), 1, 1)
            elif step == NOT:
                self.require(Sum([result, stack.pop()], [1, 1]), 1, 1)
            else:
                operands = stack.pop(), stack.pop()
                each, both = ((-1, 0), (-1, 1)) if step == AND else ((0, 1), (-2, 0))
                for operand in operands:
                    self.require(Sum([result, operand], [1, -1]), *each)
                self.require(Sum([result, *operands], [1, -1, -1]), *both)
            stack.append(result)
        return stack[0]

    def parts(self) -> tuple[Any, Any]:
        """Return the variables that stand for parts, with the part of each."""
        factors = zip(self.first_parts, self.cells, strict=True)
        found = [(variables, first + columns) for first, (variables, columns) in factors]
        variables, parts = zip((np.zeros(0, int),) * 2, *found, *self.further, strict=True)
        return np.concatenate(variables), np.concatenate(parts)

    def maximise(self, gains: Float64s, rewards: Float64s) -> highs.Solution:
        """Maximise the variables' gains, which are scores, plus their rewards.

        Beside a huge reward the scores would vanish in HiGHS's tolerances. So the rewards' leading
        digits are maximised first, and then kept as near to their best as the rest could repay.
        """
        sizes, settled = np.abs(rewards), 0.0
        scale = np.abs(gains).max(initial=0) or sizes[sizes > 0].min(initial=math.inf)
        while not self.is_relaxed and (top := np.abs(rewards).max(initial=0)) > _HEAVIEST * scale:
            step, rest = top / _BASE, np.fmod(rewards, top / _BASE)
            digits = ((rewards - rest) / step).round()
            found = self._solve(digits)
            if not math.isfinite(found.bound):
                return found
            best, uppers = digits @ found.values[: len(digits)].round(), np.concatenate(self.uppers)
            spread = np.abs(gains).sum() + np.abs(rest[rest != 0]) @ uppers[np.flatnonzero(rest)]
            (shortfall,) = self.new(upper=spread // step, is_integer=True)
            chosen = np.flatnonzero(digits)
            self.require(Sum(chosen, digits[chosen]).plus(shortfall, 1), best, best)
            rewards, settled = self._padded(rest), settled + step * best
            rewards[shortfall] = -step if spread >= step else 0.0
        values, bound = self._solve(self._padded(gains) + self._padded(rewards))
        return highs.Solution(values, settled + bound)

    def _padded(self, values: Float64s) -> Float64s:
        return np.append(values, np.zeros(self.n_variables - len(values)))

    def _solve(self, gains: Float64s) -> highs.Solution:
        self.require(Sum(self.new(upper=0), [1]), 0, 0)  # HiGHS takes no empty program
        rows, variables, values = map(np.concatenate, zip(*self.rows, strict=True))
        places = rows.astype(np.int32), variables.astype(np.int32)
        matrix = csr((values, places), (len(self.bounds), self.n_variables))
        matrix.eliminate_zeros()
        lows, tops = np.array(self.bounds, float).T.copy()
        uppers, is_integer = np.concatenate(self.uppers), np.concatenate(self.is_integer)
        problem = highs.Problem(matrix, lows, tops, uppers, is_integer)
        return highs.maximise(problem, self._padded(gains), self.pulse)


def _sides(total: Sum, low: float, high: float) -> list[tuple[Sum, float]]:
    """Return a range as upper limits on sums."""
    sides = (total, high), (Sum(total.variables, -np.asarray(total.coefficients)), -low)
    return [(side, limit) for side, limit in sides if limit < math.inf]
