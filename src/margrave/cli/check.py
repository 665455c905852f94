"""The ``check`` command, which shows what ``train`` would read."""

import warnings
from collections.abc import Callable

import typer

from margrave.cli import output
from margrave.cli.options import AS_JSON, Reading, flatten_groups
from margrave.cli.output import Grid, percent
from margrave.cli.tasks.base import Task
from margrave.formats.wording import printable

_SHOWN_LABELS, _SHOWN_TOKENS = 40, 60


def command_for(task: Task) -> Callable[..., None]:
    """Return ``margrave check NAME`` for one task."""

    @flatten_groups
    def check(
        *,
        file: str = typer.Argument(metavar="FILE", help="The labelled data; - for standard input."),
        as_json: bool = AS_JSON,
        options: task.options,  # type: ignore[name-defined]
        reading: Reading,
    ) -> None:
        from margrave.cli import findings
        from margrave.metrics.audit import audit_labels

        task.check_options(reading)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            [examples] = task.read_training(options, reading, file, None)
        found: findings.Findings = getattr(findings, task.findings)(
            examples, task.parameters(options)
        )
        labels = dict(found.labels.most_common())
        faults = [*dict.fromkeys(str(each.message) for each in caught), *found.warnings]
        faults += audit_labels(labels)
        facts = {"format": examples.format} | found.facts | {"n_labels": len(labels)}
        if as_json:
            roles = [{"column": name, "role": role} for name, role in examples.roles]
            details = {"columns": roles, "labels": labels, "first": found.first, "warnings": faults}
            output.write_json(facts | details)
            return
        headings = (key.removeprefix("n_").replace("_", " ").capitalize() for key in facts)
        shares = [[name, n, percent(n / found.labels.total())] for name, n in labels.items()]
        first = list(zip(found.first, found.first_labels, strict=True))
        grids = [
            output.totals_grid(dict(zip(headings, facts.values(), strict=True))),
            Grid(["Column", "Role"], examples.roles[:_SHOWN_LABELS]),
            Grid(["First example", "Label"], first[:_SHOWN_TOKENS]),
            Grid(["Label", "Count", "%"], shares[:_SHOWN_LABELS]),
        ]
        output.write_grids(grid for grid in grids if grid.rows)
        notes = [f"warning: {fault}" for fault in faults] or ["Nothing looks wrong."]
        if task.name == "tagger" and all(map(str.isdecimal, labels)):
            notes.append("If these integers stand for tags, --label-names gives span scores.")
        if len(labels) > _SHOWN_LABELS:
            notes.insert(0, f"--json lists all {len(labels):,} labels.")
        output.write("\n" + "".join(printable(note) + "\n" for note in notes))

    return check
