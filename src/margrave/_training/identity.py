"""Describe a fit, so that the checkpoint or the duals of another can be told from it.

A checkpoint's description must hold in later versions and on other machines. So there, data is
known by how it answers seeded weights, never by how it is stored, and numbers may differ by
rounding. Duals give a false bound after any change of data, so they need an exact `fingerprint`.
"""

import hashlib
import numbers
from typing import Any

import numpy as np

from margrave._core.contract import Oracle, Structure, Workspace
from margrave._core.oracles.parts import PartsOracle
from margrave._core.weights import Weights
from margrave._jit import Record, compiled, kernel, resize
from margrave._jit.arrays import Float64s, Int32s
from margrave._models.base import Model
from margrave.features.text.templates import Templates
from margrave.formats.files import StrPath
from margrave.solvers.base import Problem, Solver
from margrave.solvers.checkpoint import Identity, Measure, read_identity
from margrave.structures.factors import list_variables
from margrave.structures.rules.constrained import Constrained
from margrave.structures.rules.parsing import as_rules

# A resumed run may have a larger budget. The other two are described apart.
_FREE = {"max_iter", "max_time", "verbose", "n_jobs", "solver"}
_DEFINING = "loss", "rescale", "learning", "inference", "entity_cost", "miss_cost"
_DEFINING_FITTED = "tag_scheme_", "projective_", "single_root_"
_DEFAULTS = "release of the defaults"
_ROUNDING = 1e-9
# At faint weights the loss makes every label wrong, so every feature shows in a margin. Opposite
# ones serve where there is no loss, as both answers can hardly be the truth.
_PROBE_SCALES = 1e-3, -1.0


def identify(
    parameters: dict[str, Any], solver: Solver, problem: Problem, has_dev: bool, is_old: bool
) -> Identity:
    """Name each thing that decides the weights."""
    options = {f"solver's {name}": value for name, value in solver.get_params().items()}
    settings = {
        name: _describe(name, value)
        for name, value in (parameters | options).items()
        if name not in _FREE
    }
    probe = _draws(problem.n_weights)
    return settings | {
        "C": repr(problem.C),
        _DEFAULTS: "0.1" if is_old else "0.2",
        "solver": solver.name,
        "n_jobs": repr(problem.n_threads if solver.is_threaded else None),
        "data, features, loss or constraints": _measure(_answers(problem.oracle, probe)),
        "number of weights": repr(problem.n_weights),
        "sample_weight": _measure(problem.importance),
        "regularizer values": _measure([problem.regularizer.value(-np.abs(probe))]),
        "development data": repr(has_dev),  # the loop scores its best weights on it again
    }


def has_first_defaults(checkpoint: StrPath, model: Model) -> bool:
    """Say if a run began in release 0.1. If so, put that release's defaults in the model."""
    identity = read_identity(checkpoint)
    if identity is None or identity.get(_DEFAULTS, "0.1") != "0.1":
        return False
    settings, model.composes = model.settings, False
    settings.C = 0.1 if settings.C is None else settings.C
    if hasattr(settings, "scale"):
        settings.scale = False
    return True


def define(model: Any) -> str:
    """Spell out what decides the losses and the legal outputs, which a warm start's duals need."""
    named = [(name, getattr(model.settings, name, None)) for name in _DEFINING]
    named += [(name, getattr(model, name, None)) for name in _DEFINING_FITTED]
    rules = list(map(str, model.rules.own())) if hasattr(model, "rules") else []
    return repr([rules, *((name, _exactly(value)) for name, value in named if value is not None)])


def fingerprint(oracle: Oracle) -> str:
    """Hash a training set as it is stored, so that even a swap of two like tokens shows."""
    digest = hashlib.sha256()
    pending: list[Any] = [oracle]
    for value in pending:
        if isinstance(value, Record):
            # Only models without hidden states start warm, and older ones lack that field.
            pending += [own for name, own in value.fields().items() if name != "n_hidden"]
        elif isinstance(value, tuple):
            pending += value
        else:
            digest.update(repr(np.shape(value)).encode())
            digest.update(np.ascontiguousarray(value).data)
    return digest.hexdigest()


def _exactly(value: Any) -> Any:
    if hasattr(value, "items"):  # a dict of cost matrices, or a data frame and its columns
        return {str(key): _exactly(item) for key, item in value.items()}
    return value if isinstance(value, str) else np.asarray(value, np.float64).tolist()


def _draws(size: int) -> Float64s:
    """NumPy guarantees the stream of its legacy generator alone."""
    return np.random.RandomState(0).uniform(-1, 1, size)


def _measure(values: Any) -> Measure:
    """Sum numbers with random factors, so that a change in any one, or in their order, shows."""
    flat = np.ravel(values).astype(np.float64)
    return Measure(float(_draws(len(flat)) @ flat), _ROUNDING * float(np.linalg.norm(flat)))


def _describe(name: str, value: Any) -> str | Measure:
    if name == "constraints":
        return "\n".join(map(str, as_rules(value)))
    if name == "loss" and np.ndim(value) == 2:
        return _measure(value)
    if isinstance(value, Templates):
        return value.text
    if isinstance(value, numbers.Real | np.bool_):
        return repr(float(value))
    return str(value) if isinstance(value, str | None) else ""  # the rest shows in the data


def _answers(oracle: Oracle, probe: Float64s) -> Float64s:
    """Return the loss and the margin of every example's answer to each probe."""
    if isinstance(oracle, PartsOracle) and isinstance(oracle.structure, Constrained):
        oracle = oracle.but(structure=_Guesses.of(oracle.structure, oracle.truth))
    answers = np.empty((len(_PROBE_SCALES), 2, oracle.n_examples))
    for scale, (losses, margins) in zip(_PROBE_SCALES, answers, strict=True):
        weights, work = Weights.of(scale * probe), Workspace()
        for example in range(oracle.n_examples):  # one by one, so that Ctrl-C works
            _ask(oracle, example, weights, work)
            losses[example], margins[example] = work.loss, work.margin / scale
    return answers


@kernel
def _ask(oracle: Oracle, example: int, weights: Weights, work: Workspace) -> None:
    oracle.find(example, weights, 1.0 if oracle.can_augment else 0.0, work)


class _Guesses(Structure):
    """Answers with seeded wrong labels, in place of a search that is slow and may be cut short."""

    inner: Structure
    labels: Int32s

    @classmethod
    def of(cls, inner: Constrained, truth: Int32s) -> "_Guesses":
        sizes = list_variables(inner.inner)[0]
        steps = 1 + (np.abs(_draws(len(sizes))) * (sizes - 1)).astype(np.int64)
        return cls(
            starts=inner.starts, inner=inner, labels=((truth + steps) % sizes).astype(np.int32)
        )

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        first = self.starts[example]
        labels = resize(work.labels, self.starts[example + 1] - first)
        for variable in range(len(labels)):
            labels[variable] = self.labels[first + variable]
        self.inner.encode(example, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        self.inner.encode(example, work)
