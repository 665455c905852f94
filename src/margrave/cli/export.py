"""The command that writes a tagger in CRFsuite's format."""

import os

import typer

import margrave as mg
from margrave.cli import output
from margrave.cli.options import QUIET, option
from margrave.cli.targets import check_result_target


def export(
    source: str = typer.Argument(metavar="MODEL", help="A saved tagger."),
    output_path: str = option("-o --output FILE", "Where to write CRFsuite's file.", default=...),
    mark_ends: bool = option(
        "--mark-ends", "You will give first tokens __BOS__, and last tokens __EOS__.", False
    ),
    quiet: bool = QUIET,
) -> None:
    """Write a tagger in CRFsuite's format, for CRFsuite and its ports to serve."""
    from margrave.formats.crfsuite_model import MAGIC

    if output_path == "-":
        raise ValueError("a model cannot go to standard output; give -o a file name")
    check_result_target(output_path, [source])
    if os.path.isfile(output_path):
        with open(output_path, "rb") as file:
            if file.read(len(MAGIC)) not in (MAGIC, b""):
                raise ValueError(
                    f"the model would replace {output_path}, which is not a CRFsuite model; "
                    "choose another name, or delete that file"
                )
    mg.compat.export_model(mg.load_predictor(source), output_path, mark_ends=mark_ends)
    output.reporter(quiet)(f"Saved {output_path}")
