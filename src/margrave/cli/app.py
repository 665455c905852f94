"""The list of commands, and the one place where exceptions become messages."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

import typer

from margrave._core.streams import forgiving
from margrave.cli import compare, demo, model_commands, output, train
from margrave.cli.compile import compile_kernels
from margrave.cli.options import flatten_groups
from margrave.cli.tasks import TASKS


def main(args: Sequence[str] | None = None) -> None:
    """Run the command line on `args`, by default the program's own, and exit."""
    if args is None:  # the process is ours: imports and readers make many objects, but few cycles
        gc.set_threshold(200_000)
        atexit.register(gc.freeze)
        # Given None for a closed standard error, `print` would write among the results.
        sys.stderr = forgiving(sys.stderr or open(os.devnull, "w", encoding="utf-8"))  # noqa: SIM115
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: output.note(f"warning: {message}")
        try:
            build_app()(args, prog_name="margrave")
        except Exception as error:
            if os.environ.get("MARGRAVE_TRACEBACK") or not _is_expected(error):
                raise
            output.note(f"error: {_explain(error)}")
            sys.exit(1)


def build_app() -> typer.Typer:
    """Return the tree of commands."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for command in (
        demo.demo,
        model_commands.predict,
        model_commands.evaluate,
        model_commands.inspect,
        model_commands.explain,
    ):
        app.command()(flatten_groups(command))
    app.command("import")(model_commands.import_model)
    app.command("compile")(compile_kernels)
    trainers = typer.Typer(no_args_is_help=True, help="Train a model on a labelled file.")
    comparers = typer.Typer(no_args_is_help=True, help="Plot how fast several solvers train.")
    for task in TASKS:
        trainers.command(task.name, help=task.options.__doc__)(train.command_for(task))
        summary = f"Train a {task.name} with each solver, and plot their progress."
        comparers.command(task.name, help=summary)(compare.command_for(task))
    app.add_typer(trainers, name="train")
    app.add_typer(comparers, name="compare")
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        output.write(f"margrave {version('margrave')}\n")
        raise typer.Exit


_VERSION = typer.Option(
    False, "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
)


def _root(version: bool = _VERSION) -> None:
    """Max-margin structured prediction. Start with `margrave demo`."""


def _is_expected(error: Exception) -> bool:
    """Tell a problem with the input or the machines from a fault in Margrave."""
    ours = (ValueError, TypeError, OSError, MemoryError, ModuleNotFoundError)
    return isinstance(error, ours) or _is_from_workers(error)


def _is_from_workers(error: Exception) -> bool:
    is_dasks = type(error).__module__.startswith("distributed.")  # which may not be installed
    return is_dasks or isinstance(error, BrokenExecutor)


def _explain(error: Exception) -> str:
    if _is_from_workers(error):
        cause = f"{type(error).__name__}: {error}"
        return f"a worker was lost, perhaps for lack of memory; see its log ({cause:.200})"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, MemoryError):
        detail = f" ({error})" if str(error) else ""
        return f"out of memory{detail}; use less data, or fewer features or labels"
    return str(error)
