import numpy as np
import pytest

from margrave._core.spelling import match, none_known


@pytest.mark.parametrize(
    ("value", "known"),
    [
        ("red", "Red"),
        ("New  York ", "New York"),
        ("0", 0),
        (1, "1"),
        (np.float32(2), "2"),
        ("+1", 1.0),
        ("true", True),
        ("cafe\u0301", "caf\xe9"),
    ],
)
def test_a_value_stands_for_the_one_that_differs_only_in_spelling(value, known):
    assert match([value, "new"], ["other", known]) == {value: 1, "new": -1}


def test_a_value_between_two_known_ones_matches_only_its_equal():
    assert match(["us", "US", "Us"], ["US", "us"]) == {"us": 1, "US": 0, "Us": -1}


def test_none_is_not_the_word_none():
    assert match([None], ["none"]) == {None: -1}


def test_the_error_shows_both_sets():
    assert "'a', 'b', but it was trained on 0, 1, 2, 3, 4, 5, 6, 7 and 2 more" in str(
        none_known("y", ["b", "a", "a"], range(10))
    )
