"""The layer for sequences of tags."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from margrave._core import checks
from margrave._core.contract import EXACT
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.prediction import warn_of_unproven
from margrave._core.public import public
from margrave._jit.arrays import runs_of
from margrave.features.given import GivenScores
from margrave.formats.limits import PAIRED_LABELS
from margrave.structures.chain.structure import Chain
from margrave.structures.outside.answer import Inference, rulebook_for
from margrave.structures.outside.arguments import names_of
from margrave.structures.outside.batch import NO_WEIGHTS, GivenBatch
from margrave.structures.outside.chains import mask_for
from margrave.structures.rules.names import ChainNames
from margrave.structures.rules.parsing import as_rules
from margrave.torch import tensors

if TYPE_CHECKING:
    from margrave._models.tagger.alternatives import Scored

_PARAMETERS = "start_transitions", "end_transitions", "transitions"  # as a chain's blocks lie


def _loss(costs: Any, labels: tuple[Any, ...]) -> LabelLoss:
    return LabelLoss.of(cost_matrix(costs, labels))


_kept_loss = functools.lru_cache(maxsize=16)(_loss)  # for "hamming"; a matrix cannot be a key


@public("margrave.torch")
class CRF(torch.nn.Module):  # type: ignore[misc]
    """A chain over a network's scores for each token. It stands in for ``torchcrf.CRF``.

    ``emissions`` have shape (n_tokens, batch_size, num_tags), and ``tags`` and ``mask`` have the
    first two of those axes. A token that the mask leaves out is skipped, wherever it is. A tag of
    -100 is unknown. Minus infinity forbids a choice.

    Parameters
    ----------
    num_tags : int
    batch_first : bool, default=False
        Swap the first two axes.
    labels : list, optional
        The name of each tag, for ``tag_scheme`` and ``constraints``; by default its number.
    tag_scheme : str, optional
        Allow only tags that are well formed in this scheme, such as "IOB2" or "BIOES".
    constraints : rule, list of rules or str, optional
        Rules that hold in every loss and prediction. Positions count the tokens in the mask.
    time_limit : float or None, default=10
        The most seconds to search for under rules, in each sequence.

    Attributes
    ----------
    start_transitions, end_transitions : Parameter of shape (num_tags,)
    transitions : Parameter of shape (num_tags, num_tags)
        From × to.
    """

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        labels: Any = None,
        tag_scheme: str | None = None,
        constraints: Any = None,
        time_limit: float | None = 10,
    ) -> None:
        super().__init__()
        self.num_tags = n = checks.integer("num_tags", num_tags, most=PAIRED_LABELS.most)
        self.batch_first, self.labels = batch_first, names_of("labels", labels, n)
        self.tag_scheme, self.constraints = tag_scheme, as_rules(constraints)
        self.time_limit = None if time_limit is None else checks.positive("time_limit", time_limit)
        mask_for(self.labels, tag_scheme)  # so that a mistake shows here
        rulebook_for(self.constraints, ChainNames, self.labels)
        for name, shape in zip(_PARAMETERS, [(n,), (n,), (n, n)], strict=True):
            setattr(self, name, torch.nn.Parameter(torch.empty(shape)))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw each parameter uniformly between -0.1 and 0.1."""
        for parameter in self._shared():
            torch.nn.init.uniform_(parameter, -0.1, 0.1)

    def extra_repr(self) -> str:
        """Return the settings that are shown when the layer is printed."""
        scheme = f", tag_scheme={self.tag_scheme!r}" * bool(self.tag_scheme)
        rules = f", constraints={self.constraints}" * bool(self.constraints)
        return f"num_tags={self.num_tags}{scheme}{rules}"

    @tensors.eager
    def forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """Return the log-likelihood of the tags, summed over those that are unknown.

        Parameters
        ----------
        emissions, tags : Tensor
        mask : Tensor, optional
        reduction : "sum", "mean", "token_mean" or "none", default="sum"
            The sum over the batch; that over the number of sequences or of tokens in the mask; or
            a value for each sequence.

        Returns
        -------
        Tensor
            Its negative is the loss.
        """
        return self._losses(emissions, tags, mask, None, reduction)

    @tensors.eager
    def hinge(
        self,
        emissions: Tensor,
        tags: Tensor,
        mask: Tensor | None = None,
        reduction: str = "sum",
        *,
        loss: Any = "hamming",
    ) -> Tensor:
        """Return the structured SVM's loss: the most by which score plus cost beats the truth.

        Parameters
        ----------
        emissions, tags, mask, reduction
            As in `forward`. Unknown tags take their best values, and cost nothing.
        loss : "hamming" or array of shape (num_tags, num_tags), default="hamming"
            The cost of each [true, predicted] pair of tags.

        Returns
        -------
        Tensor
            At least 0, and to be minimised as it is.
        """
        given = tensors.as_scores(loss) if isinstance(loss, Tensor) else loss
        is_named = isinstance(given, str)
        costs = (_kept_loss if is_named else _loss)(given, tuple(self.labels))
        return self._losses(emissions, tags, mask, costs, reduction)

    @tensors.eager
    def decode(
        self, emissions: Tensor, mask: Tensor | None = None, *, constraints: Any = None
    ) -> list[list[int]]:
        """Return the best legal tags of each sequence.

        Parameters
        ----------
        emissions : Tensor
        mask : Tensor, optional
        constraints : rule, list of rules or str, optional
            Rules to obey besides the layer's own.

        Returns
        -------
        list of lists of int
            With a tag for each token in the mask.
        """
        batch, _ = self._batch(emissions, mask, constraints)
        _, qualities, found = batch.best()
        warn_of_unproven(qualities.tolist())
        return runs_of(found.tolist(), batch.structure.starts)

    @tensors.eager
    def nbest(
        self, emissions: Tensor, mask: Tensor | None = None, *, n: int = 5, constraints: Any = None
    ) -> "list[list[Scored]]":
        """Return the n best legal outputs of each sequence.

        Parameters
        ----------
        emissions, mask, constraints
            As in `decode`.
        n : int, default=5

        Returns
        -------
        list of lists of named tuples (labels, score)
            Best first, and fewer than n where fewer are legal. The labels are as `decode` gives.
        """
        from margrave._models.tagger.alternatives import Scored
        from margrave.structures.outputs import ChainOutputs

        n, (batch, _) = checks.integer("n", n), self._batch(emissions, mask, constraints)
        outputs, lists, qualities = ChainOutputs(batch.structure), [], []
        batch.best()  # which refuses a sequence with no output
        for example, size in enumerate(np.diff(batch.structure.starts).tolist()):
            batch.scores.score(example, NO_WEIGHTS, outputs.work)
            found = outputs.n_best(example, n) if size else []
            lists.append([Scored(y.labels.tolist(), y.score) for y in found] or [Scored([], 0.0)])
            qualities.append(outputs.work.quality if size else EXACT)
        warn_of_unproven(qualities)
        return lists

    @tensors.eager
    def marginals(
        self, emissions: Tensor, mask: Tensor | None = None, *, constraints: Any = None
    ) -> Tensor:
        """Return the probability of each tag on each token. No gradient flows through them.

        Parameters
        ----------
        emissions, mask, constraints
            As in `decode`.

        Returns
        -------
        Tensor
            Shaped as ``emissions``, with zeros outside the mask.
        """
        batch, is_used = self._batch(emissions, mask, constraints)
        return self._swapped(
            tensors.marginals(batch, self._swapped(is_used), self._swapped(emissions))
        )

    def _losses(self, emissions: Tensor, tags: Any, mask: Any, loss: Any, reduction: str) -> Tensor:
        batch, is_used = self._batch(emissions, mask)
        labels = tensors.as_labels("tags", tags, is_used, self.num_tags)
        truth, rows = self._swapped(labels)[self._swapped(is_used)], self._swapped(emissions)
        return tensors.losses(batch, truth, loss, reduction, rows, *self._shared())

    def _batch(self, emissions: Any, mask: Any, constraints: Any = None) -> tuple[GivenBatch, Any]:
        """Also return the mask, with its axes as they were given."""
        n, axes = (
            self.num_tags,
            "batch_size, n_tokens" if self.batch_first else "n_tokens, batch_size",
        )
        tensors.require_scores("emissions", emissions, f"({axes}, {n})", lambda own: own[2] == n)
        is_used = tensors.as_mask(mask, emissions.shape[:2])
        shared = np.concatenate(
            [tensors.as_scores(own) for own in self._shared()], None, dtype=float
        )
        if len(shared) != n * (n + 2) or not shared.max() < np.inf:
            raise ValueError(f"the transitions must be those of {n} tags, with no NaN or inf")
        rows = self._swapped(tensors.as_scores(emissions))
        given = GivenScores.padded(rows, self._swapped(is_used), shared)
        names, rules = tuple(self.labels), [self.constraints, constraints]
        chain = Chain(starts=given.starts, mask=mask_for(names, self.tag_scheme))
        book = rulebook_for(rules, ChainNames, names, n_examples=len(rows))
        batch = Inference(book, "exact", self.time_limit).batch(chain, given)
        n_threads = tensors.count_threads(len(given.rows) * n * n)
        # No rule applies to an empty sequence.
        examples = None if batch.structure is chain else np.flatnonzero(np.diff(given.starts))
        return batch._replace(n_threads=n_threads, examples=examples), is_used

    def _shared(self) -> list[Tensor]:
        return [getattr(self, name) for name in _PARAMETERS]

    def _swapped(self, values: Any) -> Any:
        """Turn the user's order of axes into that with the batch first, or back."""
        return values if self.batch_first else values.swapaxes(0, 1)

    def _place_of(self, example: int, token: int, tag: int) -> str:
        return f"emissions{[example, token, tag] if self.batch_first else [token, example, tag]}"
