"""The ``suggest`` command, which picks the examples to label next."""

import json

import typer

import margrave as mg
from margrave.cli import output
from margrave.cli.model_commands import DataPath, ModelPath, load_with_task
from margrave.cli.options import Inferring, Reading, option
from margrave.cli.pages import excerpt
from margrave.cli.targets import check_result_target


def suggest(
    *,
    model_path: ModelPath,
    file: DataPath,
    n: int = typer.Option(100, "-n", metavar="N", min=1, help="How many to suggest."),
    output_path: str = option("-o --output FILE", "Write here, not to standard output.", "-"),
    reading: Reading,
    inferring: Inferring,
) -> None:
    """List the unlabelled examples most worth labelling, best first, as JSON Lines.

    An entity model's lines have their text and its guesses, for an annotation tool to import.
    """
    check_result_target(output_path, [model_path, file, inferring.constraints, reading.label_names])
    model, task = load_with_task(model_path, inferring)
    task.check_options(reading)
    examples = task.require("unlabelled", "suggest")(model, reading, file)
    lines = []
    for k, expected in mg.suggest(model, examples.X, n):
        record = {"example": k, "place": examples.place(k), "expected_mistakes": round(expected, 4)}
        if isinstance(examples.X, list):
            record["text"] = excerpt(example := examples.X[k], 0, None)
            if isinstance(example, str):
                record["spans"] = [span._asdict() for span in model.predict([example])[0]]
        lines.append(
            json.dumps(record, ensure_ascii=False).encode(errors="backslashreplace").decode() + "\n"
        )
    output.write_all(lines, output_path)
