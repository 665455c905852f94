"""The ``train`` command, which is the same for every task."""

import re
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from margrave.cli import output
from margrave.cli.corpus import connect, read_corpus
from margrave.cli.interrupts import Interrupts
from margrave.cli.options import NEW_MODEL, QUIET, Reading, Solving, flatten_groups, option
from margrave.cli.targets import check_model_target, check_target
from margrave.cli.tasks.base import Examples, Task
from margrave.formats.wording import count_of

Files = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Labelled data; - for standard input.")
]
_INTERRUPTED = 130  # what shells report after Ctrl-C


def command_for(task: Task) -> Callable[..., None]:
    """Return ``margrave train NAME`` for one task."""

    @flatten_groups
    def train(
        *,
        files: Files,
        model_path: str = NEW_MODEL,
        dev: str | None = option(
            "FILE", "Held-out data, scored after each pass; or a share, such as 0.1."
        ),
        checkpoint: str | None = option("FILE", "Keep the solver's state here, and go on from it."),
        scheduler: str | None = option("ADDRESS", "Train on this Dask cluster."),
        options: task.options,  # type: ignore[name-defined]
        reading: Reading,
        solving: Solving,
        quiet: bool = QUIET,
    ) -> None:
        task.check_options(reading)
        if solving.patience is not None and dev is None:
            raise ValueError("--patience counts passes with no gain on held-out data; give --dev")
        share, dev = (_share(dev), None) if dev and _is_share(dev) else (None, dev)
        if share is not None and scheduler is not None and len(files) > 1:
            raise ValueError("the files stay on the workers, so --dev must be a file")
        sources = solving.constraints, reading.label_names, *task.sources(options)
        check_model_target(model_path, [*files, dev, *sources])
        if checkpoint is not None:
            if checkpoint == "-" or Path(checkpoint).resolve() == Path(model_path).resolve():
                raise ValueError("--checkpoint needs a file of its own")
            check_target(checkpoint, [])
        if len(files) > 1 and not task.reads_many:
            raise ValueError(
                f"a {task.name} model learns how to read from one file; join them first"
            )
        read, report = partial(task.read_training, options, reading), output.reporter(quiet)
        like = partial(task.read_like, reading) if task.read_like else None

        with Interrupts() as interrupts, connect(scheduler) as client:
            training, *held_out = read_corpus(read, like, files, dev, client, report)
            if share is not None:
                training, *held_out = _held_out(training, share, report)
            model = task.build(options, solving, quiet)
            data = {"X_dev": held_out[0].X, "y_dev": held_out[0].y} if held_out else {}
            data["sample_weight"] = training.sample_weight

            start = time.perf_counter()
            try:
                model.fit(training.X, training.y, client=client, checkpoint=checkpoint, **data)
                interrupts.ignore()
                _save(model, training.layout, model_path)
            except KeyboardInterrupt:
                interrupts.ignore()
                _rescue(model, training.layout, model_path)
                raise typer.Exit(_INTERRUPTED) from None
        gap = "" if model.duality_gap_ is None else f", duality gap {model.duality_gap_:.2%}"
        seconds = time.perf_counter() - start
        for entry in getattr(model, "C_path_", ()):
            mark = ", chosen" * (entry["C"] == model.C_ and len(model.C_path_) > 1)
            report(f"C = {entry['C']:g}: held-out {task.score_name} {entry['score']:.2%}{mark}")
        if scored := [entry for entry in model.history_ if entry["dev_score"] is not None]:
            best = max(reversed(scored), key=lambda entry: entry["dev_score"])  # the last of equals
            score = best["dev_score"]
            report(f"Kept pass {best['pass']}, with the best dev {task.score_name}: {score:.2%}")
        report(f"Saved {model_path}: {count_of(model.n_iter_, 'pass')} in {seconds:.1f} s{gap}")

    return train


def _is_share(dev: str) -> bool:
    return bool(re.fullmatch(r"([0-9]*\.[0-9]+|[0-9]+)%?", dev)) and not Path(dev).exists()


def _share(dev: str) -> float:
    return float(dev[:-1]) / 100 if dev.endswith("%") else float(dev)


def _held_out(examples: Examples, share: float, report: Callable[[str], None]) -> list[Examples]:
    from margrave._models.base import Data
    from margrave._models.folds import hold_out, size_of

    parts = hold_out(Data(examples.X, examples.y, examples.sample_weight), share)
    report(f"Held out {count_of(size_of(parts[1].X), 'example')}")
    return [examples._replace(X=own.X, y=own.y, sample_weight=own.sample_weight) for own in parts]


def _save(model: Any, layout: dict[str, Any], path: str) -> None:
    model._model.file_layout_ = layout
    model.save(path)


def _rescue(model: Any, layout: dict[str, Any], model_path: str) -> None:
    """Keep an interrupted model under a new name, so that no finished one is lost to it."""
    if not hasattr(model, "classes_"):
        output.note("Interrupted before training began; nothing was saved")
        return
    wanted = Path(model_path)
    marks = (f"interrupted-{n}" if n > 1 else "interrupted" for n in count(1))
    paths = (wanted.with_name(f"{wanted.stem}.{mark}{wanted.suffix}") for mark in marks)
    path = str(next(path for path in paths if not path.exists()))
    _save(model, layout, path)
    output.note(f"Interrupted; the best model so far is saved as {path}")
