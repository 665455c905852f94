from datetime import datetime

import numpy as np
import pytest
from sklearn.datasets import load_digits

from margrave.datasets import make_digit_dates


def test_dates_are_real_and_their_images_show_their_digits():
    X_train, y_train, X_test, y_test = make_digit_dates(200, 100)
    assert (len(X_train), len(X_test)) == (200, 100)
    pixels, digits = load_digits(return_X_y=True)
    digit_of = {(row / 16).tobytes(): digit for row, digit in zip(pixels, digits, strict=True)}
    for images, date in zip(X_train + X_test, y_train + y_test, strict=True):
        assert [digit_of[image.tobytes()] for image in images] == date
        assert 1950 <= datetime.strptime("".join(map(str, date)), "%Y%m%d").year <= 2029


def test_no_image_is_in_both_parts():
    X_train, _, X_test, _ = make_digit_dates()
    train, test = ({image.tobytes() for image in np.vstack(X)} for X in (X_train, X_test))
    assert train.isdisjoint(test)


def test_the_seed_alone_fixes_the_test_dates():
    assert make_digit_dates(0, 5)[3] == make_digit_dates(9, 5)[3] != make_digit_dates(9, 5, 1)[3]


def test_negative_sizes_are_refused():
    with pytest.raises(ValueError, match="negative"):
        make_digit_dates(-1)
