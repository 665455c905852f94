"""Find everything public: names, their parameters, fitted attributes and the commands' flags."""

import inspect
import re
from types import ModuleType

import typer.main

import margrave as mg
from margrave.cli.app import build_app
from margrave.compat.pycrfsuite import CRFSuiteError
from margrave.solvers.registry import SOLVERS

# Users get these from functions, and neither import nor construct them.
RESULTS = tuple(
    getattr(mg.results, name)
    for name in mg.results.__all__
    if name not in ("Answer", "Info", "LabelScore", "Outputs", "TrainingLog")
)
_NOT_CONSTRUCTED = (*RESULTS, mg.constraints.Quantity, mg.constraints.Rule, CRFSuiteError)


def modules(module=mg):
    yield module
    for name in module.__all__:
        if isinstance(member := getattr(module, name), ModuleType):
            yield from modules(member)
    if module is mg:  # which does not list it, as `import *` would then need PyTorch
        yield mg.torch


def exports(module):
    """Return a module's classes, functions and values, by their full names."""
    found = {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    return {name: value for name, value in found.items() if not isinstance(value, ModuleType)}


def results():
    return {cls.__name__: cls for cls in RESULTS}


def methods(value):
    """Return a class's public methods, without those that scikit-learn or Python gives it."""
    names = [name for name in dir(value) if name[0] != "_"] if inspect.isclass(value) else []
    return {
        name: method
        for name in names
        if inspect.isroutine(method := getattr(value, name, None))
        and (getattr(method, "__module__", None) or "").startswith("margrave.")
    }


def everything():
    """Return each public name with its value; a class's methods follow it."""
    named = {name: value for module in modules() for name, value in exports(module).items()}
    found = {}
    for name, value in (named | results()).items():
        found[name] = value
        found |= {f"{name}.{own}": method for own, method in methods(value).items()}
    return found


def is_called(value):
    return inspect.isroutine(value) or (inspect.isclass(value) and value not in _NOT_CONSTRUCTED)


def parameters(value):
    """Return what users pass, without annotations."""
    given = inspect.signature(value).parameters.values() if is_called(value) else ()
    return [each.replace(annotation=each.empty) for each in given if each.name != "self"]


def sections(value):
    """Return the text of a numpydoc docstring under each heading; "" heads the summary."""
    parts = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", inspect.getdoc(value) or "")
    return dict(zip(["", *parts[1::2]], [part.rstrip() for part in parts[::2]], strict=True))


def entries(section):
    """Return the heading line and the description of each item of a section."""
    return [
        (head, re.sub(r"\s+(- )?", lambda m: "\n  - " if m[1] else " ", body).strip())
        for head, body in re.findall(r"(?m)^(\S.*)((?:\n(?: .*)?$)*)", section)
    ]


def documented(value, heading):
    """Return the names that a section of a docstring describes."""
    heads = [head.partition(" : ")[0] for head, _ in entries(sections(value).get(heading, ""))]
    return [name.strip(" *") for head in heads for name in head.split(",")]


def listing():
    """Return a line for each thing on which a user's code can rely."""
    lines = [f"solver {name!r}" for name in SOLVERS]
    for name, value in everything().items():
        lines.append(name)
        for place, each in enumerate(parameters(value)):
            where = f" at {place}" if each.kind <= each.POSITIONAL_OR_KEYWORD else ""
            lines.append(f"{name}({each}){where}")
        lines += [
            f"{name}[{k}] is {field}" for k, field in enumerate(getattr(value, "_fields", ()))
        ]
        lines += [f"{name}.{attribute}" for attribute in documented(value, "Attributes")]
    return sorted({*lines, *_flags(typer.main.get_command(build_app()), "margrave")})


def _flags(command, name):
    yield name
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for place, each in enumerate(arguments):
        yield f"{name} {each.metavar} at {place}"
    for each in command.params:
        default = "" if each.default is None else f", by default {each.default!r}"
        for flag in [] if each in arguments else each.opts + each.secondary_opts:
            value = "" if each.is_flag else " VALUE"
            yield f"{name} {flag}{value}{', required' if each.required else default}"
    for own, subcommand in getattr(command, "commands", {}).items():
        yield from _flags(subcommand, f"{name} {own}")
