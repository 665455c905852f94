"""Groups of options that several commands share, each declared once as a dataclass."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import wraps
from typing import Any

import typer

import margrave as mg
from margrave.formats.positions import Column
from margrave.solvers.registry import SOLVERS


def option(usage: str, help: str, default: Any = None) -> Any:
    """Declare an option by its usage, such as "-o --output FILE". A default of ... requires it.

    Without flags, it takes its parameter's name. Its default, if it has one, is told in its help.
    """
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = next((word for word in usage.split() if word not in flags), None)
    return typer.Option(default, *flags, metavar=metavar, help=help, show_default=False)


def given(options: Any) -> dict[str, Any]:
    """Return those of a group's options that the user gave."""
    return {name: value for name, value in vars(options).items() if value is not None}


QUIET = option("-q --quiet", "Show no progress.", default=False)
AS_JSON = option("--json", "Print one JSON object in place of tables.", default=False)
NEW_MODEL = option("-o --output MODEL", "Where to save the model.", default=...)
SOLVER_NAMES = " or ".join(", ".join(SOLVERS).rsplit(", ", 1))


@dataclass(frozen=True)
class Reading:
    """How to read a data file. None leaves the choice to the file or the model."""

    label_column: str | None = option(
        "N_OR_NAME", "The column of the labels, counted from 0; MISC:name takes one key."
    )
    columns: str | None = option("LIST", "The input columns, such as 0,1 or FORM,LEMMA.")
    format: str | None = option("NAME", "The file's format, if not the one detected.")
    encoding: str | None = option("NAME", "The file's encoding, if not the one detected.")
    sequence_column: str | None = option("N_OR_NAME", "The column that groups rows of tokens.")
    label_names: str | None = option("FILE", "The labels that a tagger's integers stand for.")

    @property
    def names_columns(self) -> bool:
        return self.label_column is not None or self.columns is not None

    @property
    def label(self) -> Column | None:
        """The label's column, as a number or a name."""
        return None if self.label_column is None else _column(self.label_column)

    @property
    def group(self) -> Column | None:
        """The column of the sequences' ids, as a number or a name."""
        return None if self.sequence_column is None else _column(self.sequence_column)

    @property
    def inputs(self) -> list[Column] | None:
        """The input columns, as numbers or names."""
        return parse_columns(self.columns)


@dataclass(frozen=True)
class Inferring:
    """How to find an output, by the estimators' names. None leaves their default."""

    constraints: str | None = option("FILE", "Rules for outputs of several labels, one a line.")
    inference: str | None = option("NAME", "How to meet them: auto, fast, exact, ilp or lp.")
    time_limit: float | None = option("SECONDS", "The most to spend on one example.")
    n_jobs: int | None = option("--jobs N", "Threads; -1 for one a core.")

    def parameters(self) -> dict[str, Any]:
        """Return the estimator's parameters that the user gave."""
        if self.constraints is None:
            return given(self)
        if self.constraints == "-":
            raise ValueError("--constraints takes a file, not standard input")
        return given(self) | {"constraints": mg.constraints.read(self.constraints)}


@dataclass(frozen=True)
class Fitting(Inferring):
    """What to minimise, and for how long."""

    learning: str | None = option("NAME", "global, or local to train the parts one by one.")
    C: str | None = option("-C X", "The cost of slack; less regularises more. Or a list, or auto.")
    slack: str | None = option("NAME", "squared or linear.")
    rescale: str | None = option("NAME", "What the loss rescales: margin or slack.")
    tol: float | None = option("X", "Stop at this relative duality gap.")
    max_iter: int | None = option("N", "Stop after this many passes over the data.")
    max_time: float | None = option("SECONDS", "Stop after this much training.")
    random_state: int | None = option("--seed N", "Seed for the order of the examples.")

    def parameters(self) -> dict[str, Any]:
        chosen = super().parameters()
        if self.C not in (None, "auto"):
            try:
                values = list(map(float, str(self.C).split(",")))
            except ValueError:
                raise ValueError(
                    f"-C takes a number, a list such as 0.01,0.1 or auto, not {self.C!r}"
                ) from None
            chosen["C"] = values if len(values) > 1 else values[0]
        return chosen


@dataclass(frozen=True)
class Solving(Fitting):
    """The options for training with one solver."""

    solver: str | None = option("NAME", f"{SOLVER_NAMES}.")
    cv: int | None = option("N", "Cross-validate in so many folds, then train on all the data.")
    patience: int | None = option("N", "Stop after this many passes with no gain on --dev.")
    rate: float | None = option("X", "A perceptron's step size.")
    average: bool | None = option("--average/--no-average", "Average a perceptron's weights.")
    l1: float | None = option("X", "The L1 penalty of lbfgs.")

    def parameters(self) -> dict[str, Any]:
        chosen = super().parameters()
        if self.l1 is not None and self.solver != "lbfgs":
            raise ValueError("--l1 needs --solver lbfgs")
        perceptrons = [name for name in SOLVERS if name.endswith("perceptron")]
        if chosen.keys() & {"rate", "average"} and self.solver not in perceptrons:
            raise ValueError(f"--rate and --average need --solver {' or '.join(perceptrons)}")
        if own := {name: chosen.pop(name) for name in chosen.keys() & {"rate", "average", "l1"}}:
            chosen["solver"] = SOLVERS[chosen["solver"]](**own)
        return chosen


def flatten_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of `command`'s dataclass parameters as options of their own."""
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    flat = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in flat]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run


def parse_columns(text: str | None) -> list[Column] | None:
    """Return the numbers or names in an option such as ``0,1`` or ``FORM,LEMMA``."""
    return None if text is None else list(map(_column, text.split(",")))


def _column(text: str) -> Column:
    text = text.strip()
    return int(text) if re.fullmatch(r"-?[0-9]+", text) else text
