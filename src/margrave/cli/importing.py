"""The ``import`` command."""

from typing import Annotated

import typer

import margrave as mg
from margrave.cli import output
from margrave.cli.options import Quiet, option
from margrave.formats.wording import count_of


def import_model(
    source: Annotated[str, typer.Argument(metavar="FILE", help="A model that CRFsuite trained.")],
    output_path: Annotated[
        str, option("-o", "--output", metavar="MODEL", help="Where to save the model.")
    ],
    encoding: Annotated[
        str, option(metavar="NAME", help="The encoding of its names, if not UTF-8.")
    ] = "utf-8",
    quiet: Quiet = False,
) -> None:
    """Turn a CRFsuite model into a Margrave tagger with the same weights."""
    if output_path == "-":
        raise ValueError("a model cannot go to standard output; name a file with -o")
    output.check_output(output_path, [source])
    tagger = mg.compat.import_model(source, encoding=encoding)
    tagger.save(output_path)
    sizes = count_of(len(tagger.classes_), "label"), count_of(tagger.n_features_, "attribute")
    output.reporter(quiet)(f"Saved {output_path}: {', '.join(sizes)}")
