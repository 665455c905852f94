"""Read rules from text. They are spelled as in Python, but nothing in the text is ever run."""

import ast
import functools
import operator
import os
from typing import Any

from margrave.formats import limits
from margrave.formats.files import StrPath
from margrave.formats.text import normalise, read_text
from margrave.structures.rules.language import Logic, Quantity, Rule
from margrave.structures.rules.words import WORDS

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.USub: operator.neg,
    ast.BitAnd: operator.and_,
    ast.And: operator.and_,
    ast.BitOr: operator.or_,
    ast.Or: operator.or_,
    ast.Invert: operator.invert,
    ast.Not: operator.invert,
    ast.LtE: operator.le,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_UNREADABLE = SyntaxError, TypeError, ValueError, OverflowError, RecursionError, MemoryError


def parse(text: str) -> list[Rule]:
    """Read rules from text, one a line, spelled as in Python; ``#`` starts a comment.

    Parameters
    ----------
    text : str
        The words ``and``, ``or`` and ``not`` may stand for ``&``, ``|`` and ``~``.

    Returns
    -------
    list of Rule
    """
    rules = []
    for number, line in enumerate(normalise(text).split("\n"), 1):
        line = line.strip()
        if line and not line.startswith("#"):
            try:
                rules.append(_parse_line(line))
            except _UNREADABLE as error:
                reason = error.msg if isinstance(error, SyntaxError) else error
                if isinstance(error, RecursionError | MemoryError):  # Python's parser gives either
                    reason = "it nests too deeply"
                raise ValueError(f"line {number}, {line!r:.80}: {reason}") from None
    return rules


def read(path: StrPath) -> list[Rule]:
    """Read rules from a file, as `parse` does from text.

    Parameters
    ----------
    path : str or path-like

    Returns
    -------
    list of Rule
    """
    text = read_text(path)
    try:
        return parse(text)
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}, {error}") from None


def as_rules(constraints: Any) -> list[Rule]:
    """Take a ``constraints`` argument: None, a rule, text, or a list of those."""
    if isinstance(constraints, str):
        return list(_parse_again(constraints))
    if isinstance(constraints, Rule):
        return [_shallow(constraints)]
    if isinstance(constraints, list | tuple):
        return [rule for item in constraints for rule in as_rules(item)]
    if constraints is not None:
        raise TypeError(f"constraints must be rules from mg.constraints, not {constraints!r:.60}")
    return []


_parse_again = functools.lru_cache(maxsize=256)(parse)


def _parse_line(line: str) -> Rule:
    limits.RULE_LENGTH.check(len(line))
    rule = _value(ast.parse(line, mode="eval").body)
    if not isinstance(rule, Rule):
        raise ValueError("this is not a rule: compare it with a number")
    return _shallow(rule)


def _shallow(rule: Rule) -> Rule:
    limits.check_nesting(rule._formula, lambda f: f.operands if isinstance(f, Logic) else ())
    return rule


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(str() | int() | float() | None as value):
            return value
        case ast.List(items) | ast.Tuple(items):
            return list(map(_value, items))
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            return -value
        case ast.UnaryOp(symbol, operand):
            return _apply(symbol, _value(operand))
        case ast.BinOp():
            steps = []
            while isinstance(node, ast.BinOp):  # a long sum is too deep for recursion
                steps.append(node)
                node = node.left
            result = _value(node)
            for step in reversed(steps):
                result = _apply(step.op, result, _value(step.right))
            return result
        case ast.Compare(left, [symbol], [right]):
            return _apply(symbol, _value(left), _value(right))
        case ast.BoolOp(symbol, operands):
            return functools.reduce(functools.partial(_apply, symbol), map(_value, operands))
        case ast.Call(function, positional, named):
            options = {str(option.arg): _value(option.value) for option in named}
            return _function(function)(*map(_value, positional), **options)
        case ast.Name(name):
            raise ValueError(f"a label goes in quotes: {name!r}")
    raise ValueError(f"{ast.unparse(node)!r:.40} is not part of the rule language")


def _function(node: ast.expr) -> Any:
    match node:
        case ast.Name(name) if name in WORDS:
            return WORDS[name]
        case ast.Attribute(subject, "soft" | "only_in" as name):
            if isinstance(rule := _value(subject), Rule):
                return getattr(rule, name)
    raise ValueError(f"{ast.unparse(node)!r:.40} is not one of {', '.join(WORDS)}, .soft, .only_in")


def _apply(symbol: ast.AST, *operands: Any) -> Any:
    is_logic = isinstance(symbol, ast.BitAnd | ast.And | ast.BitOr | ast.Or | ast.Invert | ast.Not)
    kind = Rule if is_logic else Quantity
    if type(symbol) not in _OPERATORS or not any(isinstance(x, kind) for x in operands):
        raise ValueError("rules take & | ~, and counts take + - * and comparisons")
    return _OPERATORS[type(symbol)](*operands)
