"""What the tasks share whose files have one example a row."""

import warnings
from dataclasses import dataclass
from typing import Annotated, Any

from margrave.cli.options import option
from margrave.cli.tasks.base import Task
from margrave.formats.tabular.rows import RowLayout
from margrave.formats.tabular.schema import Schema
from margrave.formats.wording import count_of


@dataclass(frozen=True)
class RowTask(Task):
    """The options for tables, and the names that a training file gave its features."""

    header: Annotated[
        bool | None, option("--header/--no-header", help="Whether a table names its columns.")
    ] = None
    categorical: Annotated[
        str | None, option(metavar="LIST", help="Columns of numbers to read as categories.")
    ] = None
    scale: Annotated[
        bool | None,
        option("--scale/--no-scale", help="Standardise a table; by default if it exceeds ±10."),
    ] = None

    def inputs_of(self, model: Any) -> RowLayout:
        """Return how a model reads a file's features."""
        raise NotImplementedError

    def strongest_weights(self, model: Any, n: int) -> list[tuple[str, Any, float]]:
        weights = super().strongest_weights(model, n)
        if not hasattr(model, "file_layout_"):
            return weights
        features = [int(name[1:]) for name, _, _ in weights]  # "x3"
        names = self.inputs_of(model).feature_names(features)
        return [
            (name, label, weight) for name, (_, label, weight) in zip(names, weights, strict=True)
        ]


def predict_rows(model: Any, X: Any) -> Any:
    """Return a model's predictions for a file's rows."""
    with warnings.catch_warnings():  # the reader has matched the columns by name
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        return model.predict(X)


def summarise(X: Any, labels: str, layout: RowLayout) -> str:
    """Return a training file's size, given words for its labels."""
    sizes = count_of(X.shape[0], "row"), count_of(X.shape[1], "feature"), labels
    is_scaled = isinstance(layout, Schema) and layout.is_scaled
    return ", ".join(sizes) + ("; numbers standardised" if is_scaled else "")


def label_scores(labels: list[str], figures: Any) -> dict[str, Any]:
    """Return scikit-learn's precisions, recalls, F1s and supports as JSON, label by label."""
    return {
        label: {"precision": precision, "recall": recall, "f1": f1, "support": int(support)}
        for label, precision, recall, f1, support in zip(labels, *figures, strict=True)
    }
