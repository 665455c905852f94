import math

import numpy as np
import pytest

from margrave.formats import read_columns
from margrave.formats.tokens.columns import parse as parse_columns
from margrave.formats.tokens.measurements import find_measurements, read_numbers

N = 2000
rng = np.random.default_rng(0)
STATES = np.repeat(rng.integers(3, size=N // 10), 10)
SIGNAL = STATES + rng.normal(0, 0.5, N)
CODES = rng.permutation(300).reshape(3, -1)[STATES, rng.integers(100, size=N)]
COLUMNS = {
    "reals": (SIGNAL.round(3), True),
    "decimal commas": ([f"{x:.2f}".replace(".", ",") for x in SIGNAL], True),
    "gaps": ([x if k % 3 else "NA" for k, x in enumerate(SIGNAL.round(3))], True),
    "a converter's counts": ((500 + 100 * SIGNAL).astype(int), True),
    "pulse": ((80 + 15 * SIGNAL).astype(int), True),
    "large and distinct": ((1e7 * (9 + SIGNAL)).astype(int), True),
    "signed noise": (rng.integers(-99, 99, N), True),
    "a few codes": (STATES, False),
    "word numbers": (CODES, False),
    "codes that were saved as floats": (CODES.astype(float), False),
    "bit strings": ([f"{int(50 + 20 * x):08b}" for x in SIGNAL], False),
    "token indices": (np.arange(N) % 50, False),
    "token indices with an odd one": ([4.1 if k % 50 == 5 else k % 50 for k in range(N)], False),
    "times": (np.arange(N) % 50 / 4, True),
    "sections": (rng.choice(["1.1", "2.10", "3"], N), False),
    "versions": (rng.choice(["1.1", "2.5", "3"], N), False),
    "sums": ([x if k % 30 else ["+", "kg"][k % 60 > 0] for k, x in enumerate(SIGNAL)], False),
    "row numbers": (np.arange(N), False),
    "sentence numbers": (np.arange(N) // 50, False),
    "years in text": ([1900 + k % 99 if k % 2 else "in" for k in range(N)], False),
}


def table(cells):
    rows = [f"{cell} s{state}\n" for cell, state in zip(cells, STATES, strict=True)]
    return parse_columns("\n".join("".join(rows[k : k + 50]) for k in range(0, N, 50)), "f")


@pytest.mark.parametrize("name", COLUMNS)
def test_measurements_are_told_from_symbols(name):
    cells, expected = COLUMNS[name]
    assert bool(find_measurements(table(cells), 1, [0])) == expected


def test_the_user_may_choose_the_other_reading():
    assert not find_measurements(table(SIGNAL), 1, [0], categorical=[0])
    assert not find_measurements(table(CODES), 1, [0])
    assert find_measurements(table(CODES), 1, [0], numeric=[0])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*SIGNAL[:4], "oops", *SIGNAL[5:]], "f, line 5: .*'oops'.*--categorical 0"),
        ([f"{1 + k % 9},{k % 1000:03}" for k in range(N)], "line 1: .*decimals or thousands"),
        ([f"{x:.2f}" if x > 0 else f"({-x:.2f})" for x in SIGNAL], "is not a finite number"),
    ],
    ids=["a stray word", "an unsettled comma", "brackets for a sign"],
)
def test_what_is_in_doubt_is_an_error(cells, message):
    file = table(cells)
    with pytest.raises(ValueError, match=message):
        read_numbers(file, 0, find_measurements(file, 1, [0])[0].decimal)


def test_quotes_do_not_hide_a_header():
    assert parse_columns('"x"\t"y"\n' + '"1.5"\t"a"\n' * 4, "f").header == ["x", "y"]


def test_the_reader_returns_numbers(tmp_path):
    (path := tmp_path / "f").write_text("left right state\n" + "1,5 -2,25 a\n? 3,5 b\n" * 4)
    [[first, second, *_]], [labels] = read_columns(path)
    assert (first, second[1], labels) == ((1.5, -2.25), 3.5, ["a", "b"] * 4)
    assert math.isnan(second[0])
    assert read_columns(path, categorical=["left", "right"])[0][0][0] == ("1,5", "-2,25")
