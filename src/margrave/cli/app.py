"""The list of commands, and the one place where exceptions become messages."""

import atexit
import gc
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence

import typer

from margrave._core.streams import forgiving
from margrave.cli import output
from margrave.cli.options import flatten_groups
from margrave.cli.tasks import TASKS, task_named

_COMMANDS = {
    "demo": "demo:demo",
    "predict": "model_commands:predict",
    "evaluate": "model_commands:evaluate",
    "inspect": "model_commands:inspect",
    "explain": "model_commands:explain",
    "suggest": "suggest:suggest",
    "shrink": "shrink:shrink",
    "import": "model_commands:import_model",
    "export": "export:export",
    "compile": "compile:compile_kernels",
}
_GROUPS = {  # which have a command for each task
    "check": "Show what training would read from a file, and what looks wrong.",
    "train": "Train a model on a labelled file.",
    "review": "Find likely wrong labels in a file, by cross-validation.",
    "compare": "Plot how fast several solvers train.",
}
_SUMMARIES = {  # of those commands; `train` has each task's own
    "check": "Show what a {} model would learn from, and what looks wrong. It trains nothing.",
    "review": "List the labels that a {} model trained on the others doubts most.",
    "compare": "Train a {} with each solver, and plot their progress.",
}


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
            build_app(sys.argv[1:] if args is None else args)(args, prog_name="margrave")
        except Exception as error:
            if os.environ.get("MARGRAVE_TRACEBACK") or not _is_expected(error):
                raise
            output.note(f"error: {_explain(error)}")
            sys.exit(1)


def build_app(args: Sequence[str] = ()) -> typer.Typer:
    """Return the tree of commands; or, as that is slow to build, the branch that `args` name."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name in _chosen([*_COMMANDS, *_GROUPS], args[:1]):
        if name in _COMMANDS:
            command = pkgutil.resolve_name(f"margrave.cli.{_COMMANDS[name]}")
            app.command(name)(flatten_groups(command))
            continue
        group = typer.Typer(no_args_is_help=True, help=_GROUPS[name])
        command_for = pkgutil.resolve_name(f"margrave.cli.{name}:command_for")
        for task in map(task_named, _chosen(list(TASKS.values()), args[1:2])):
            help = (
                _SUMMARIES[name].format(task.name) if name in _SUMMARIES else task.options.__doc__
            )
            group.command(task.name, help=help)(command_for(task))
        app.add_typer(group, name=name)
    return app


def _chosen(names: list[str], given: Sequence[str]) -> list[str]:
    return [name for name in names if name in given] or names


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
    from concurrent.futures import BrokenExecutor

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
