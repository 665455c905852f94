"""The messages of a `Trainer`, which have the form of CRFsuite's log, and their record."""

from collections.abc import Iterator
from typing import Any, Self

_FIGURES = {
    "loss": "Loss: {:f}",
    "feature_norm": "Feature norm: {:f}",
    "error_norm": "Error norm: {:f}",
    "active_features": "Active features: {}",
    "time": "Seconds required for this iteration: {:.3f}",
}


class Message(str):
    """A piece of the log. It carries the event that it ends and its figures, so none is parsed."""

    event: str | None
    facts: dict[str, Any]

    def __new__(cls, text: str, event: str | None = None, **facts: Any) -> Self:
        self = super().__new__(cls, text)
        self.event, self.facts = event, facts
        return self


class LogParser:
    """``Trainer.logparser``: the text and the figures of the messages that it was fed."""

    def __init__(self) -> None:
        self.featgen_percent = -2
        self.featgen_num_features = self.featgen_seconds = None
        self.training_seconds = self.storing_seconds = self.last_iteration = None
        self.iterations: list[dict[str, Any]] = []
        self.log: list[str] = []
        self.events: list[tuple[str, int, int]] = []  # each with its range in the log

    def feed(self, line: str) -> str | None:
        """Record a message, and return the event that it ends, if any."""
        self.log.append(str(line))
        if not isinstance(line, Message):
            return None
        vars(self).update(line.facts)
        if line.event == "iteration":
            self.iterations.append(line.facts["last_iteration"])
        if line.event:
            self.events.append(
                (line.event, self.events[-1][2] if self.events else 0, len(self.log))
            )
        return line.event

    @property
    def last_log(self) -> str:
        """The text of the latest event."""
        _, start, end = self.events[-1]
        return "".join(self.log[start:end])


def of_features(n_features: int, seconds: float, parameters: dict[str, Any]) -> Iterator[str]:
    for percent in range(0, 101, 2):
        mark = "." if percent % 10 else str(percent // 10)
        yield Message(mark, "featgen_progress", featgen_percent=percent)
    yield "\n"
    yield Message(f"Number of features: {n_features}\n", featgen_num_features=n_features)
    yield Message(f"Seconds required: {seconds:.3f}\n", "featgen_end", featgen_seconds=seconds)
    yield "\n"
    yield from (f"{name}: {value}\n" for name, value in parameters.items())
    yield Message("\n", "prepared")


def of_pass(figures: dict[str, Any], word: str, sizes: tuple[int, int]) -> Iterator[str]:
    """Take what `TrainingLog` noted, and the numbers of held-out tokens and sequences."""
    yield f"***** {word} #{figures['num']} *****\n"
    yield from (f"{text}\n".format(figures[k]) for k, text in _FIGURES.items() if k in figures)
    if scores := figures["scores"]:
        yield "Performance by label (#match, #model, #ref) (precision, recall, F1):\n"
        for label, score in scores.items():
            shares = ", ".join("******" if share is None else f"{share:.4f}" for share in score[3:])
            yield f"    {label}: {score[:3]} ({shares})\n"
        means = ", ".join(f"{figures[f'avg_{name}']:f}" for name in ("precision", "recall", "f1"))
        yield f"Macro-average precision, recall, F1: ({means})\n"
        for name, total in zip(("item", "instance"), sizes, strict=True):
            share = figures[f"{name}_accuracy"]
            yield f"{name.title()} accuracy: {share * total} / {total} ({float(share):.4f})\n"
    yield Message("\n", "iteration", last_iteration=figures)
