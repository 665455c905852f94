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


def test_names_that_bif_cannot_hold_are_not_changed_silently(tmp_path):
    bif = read(tmp_path, TEXT)
    with pytest.warns(UserWarning, match="written as 'a_b'"):
        write_bif(tmp_path / "y", Bif(bif.states | {"rain": ["a b", "c"]}, *bif[1:]))
    assert read_bif(tmp_path / "y").states["rain"] == ["a_b", "c"]
    with pytest.raises(ValueError, match="both"):
        write_bif(tmp_path / "y", Bif(bif.states | {"rain": ["a_b", "a b"]}, *bif[1:]))
