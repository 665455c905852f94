"""The ``demo`` command: what structure adds, on real handwriting, with no download."""

from collections.abc import Iterable, Sequence
from typing import Any

import margrave as mg
from margrave.cli import output
from margrave.cli.output import Grid, percent

_Dates = list[list[int]]

_SHADES = " .:*#"
_SIDE = 8  # of an image, in pixels


def demo() -> None:
    """Read handwritten dates, offline and in seconds."""
    from margrave.datasets.digits import make_digit_dates

    X_train, y_train, X_test, truth = make_digit_dates(random_state=0)
    output.write(
        "Reading dates (YYYYMMDD) strung together from scikit-learn's handwritten digits.\n"
        f"{len(X_train):,} dates train a structured SVM; {len(X_test):,} made of other images "
        "test it.\n\n"
    )
    alone = _read_digit_by_digit(X_train, y_train, X_test)
    chained = _read_as_chain(X_train, y_train, X_test)

    rows = [["Digit by digit", *_scores(truth, alone)], ["Chain", *_scores(truth, chained)]]
    output.write_grids([Grid(["Reader", "Digits right %", "Dates right %"], rows)])
    output.write(
        "\nThe chain labels each image with a digit and its place in the date, and learns which\n"
        "label can follow which.\n"
    )
    mended = (i for i, date in enumerate(truth) if alone[i] != date and chained[i] == date)
    if (example := next(mended, None)) is not None:
        output.write(
            f"\nThe first test date that only the chain reads right:\n\n{_draw(X_test[example])}\n"
            f"Digit by digit: {_spell(alone[example])}\n"
            f"Chain:          {_spell(chained[example])}\n"
        )
    output.write("\nNext, on your own data: margrave train tagger FILE -o MODEL\n")


def _read_digit_by_digit(X_train: Sequence[Any], y_train: _Dates, X_test: Sequence[Any]) -> _Dates:
    """Use the same tagger on sequences of one digit, which leaves it no neighbours."""
    tagger = mg.SequenceTagger(random_state=0).fit(_singles(X_train), _singles(y_train))
    digits = iter(tagger.predict(_singles(X_test)))
    return [[int(next(digits)[0]) for _ in images] for images in X_test]


def _read_as_chain(X_train: Sequence[Any], y_train: _Dates, X_test: Sequence[Any]) -> _Dates:
    placed = [[10 * place + digit for place, digit in enumerate(date)] for date in y_train]
    tagger = mg.SequenceTagger(random_state=0).fit(X_train, placed)
    return [[int(label) % 10 for label in labels] for labels in tagger.predict(X_test)]


def _singles(sequences: Iterable[Any]) -> list[Any]:
    return [sequence[i : i + 1] for sequence in sequences for i in range(len(sequence))]


def _scores(truth: _Dates, predicted: _Dates) -> list[str]:
    import numpy as np

    right = np.equal(truth, predicted)
    return [percent(right.mean()), percent(right.all(axis=1).mean())]


def _draw(images: Any) -> str:
    """Return a date's images side by side, in characters."""
    shades = (images * (len(_SHADES) - 1)).round().astype(int).reshape(-1, _SIDE, _SIDE)
    return "".join(
        " ".join("".join(_SHADES[shade] for shade in image[row]) for image in shades).rstrip()
        + "\n"
        for row in range(_SIDE)
    )


def _spell(digits: list[int]) -> str:
    return "{}{}{}{}-{}{}-{}{}".format(*digits)
