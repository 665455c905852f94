"""One example as an integer linear program, for HiGHS."""

import math
from typing import Any, NamedTuple

import numpy as np

from margrave._jit.arrays import Float64s
from margrave.structures.factors import Factors, pair_columns
from margrave.structures.rules.names import EVERY
from margrave.structures.rules.rulebook import AND, NOT, Rulebook

LARGEST_PROGRAM = 5_000_000  # variables


class Sum(NamedTuple):
    """A linear expression on the program's variables."""

    variables: Any
    coefficients: Any

    def plus(self, variable: int, coefficient: float) -> "Sum":
        return Sum(np.append(self.variables, variable), np.append(self.coefficients, coefficient))


class Program:
    """A variable for each label of each variable, and one for each label pair of each edge."""

    def __init__(self, factors: Factors, forbidden: dict[int, Any]) -> None:
        self.sizes, self.groups = factors.sizes.used().copy(), factors.groups.used().copy()
        self.uppers: list[Any] = []
        self.is_integer: list[Any] = []
        self.n_variables = 0
        self.rows: list[Any] = []  # blocks of (row numbers, variables, coefficients)
        self.bounds: list[tuple[float, float]] = []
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
            raise ValueError(
                f"its integer program has over {LARGEST_PROGRAM:,} variables: split it"
            )
        self.uppers.append(np.full(count, upper))
        self.is_integer.append(np.full(count, is_integer))
        self.n_variables += count
        return np.arange(self.n_variables - count, self.n_variables)

    def require(self, total: Sum, low: float, high: float) -> None:
        self.rows.append((np.full(len(total.variables), len(self.bounds)), *total))
        self.bounds.append((low, high))

    def _factor(self, left: int, right: int, is_symmetric: bool) -> tuple[Any, Any]:
        if right < 0:
            return self.labels[left], np.arange(self.sizes[left])
        columns = pair_columns(self.sizes[left], self.sizes[right], is_symmetric)
        pairs = self.new(columns.size).reshape(columns.shape)
        for table, labels in (pairs, self.labels[left]), (pairs.T, self.labels[right]):
            variables = np.column_stack([table, labels])  # each row of pairs sums to its label
            rows = len(self.bounds) + np.arange(len(labels)).repeat(variables.shape[1])
            signs = np.tile(np.append(np.ones(table.shape[1]), -1), len(labels))
            self.rows.append((rows, variables.ravel(), signs))
            self.bounds += [(0, 0)] * len(labels)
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
                breach = breach.plus(self._excess(side, limit, reach + abs(limit) + 1), unit)
        return breach

    def _sum(self, book: Rulebook, index: int) -> tuple[Sum, float]:
        """Return a range's sum, and a bound on its magnitude."""
        weights: dict[int, Any] = {}  # of each factor's columns
        for term in range(book.term_starts[index], book.term_starts[index + 1]):
            group, position = book.groups[term], book.positions[term]
            factors = range(self.groups[group], self.groups[group + 1])
            chosen = factors if position == EVERY else factors[position : position + 1 or None]
            for factor in chosen:
                row = weights.setdefault(factor, np.zeros(np.diff(book.column_starts)[group]))
                row[book.columns[term]] += book.coefficients[term]
        variables = [np.zeros(0, int), *(self.cells[factor][0] for factor in weights)]
        values = [np.zeros(0), *(row[self.cells[factor][1]] for factor, row in weights.items())]
        reach = sum(np.abs(row).max() for row in weights.values())
        return Sum(np.concatenate(variables), np.concatenate(values)), reach

    def _exceeds(self, total: Sum, limit: float, big: float) -> Any:
        """Return a variable that is 1 exactly when a whole-numbered sum is above a limit."""
        (is_above,) = self.new(is_integer=True)
        self.require(total.plus(is_above, -big), limit + 1 - big, limit)
        return is_above

    def _excess(self, total: Sum, limit: float, big: float) -> Any:
        """Return a variable that equals max(0, total − limit), whether it is sought or shunned."""
        is_above, (excess,) = self._exceeds(total, limit, big), self.new(upper=big)
        self.require(total.plus(excess, -1), -math.inf, limit)
        self.require(total.plus(excess, -1).plus(is_above, -big), limit - big, math.inf)
        self.require(Sum([excess, is_above], [1, -big]), -math.inf, 0)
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
        """Return the variables of all factors, with the part of each."""
        parts = [
            first + columns
            for first, (_, columns) in zip(self.first_parts, self.cells, strict=True)
        ]
        none = [np.zeros(0, int)]
        return np.concatenate(none + [v for v, _ in self.cells]), np.concatenate(none + parts)

    def maximise(self, gains: Float64s, relax: bool, seconds: float) -> tuple[Any, bool]:
        """Return the best values found, or None, and whether the search came to its end."""
        import scipy.optimize  # slow to import, and most rules never need it
        import scipy.sparse

        self.new(upper=0)  # HiGHS takes no empty program
        self.require(Sum([self.n_variables - 1], [1]), 0, 0)
        rows, variables, values = map(np.concatenate, zip(*self.rows, strict=True))
        places = rows.astype(np.int32), variables.astype(np.int32)  # older SciPy takes no other
        matrix = scipy.sparse.csr_array((values, places), (len(self.bounds), self.n_variables))
        matrix.eliminate_zeros()
        costs = np.zeros(self.n_variables)
        largest = np.abs(gains).max(initial=0) or 1
        costs[: len(gains)] = -1e4 * (gains / largest)  # HiGHS's tolerances are absolute
        result = scipy.optimize.milp(
            costs,
            constraints=scipy.optimize.LinearConstraint(matrix, *np.transpose(self.bounds)),
            integrality=np.concatenate(self.is_integer) & (not relax),
            bounds=scipy.optimize.Bounds(0, np.concatenate(self.uppers)),
            options={"time_limit": seconds, "mip_rel_gap": 0},
        )
        is_finished = result.status in (0, 2)  # optimal, or proven infeasible
        return result.x if is_finished or not relax else None, is_finished


def _sides(total: Sum, low: float, high: float) -> list[tuple[Sum, float]]:
    """Return a range as upper limits on sums."""
    sides = (total, high), (Sum(total.variables, -total.coefficients), -low)
    return [(side, limit) for side, limit in sides if limit < math.inf]
