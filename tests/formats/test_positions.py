import pytest

from margrave.formats.positions import match_names


@pytest.mark.parametrize(
    ("wanted", "own", "expected"),
    [
        (["a", "b", "c"], ["B ", "x", "a"], [2, 0, -1]),
        (["a", "A"], ["A", "a"], [1, 0]),
        (["a", "A"], ["a", "b"], [0, -1]),
        (["ab", "Ab"], ["AB"], [-1, -1]),
        (["a", "b"], ["a", "a", "b"], [-1, 2]),
        (["a", "a"], ["a", "b"], [-1, -1]),
        (["a", "a"], ["a", "a"], [0, 1]),
        ([2020], ["2020"], [0]),
    ],
)
def test_no_column_stands_for_two_names(wanted, own, expected):
    assert match_names(wanted, own) == expected
