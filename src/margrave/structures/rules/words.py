"""The functions that users build rules from."""

from dataclasses import replace
from typing import Any

from margrave._core import checks
from margrave.structures.rules.language import Pattern, Quantity, Rule, plain, spell

_MOST_IN_A_ROW = 62  # labels, as a state of their automaton has a bit for each


def _counting(function: str, kind: str, *arguments: Any) -> Quantity:
    return Quantity(spell(function, *arguments), (((kind, *arguments), 1.0),))


def _named(rule: Rule, function: str, *arguments: Any) -> Rule:
    return replace(rule, _text=spell(function, *arguments), _symbol="")


def _position(position: Any) -> int:
    return checks.integer("position", position, -(2**31), 2**31)


def _subject(what: Any) -> Any:
    return what if isinstance(what, Quantity | Rule) else plain(what)


def _amount(what: Any) -> Quantity:
    return what if isinstance(what, Quantity) else count(what)


def _condition(what: Any) -> Rule:
    return what if isinstance(what, Rule) else has(what)


def count(label: Any) -> Quantity:
    """Count the tokens, nodes, entities or relations with a label; in a multilabel row, 0 or 1.

    Parameters
    ----------
    label : label or list of labels

    Returns
    -------
    Quantity
    """
    return _counting("count", "label", plain(label))


def spans(kind: Any) -> Quantity:
    """Count a sequence's spans of a type, such as "PER", or its unbroken runs of a plain label.

    Parameters
    ----------
    kind : span type, label, or a list of them

    Returns
    -------
    Quantity
    """
    return _counting("spans", "span", plain(kind))


def transitions(source: Any, target: Any, position: int | None = None) -> Quantity:
    """Count the edges from one label to another: in a sequence, from a token to the next.

    Parameters
    ----------
    source, target : label or list of labels
    position : int, optional
        Count this edge alone.

    Returns
    -------
    Quantity
    """
    where = () if position is None else (_position(position),)
    return _counting("transitions", "pair", plain(source), plain(target), *where)


def at(position: int, label: Any) -> Quantity:
    """Be 1 if the token, node or mention at a position has a label, and otherwise 0.

    Parameters
    ----------
    position : int
        From 0, or from the end if negative.
    label : label or list of labels

    Returns
    -------
    Quantity
    """
    return _counting("at", "label", _position(position), plain(label))


def at_most(k: int, what: Any) -> Rule:
    """Allow no more than k.

    Parameters
    ----------
    k : int
    what : label, list of labels or Quantity

    Returns
    -------
    Rule
    """
    k = checks.integer("k", k, 0)
    return _named(_amount(what) <= k, "at_most", k, _subject(what))


def at_least(k: int, what: Any) -> Rule:
    """Require k or more.

    Parameters
    ----------
    k : int
    what : label, list of labels or Quantity

    Returns
    -------
    Rule
    """
    k = checks.integer("k", k, 0)
    return _named(_amount(what) >= k, "at_least", k, _subject(what))


def exactly(k: int, what: Any) -> Rule:
    """Require k, and no more.

    Parameters
    ----------
    k : int
    what : label, list of labels or Quantity

    Returns
    -------
    Rule
    """
    k = checks.integer("k", k, 0)
    return _named(_amount(what) == k, "exactly", k, _subject(what))


def has(what: Any) -> Rule:
    """Require at least one.

    Parameters
    ----------
    what : label, list of labels or Quantity

    Returns
    -------
    Rule
    """
    return _named(at_least(1, what), "has", _subject(what))


def implies(condition: Any, consequence: Any) -> Rule:
    """Require the consequence wherever the condition holds.

    Parameters
    ----------
    condition, consequence : Rule, or anything that `has` takes

    Returns
    -------
    Rule
    """
    rule = ~_condition(condition) | _condition(consequence)
    return _named(rule, "implies", _subject(condition), _subject(consequence))


def excludes(first: Any, second: Any) -> Rule:
    """Allow either, but not both in one output.

    Parameters
    ----------
    first, second : Rule, or anything that `has` takes

    Returns
    -------
    Rule
    """
    rule = ~(_condition(first) & _condition(second))
    return _named(rule, "excludes", _subject(first), _subject(second))


def forbid(source: Any, target: Any, *later: Any) -> Rule:
    """Forbid a transition from one label to another, or in a sequence several labels in a row.

    Parameters
    ----------
    source, target : label or list of labels
    *later : label or list of labels
        With any of these, the rule is hard, and stands alone: it takes no ``soft`` or ``&``.

    Returns
    -------
    Rule
    """
    given = tuple(map(plain, (source, target, *later)))
    if later:
        checks.integer("the number of labels in a row", len(given), most=_MOST_IN_A_ROW)
        return Rule(spell("forbid", *given), Pattern("forbid", given))
    return _named(transitions(source, target) <= 0, "forbid", *given)


def run_length(
    label: Any, at_least: int = 1, at_most: int | None = None, *, open_ends: bool = False
) -> Rule:
    """Bound the length of every unbroken run of a label, or every span of a type, in a sequence.

    The rule is hard, and stands alone: it takes no ``soft`` or ``&``.

    Parameters
    ----------
    label : label, span type, or a list of them
        Each in a list has runs of its own.
    at_least : int, default=1
    at_most : int, optional
    open_ends : bool, default=False
        Let a sequence's first and last run be shorter, as they are in a window of a longer one.

    Returns
    -------
    Rule
    """
    least = checks.integer("at_least", at_least, 0)
    most = None if at_most is None else checks.integer("at_most", at_most)
    if most is not None and most < least:
        raise ValueError(f"at_most must be no less than at_least, but {most} < {least}")
    bounds = f", at_least={least}" * (least > 1) + f", at_most={most}" * (most is not None)
    ends = ", open_ends=True" * checks.flag("open_ends", open_ends)
    given = plain(label), max(least, 1), most, bool(open_ends)
    return Rule(f"run_length({given[0]!r}{bounds}{ends})", Pattern("run_length", given))


def fix(position: int, label: Any) -> Rule:
    """Fix the label at a position, or limit it to a list. Shorter examples are not affected.

    Parameters
    ----------
    position : int
        From 0, or from the end if negative.
    label : label or list of labels

    Returns
    -------
    Rule
    """
    given = _position(position), plain(label)
    return _named(_counting("fix", "other", *given) <= 0, "fix", *given)


def arguments(relation: Any, head: Any, tail: Any) -> Rule:
    """Allow a relation only from an entity of one type to an entity of another.

    Parameters
    ----------
    relation : label
    head, tail : entity type or list of them

    Returns
    -------
    Rule
    """
    given = plain(relation), plain(head), plain(tail)
    return _named(_counting("arguments", "misfit", *given) <= 0, "arguments", *given)


WORDS = {
    function.__name__: function
    for function in (
        *(count, spans, transitions, at),
        *(at_most, at_least, exactly, has, implies, excludes, forbid, fix, arguments),
        run_length,
    )
}
