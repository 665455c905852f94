"""The one way to predict: score an example's parts, then decode or sum over its outputs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from margrave._core.blocks import LABELS, first_parts
from margrave._core.contract import EXACT, HEURISTIC, Features, Structure, Workspace, visit
from margrave._core.processes import Workers
from margrave._core.scores import score_scaled
from margrave._core.scratch import copy
from margrave._core.threads import share_range, stretches
from margrave._core.warnings import warn
from margrave._core.weights import Weights
from margrave._jit import inline, kernel
from margrave._jit.arrays import Float64s, Int32s, Int64s, offsets

_LARGEST_KEPT_WORKSPACE = 1 << 20  # parts
_FEW_EXAMPLES = 16  # are decoded in one call, with nothing shared out


class Packed(NamedTuple):
    """Examples, ready to be scored and decoded."""

    features: Features
    structure: Structure

    def needs_gil(self) -> bool:
        return self.features.needs_gil() or self.structure.needs_gil()


class Marginals(NamedTuple):
    blocks: dict[str, Float64s]  # the rows of all examples, each in its block's shape
    log_sums: Float64s  # each example's log Σ exp(score); minus infinity if it has no output


class Predictor:
    """Owns the workspaces, as building one takes longer than tagging a sentence.

    Any number of threads may call it at once: each takes an idle workspace, or makes one.
    """

    def __init__(self) -> None:
        self._idle: list[Workspace] = []

    def __reduce__(self) -> tuple[type["Predictor"], tuple[()]]:
        return Predictor, ()

    def best(self, packed: Packed, weights: Weights, n_jobs: int = 1) -> tuple[Int32s, Int32s]:
        """Return the best labels of all examples' variables, and each answer's quality."""
        starts = packed.structure.starts
        labels, qualities = np.empty(starts[-1], np.int32), np.empty(len(starts) - 1, np.int32)
        examples = np.arange(len(qualities))
        if len(examples) <= (_FEW_EXAMPLES if n_jobs == 1 else 1):
            self._decode(packed, weights, examples, labels, qualities)
            return labels, qualities

        def decode(thread: int, some: Int64s) -> None:
            self._decode(packed, weights, some, labels, qualities)

        for some, found in Workers(_decode_apart).share(decode, packed, weights, examples, n_jobs):
            np.copyto(labels, found[0], where=np.isin(examples, some).repeat(np.diff(starts)))
            qualities[some] = found[1][some]
        return labels, qualities

    def best_of_first(self, packed: Packed, weights: Weights) -> tuple[list[int], int]:
        """Do the same for example 0, without arrays, which would cost a tenth of a short call."""
        work = self.take()
        quality = _decode_first(packed.features, packed.structure, weights, work)
        labels = work.labels.used().tolist()
        self.give_back(work)
        return labels, quality

    def marginals(
        self,
        packed: Packed,
        weights: Weights,
        names: Sequence[str] = (LABELS,),
        temperature: float = 1.0,
        n_jobs: int = 1,
        examples: Int64s | None = None,
    ) -> Marginals:
        """Return the probability of each part in these blocks, at scores over a temperature.

        The block of labels comes summed over any hidden states; the others keep them apart.
        """
        blocks = packed.structure.blocks()
        chosen = np.arange(len(packed.structure.starts) - 1) if examples is None else examples
        firsts = first_parts(blocks, chosen)
        sources = np.array([firsts[name] for name in names], np.int64).ravel()
        targets = offsets(np.array([blocks[name].sizes(chosen) for name in names]).ravel())
        found, log_sums = np.empty(targets[-1]), np.empty(len(chosen))
        is_whole = list(names) != [LABELS]

        def add_up(first: int, last: int, work: Workspace) -> None:
            work.bonus_scale = 1 / temperature
            _sum_each(
                *packed,
                weights,
                chosen,
                first,
                last,
                is_whole,
                work,
                sources,
                targets,
                found,
                log_sums,
            )
            work.bonus_scale = 1.0

        self.share(add_up, len(chosen), n_jobs)
        bounds = targets[np.arange(len(names) + 1) * len(chosen)]
        rows = (found[bounds[k] : bounds[k + 1]] for k in range(len(names)))
        shaped = {name: next(rows).reshape(-1, *blocks[name].shape) for name in names}
        if (n_hidden := packed.structure.n_hidden) > 1 and LABELS in shaped:
            n_labels = blocks[LABELS].width // n_hidden
            shaped[LABELS] = shaped[LABELS].reshape(-1, n_labels, n_hidden).sum(axis=2)
        return Marginals(shaped, log_sums)

    def label_scores(
        self, packed: Packed, weights: Weights, examples: Int64s, name: str = LABELS
    ) -> Float64s:
        """Return these examples' scores in one block, in that block's shape."""
        work, blocks, found = self.take(), packed.structure.blocks(), []
        firsts, sizes = first_parts(blocks, examples)[name], blocks[name].sizes(examples)
        for example, first, size in zip(examples.tolist(), firsts, sizes, strict=True):
            packed.features.score(example, weights, work)
            found.append(work.scores.data[first : first + size].copy())
        self.give_back(work)
        return np.concatenate(found).reshape(-1, *blocks[name].shape)

    def share(self, task: Callable[[int, int, Workspace], None], size: int, n_jobs: int) -> None:
        """Call ``task(first, last, work)`` on stretches of ``range(size)``, on threads."""

        def run(thread: int, first: int, last: int) -> None:
            work = self.take()
            task(first, last, work)
            work.upcoming = -1  # a stretch may end before the example that it hinted at
            self.give_back(work)

        share_range(run, size, n_jobs)

    def take(self) -> Workspace:
        """Return a workspace that no other thread has."""
        try:
            return self._idle.pop()
        except IndexError:
            return Workspace()

    def give_back(self, work: Workspace) -> None:
        """Keep a workspace for later; never after an error, which may leave it in any state."""
        if len(work.scores.data) <= _LARGEST_KEPT_WORKSPACE:
            self._idle.append(work)

    def _decode(
        self, packed: Packed, weights: Weights, examples: Int64s, labels: Int32s, qualities: Int32s
    ) -> None:
        work = self.take()
        _decode_each(packed.features, packed.structure, weights, examples, work, labels, qualities)
        self.give_back(work)


SHARED = Predictor()  # for callers that have no model to keep one in


def warn_of_unproven(qualities: list[int], witness: str = "") -> None:
    """The ``witness`` is a way for the user to learn which they are."""
    if n_unproven := qualities.count(HEURISTIC):
        advice = f"; {witness} says which" if witness else ""
        warn(f"{n_unproven} of {len(qualities)} outputs are legal but not proven the best{advice}")


def _decode_apart(packed: Packed, weights: Weights, examples: Int64s) -> tuple[Int32s, Int32s]:
    """Decode some examples in a worker process."""
    starts = packed.structure.starts
    found = np.zeros(starts[-1], np.int32), np.zeros(len(starts) - 1, np.int32)
    for first, last in stretches(0, len(examples)):
        SHARED._decode(packed, weights, examples[first:last], *found)
    return found


@inline
def _best(
    features: Features, structure: Structure, weights: Weights, example: int, work: Workspace
) -> int:
    """Leave the user's labels in ``work``, and return their quality."""
    features.score(example, weights, work)
    work.quality = EXACT
    structure.decode(example, work)
    for variable in range(work.labels.size if structure.n_hidden > 1 else 0):
        work.labels.data[variable] //= structure.n_hidden
    return work.quality


@kernel
def _decode_first(
    features: Features, structure: Structure, weights: Weights, work: Workspace
) -> int:
    return _best(features, structure, weights, 0, work)


@kernel
def _decode_each(
    features: Features,
    structure: Structure,
    weights: Weights,
    examples: Int64s,
    work: Workspace,
    labels: Int32s,
    qualities: Int32s,
) -> None:
    for position in range(len(examples)):
        example = visit(examples, position, work)
        qualities[example] = _best(features, structure, weights, example, work)
        copy(work.labels.data, labels[structure.starts[example] :], work.labels.size)


@kernel
def _sum_each(
    features: Features,
    structure: Structure,
    weights: Weights,
    examples: Int64s,
    first: int,
    last: int,
    is_whole: bool,
    work: Workspace,
    sources: Int64s,
    targets: Int64s,
    found: Float64s,
    log_sums: Float64s,
) -> None:
    """Copy runs of marginals, blocks × examples, from their sources to their targets."""
    for position in range(first, last):
        example = visit(examples, position, work)
        score_scaled(features, example, weights, work.bonus_scale, work)
        if is_whole:
            log_sums[position] = structure.marginalise(example, work)
        else:
            log_sums[position] = structure.marginalise_labels(example, work)
        for run in range(position, len(sources), len(examples)):
            for part in range(targets[run + 1] - targets[run]):
                found[targets[run] + part] = work.marginals.data[sources[run] + part]
