"""What the tasks share whose files have one example a row."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from margrave.cli.options import option
from margrave.cli.output import sizes
from margrave.cli.tasks.base import Examples, NamedWeights, roles_of
from margrave.formats.tabular.rows import RowLayout
from margrave.formats.tabular.schema import Schema


@dataclass(frozen=True)
class TableOptions:
    header: bool | None = option("--header/--no-header", "Whether a table names its columns.")
    categorical: str | None = option("LIST", "Columns of numbers to read as categories.")
    decimal: str | None = option("MARK", "The decimal mark, if a table does not show it.")
    scale: bool | None = option("--scale/--no-scale", "Whether training evens out the units.")


def examples_of(file: Any, y: Any, labels: dict[str, int]) -> Examples:
    """Return a labelled file, given its number of labels and the word for them."""
    summary = sizes({"row": file.X.shape[0], "feature": file.X.shape[1]} | labels)
    examples = Examples(file.X, y, asdict(file.layout), summary, format=file.format)
    is_set = hasattr(file.layout, "label_columns")
    inputs, flags = (file.layout.inputs, file.layout.label_columns) if is_set else (file.layout, [])
    return with_roles(examples, inputs, flags) if isinstance(inputs, Schema) else examples


def with_roles(examples: Examples, schema: Schema, flags: Sequence[int] = ()) -> Examples:
    """Add the roles of a table's columns. `flags` are those of a set of labels."""
    names = schema.names or list(map(str, range(schema.n_columns)))
    roles = {f.position: "number" if f.categories is None else "category" for f in schema.fields}
    roles |= dict.fromkeys(flags or [schema.label_column], "label")
    return examples._replace(roles=roles_of(names, roles), inputs=[names[k] for k in schema.inputs])


def predict_rows(model: Any, X: Any) -> Any:
    """Predict for rows that a reader has already matched to the model's columns."""
    if hasattr(model, "columns"):  # so that one trained on a data frame asks for no names
        model.columns = model.columns._replace(is_from_reader=True)
    return model.predict(X)


def strongest_columns(inputs_of: Callable[[Any], RowLayout], model: Any, n: int) -> NamedWeights:
    """Return the largest weights, with the names and the units that a training file gave them."""
    from margrave.features.tables import strongest

    if not hasattr(model, "file_layout_"):
        return model.strongest_weights(n)  # type: ignore[no-any-return]
    inputs = inputs_of(model)
    coefficients = model.coef_ / inputs.scales if isinstance(inputs, Schema) else model.coef_
    features, labels, weights = strongest(coefficients.T, n)
    names = inputs.feature_names(list(map(int, features)))
    classes = model.classes_[-len(coefficients) :]  # one row may stand for the second of two
    found = zip(names, classes[labels].tolist(), map(float, weights), strict=True)
    return sorted(found, key=lambda item: -abs(item[2]))
