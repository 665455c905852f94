"""The command that fills the cache of compiled code."""

import os
from typing import Annotated

import typer

from margrave.cli import output
from margrave.cli.options import QUIET, option
from margrave.formats.wording import count_of

_READERS = "margrave.formats", "margrave.cli.model_commands"
_TRAINING = (
    "margrave.solvers",
    "margrave.estimators",
    "margrave._training",
    "margrave._core.oracles",
    "margrave._core.losses",
    "margrave._pickles",
)


def compile_kernels(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL]...", help="Saved models.")
    ] = None,
    portable: bool = option("--portable", "Make code for any CPU of this architecture.", False),
    quiet: bool = QUIET,
) -> None:
    """Compile ahead of time: what these models need to predict, or everything."""
    if portable:  # in the environment, so that the workers see it too
        os.environ.update(NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="")
    from margrave._jit import cache, store
    from margrave._jit.ahead import kernels_under
    from margrave._models.loading import module_of

    roots = [*map(module_of, models), *_READERS] if models else None
    kernels = kernels_under(roots, _TRAINING)
    report, missing = output.reporter(quiet), cache.missing(kernels)
    for done, _ in enumerate(cache.fill(missing)):
        if done % 20 == 0:
            report(f"Compiling {count_of(len(missing) - done, 'more kernel')}")
    report(f"{count_of(len(kernels), 'kernel')} are ready in {store.folder()}")
