"""The user's own features, against python-crfsuite's reading of them."""

import enum
from collections import Counter, OrderedDict
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pycrfsuite
import pytest
from hypothesis import given
from hypothesis import strategies as st

from margrave.features.attributes import AttributeEncoder
from margrave.features.attributes.flattening import Attributes
from margrave.features.vocabulary import Vocabulary
from tests.features.reading import only, read

# No colon: where two entries spell one name we add their values, and the peer shows the last.
names = st.text("ab é\n", min_size=1, max_size=9)
numbers = st.booleans() | st.integers(-3, 3) | st.floats(-1e6, 1e6)
values = st.recursive(
    numbers | names | st.lists(names, unique=True, max_size=3) | st.sets(names, max_size=3),
    lambda inner: st.dictionaries(names, inner, max_size=3),
    max_leaves=4,
)
tokens = st.dictionaries(names, values, max_size=4) | st.lists(names, unique=True, max_size=4)
corpora = st.lists(st.lists(tokens, max_size=4), max_size=3)


def peer_rows(X):
    items = [item for sequence in X for item in pycrfsuite.ItemSequence(sequence).items()]
    return [Counter({name: value for name, value in item.items() if value}) for item in items]


@given(corpora, corpora, st.integers(1, 2))
def test_reads_tokens_as_crfsuite_does(X, X_new, min_count):
    encoder, expected = AttributeEncoder(Vocabulary(), {}), peer_rows(X)
    counts = Counter(name for row in expected for name in row)
    kept = {name for name in counts if counts[name] >= min_count}
    assert read(encoder, X, True, min_count) == [only(expected, kept)]
    assert read(encoder, X_new + X, False) == [only(peer_rows(X_new + X), kept)]
    assert encoder.n_attributes() == [len(kept)]


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ({"w": "a", "v": np.array([0.5, -2], np.float32)}, {"w:a": 1, "v:0": 0.5, "v:1": -2}),
        ({"v": [3, 0, True], "u": (1.5,)}, {"v:0": 3, "v:2": 1, "u:0": 1.5}),
        ({"v": np.arange(6.0)[1::2]}, {"v:0": 1, "v:1": 3, "v:2": 5}),
        ({"a": np.float32(2), "b": np.True_, "c": np.array(-1)}, {"a": 2, "b": 1, "c": -1}),
        ({np.str_("w"): np.str_("a"), 7: 2}, {"w:a": 1, "7": 2}),
        (MappingProxyType({"w": "a", "n": -1}), {"w:a": 1, "n": -1}),
        (Counter("aab"), {"a": 2, "b": 1}),
        (["a", "b", "a"], {"a": 2, "b": 1}),
        (["a", "e\u0301" * 3000, "b"], {"a": 1, "é" * 3000: 1, "b": 1}),
        ({"a" * 5000: 2, "w": "b" * 5000}, {"a" * 5000: 2, "w:" + "b" * 5000: 1}),
        (frozenset("ab"), {"a": 1, "b": 1}),
    ],
)
def test_forms_that_the_peer_lacks(token, expected):
    rows = read(AttributeEncoder(Vocabulary(), {}), [[["first"], token, ["last"]]], learn=True)
    assert rows == [[Counter(["first"]), Counter(expected), Counter(["last"])]]


Colour = enum.Enum("Colour", {"RED": "red"}, type=str)
Size = enum.Enum("Size", {"BIG": 3}, type=int)


class Shouting(dict):
    def items(self):
        return [(key, value.upper()) for key, value in super().items()]


class Doubled(list):
    def __iter__(self):
        return iter(self[:] * 2)


@pytest.mark.parametrize(
    ("token", "plain"),
    [
        ({Colour.RED: Colour.RED, "n": Size.BIG}, {"red": "red", "n": 3}),
        ({Colour.RED: [Colour.RED], Size.BIG: 2}, {"red": ["red"], "3": 2}),
        ({Colour.RED: {Colour.RED: {Colour.RED}}}, {"red:red": "red"}),
        ({Colour.RED: [1.5, 2]}, {"red:0": 1.5, "red:1": 2}),
        (MappingProxyType({Colour.RED: Colour.RED}), {"red": "red"}),
        ([Colour.RED], ["red"]),
        (Shouting(w="a"), {"w": "A"}),
        ({"in": Shouting(w="a")}, {"in:w": "A"}),
        (Doubled("a"), {"a": 2}),
        (OrderedDict(w="a", n=Decimal("0.5")), {"w": "a", "n": 0.5}),
        ({"v": np.ma.array([1, np.nan, 3], mask=[0, 1, 0])}, {"v": [1, 0, 3]}),
        ({"v": [1, np.ma.masked], "m": np.ma.masked, "n": np.ma.array(2, mask=True)}, {"v:0": 1}),
        ({"w": np.ma.array(["a", "b"], mask=[0, 1])}, {"w": "a"}),
    ],
)
def test_tokens_are_read_as_python_means_them(token, plain):
    (rows,) = read(AttributeEncoder(Vocabulary(), {}), [[plain, token, plain]], learn=True)
    assert +rows[0] == +rows[1] == +rows[2] != Counter()


@pytest.mark.parametrize(
    "value", [1j, np.complex64(1j), np.complex128(1), np.datetime64(1, "ns"), np.timedelta64(1)]
)
@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [x], np.array, lambda x: np.array([x])])
def test_complex_numbers_and_times_are_refused(value, wrap):
    with pytest.raises(ValueError, match="sequence 0, token 0, key 'v' is"):
        read(AttributeEncoder(Vocabulary(), {}), [[{"v": wrap(value)}]], learn=True)


@pytest.mark.parametrize(
    "token",
    [
        {"a": {"b": {"c": "d", "e": 2}, "f": True}, "g": "h"},
        {"a": ["b", "c"], "d": ("e",), "f": {"h", "g"}, "i": frozenset("j"), "k": [], "l": {}},
        {"a": np.float32(0.5), "b": np.True_, "c": 3, "d": np.str_("e")},
        {"a": np.ones(3), "b": {"c": np.ones(2, np.float32)}, "d": [0.5, 2], "e": (1.5,)},
        ["a", "b"],
        {"b", "a"},
    ],
)
def test_the_forms_in_the_manual_need_no_python(token, monkeypatch):
    """Only the first token may, to make room."""
    calls = []
    for name in "read_token", "read_entry":
        own = getattr(Attributes, name)
        monkeypatch.setattr(Attributes, name, lambda *a, f=own: calls.append(a[0].token) or f(*a))
    ((first, *rest),) = read(AttributeEncoder(Vocabulary(), {}), [[token] * 3], learn=True)
    assert first
    assert rest == [first, first]
    assert not any(calls)


def test_a_token_may_outgrow_every_buffer():
    words = [f"word{k}" for k in range(3000)]
    tokens = [words, {"a": {"b": words, "k" * 2000: {"c": set(words)}}}, dict.fromkeys(words, 2)]
    assert read(AttributeEncoder(Vocabulary(), {}), [tokens], learn=True) == [peer_rows([tokens])]


def test_attributes_are_numbered_in_the_order_of_sight():
    encoder = AttributeEncoder(Vocabulary(), {})
    read(encoder, [[{"z": 1, "v": [1.0, 2.0], "s": set("cab"), "n": {"y": "x"}}]], learn=True)
    assert encoder.names(0, range(7)) == ["z", "v:0", "v:1", "s:a", "s:b", "s:c", "n:y:x"]


def test_without_composing_an_enum_is_spelled_as_in_the_first_release():
    many = {f"k{k}": 1 for k in range(600)}  # which fill the buffers
    tokens = [many | {Colour.RED: "x"}, {Colour.RED: {"x": 1}}, {Colour.RED: ["x"]}]
    (rows,) = read(AttributeEncoder(Vocabulary(), {}, composes=False), [tokens], learn=True)
    assert [set(row) - set(many) for row in rows] == [{"red:x"}, *[{f"{Colour.RED}:x"}] * 2]


def test_the_bad_item_of_a_vector_is_named():
    with pytest.raises(ValueError, match="token 0, key 'e', item 500 is nan"):
        read(AttributeEncoder(Vocabulary(), {}), [[{"e": np.append(np.ones(500), np.nan)}]], True)
