"""Groups of options that several commands share, each declared once as a dataclass."""

import inspect
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

import margrave as mg
from margrave.formats.tokens.parsed_file import Column


def option(*flags: str, metavar: str | None = None, help: str) -> Any:
    """Return a Typer option whose default, if it has one, is told in its help."""
    return Option(*flags, metavar=metavar, help=help, show_default=False)


TrainingPath = Annotated[
    str, Argument(metavar="FILE", help="The labelled data; - for standard input.")
]
Quiet = Annotated[bool, option("-q", "--quiet", help="Show no progress.")]

# Listed here because help must not wait for the solvers to be imported.
SOLVER_NAMES = (
    "dcd, ms-dcd, demi-dcd, bcfw, cutting-plane, one-slack, rsd, sgd, lbfgs, l2sgd, pa, arow, "
    "perceptron, margin-perceptron or parallel-perceptron"
)


@dataclass(frozen=True)
class Reading:
    """How to read a data file. None leaves the choice to the file or the model."""

    label_column: Annotated[
        str | None,
        option(metavar="N_OR_NAME", help="The column of the labels, counted from 0."),
    ] = None
    columns: Annotated[
        str | None, option(metavar="LIST", help="The input columns, such as 0,1 or FORM,LEMMA.")
    ] = None
    format: Annotated[
        str | None, option(metavar="NAME", help="The file's format, if not the one detected.")
    ] = None
    encoding: Annotated[
        str | None, option(metavar="NAME", help="The file's encoding, if not the one detected.")
    ] = None

    @property
    def label(self) -> Column | None:
        """The label's column, as a number or a name."""
        return None if self.label_column is None else _column(self.label_column)

    @property
    def inputs(self) -> list[Column] | None:
        """The input columns, as numbers or names."""
        return parse_columns(self.columns)


@dataclass(frozen=True)
class Inferring:
    """How to find an output, by the estimators' names. None leaves their default."""

    constraints: Annotated[
        str | None, option(metavar="FILE", help="Rules for outputs of several labels, one a line.")
    ] = None
    inference: Annotated[
        str | None, option(metavar="NAME", help="How to meet them: auto, fast, exact, ilp or lp.")
    ] = None
    time_limit: Annotated[
        float | None, option(metavar="SECONDS", help="The most that HiGHS spends on one example.")
    ] = None
    n_jobs: Annotated[
        int | None, option("--jobs", metavar="N", help="Threads; -1 for one a core.")
    ] = None

    def parameters(self) -> dict[str, Any]:
        """Return the estimator's parameters that the user gave."""
        given = {name: value for name, value in asdict(self).items() if value is not None}
        if self.constraints == "-":
            raise ValueError("--constraints takes a file, not standard input")
        if self.constraints is not None:
            given["constraints"] = mg.constraints.read(self.constraints)
        return given


@dataclass(frozen=True)
class Fitting(Inferring):
    """What to minimise, and for how long."""

    learning: Annotated[
        str | None, option(metavar="NAME", help="global, or local to train the parts one by one.")
    ] = None
    C: Annotated[
        float | None, option("-C", metavar="X", help="The cost of slack; less regularises more.")
    ] = None
    slack: Annotated[str | None, option(metavar="NAME", help="squared or linear.")] = None
    rescale: Annotated[
        str | None, option(metavar="NAME", help="What the loss rescales: margin or slack.")
    ] = None
    tol: Annotated[float | None, option(metavar="X", help="Stop at this relative duality gap.")] = (
        None
    )
    max_iter: Annotated[
        int | None, option(metavar="N", help="Stop after this many passes over the data.")
    ] = None
    max_time: Annotated[
        float | None, option(metavar="SECONDS", help="Stop after this much training.")
    ] = None
    random_state: Annotated[
        int | None, option("--seed", metavar="N", help="Seed for the order of the examples.")
    ] = None


@dataclass(frozen=True)
class Solving(Fitting):
    """The options for training with one solver."""

    solver: Annotated[str | None, option(metavar="NAME", help=f"{SOLVER_NAMES}.")] = None
    patience: Annotated[
        int | None, option(metavar="N", help="Stop after this many passes with no gain on --dev.")
    ] = None
    rate: Annotated[float | None, option(metavar="X", help="A perceptron's step size.")] = None
    average: Annotated[
        bool | None, option("--average/--no-average", help="Average a perceptron's weights.")
    ] = None
    l1: Annotated[float | None, option(metavar="X", help="The L1 penalty of lbfgs.")] = None

    def parameters(self) -> dict[str, Any]:
        given = super().parameters()
        if "l1" in given:
            if self.solver != "lbfgs":
                raise ValueError("--l1 needs --solver lbfgs")
            given["solver"] = mg.solvers.LBFGS(l1=given.pop("l1"))
        if own := {name: given.pop(name) for name in ("rate", "average") if name in given}:
            perceptrons = {
                "perceptron": mg.solvers.Perceptron,
                "margin-perceptron": mg.solvers.MarginPerceptron,
                "parallel-perceptron": mg.solvers.ParallelPerceptron,
            }
            if self.solver not in perceptrons:
                raise ValueError(f"--rate and --average need --solver {' or '.join(perceptrons)}")
            given["solver"] = perceptrons[self.solver](**own)
        return given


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
