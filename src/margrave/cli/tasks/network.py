"""The Bayesian network, on tables."""

from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from margrave.cli.options import Reading, option, parse_columns
from margrave.cli.output import sizes
from margrave.cli.tasks import classifier
from margrave.cli.tasks.base import Examples, Task
from margrave.cli.tasks.rows import with_roles
from margrave.formats.tabular.rows import RowFile, parse_rows
from margrave.formats.tabular.schema import Field, Schema, category_codes
from margrave.formats.tabular.sheet import Sheet, parse_sheet
from margrave.formats.tabular.values import as_labels, is_missing
from margrave.formats.text import decode_file, display_name
from margrave.formats.tokens.parsed_file import restore


@dataclass(frozen=True)
class Options:
    """Train a Bayesian network on a table (CSV, TSV or spaces).

    A table has one example a row, with its label in the last column. Columns of numbers are cut
    into bins, and empty cells are missing values.
    """

    graph: str | None = option("NAME", "tan (tree-augmented), naive, or a BIF file.")
    bins: int | None = option("N", "Bins for a column of numbers.")
    regularizer: str | None = option("NAME", "ml, uniform or l2.")
    smoothing: float | None = option("X", "Add this to every count.")
    selection: float | None = option("X", "Skip rows that counting gets more wrong than this.")
    header: bool | None = option("--header/--no-header", "Whether the table names its columns.")
    categorical: str | None = option("LIST", "Columns of numbers to read as categories.")
    decimal: str | None = option("MARK", "The decimal mark, if the table does not show it.")


def read_training(options: Options, reading: Reading, path: str, dev: str | None) -> list[Examples]:
    from margrave._models.network.domain import read_graph

    _check_format(reading)
    states = {} if _bif_file(options) is None else read_graph(options.graph).states
    text, encoding = decode_file(path, reading.encoding)
    name, known = display_name(path), [*states] or [reading.label or 0]
    sheet = parse_sheet(
        text, name, header=options.header, known_names=known, decimal=options.decimal
    )
    if states and not sheet.header:
        raise ValueError(f"{sheet.name} needs a header that names the graph's variables")
    categorical = range(len(sheet.columns)) if states else parse_columns(options.categorical)
    schema = Schema.of(
        sheet, reading.label, reading.inputs, categorical=categorical or (), encoding=encoding
    )
    tables = [(sheet, schema.label_column, [field.position for field in schema.fields])]
    if dev is not None:
        tables.append(_open(dev, schema, replace(reading, label_column=None, columns=None)))
    return [_examples(*table, schema, states) for table in tables]


def describe(model: Any) -> dict[str, Any]:
    masses = {str(name): float(mass.max()) for name, mass in model.missing_mass_.items()}
    facts = {
        "n_features": model.n_features_in_,
        "edges": [f"{parent} -> {child}" for parent, child in model.edges_],
        "n_cells": sum(table.size for table in model.tables_.values()),
        "missing_mass": {name: mass for name, mass in masses.items() if mass},
        "distance_from_ml": model.distance_from_ml(),
    }
    if hasattr(model, "file_layout_"):
        facts["file_layout"] = restore(Schema, model.file_layout_).summary()
    return facts


def _bif_file(options: Options) -> str | None:
    return None if options.graph in ("tan", "naive") else options.graph


def _check_format(reading: Reading) -> None:
    if reading.format not in (None, "csv"):
        raise ValueError(f"a network reads only csv (any table), not {reading.format!r}")


def _names(schema: Schema) -> list[str]:
    """Return a variable's name for each column."""
    names = schema.names
    is_usable = names and len(set(names)) == len(names)
    return names if is_usable else [f"column_{k}" for k in range(schema.n_columns)]


def _open(path: str, schema: Schema, reading: Reading) -> tuple[Sheet, Any, list[int]]:
    """Return a later table, with its label column, if it has one, and its inputs."""
    _check_format(reading)
    sheet: Any = parse_rows(path, "csv", reading.encoding, (), schema)
    return sheet, *schema.locate(sheet, reading.label, reading.inputs)


def _cells(sheet: Sheet, column: int, field: Field, states: Any) -> Any:
    if field.categories is None:
        return sheet.numbers(column)
    cells, known = sheet.texts(column), field.categories
    codes = category_codes(sheet, column, known)
    # A graph may have a state such as "NA", which would otherwise be a missing value.
    others = (None if is_missing(cell) and cell not in states else cell for cell in cells)
    return [other if k < 0 else known[k] for k, other in zip(codes, others, strict=True)]


def _examples(sheet: Sheet, label: Any, inputs: list[int], schema: Schema, states: Any) -> Examples:
    names, X = _names(schema), {}
    for column, field in zip(inputs, schema.fields, strict=True):
        name = names[field.position]
        X[name] = _cells(sheet, column, field, states.get(name, ()))
    if label is None:
        raise ValueError(f"labels are needed here; if {sheet.name} has them, pass --label-column")
    cells = sheet.texts(label)
    known = [cell for cell in cells if cell not in ("", "?")]
    labels: dict[str, Any] = dict(zip(known, known if states else as_labels(known), strict=True))
    y = {names[schema.label_column]: list(map(labels.get, cells))}
    counts = {"row": len(cells), "feature": len(X), "class": len(set(labels.values()))}
    return with_roles(Examples(X, y, asdict(schema), sizes(counts), format="csv"), schema)


def _read(model: Any, reading: Reading, path: str) -> RowFile:
    if len(model.targets_) != 1:
        raise ValueError("a network that has not exactly one target can be used only from Python")
    names = [name for name in model.variables_ if name not in model.targets_]
    if hasattr(model, "file_layout_"):
        schema = restore(Schema, model.file_layout_)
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
    return RowFile(X, schema, partial(sheet.labels, label), sheet.with_predictions)


predict = partial(classifier.predict, read=_read)
tally = partial(classifier.tally, read=_read)
TASK = Task(
    "network",
    "BayesianNetwork",
    Options,
    read_training,
    predict,
    tally,
    classifier.report,
    describe,
    sources=lambda options: [_bif_file(options)],
)
