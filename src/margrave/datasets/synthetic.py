"""Data that is made, not downloaded: handwritten dates, and an HMM to sample from."""

from datetime import date
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import scipy.special
from numpy.typing import NDArray

from margrave._core import checks

if TYPE_CHECKING:
    from margrave.estimators.hmm import HMM

_Images: TypeAlias = list[NDArray[np.float64]]
_Digits: TypeAlias = list[list[int]]

_FIRST_DAY = date(1950, 1, 1).toordinal()
_LAST_DAY = date(2029, 12, 31).toordinal()
_FULL_INK = 16
_N_STATES, _N_SYMBOLS, _CLOCKWISE = 10, 7, 0.7


def make_digit_dates(
    n_train: int = 1000, n_test: int = 1000, random_state: int | None = 0
) -> tuple[_Images, _Digits, _Images, _Digits]:
    """String real handwritten digits into random dates from 1950 to 2029, as YYYYMMDD.

    Training dates draw on the first half of the 1,797 images and test dates on the second, so
    no image is in both. Nothing is downloaded. The images are E. Alpaydin and C. Kaynak's
    "Optical Recognition of Handwritten Digits", from the UCI Machine Learning Repository.

    Parameters
    ----------
    n_train, n_test : int, default=1000
        The number of dates in each part.
    random_state : int or None, default=0
        The seed for the dates and the choice of images.

    Returns
    -------
    X_train : list of ndarray of shape (8, 64)
        For each date, a row a digit: its 8x8 pixels, from 0 (blank) to 1.
    y_train : list of list of int
        The eight digits of each date.
    X_test, y_test
        Likewise.
    """
    from sklearn.datasets import load_digits

    if n_train < 0 or n_test < 0:
        raise ValueError(f"n_train and n_test cannot be negative, but are {n_train} and {n_test}")
    pixels, digits = load_digits(return_X_y=True)
    images = pixels / _FULL_INK
    half = len(digits) // 2
    # Separate streams, so that the test dates do not depend on n_train.
    train_rng, test_rng = np.random.default_rng(random_state).spawn(2)
    return (
        *_write_dates(n_train, images[:half], digits[:half], train_rng),
        *_write_dates(n_test, images[half:], digits[half:], test_rng),
    )


def _write_dates(
    n_dates: int, images: NDArray[np.float64], digits: NDArray[np.int64], rng: np.random.Generator
) -> tuple[_Images, _Digits]:
    days = rng.integers(_FIRST_DAY, _LAST_DAY, n_dates, endpoint=True).tolist()
    dates = [list(map(int, f"{date.fromordinal(day):%Y%m%d}")) for day in days]
    wanted = np.array(dates, dtype=int).reshape(n_dates, 8)
    chosen = np.empty_like(wanted)
    for digit in range(10):
        places = wanted == digit
        chosen[places] = rng.choice(np.flatnonzero(digits == digit), places.sum())
    return list(images[chosen]), dates


def make_ring_hmm(q: float = 1.5) -> "HMM":
    """Return an HMM with 10 states on a ring and 7 symbols; its ``sample`` method makes data.

    The start is uniform. A step is clockwise with probability 0.7, and otherwise to any state.

    Parameters
    ----------
    q : float, default=1.5
        How much symbols tell: p(o | s) is proportional to exp(q cos(2π (s / 10 − o / 7))).

    Returns
    -------
    HMM
        Its ``loss`` is the distance along the ring.
    """
    from margrave.estimators.hmm import HMM

    states, uniform = np.arange(_N_STATES), np.full(_N_STATES, 1 / _N_STATES)
    steps = (states - states[:, None]) % _N_STATES
    angles = 2 * np.pi * (states[:, None] / _N_STATES - np.arange(_N_SYMBOLS) / _N_SYMBOLS)
    emissions = scipy.special.softmax(checks.positive("q", q, or_zero=True) * np.cos(angles), 1)
    transitions = _CLOCKWISE * (steps == 1) + (1 - _CLOCKWISE) * uniform
    return HMM.from_tables(uniform, transitions, emissions, loss=np.minimum(steps, steps.T))
