"""Wapiti's patterns, against building every string with Python's regular expressions."""

import gzip
import re
import string
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import margrave as mg
from margrave.features.text.columns import ColumnEncoder
from margrave.features.text.templates import parse_templates
from margrave.features.text.wapiti_regex import Regex
from tests.features.reading import only, read

CLASSES = {
    "a": "A-Za-z",
    "d": "0-9",
    "l": "a-z",
    "p": re.escape(string.punctuation),
    "s": r"\s",
    "u": "A-Z",
    "w": "A-Za-z0-9",
}


def python_search(regex, word):
    def translate(found):
        item = found[0]
        if item[0] == "\\" and item[1].lower() in CLASSES:
            return f"[{'^' * item[1].isupper()}{CLASSES[item[1].lower()]}]"
        is_anchor = (item, found.start()) in [("^", 0), ("$", len(regex) - 1)]
        return item if is_anchor or item in ".?" else "*?" if item == "*" else re.escape(item[-1])

    found = re.search(re.sub(r"\\.|.", translate, regex), word)
    return found and found[0]


def spell(line, sequence, t):
    def command(found):
        name, absolute, row, column, regex = found.groups()
        row, n = int(row), len(sequence)
        at = t + row if not absolute else n + row if row < 0 else row - 1
        if at < 0:
            value = "_x-" + "1234#"[min(-at - 1, 4)]
        else:
            value = sequence[at][int(column)] if at < n else "_x+" + "1234#"[min(at - n, 4)]
        if name in "tT":
            value = str(python_search(regex, value) is not None).lower()
        elif name in "mM":
            value = python_search(regex, value) or ""
        return value.lower() if name.isupper() else value

    return re.sub(r'%(\w)\[(@?) *(-?\d+),(\d+)(?:,"(.*?)")?\]', command, line)


def build_strings(text, X):
    lines = [line.split("#")[0].strip() for line in text.splitlines()]
    lines = [line[0].lower() + line[1:] for line in lines if line]

    def rows(lines, first):
        places = [(sequence, t) for sequence in X for t in range(first, len(sequence))]
        return [Counter(spell(line, *place) for line in lines) for place in places]

    on_edges = [line for line in lines if line[0] in "b*" and "%" in line]
    on_tokens = rows([line for line in lines if line[0] in "u*"], 0)
    return [on_tokens, rows(on_edges, 1)] if on_edges else [on_tokens]


def check_expansion(text, X, X_new, n_columns=2):
    encoder, expected = ColumnEncoder(parse_templates(text), n_columns, 0), build_strings(text, X)
    assert read(encoder, X, True) == expected
    known = [set().union(*rows) for rows in expected]
    for reader in encoder, ColumnEncoder.from_state(encoder.state()):
        assert read(reader, X_new, False) == list(map(only, build_strings(text, X_new), known))


atoms = st.sampled_from([*"ab.+[", r"\.", r"\*", r"\$", *(f"\\{c}" for c in "adlpsuwADLPSUW")])
items = st.lists(st.tuples(atoms, st.sampled_from(["", "*", "?"])).map("".join), max_size=4)
regexes = st.tuples(st.sampled_from(["", "^"]), items.map("".join), st.sampled_from(["", "$"]))
regexes = regexes.map("".join)
words = st.text("abAB1.+*$ ", max_size=6)
rows = st.builds("{}{}".format, st.sampled_from(["", "", "@"]), st.integers(-7, 7))
places = st.builds("{},{}".format, rows, st.integers(0, 1))
macros = st.builds("%{}[{}]".format, st.sampled_from("xX"), places) | st.builds(
    '%{}[{},"{}"]'.format, st.sampled_from("tTmM"), places, regexes
)
lines = st.builds(
    lambda name, macros, end: name + "/".join(macros) + end,
    st.sampled_from(["u:", "U:", "b:", "B:", "*:"]),
    st.lists(macros, min_size=1, max_size=3),
    st.sampled_from(["", " # why"]),
)
corpora = st.lists(st.lists(st.tuples(words, words), max_size=7), min_size=1, max_size=4)


@settings(max_examples=500)
@given(regexes, st.lists(words, min_size=5))
def test_expressions_match_as_pythons_do(regex, words):
    assert list(map(Regex(regex).search, words)) == [python_search(regex, w) for w in words]


@given(st.lists(lines, min_size=1, max_size=5), corpora, corpora)
def test_expansion_matches_string_building(lines, X, X_new):
    check_expansion("\n".join(["*", *lines]), X, X_new)


@pytest.mark.parametrize(
    ("pattern", "data", "n_columns"),
    [("pattern", "formats/wapiti/train.txt.gz", 1), ("chpattern", "conll2000/test.txt.gz", 2)],
)
def test_the_patterns_that_wapiti_ships(data_dir, pattern, data, n_columns):
    text = gzip.decompress((data_dir / f"formats/wapiti/{pattern}.txt.gz").read_bytes()).decode()
    X, _ = mg.formats.read_columns(data_dir / data, label_column=-1)
    X = [[(token,) if n_columns == 1 else token for token in sequence] for sequence in X[:30]]
    check_expansion(text, X[::2], X, n_columns)


def test_an_expression_that_defeats_backtracking_is_answered():
    regex = Regex("a?" * 60 + "a*" * 60 + "a" * 60 + "b")
    assert regex.search("a" * 300) is None
    assert regex.search("a" * 300 + "bc") == "a" * 300 + "b"


def test_classes_cover_all_scripts():
    assert Regex(r"^\u\l*\p$").search("Żółć…") == "Żółć…"


def test_patterns_are_saved_with_the_model(tmp_path):
    templates = mg.Templates('u:%M[0,0,"..$"]/%t[@1,0,"#"]')
    X, y = [["#", "red"], ["a", "red"], ["a", "big"]], [[0, 1], [0, 2], [0, 3]]
    mg.SequenceTagger(templates, C=10).fit(X, y).save(tmp_path / "model")
    assert mg.load(tmp_path / "model").predict([["#", "BED"], ["a", "FIG"]]) == [[0, 1], [0, 3]]


def test_crfpp_templates_have_no_trailing_comments():
    encoder = ColumnEncoder(parse_templates("U#1:%x[-1,0] 5% #"), 1, 0)
    assert read(encoder, [["a"]], True) == [[{"U#1:_B-1 5% #": 1}]]


@pytest.mark.parametrize(
    "line",
    [
        "u:%t[0,0]",
        'u:%x[0,0,"a"]',
        'u:%m[0,0,"a**"]',
        'u:%m[0,0,"?"]',
        'u:%m[0,0,"a]',
        "u:%y[0,0]",
        "u:%x[101,0]",
        "u#1:%x[0,0]",
        "%X[0,0]",
    ],
)
def test_a_bad_pattern_is_refused_with_its_line(line):
    with pytest.raises(ValueError, match="line 2"):
        mg.Templates(f"u:%x[0,0]\n{line}")


@pytest.mark.parametrize(
    "macro", [[0, 0, "%m\\"], [0, 0, "%q"], [0, 0, 5], [0, 0, "%x", 2**63], [0, 0, "%x", 1.5]]
)
def test_a_bad_macro_in_a_model_is_refused(macro):
    state = ColumnEncoder(parse_templates("u:%x[0,0]"), 1, 0).state()
    with pytest.raises((ValueError, TypeError), match=r"template|expression"):
        ColumnEncoder.from_state(state | {"templates": [[0, ["u:", ""], [macro]]]})
