"""The Bayesian network, on tables."""

import warnings
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from margrave.cli.options import Reading, option, parse_columns
from margrave.cli.output import Grid
from margrave.cli.tasks.base import Examples, Task
from margrave.cli.tasks.classifier import class_grids, score_classes
from margrave.formats.tabular.rows import RowFile
from margrave.formats.tabular.schema import Field, Schema
from margrave.formats.tabular.sheet import Sheet, parse_sheet
from margrave.formats.tabular.values import as_labels, is_missing
from margrave.formats.text import display_name, read_text
from margrave.formats.tokens.parsed_file import require_rows
from margrave.formats.wording import count_of

_BUILT_GRAPHS = (None, "tan", "naive")
_MANY_VALUES = 20


@dataclass(frozen=True)
class NetworkTask(Task):
    """Train a Bayesian network on a table (CSV, TSV or spaces).

    A table has one example a row, with its label in the last column. Columns of numbers are cut
    into bins, and empty cells are missing values.
    """

    name = "network"
    estimator = "BayesianNetwork"

    graph: Annotated[
        str | None, option(metavar="NAME", help="tan (tree-augmented), naive, or a BIF file.")
    ] = None
    bins: Annotated[int | None, option(metavar="N", help="Bins for a column of numbers.")] = None
    regularizer: Annotated[str | None, option(metavar="NAME", help="ml, uniform or l2.")] = None
    smoothing: Annotated[float | None, option(metavar="X", help="Add this to every count.")] = None
    selection: Annotated[
        float | None, option(metavar="X", help="Skip rows that counting gets more wrong than this.")
    ] = None
    header: Annotated[
        bool | None, option("--header/--no-header", help="Whether the table names its columns.")
    ] = None
    categorical: Annotated[
        str | None, option(metavar="LIST", help="Columns of numbers to read as categories.")
    ] = None

    def parameters(self) -> dict[str, Any]:
        names = "graph", "bins", "regularizer", "smoothing", "selection"
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def sources(self) -> list[str | None]:
        return [] if self.graph in _BUILT_GRAPHS else [self.graph]

    def read_training(self, path: str, reading: Reading, dev: str | None) -> list[Examples]:
        from margrave._models.network.domain import read_graph

        _check_format(reading)
        states = {} if self.graph in _BUILT_GRAPHS else read_graph(self.graph).states
        text = read_text(path, reading.encoding)
        sheet = parse_sheet(text, display_name(path), header=self.header, known_names=states)
        if states and not sheet.header:
            raise ValueError(f"{sheet.name} needs a header that names the graph's variables")
        categorical = range(len(sheet.columns)) if states else parse_columns(self.categorical)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* they hardly repeat")
            options = {"categorical": categorical or (), "encoding": reading.encoding}
            schema = Schema.of(sheet, reading.label, reading.inputs, **options)  # type: ignore[arg-type]
        if reading.inputs is None:
            schema = _without_identifiers(schema, sheet)
        tables = [(sheet, schema.label_column, [field.position for field in schema.fields])]
        if dev is not None:
            tables.append(_open(dev, schema, replace(reading, label_column=None, columns=None)))
        return [_examples(*table, schema, states) for table in tables]

    def predict(self, model: Any, path: str, reading: Reading) -> str:
        file = _read(model, path, reading)
        return file.with_predictions(list(map(str, model.predict(file.X))))

    def evaluate(self, model: Any, path: str, reading: Reading) -> dict[str, Any]:
        return score_classes(model, _read(model, path, reading), path)

    def tabulate(self, scores: dict[str, Any]) -> list[Grid]:
        return class_grids(scores)

    def describe(self, model: Any) -> dict[str, Any]:
        masses = {str(name): float(mass.max()) for name, mass in model.missing_mass_.items()}
        facts = {
            "n_features": model.n_features_in_,
            "edges": [f"{parent} -> {child}" for parent, child in model.edges_],
            "n_cells": sum(table.size for table in model.tables_.values()),
            "missing_mass": {name: mass for name, mass in masses.items() if mass},
            "distance_from_ml": model.distance_from_ml(),
        }
        if hasattr(model, "file_layout_"):
            facts["file_layout"] = Schema.from_dict(model.file_layout_).summary()
        return facts


def _check_format(reading: Reading) -> None:
    if reading.format not in (None, "csv"):
        raise ValueError(f"a network reads only csv (any table), not {reading.format!r}")


def _without_identifiers(schema: Schema, sheet: Sheet) -> Schema:
    """Leave out columns of names, each of which would get a table with a cell for every row."""
    kept = []
    for field in schema.fields:
        if len(field.categories or ()) > max(_MANY_VALUES, len(sheet.row_lines) / 2):
            warnings.warn(
                f"{sheet.name}: {sheet.title(field.position)} was left out, as its values hardly "
                "repeat; --columns can keep it",
                stacklevel=2,
            )
        else:
            kept.append(field)
    if not kept:
        raise ValueError(f"{sheet.name} has no input column whose values repeat")
    return replace(schema, fields=kept)


def _names(schema: Schema) -> list[str]:
    """Return a variable's name for each column."""
    names = schema.names
    is_usable = names and len(set(names)) == len(names)
    return names if is_usable else [f"column_{k}" for k in range(schema.n_columns)]


def _open(path: str, schema: Schema, reading: Reading) -> tuple[Sheet, Any, list[int]]:
    """Return a later table, with its label column, if it has one, and its inputs."""
    _check_format(reading)
    name = display_name(path)
    sheet = schema.parse(read_text(path, reading.encoding, fallback=schema.encoding), name)
    require_rows(name, sheet.row_lines)
    return sheet, *schema.locate(sheet, reading.label, reading.inputs)


def _cells(sheet: Sheet, column: int, field: Field, states: Any) -> list[Any]:
    if field.categories is None:
        return sheet.numbers(column)
    # A graph may have a state such as "None", which would otherwise be a missing value.
    return [None if is_missing(c) and c not in states else c for c in sheet.columns[column]]


def _label_column(sheet: Sheet, label: int | None) -> int:
    if label is None:
        raise ValueError(f"labels are needed here; if {sheet.name} has them, pass --label-column")
    return label


def _examples(sheet: Sheet, label: int, inputs: list[int], schema: Schema, states: Any) -> Examples:
    names, X = _names(schema), {}
    for column, field in zip(inputs, schema.fields, strict=True):
        name = names[field.position]
        X[name] = _cells(sheet, column, field, states.get(name, ()))
    cells = sheet.columns[_label_column(sheet, label)]
    known = [cell for cell in dict.fromkeys(cells) if cell not in ("", "?")]
    labels: dict[str, Any] = dict(zip(known, known if states else as_labels(known), strict=True))
    y = {names[schema.label_column]: list(map(labels.get, cells))}
    sizes = (len(cells), "row"), (len(X), "feature"), (len(set(labels.values())), "class")
    return Examples(X, y, asdict(schema), ", ".join(count_of(*size) for size in sizes))


def _read(model: Any, path: str, reading: Reading) -> RowFile:
    if len(model.targets_) != 1:
        raise ValueError("a network that has not exactly one target can be used only from Python")
    names = [name for name in model.variables_ if name not in model.targets_]
    if hasattr(model, "file_layout_"):
        schema = Schema.from_dict(model.file_layout_)
    else:
        states = [None if n in model.bins_ else list(map(str, model.states_[n])) for n in names]
        fields = [Field(position, values) for position, values in enumerate(states)]
        header = [*names, *model.targets_] if isinstance(names[0], str) else []
        schema = Schema(len(names) + 1, list(map(str, header)), len(names), fields)
    sheet, label, inputs = _open(path, schema, reading)
    X = {
        name: _cells(sheet, column, field, model.states_[name])
        for name, column, field in zip(names, inputs, schema.fields, strict=True)
    }
    return RowFile(
        X, schema, lambda: sheet.labels(_label_column(sheet, label)), sheet.with_predictions
    )
