"""What the commands need to know about one kind of model."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import margrave as mg
from margrave.cli.options import Fitting, Inferring, Reading, given
from margrave.cli.output import Grid

Report = tuple[dict[str, Any], list[Grid]]  # scores as JSON, and as tables
Tally = Counter[Any]  # what scores need to know of some examples; tallies add up
NamedWeights = list[tuple[str, Any, float]]  # feature, label and weight

_SHOWN_COLUMNS = 5


class Examples(NamedTuple):
    """A labelled file, ready for ``fit``."""

    X: Any
    y: Any
    layout: dict[str, Any]  # how it was read, as JSON; a model keeps it as `file_layout_`
    summary: str  # its size, such as "12 sequences, 140 tokens"
    sample_weight: list[float] | None = None
    format: str = ""
    roles: Sequence[tuple[str, str]] = ()  # of the columns, each by its name or number
    inputs: Sequence[str] = ()  # the columns that are read, in their order in a token
    places: Sequence[int | str] = ()  # each example's line, or other words for its place

    @property
    def description(self) -> str:
        """What was read, in one line."""
        labels = [name for name, role in self.roles if role == "label"]
        if not labels:
            return f"{self.summary} ({self.format})"
        own = (
            f"{noun}{'s' * (len(names) > 1)} {_some(names)}"
            for noun, names in (("label", labels), ("input", self.inputs))
        )
        return f"{self.summary} ({self.format}; {'; '.join(own)})"

    def place(self, example: int, n_before: int = 0) -> str:
        own = self.places[example] if self.places else f"row {n_before + example + 1}"
        return own if isinstance(own, str) else f"line {own}"


class Judged(NamedTuple):
    """A labelled file, set against a model's predictions."""

    tally: Tally
    examples: Examples
    mistakes: Callable[[], list[Any]]


def roles_of(names: Sequence[str], roles: Mapping[int, str]) -> list[tuple[str, str]]:
    return [(name, roles.get(column, "not read")) for column, name in enumerate(names)]


def _some(names: Sequence[str]) -> str:
    shown = ", ".join(f"{name:.30}" for name in names[:_SHOWN_COLUMNS])
    return shown + f" and {len(names) - _SHOWN_COLUMNS:,} more" * (len(names) > _SHOWN_COLUMNS)


@dataclass(frozen=True)
class Task:
    """The functions that stand between files and one estimator."""

    name: str
    estimator: str  # the name of the class in `margrave`
    # A dataclass of the options that only this task has. Its docstring is the help of `train`.
    options: type
    # (options, reading, path, dev) -> the training file, then any development file
    read_training: Callable[[Any, Reading, str, str | None], list[Examples]]
    # (model, reading, path) -> the text of a file or a piece with predictions in it; its tally
    predict: Callable[[Any, Reading, str], str]
    tally: Callable[[Any, Reading, str], Tally]
    # (model, a whole file's tally, its name) -> the scores
    report: Callable[[Any, Tally, str], Report]
    # model -> "n_features", and what else `inspect` shows for this kind of model, as JSON
    describe: Callable[[Any], dict[str, Any]]
    # (model, n) -> its largest weights, with features named as its training file has them
    strongest: Callable[[Any, int], NamedWeights] = lambda model, n: model.strongest_weights(n)
    # options -> values by name; those that the estimator has become its parameters
    parameters: Callable[[Any], dict[str, Any]] = given
    # options -> the files that they name, so that no output replaces one
    sources: Callable[[Any], list[str | None]] = lambda options: []
    predict_confidence: Callable[[Any, Reading, str], str] | None = None
    predict_html: Callable[[Any, Reading, str], str] | None = None
    judge: Callable[[Any, Reading, str], Judged] | None = None
    unlabelled: Callable[[Any, Reading, str], Examples] | None = None
    # (model, n, label) -> that label's largest weights, if sifting all would be slow
    weights_of: Callable[[Any, int, str], NamedWeights] | None = None
    is_whole: Callable[[str], bool] = lambda path: False  # it cannot be read a piece at a time
    score_name: str = "accuracy"  # of its estimator's `score`
    findings: str = "in_rows"  # the function in `margrave.cli.findings` that checks its examples
    reads_many: bool = False  # training files can be read apart, and joined
    # (reading, the first file's layout, path) -> a further one; by default, read on its own
    read_like: Callable[[Reading, dict[str, Any], str], Examples] | None = None

    def build(self, options: Any, fitting: Fitting, quiet: bool) -> Any:
        """Return the estimator that the options ask for, not yet fitted."""
        estimator = getattr(mg, self.estimator)
        known = estimator().get_params(deep=False)
        shared = self.shared_parameters(fitting, known)
        own = {name: value for name, value in self.parameters(options).items() if name in known}
        return estimator(**shared | own, verbose=int(not quiet))

    def require(self, job: str, asked_as: str) -> Any:
        """Return one of the functions that only some tasks have."""
        if (function := getattr(self, job)) is None:
            raise ValueError(f"{asked_as} does not apply to a {self.name} model")
        return function

    def check_options(self, reading: Reading) -> None:
        """Refuse the options that only files of tagged sequences take."""
        for name in ("sequence_column", "label_names"):
            if getattr(reading, name) is not None and self.findings not in (
                "in_sequences",
                "in_texts",
            ):
                raise ValueError(f"a {self.name} model takes no --{name.replace('_', '-')}")

    def shared_parameters(self, options: Inferring, known: Container[str]) -> dict[str, Any]:
        """Return what the options of all tasks set, refusing any that this estimator lacks."""
        parameters = options.parameters()
        for name in parameters:
            if name not in known:
                raise ValueError(f"a {self.name} model takes no --{name.replace('_', '-')}")
        return parameters
