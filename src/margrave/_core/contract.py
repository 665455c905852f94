"""The contract between features, structures, losses and solvers.

An example has *parts*, numbered from 0, and an output is an amount of each. Its score is the sum
of its parts' scores. Solvers see an `Oracle` and nothing else.
"""

from margrave._core.blocks import Blocks
from margrave._core.scratch import Scratch, Scratches, scratch_for
from margrave._core.sparse_sum import SparseSum, overlap_each
from margrave._core.weights import Vectors, Weights, add_each, dot_each
from margrave._jit import Floats, Ids, Ints, Parts, Record, append, compiled, fresh, inline, resize
from margrave._jit.arrays import Int64s

# What an answer is worth, from best to worst. A relaxation bounds the best score from above.
EXACT, RELAXED, HEURISTIC = 0, 1, 2
QUALITIES = ("exact", "relaxed", "heuristic")

_PARTS_AT_ONCE = 256
CACHED_WEIGHTS = 2**18  # so many stay in the CPU's cache
_NEGLIGIBLE = 1e-12  # a marginal below this is lost in the rounding of the others
_scratch, _sum = scratch_for(__name__, Scratch), scratch_for(__name__, SparseSum)


class NoMarginalsError(ValueError):
    """The outputs cannot be summed over."""


class Workspace(Record):
    """One thread's memory, through which the pieces hand each other their results."""

    scores: Floats = fresh(Floats)  # of every part
    costs: Floats = fresh(Floats)  # of the leading parts; the others cost nothing
    labels: Ids = fresh(Ids)  # an output as a value for each variable
    output: Parts = fresh(Parts)  # the same output as parts
    marginals: Floats = fresh(Floats)  # the expected amount of every part
    bonus: float = 0.0  # the part of its score that is fixed rather than learned
    bonus_scale: float = 1.0  # what bonuses are multiplied by, to match scaled weights
    difference: Parts = fresh(Parts)  # the truth minus an output, each part listed once
    loss: float = 0.0  # of that output
    margin: float = 0.0  # by which the truth outscores it
    quality: int = EXACT  # the worst of the answers since it was last reset
    faulty_example: int = -1  # one whose answer claimed to be exact, and was not
    may_round: bool = False  # only a step depends on the answer, so float32 may find it
    upcoming: int = -1  # a hint: the example that will be scored next, if known
    after_upcoming: int = -1  # and the one after that
    far_ahead: int = 0  # any later one, only ever to be prefetched
    vectors: Vectors = fresh(Vectors)
    scratches: Scratches = fresh(Scratches)  # all else, each record private to its owner

    def absorb(self, other: "Workspace") -> None:
        """Take on what another thread found out about the answers' quality."""
        self.quality = max(self.quality, other.quality)
        self.faulty_example = max(self.faulty_example, other.faulty_example)


@inline
def report_fault(example: int, work: Workspace) -> None:
    work.faulty_example = example


@inline
def is_above(value: float, other: float) -> bool:
    """Compare two sums of scores, allowing for rounding."""
    return value - other > 1e-7 * (1 + abs(value) + abs(other))


@inline
def answer_with_truth(work: Workspace) -> None:
    work.difference.ids.size = work.difference.amounts.size = 0
    work.loss = work.margin = 0.0


@inline
def visit(examples: Int64s, position: int, work: Workspace) -> int:
    """Return the example at this position, and hint at those after it."""
    work.upcoming = examples[position + 1] if position + 1 < len(examples) else -1
    work.after_upcoming = examples[position + 2] if position + 2 < len(examples) else -1
    work.far_ahead = examples[min(position + 4, len(examples) - 1)]
    return examples[position]  # type: ignore[no-any-return]


class Features(Record):
    """Turns weights into the scores of parts, and parts into feature vectors.

    A solver's step concerns a few parts. It calls `gather`, and then works on those parts with the
    four methods after it. Features in which parts share their input override them all.
    """

    n_weights: int
    largest_value: float  # in magnitude, over all features

    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        """Fill ``work.scores``."""
        raise NotImplementedError

    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        """Write the feature vector of each of these parts."""
        raise NotImplementedError

    @compiled
    def gather(self, example: int, parts: Ints, work: Workspace) -> None:
        """Take up some parts, best in ascending order, in place of those gathered before."""
        self.expand(example, parts, work.vectors)

    @compiled
    def prefetch_gathered(self, weights: Weights, work: Workspace) -> None:
        """Start bringing the weights of the gathered parts into the cache."""

    @compiled
    def score_gathered(self, weights: Weights, scores: Floats, work: Workspace) -> None:
        """Give each gathered part its score."""
        dot_each(work.vectors, weights, resize(scores, work.vectors.indptr.size - 1))

    @compiled
    def add_gathered(self, amounts: Floats, step: float, weights: Weights, work: Workspace) -> None:
        """Add each gathered part's vector to the weights, times ``step`` and its amount."""
        add_each(work.vectors, amounts.data, step, weights)

    @compiled
    def overlap_gathered(self, amounts: Floats, products: Floats, work: Workspace) -> None:
        """Multiply each gathered part's vector with the sum of all, times their amounts."""
        own = resize(products, work.vectors.indptr.size - 1)
        overlap_each(_sum(work), work.vectors, amounts.data, own)

    @compiled
    def prefetch(self, work: Workspace) -> None:
        """Start bringing the input of ``work.upcoming``, which is known, into the cache."""

    @compiled
    def spread(self, example: int, step: float, weights: Weights, work: Workspace) -> None:
        """Add to float64 weights each part's vector, times ``step`` and ``work.marginals``."""
        parts, amounts = _scratch(work).ints, _scratch(work).floats
        for first in range(0, work.marginals.size, _PARTS_AT_ONCE):
            parts.size = amounts.size = 0
            for part in range(first, min(first + _PARTS_AT_ONCE, work.marginals.size)):
                if abs(work.marginals.data[part]) > _NEGLIGIBLE:
                    append(parts, part)
                    append(amounts, work.marginals.data[part])
            self.expand(example, parts, work.vectors)
            add_each(work.vectors, amounts.data, step, weights)

    def mop_up(self, weights: Weights) -> None:
        """Clear what `spread` added to slots that are in no feature vector, to save time."""

    def favours_float32(self) -> bool:
        """Say whether weights in float32 would be much faster."""
        return self.n_weights > CACHED_WEIGHTS

    def needs_gil(self) -> bool:
        """Say whether scoring runs Python, so that threads would only take turns."""
        return False


class Structure(Record):
    """Knows which sets of parts are legal, and finds the best."""

    starts: Int64s  # example i has the variables from starts[i] up to starts[i + 1]
    n_hidden: int = 1  # so many of its labels in a row are hidden states of one label of the user's

    def blocks(self) -> Blocks:
        """Return the blocks of an example's parts, in their order."""
        raise NotImplementedError

    def decode(self, example: int, work: Workspace) -> None:
        """Find the best output for ``work.scores``, which it must not change.

        Fill ``work.labels`` and ``work.output``, and raise ``work.quality`` if not exact.
        A variable that a relaxation leaves undecided has the label -1.
        """
        raise NotImplementedError

    def decode_rescaled(self, example: int, threshold: float, work: Workspace) -> None:
        """Like `decode`, but maximise (the output's ``work.costs``) × (its score − threshold)."""
        raise NotImplementedError

    def encode(self, example: int, work: Workspace) -> None:
        """List the parts of ``work.labels``, legal or not, in ``work.output``."""
        raise NotImplementedError

    @compiled
    def allows(self, example: int, work: Workspace) -> bool:
        """Say whether ``work.labels`` are a legal output."""
        return True

    def marginalise(self, example: int, work: Workspace) -> float:
        """Fill ``work.marginals`` for probabilities ∝ exp(score), and return log Σ exp(score).

        It must not change ``work.scores``. With no possible output: minus infinity, and zeros.
        """
        raise NoMarginalsError("the structure has no marginals, which likelihood needs")

    @compiled
    def marginalise_labels(self, example: int, work: Workspace) -> float:
        """Do the same, but perhaps only as far as the end of the block of labels."""
        return self.marginalise(example, work)

    @compiled
    def log_partition(self, example: int, work: Workspace) -> float:
        """Return the same, but perhaps fill nothing."""
        return self.marginalise_labels(example, work)

    def needs_gil(self) -> bool:
        """Say whether decoding these examples runs Python, as far as is known yet."""
        return False


class Loss(Record):
    """A cost for each part; the truth's parts cost nothing."""

    def price(self, example: int, work: Workspace) -> None:
        """Fill ``work.costs``, given the truth in ``work.labels``."""
        raise NotImplementedError

    def on(self, structure: Structure) -> "Loss":
        """Return this loss for a structure's parts, if it must know where they lie."""
        return self


class Oracle(Record):
    """A training set, as solvers see it."""

    n_examples: int
    features: Features
    can_augment: bool = True  # or only plain inference is possible
    is_audited: bool = False  # its answers are checked against the truth, as users' are
    is_latent: bool = False  # some labels are unknown, and the truth moves with the weights

    def find(self, example: int, weights: Weights, loss_scale: float, work: Workspace) -> None:
        """Find the output, or the truth, that maximises ``loss_scale * loss - margin``.

        Fill ``work.difference``, ``work.loss`` and ``work.margin``, and raise ``work.quality`` if
        not exact. A ``loss_scale`` of 0 is plain inference, and 1 is loss-augmented inference.
        """
        raise NotImplementedError

    @compiled
    def rescore(self, parts: Ints, weights: Weights, scores: Floats, work: Workspace) -> None:
        """Score some gathered parts of the example of the latest loss-augmented `find`."""
        self.features.score_gathered(weights, scores, work)

    def add_gradient(
        self,
        example: int,
        weights: Weights,
        scale: float,
        step: float,
        target: Weights,
        work: Workspace,
    ) -> float:
        """Return −log p(truth) at ``scale * weights``; add its gradient × ``step`` to a target."""
        raise NoMarginalsError("likelihood needs a structure made of parts, with marginals")

    def needs_gil(self) -> bool:
        """Say whether `find` runs Python on these examples, as far as is known yet."""
        return self.features.needs_gil()
