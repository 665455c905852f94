import io
import pickle
import re

import numpy as np
import pytest

from margrave.constraints import at, at_most, count, fix, has, implies, parse, read
from tests.structures.rules.worlds import WORLDS, world_named

A, B = count("a"), count("b")
AWKWARD = [
    A - 1 <= 0,
    1 - A - (B - A) + 2 >= -B,
    -(A + B) * 2 > -3,
    A - (A + B) - -1.5 != B,
    np.float64(0.25) * A + np.int32(2) == 1e-05,
    sum(at(k, "a") for k in range(1200)) <= 3,
    has("a") | has("b") & ~has("c") | (has("d") | has("e")),
    ~~(has("a") & has("b")) & has("c"),
    implies(A > 1, implies("b", B == 2)).soft(),
    has(["it's", 'a "b"', "#", "two\nlines", "\\", "\u2028", "é", ""]).soft(0).only_in(0),
    at_most(2, np.array([3, -1])).only_in(4).soft(1e-9),
    fix(-1, {np.str_("b"), "a"}),
]


@pytest.mark.parametrize("name", [*WORLDS, "awkward"])
def test_rules_print_as_code_that_parses_back(name):
    rules = AWKWARD if name == "awkward" else list(world_named(name).meanings)
    again = parse("\n".join(map(str, rules)))
    assert again == rules
    assert [rule._formula for rule in again] == [rule._formula for rule in rules]


def test_words_may_stand_for_operators():
    assert parse("not has('a') and has('b') or has('c')") == [~has("a") & has("b") | has("c")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    text = "# Rules\n\n  has('é')  # why\n\tat_most(1, '#').soft(penalty=2)"
    (tmp_path / "rules").write_text(text, encoding, newline=newline)
    assert read(tmp_path / "rules") == [has("é"), at_most(1, "#").soft(2)]


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("has(PER)", "a label goes in quotes: 'PER'"),
        ("has('a'", "never closed"),
        ("hass('a')", "'hass' is not one of count, "),
        ("print('a')", "'print' is not one of"),
        ("has('a').hard()", "is not one of"),
        ("count('a').soft()", "is not one of"),
        ("has('a').soft", "not part of the rule language"),
        ("count('a')", "not a rule: compare it"),
        ("0 <= count('a') <= 1", "not part of the rule language"),
        ("count('a') / 2 <= 1", "counts take + - *"),
        ("'a' * 3", "counts take + - *"),
        ("has('a') == has('b')", "rules take & | ~"),
        ("count('a') * count('b') <= 1", "counts and numbers"),
        ("count('a') <= 1e999", "within ±1e9"),
        ("count('a') <= " + "9" * 400, "within ±1e9"),
        ("has('a').soft(" + "9" * 400 + ")", "too large"),
        ("has('a') & count('b')", "is not a rule"),
        ("has('a').soft() | has('b')", "put them last"),
        ("has('a').soft(-1)", "penalty must be"),
        ("has('a').only_in(-1)", "example must be"),
        ("at_most(1.5, 'a')", "k must be an integer"),
        ("at_most('a', 1)", "k must be an integer"),
        ("at_most(1)", "missing 1 required"),
        ("has(1.5)", "a label is a string or an integer"),
        ("has('a\0')", "null bytes"),
        ("~" * 2000 + "has('a')", "nests too deeply"),
        ("~" * 50_000 + "has('a')", "nests too deeply"),
        ("has('" + "a" * 100_000 + "')", "over the limit of 100,000"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_bad_text_is_refused_with_its_line(line, reason):
    with pytest.raises(ValueError, match=f"^line 3, .*{re.escape(reason)}"):
        parse(f"has('a')\n\n{line}\n")


def test_an_error_in_a_file_names_the_file(tmp_path):
    (tmp_path / "rules.txt").write_text("has(a)")
    with pytest.raises(ValueError, match=r"rules\.txt, line 1"):
        read(tmp_path / "rules.txt")


def test_pythons_own_logic_is_refused_rather_than_misread():
    with pytest.raises(TypeError, match="one comparison a rule"):
        assert 0 <= A <= 1
    with pytest.raises(TypeError, match="use &"):
        assert has("a") or has("b")


EITHER = (has("a") | ~at_most(2, ["b", "c"])).soft(0.5).only_in(3)
SUM = 2 * count("a") + 1


def contents(value):
    """Spell all that a rule holds, with the classes of its formula."""
    return type(value), repr(sorted(vars(value).items()))


@pytest.mark.parametrize("value", [EITHER, SUM], ids=str)
def test_a_pickle_names_only_the_public_class(value):
    named = []

    class Watcher(pickle.Unpickler):
        def find_class(self, *name):
            named.append(name)
            return super().find_class(*name)

    assert contents(Watcher(io.BytesIO(pickle.dumps(value))).load()) == contents(value)
    assert named == [("margrave.constraints", type(value).__name__)]


@pytest.mark.parametrize("value", [EITHER, SUM], ids=str)
def test_a_pickle_from_a_later_version_is_refused(value):
    with pytest.raises(ValueError, match="newer version"):
        object.__new__(type(value)).__setstate__(value.__getstate__() | {"version": 2})
