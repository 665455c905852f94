"""Rules: formulas over linear inequalities on how often parts occur, stated on label names."""

import math
import numbers
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from margrave._core import checks
from margrave._core.public import public

Count = tuple[Any, ...]
"""What is counted: a kind, such as "label" or "pair", and then its names and position."""

_VERSION = 1  # of the pickled state, whose keys are the attributes' names


class Range(NamedTuple):
    """low ≤ Σ coefficient × count ≤ high."""

    terms: tuple[tuple[Count, float], ...]
    low: float
    high: float


class Logic(NamedTuple):
    operator: str  # "not", "and" or "or"
    operands: tuple["Range | Logic", ...]


class Pattern(NamedTuple):
    """A condition on the order of a chain's labels, by the call that made it."""

    word: str
    arguments: tuple[Any, ...]


Formula: TypeAlias = Range | Logic | Pattern


@public("margrave.constraints")
@dataclass(frozen=True, repr=False)
class Rule:
    """A condition on one example's output. Combine rules with ``&``, ``|`` and ``~``.

    Rules come from the functions of `margrave.constraints`, and print as the code that made them.
    """

    _text: str
    _formula: Formula = field(compare=False)
    _penalty: float | None = math.inf  # None: learned
    _example: int | None = None
    _symbol: str = ""  # the outermost operator in the text

    def soft(self, penalty: float | None = None) -> "Rule":
        """Return this rule as one that an output may break, at a price.

        Parameters
        ----------
        penalty : float, optional
            Taken from the score for each unit by which a count is out of range, or once for a
            broken combination of rules. By default it is learned with the weights.

        Returns
        -------
        Rule
        """
        self._refuse_pattern("cannot be soft")
        given = None if penalty is None else checks.positive("penalty", penalty, or_zero=True)
        return replace(self, _penalty=given)

    def only_in(self, example: int) -> "Rule":
        """Return this rule for one example alone.

        Parameters
        ----------
        example : int
            Its index in the ``X`` that the rule is passed with.

        Returns
        -------
        Rule
        """
        self._refuse_pattern("holds for all examples, so it takes no only_in()")
        return replace(self, _example=checks.integer("example", example, least=0))

    def _refuse_pattern(self, reason: str) -> None:
        if isinstance(self._formula, Pattern):
            raise ValueError(f"{self} is built into the decoder, and {reason}")

    def __and__(self, other: "Rule") -> "Rule":
        return replace(_combine(_chain(self, "&", other), "and", self, other), _symbol="&")

    def __or__(self, other: "Rule") -> "Rule":
        return replace(_combine(_chain(self, "|", other), "or", self, other), _symbol="|")

    def __invert__(self) -> "Rule":
        return _combine(f"(~{self})", "not", self)

    def __bool__(self) -> bool:
        raise TypeError(
            "a rule is not true or false yet: use &, | and ~, and one comparison a rule"
        )

    def __repr__(self) -> str:
        penalty = "" if self._penalty is None else self._penalty
        softness = "" if penalty == math.inf else f".soft({penalty})"
        return (
            self._text + softness + ("" if self._example is None else f".only_in({self._example})")
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"version": _VERSION, "_formula": _as_tuples(self._formula)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_attributes(state), _formula=_as_formula(state["_formula"]))


def _as_tuples(formula: Formula) -> tuple[Any, ...]:
    """Return a formula's fields, in plain tuples."""
    if isinstance(formula, Logic):
        return formula.operator, tuple(map(_as_tuples, formula.operands))
    return tuple(formula)


def _as_formula(items: tuple[Any, ...]) -> Any:
    if items[0] in ("not", "and", "or"):
        return Logic(items[0], tuple(map(_as_formula, items[1])))
    return Pattern(*items) if isinstance(items[0], str) else Range(*items)


def _attributes(state: dict[str, Any]) -> dict[str, Any]:
    if state.get("version", _VERSION) > _VERSION:
        raise ValueError("this rule was pickled by a newer version of Margrave: upgrade to read it")
    return {name: value for name, value in state.items() if name != "version"}


def _chain(left: Any, symbol: str, right: Any) -> str:
    """Spell an operation; a long run of one operator needs no nested brackets."""
    return f"({left._text[1:-1] if left._symbol == symbol else left} {symbol} {right})"


def _combine(text: str, operator: str, *rules: Any) -> Rule:
    operands: list[Range | Logic] = []
    for rule in rules:
        if not isinstance(rule, Rule):
            raise TypeError(f"{rule!r} is not a rule: use has(label), or compare a count")
        if rule._penalty != math.inf or rule._example is not None:
            raise ValueError(
                f"{text}: soft() and only_in() apply to a whole rule, so put them last"
            )
        rule._refuse_pattern("cannot be combined; list it as a rule of its own")
        formula: Any = rule._formula
        is_alike = isinstance(formula, Logic) and formula.operator == operator != "not"
        operands += formula.operands if is_alike else [formula]
    return Rule(text, Logic(operator, tuple(operands)))


@public("margrave.constraints")
@dataclass(frozen=True, eq=False, repr=False)
class Quantity:
    """A weighted sum of counts. Add, subtract and scale them, then compare to make a `Rule`."""

    _text: str
    _terms: tuple[tuple[Count, float], ...] = ()
    _constant: float = 0.0
    _symbol: str = ""

    __array_ufunc__ = None  # so that NumPy's numbers leave the arithmetic to this class

    def __add__(self, other: Any) -> "Quantity":
        other = _as_quantity(other)
        terms, constant = self._terms + other._terms, self._constant + other._constant
        return Quantity(_chain(self, "+", other), terms, constant, "+")

    def __sub__(self, other: Any) -> "Quantity":
        taken = _as_quantity(other)
        return replace(self + taken * -1, _text=_chain(self, "-", taken), _symbol="-")

    def __rsub__(self, other: Any) -> "Quantity":
        return _as_quantity(other) - self

    def __neg__(self) -> "Quantity":
        return self * -1

    def __mul__(self, factor: Any) -> "Quantity":
        factor = _as_number(factor)
        terms = tuple((what, factor * coefficient) for what, coefficient in self._terms)
        return Quantity(f"({factor} * {self})", terms, factor * self._constant)

    __radd__, __rmul__ = __add__, __mul__

    def __le__(self, other: Any) -> Rule:
        return self._compare("<=", other, -math.inf, 0)

    def __ge__(self, other: Any) -> Rule:
        return self._compare(">=", other, 0, math.inf)

    def __eq__(self, other: Any) -> Rule:  # type: ignore[override]
        return self._compare("==", other, 0, 0)

    def __lt__(self, other: Any) -> Rule:
        return ~self.__ge__(other)

    def __gt__(self, other: Any) -> Rule:
        return ~self.__le__(other)

    def __ne__(self, other: Any) -> Rule:  # type: ignore[override]
        return ~self.__eq__(other)

    def _compare(self, symbol: str, other: Any, low: float, high: float) -> Rule:
        difference = self - other
        bounds = low - difference._constant, high - difference._constant
        return Rule(f"({self} {symbol} {_as_quantity(other)})", Range(difference._terms, *bounds))

    def __repr__(self) -> str:
        return self._text

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"version": _VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(_attributes(state))


def _as_number(value: Any) -> Any:
    if not isinstance(value, numbers.Real) or not -1e9 < cast(float, value) < 1e9:
        raise TypeError(f"a rule takes counts and numbers within ±1e9, not {value!r:.40}")
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _as_quantity(value: Any) -> Quantity:
    if isinstance(value, Quantity):
        return value
    return Quantity(repr(_as_number(value)), (), float(value))


def plain(name: Any) -> Any:
    """Return a label, or a list of them, in Python's own types, so that it prints as code."""
    if isinstance(name, list | tuple | set | frozenset | np.ndarray):
        return sorted(map(plain, name), key=repr)
    if not isinstance(name, str | numbers.Integral):
        raise TypeError(f"a label is a string or an integer, not {name!r:.40}")
    return str(name) if isinstance(name, str) else int(name)


def spell(function: str, *arguments: Any) -> str:
    return f"{function}({', '.join(map(repr, arguments))})"
