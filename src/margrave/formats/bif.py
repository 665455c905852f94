"""Discrete Bayesian networks in the Bayesian Interchange Format (BIF)."""

import json
import math
import re
from collections.abc import Iterable
from itertools import product
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from margrave.formats import limits
from margrave.formats.files import Source, StrPath, atomic_write
from margrave.formats.text import display_name, read_text

_MARKS = frozenset("{}()[],;|")
_TOKEN = re.compile(
    r'//[^\n]*|/\*.*?(?:\*/|\Z)|"[^"\n]*"|[{}()\[\],;|]|(?:://|(?!/[/*])[^\s{}()\[\],;|])+|\S',
    re.S,
)
_INTERVAL = re.compile(r"[(\[][^\s{}()\[\],;|]+(?:, ?[^\s{}()\[\],;|]+)?[)\]]")  # as a state
_COMMENT = re.compile(r"//|/\*.*\*/", re.S)
_UNSAFE = re.compile(r'[\s\x00-\x1f\x7f\ud800-\udfff{}()\[\],;|"]|/(?=[/*])')
_KEYWORD = re.compile(r"(table|default)(?=[-+.0-9eE])")  # in a name, pgmpy takes it for numbers
# Our properties of a variable. Each maps words to what they stand for, as JSON with URL escapes.
_NAME, _STATES = "original_name", "original_states"
_ROUNDING = 0.011  # by which a row's sum may miss 1


class Bif(NamedTuple):
    """By variable: its states, its parents, and a table with an axis for each parent and itself."""

    states: dict[Any, list[Any]]
    parents: dict[Any, list[Any]]
    tables: dict[Any, Any]

    @property
    def edges(self) -> list[tuple[Any, Any]]:
        return [(parent, child) for child in self.states for parent in self.parents[child]]


def read_bif(path: Source) -> Bif:
    """Read a network. Rows whose sum misses 1 by rounding are normalised."""
    return _Parser(read_text(path), display_name(path)).network()


class _Parser:
    def __init__(self, text: str, name: str) -> None:
        self.text, self.name, self.at = text, name, 0
        self.tokens = [m for m in _TOKEN.finditer(text) if not _COMMENT.match(m[0])]
        self.bif = Bif({}, {}, {})
        self.numbers: dict[str, dict[str, int]] = {}  # of each variable's states
        self.originals: dict[tuple[str, str], dict[str, Any]] = {}  # by variable and property
        self.n_cells = 0

    def network(self) -> Bif:
        tables = []
        while self.at < len(self.tokens):
            block = self.expect("network", "variable", "probability")
            if block == "variable":
                self.variable()
                continue
            if block == "probability":
                tables.append(self.at)
            self.skip_past("}")
        for self.at in tables:
            self.probability()
        if not self.bif.states:
            raise ValueError(f"{self.name} declares no variable; is it a BIF file?")
        for name in self.bif.states.keys() - self.bif.tables.keys():
            raise ValueError(f"{self.name}: {name!r} has no probability table")
        return self.as_it_was()

    def as_it_was(self) -> Bif:
        """Give back the names and states that `write_bif` had to change."""

        def original(variable: str, key: str, word: str) -> Any:
            return self.originals.get((variable, key), {}).get(word, word)

        names = {word: original(word, _NAME, word) for word in self.bif.states}
        bif = Bif({}, {}, {})
        for word, name in names.items():
            states = [original(word, _STATES, state) for state in self.bif.states[word]]
            if name in bif.states or len(set(states)) < len(states):
                raise ValueError(
                    f"{self.name}: the properties of {word!r} repeat a name or a state"
                )
            bif.states[name], bif.tables[name] = states, self.bif.tables[word]
            bif.parents[name] = [names[parent] for parent in self.bif.parents[word]]
        return bif

    def property_of(self, variable: str) -> None:
        first = self.at
        self.skip_past(";")
        key, *rest = (token[0] for token in self.tokens[first : self.at])
        if key in (_NAME, _STATES):
            try:
                found = json.loads(unquote("".join(rest[1:-1])))
            except (ValueError, RecursionError):
                found = None
            if not (
                isinstance(found, dict) and all(isinstance(x, str | int) for x in found.values())
            ):
                raise self.error(f"the property {key} of {variable!r:.40} is damaged")
            self.originals[variable, key] = found

    def variable(self) -> None:
        names = self.words("{")
        if len(names) != 1 or names[0] in self.bif.states:
            raise self.error(f"a variable needs one name, used once, not {' '.join(names)!r:.40}")
        while self.expect("property", "type") == "property":
            self.property_of(names[0])
        self.expect("discrete")
        self.expect("[")
        count = "".join(self.words("]"))
        self.expect("{")
        states = self.bif.states[names[0]] = self.words("}")
        if not states or count != str(len(states)) or len(set(states)) < len(states):
            raise self.error(
                f"{names[0]!r} needs {count!r:.20} distinct states, not {states!r:.200}"
            )
        self.numbers[names[0]] = {state: k for k, state in enumerate(states)}
        while (token := self.expect(";", "property", "}")) != "}":
            if token == "property":
                self.property_of(names[0])

    def probability(self) -> None:
        self.expect("(")
        family = self.words(")", "|")
        for name in family:
            if name not in self.bif.states:
                raise self.error(f"{name!r:.40} is not a declared variable")
        if not family or family[0] in self.bif.tables or len(set(family)) < len(family):
            raise self.error("a table needs a variable that has no other, and distinct parents")
        child, *parents = family
        *shape, size = (len(self.bif.states[name]) for name in (*parents, child))
        try:
            limits.BIF_PARENTS.check(len(parents))
            self.n_cells += size * math.prod(shape)
            limits.BIF_CELLS.check(self.n_cells)
        except ValueError as error:
            raise self.error(f"with the table of {child!r}, {error}") from None
        table, default = np.full((*shape, size), np.nan), None
        self.expect("{")
        while (entry := self.expect("(", "table", "default", "property", "}")) != "}":
            if entry == "property":
                self.skip_past(";")
            elif entry == "default":
                default = self.rows([], size)
            else:
                place = self.place(parents) if entry == "(" else ()
                if not np.isnan(table[place]).all():
                    raise self.error(f"a row of {child!r} is given twice")
                table[place] = self.rows(shape[len(place) :], size)
        if (absent := np.isnan(table[..., 0])).any():
            if default is None:
                pairs = zip(parents, np.unravel_index(absent.argmax(), absent.shape), strict=True)
                row = [self.bif.states[name][k] for name, k in pairs]
                raise self.error(f"the table of {child!r} lacks the row {row}")
            table[absent] = default
        self.bif.parents[child], self.bif.tables[child] = parents, table

    def place(self, parents: list[str]) -> tuple[int, ...]:
        given, known = self.words(")"), [self.numbers[name] for name in parents]
        if len(given) != len(known) or not all(map(dict.__contains__, known, given)):
            raise self.error(f"{given} are not states of {parents}")
        return tuple(map(dict.__getitem__, known, given))

    def rows(self, shape: list[int], size: int) -> Any:
        """Read distributions. In a whole table, the variable's own state varies slowest."""
        words, count = self.words(";"), size * math.prod(shape)
        try:
            values = np.array(words, np.float64)
        except ValueError as error:
            raise self.error(f"expected probabilities: {error!s:.80}") from None
        if len(values) != count:
            raise self.error(f"expected {count} probabilities, but found {len(values)}")
        values = np.moveaxis(values.reshape(size, *shape), 0, -1)
        sums = values.sum(axis=-1, keepdims=True)
        if not ((values >= 0).all() and (abs(sums - 1) <= _ROUNDING).all()):
            raise self.error("probabilities must be 0 or more, and sum to 1 in each row")
        return values / sums

    def skip_past(self, end: str) -> None:
        while self.take() != end:
            pass

    def words(self, end: str, separator: str = ",") -> list[str]:
        words = []
        while (token := self.take()) != end:
            if token not in _MARKS:
                words.append(token.strip('"'))
            elif end in "})" and (
                found := _INTERVAL.match(self.text, self.tokens[self.at - 1].start())
            ):
                words.append(found[0])
                while self.tokens[self.at - 1].end() < found.end():
                    self.take()
            elif token not in (",", separator):
                raise self.error(f"expected {end!r}, but found {token!r}")
        return words

    def expect(self, *choices: str) -> str:
        if (token := self.take()).lower() not in choices:
            raise self.error(f"expected {' or '.join(map(repr, choices))}, but found {token!r:.40}")
        return token.lower()

    def take(self) -> str:
        if self.at == len(self.tokens):
            raise self.error("the file ends inside a block")
        self.at += 1
        if (token := self.tokens[self.at - 1][0]).startswith("/*"):
            raise self.error("a comment does not end")
        return token

    def error(self, message: str) -> ValueError:
        line = self.text.count("\n", 0, self.tokens[self.at - 1].start()) + 1
        return ValueError(f"{self.name}, line {line}: {message}")


def write_bif(path: StrPath, bif: Bif) -> None:
    """Write a network, with every digit of its probabilities.

    Names and states become words that other tools can read, and properties say what they were.
    """
    names = _spelled(bif.states, are_variables=True)
    states: dict[Any, list[str]] = {}
    lines = ["network unknown {", "}"]
    for name, values in bif.states.items():
        words = states[name] = list(_spelled(values).values())
        lines += [
            f"variable {names[name]} {{",
            f"  type discrete [ {len(words)} ] {{ {', '.join(words)} }};",
            *_property(_NAME, [names[name]], [str(name)]),
            *_property(_STATES, words, values),
            "}",
        ]
    for name, values in states.items():
        parents, rows = bif.parents[name], bif.tables[name].reshape(-1, len(values)).tolist()
        given = " | " + ", ".join(names[parent] for parent in parents) if parents else ""
        lines.append(f"probability ( {names[name]}{given} ) {{")
        for place, row in zip(product(*(states[parent] for parent in parents)), rows, strict=True):
            head = f"({', '.join(place)})" if parents else "table"
            lines.append(f"  {head} {', '.join(map(repr, row))};")
        lines.append("}")
    with atomic_write(path) as file:
        file.write("\n".join([*lines, ""]).encode())


def _spelled(names: Iterable[Any], are_variables: bool = False) -> dict[Any, str]:
    """Return a word of its own for each name. Names that are words already come first."""
    words = {name: _UNSAFE.sub("_", str(name)) or "_" for name in names}
    fold: Any = str.lower if are_variables else str  # as pgmpy compares them
    taken: set[str] = set()
    for name in sorted(words, key=lambda name: words[name] != name):
        word = stem = _KEYWORD.sub(r"\1_", words[name]) if are_variables else words[name]
        while fold(word) in taken:
            word = f"{stem}_{len(taken)}" if word == stem else word + "_"
        words[name] = word
        taken.add(fold(word))
    return words


def _property(key: str, words: list[str], originals: list[Any]) -> list[str]:
    changed = {word: x for word, x in zip(words, originals, strict=True) if word != x}
    text = json.dumps(changed, separators=(",", ":"))
    return [f"  property {key} = {quote(text, safe=':')};"] if changed else []
