"""The ``demo`` command: what structure adds, on real handwriting, with no download."""

from typing import Any

import margrave as mg
from margrave.cli import output
from margrave.cli.output import Grid, percent

_SHADES = " .:*#"
_SIDE = 8  # of an image, in pixels


def demo() -> None:
    """Read handwritten dates, offline and in seconds."""
    import numpy as np

    X_train, y_train, X_test, truth = map(np.array, mg.datasets.make_digit_dates(random_state=0))
    output.write(
        "Reading dates (YYYYMMDD) strung together from scikit-learn's handwritten digits.\n"
        f"{len(X_train):,} dates train a structured SVM; {len(X_test):,} made of other images "
        "test it.\n\n"
    )
    # Sequences of one digit leave the same tagger no neighbours.
    singles = (-1, 1, _SIDE**2)
    digits = _tag(X_train.reshape(singles), y_train.reshape(-1, 1), X_test.reshape(singles))
    alone = np.reshape(digits, truth.shape)
    chained = np.array(_tag(X_train, y_train + 10 * np.arange(truth.shape[1]), X_test)) % 10

    rows = [["Digit by digit", *_scores(alone == truth)], ["Chain", *_scores(chained == truth)]]
    output.write_grids([Grid(["Reader", "Digits right %", "Dates right %"], rows)])
    output.write(
        "\nThe chain labels each image with a digit and its place in the date, and learns which\n"
        "label can follow which.\n"
    )
    is_mended = (alone != truth).any(axis=1) & (chained == truth).all(axis=1)
    if is_mended.any():
        example = is_mended.argmax()
        output.write(
            f"\nThe first test date that only the chain reads right:\n\n{_draw(X_test[example])}\n"
            f"Digit by digit: {_spell(alone[example])}\n"
            f"Chain:          {_spell(chained[example])}\n"
        )
    output.write("\nNext, on your own data: margrave train tagger FILE -o MODEL\n")


def _tag(X_train: Any, y_train: Any, X_test: Any) -> Any:
    tagger = mg.SequenceTagger(random_state=0).fit(list(X_train), y_train.tolist())
    return tagger.predict(list(X_test))


def _scores(is_right: Any) -> list[str]:
    return [percent(is_right.mean()), percent(is_right.all(axis=1).mean())]


def _draw(images: Any) -> str:
    """Return a date's images side by side, in characters."""
    shades = (images * (len(_SHADES) - 1)).round().astype(int).reshape(-1, _SIDE, _SIDE)
    return "".join(
        " ".join("".join(_SHADES[shade] for shade in image[row]) for image in shades).rstrip()
        + "\n"
        for row in range(_SIDE)
    )


def _spell(digits: Any) -> str:
    return "{}{}{}{}-{}{}-{}{}".format(*digits)
