"""The ``explain`` command."""

import math
from typing import Annotated, Any

from typer import Option

from margrave.cli import output
from margrave.cli.model_commands import AsJson, DataPath, ModelPath, _load
from margrave.cli.options import Inferring, Reading, option
from margrave.cli.tasks import task_of
from margrave.cli.tasks.tagger import TaggerTask
from margrave.formats.text import display_name
from margrave.formats.wording import count_of

_PAGE = '<!doctype html>\n<meta charset="utf-8">\n<title>margrave explain</title>\n'


def explain(
    *,
    model_path: ModelPath,
    file: DataPath,
    sequence: Annotated[
        int, Option(metavar="N", min=0, help="The file's sequence, counted from 0.")
    ] = 0,
    token: Annotated[
        int | None, option(metavar="N", help="Its token, counted from 0; by default, each.")
    ] = None,
    against: Annotated[
        str | None, option(metavar="LABEL", help="Compare with this label, not the runner-up.")
    ] = None,
    top: Annotated[
        int, Option(metavar="N", min=0, help="How many contributions a table lists.")
    ] = 10,
    as_json: AsJson = False,
    as_html: Annotated[bool, option("--html", help="Print the tables as a web page.")] = False,
    reading: Reading,
    inferring: Inferring,
) -> None:
    """Show why a tagger gave a token its label rather than the runner-up."""
    from margrave._models.tagger import alternatives
    from margrave.features.sequences import as_batch

    if as_json and as_html:
        raise ValueError("choose --json or --html, not both")
    model = _load(model_path, inferring)
    if not isinstance(task := task_of(model), TaggerTask):
        raise ValueError(f"explain takes a tagger, not a {task.name} model")
    whole = as_batch(task.inputs(model, file, reading))
    if sequence >= (size := len(whole.sequences)):
        raise ValueError(
            f"{display_name(file)} has {count_of(size, 'sequence')}, counted from 0, "
            f"so there is no --sequence {sequence}"
        )
    # A model trained in Python may have integer labels, which an option spells as text.
    labels: dict[str | None, Any] = {str(label): label for label in model.classes_.tolist()}
    explained: Any = alternatives.explain(
        model, whole, sequence, token, labels.get(against, against), None
    )
    if as_json:
        tokens = explained if token is None else [explained]
        output.write_json({"sequence": sequence, "tokens": list(map(_as_json, tokens))})
    else:
        output.write((_PAGE + explained.to_html(top) if as_html else explained.to_text(top)) + "\n")


def _as_json(explanation: Any) -> dict[str, Any]:
    return {
        **vars(explanation),
        "margin": explanation.margin if explanation.margin < math.inf else None,
        "contributions": [each._asdict() for each in explanation.contributions],
    }
