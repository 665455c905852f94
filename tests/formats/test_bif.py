import numpy as np
import pytest
from numpy.testing import assert_allclose

from margrave.formats.bif import Bif, read_bif, write_bif

TEXT = """network x { property note = old; }
variable rain { type discrete [ 2 ] { yes, no }; }
variable grass { type discrete [ 3 ] { <5, a/b, 12+ }; }
probability ( rain ) { table 0.2, 0.8; }
probability ( grass | rain ) {
  (no) 0.1, 0.2, 0.7;
  (yes) 0.5, 0.5, 0;
}
"""
ROWS = "(no) 0.1, 0.2, 0.7;\n  (yes) 0.5, 0.5, 0;"


def read(tmp_path, text):
    (tmp_path / "x.bif").write_text(text)
    return read_bif(tmp_path / "x.bif")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (ROWS, "table 0.5 0.1 0.5 0.2 0 0.7;"),
        ("(no)", "default"),
        ("\n", " // a comment; }\r\n"),
        ("grass | rain", '"grass" /* given */ "rain"'),
        ("[ 2 ] { yes, no };", "[2]{yes no}; property position = (1, 2);"),
    ],
)
def test_dialects_read_alike(tmp_path, old, new):
    bif = read(tmp_path, TEXT.replace(old, new))
    assert bif.states == {"rain": ["yes", "no"], "grass": ["<5", "a/b", "12+"]}
    assert bif.edges == [("rain", "grass")]
    assert_allclose(bif.tables["grass"], [[0.5, 0.5, 0], [0.1, 0.2, 0.7]])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.2, 0.8", "0,2, 0,8", "line 4: expected 2 probabilities"),
        ("0.2, 0.8", "0.2, 0.6", "line 4: .* sum to 1"),
        ("0.2, 0.8", "nan, 1", "line 4: .* sum to 1"),
        ("(no)", "(yes)", "line 7: .* twice"),
        ("(no)", "(maybe)", "line 6: .* not states"),
        ("(no) 0.1, 0.2, 0.7;", "", r"lacks the row \['no'\]"),
        ("| rain", "| snow", "'snow' is not a declared"),
        ("[ 3 ]", "[ 4 ]", "line 3"),
        ("0;\n}", "0;", "ends inside"),
        ("probability ( rain ) { table 0.2, 0.8; }", "", "'rain' has no probability"),
        (TEXT, "", "no variable"),
    ],
)
def test_faults_are_named(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, TEXT.replace(old, new))


AWKWARD = ["New York", "New_York", "New  York", "a,b;{c}", '"é"\n', "", "//", "x=1%20", 7, "7"]


def test_names_come_back_as_they_were_in_a_file_that_pgmpy_reads(tmp_path):
    from pgmpy.readwrite import BIFReader

    names, rng = ["sepal width (cm)", "defaulted", "Defaulted"], np.random.default_rng(0)
    states = dict(zip(names, [AWKWARD, [False, True], ["a", "b"]], strict=True))
    parents = {name: names[:k] for k, name in enumerate(names)}
    shapes = [(10, ()), (2, (10,)), (2, (10, 2))]
    tables = {n: rng.dirichlet([1] * k, rows) for n, (k, rows) in zip(names, shapes, strict=True)}
    write_bif(tmp_path / "y", Bif(states, parents, tables))
    back = read_bif(tmp_path / "y")
    assert repr(back[:2]) == repr((states, parents))
    peer = BIFReader(str(tmp_path / "y"), include_properties=True)
    assert peer.variable_states["sepal_width__cm_"][1] == "New_York"
    for word, name in zip(peer.variable_names, names, strict=True):
        assert_allclose(back.tables[name], tables[name])
        assert_allclose(np.moveaxis(peer.get_model().get_cpds(word).values, 0, -1), tables[name])


@pytest.mark.parametrize(
    ("value", "message"),
    [("%7B", "line 2: .* damaged"), ("%7B%22yes%22:%22no%22%7D", "repeat a name or a state")],
)
def test_a_damaged_property_is_refused(tmp_path, value, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, TEXT.replace("no };", f"no }}; property original_states = {value};"))
