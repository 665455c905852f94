"""Read tokens as python-crfsuite does."""

import itertools
from collections.abc import Iterator, Mapping, Set
from typing import Any

from margrave._core.public import public
from margrave.features.sequences import as_sequences
from margrave.features.text.composition import spelled

_FLAT = {str, float, int, bool}


@public("margrave.compat.pycrfsuite")
class ItemSequence:
    """A copy of a sequence's attributes, to give a `Trainer` or a `Tagger` any number of times.

    Parameters
    ----------
    pyseq : iterable of tokens
        Each is a list of attribute strings, or a dict. There ``{"k": "v"}`` is the attribute
        ``k:v``, a number or a bool is the value of ``k``, and the attributes of a nested dict, list
        or set get the prefix ``k:``.

    Examples
    --------
    >>> ItemSequence([["a"], {"b": {"c": 2, "d": "e"}}]).items()
    [{'a': 1.0}, {'b:c': 2.0, 'b:d:e': 1.0}]
    """

    def __init__(self, pyseq: Any) -> None:
        self._tokens: list[Any] = plain_tokens(pyseq)

    def items(self) -> list[dict[str, float]]:
        """Return each token's attributes with their values. Those of a repeated one are added."""
        return [_flatten(token, "", {}) for token in self._tokens]

    def __len__(self) -> int:
        return len(self._tokens)

    def __repr__(self) -> str:
        return f"<ItemSequence of size {len(self)}>"


def plain_tokens(sequence: Any) -> list[Any]:
    """Return tokens that no caller can change, in the forms that compiled code reads."""
    if isinstance(sequence, ItemSequence):
        return sequence._tokens
    tokens = []
    for token in sequence:
        try:
            copy = _plain_copy(token)
            tokens.append(_flatten(token, "", {}) if copy is None else copy)
        except (TypeError, UnicodeDecodeError) as error:
            raise TypeError(f"token {len(tokens)} is {token!r:.80}: {error}") from None
    return tokens


def _plain_copy(token: Any) -> Any:
    """Copy a dict, list or set that holds only strings, numbers and its like; else return None."""
    if type(token) not in (dict, list, set) or not {str}.issuperset(map(type, token)):
        return None
    copy = token.copy()
    if type(token) is dict and not _FLAT.issuperset(map(type, token.values())):
        inner = {key: _plain_copy(x) for key, x in token.items() if type(x) not in _FLAT}
        return None if None in inner.values() else copy | inner
    return copy


def _flatten(token: Any, prefix: str, found: dict[str, float]) -> dict[str, float]:
    is_dict = type(token) is dict or isinstance(token, Mapping)
    for key, value in token.items() if is_dict else zip(token, itertools.repeat(1.0)):
        name, kind = prefix + (key if type(key) is str else as_text(key)), type(value)
        if kind is str:
            name, value = f"{name}:{value}", 1.0
        elif kind not in _FLAT:
            if kind is dict or isinstance(value, list | tuple | Mapping | Set):
                _flatten(value, f"{name}:", found)
                continue
            is_text = isinstance(value, str | bytes)
            name, value = (f"{name}:{as_text(value)}", 1.0) if is_text else (name, float(value))
        found[name] = found.get(name, 0.0) + value
    return found


def as_text(name: Any) -> str:
    """Return a name or a label, which python-crfsuite also takes as bytes."""
    if not isinstance(name, str | bytes):
        raise TypeError(f"a name or a label must be a string, not {name!r:.40}")
    return name.decode() if isinstance(name, bytes) else spelled(name)


def as_tokens(X: Any, name: str = "X") -> list[Any]:
    """Return sequences in which tuples, iterators and even strings are lists of attributes."""
    sequences = as_sequences(X, name)
    for k, sequence in enumerate(sequences):
        if type(sequence) is not list:
            raise TypeError(
                f"{name}[{k}] is a matrix, but a CRF takes a dict or a list of attribute strings "
                "for each token; margrave.SequenceTagger takes matrices"
            )
    if set(map(type, itertools.chain.from_iterable(sequences))) <= {dict, list}:
        return sequences
    return [
        [list(token) if isinstance(token, str | tuple | Iterator) else token for token in sequence]
        for sequence in sequences
    ]
