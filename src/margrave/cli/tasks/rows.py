"""What the tasks share whose files have one example a row."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

from margrave.cli.options import option
from margrave.cli.output import sizes
from margrave.cli.tasks.base import Examples, NamedWeights
from margrave.formats.tabular.rows import RowLayout
from margrave.formats.tabular.schema import Schema


@dataclass(frozen=True)
class TableOptions:
    header: bool | None = option("--header/--no-header", "Whether a table names its columns.")
    categorical: str | None = option("LIST", "Columns of numbers to read as categories.")
    scale: bool | None = option(
        "--scale/--no-scale", "Standardise a table; by default if it exceeds ±10."
    )


def examples_of(file: Any, y: Any, labels: dict[str, int], inputs: RowLayout) -> Examples:
    """Return a labelled file, given its number of labels and the word for them."""
    summary = sizes({"row": file.X.shape[0], "feature": file.X.shape[1]} | labels)
    if isinstance(inputs, Schema) and inputs.is_scaled:
        summary += "; numbers standardised"
    return Examples(file.X, y, asdict(file.layout), summary)


def predict_rows(model: Any, X: Any) -> Any:
    with warnings.catch_warnings():  # the reader has matched the columns by name
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return model.predict(X)


def strongest_columns(inputs_of: Callable[[Any], RowLayout], model: Any, n: int) -> NamedWeights:
    """Return the largest weights, with the names that a training file gave their features."""
    weights: NamedWeights = model.strongest_weights(n)
    if not hasattr(model, "file_layout_"):
        return weights
    names = inputs_of(model).feature_names([int(name[1:]) for name, _, _ in weights])  # "x3"
    return [(name, label, weight) for name, (_, label, weight) in zip(names, weights, strict=True)]
