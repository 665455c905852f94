"""The command that fills the cache of compiled code."""

import os
from typing import TYPE_CHECKING, Annotated

import typer

from margrave.cli import output
from margrave.cli.options import QUIET, option
from margrave.formats.wording import count_of

if TYPE_CHECKING:
    from margrave._jit.decorators import Kernel

_TRAINING = (
    "margrave.solvers",
    "margrave.estimators",
    "margrave.compat.examples",
    "margrave.compat.training",
    "margrave._training",
    "margrave._core.oracles",
    "margrave._core.losses",
    "margrave._pickles",
)


def compile_kernels(
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="[MODEL]...", help="Saved models, Margrave's or CRFsuite's."),
    ] = None,
    portable: bool = option("--portable", "Make code for any CPU of this architecture.", False),
    quiet: bool = QUIET,
) -> None:
    """Compile ahead of time: what these models need to predict, or everything."""
    if portable:  # in the environment, so that the workers see it too
        os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    from margrave._jit import cache, store

    kernels, report = kernels_for(models), output.reporter(quiet)
    if missing := cache.missing(kernels):  # a full cache may be read-only
        store.require_writable()
        report(f"Compiling {count_of(len(missing), 'kernel')}")
    for done, _ in enumerate(cache.fill(missing), 1):
        if done % 20 == 0:
            report(f"{done} of {len(missing)}")
    report(f"{count_of(len(kernels), 'kernel')} are ready in {store.folder()}")


def kernels_for(models: list[str] | None) -> "list[Kernel]":
    """Return the kernels that these models' predictions could call, or without models all."""
    from margrave._jit.ahead import kernels_under

    roots = [*map(_served_by, models), "margrave.formats"] if models else None
    return kernels_under(roots, _TRAINING)


def _served_by(path: str) -> str:
    """Name the module that predicts with a model file."""
    from margrave._models.loading import module_of
    from margrave.formats.crfsuite_model import MAGIC

    with open(path, "rb") as file:
        return "margrave.compat" if file.read(len(MAGIC)) == MAGIC else module_of(path)
