"""The layer for dependency trees."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from margrave._core import checks
from margrave._core.missing import IGNORE_INDEX
from margrave._core.public import public
from margrave._jit.arrays import runs_of
from margrave.features.given import GivenArcs
from margrave.structures.outside.batch import GivenBatch
from margrave.structures.trees.tree import CYCLIC, MOST_WORDS, HeadLoss, shapes_of, trees
from margrave.torch import tensors


@public("margrave.torch")
class TreeCRF(torch.nn.Module):  # type: ignore[misc]
    """Dependency trees over a network's scores for arcs. It has no parameters.

    ``scores`` have shape (batch_size, n_words + 1, n_words + 1), by [sentence, head, dependent],
    with the root at 0. Column 0 and the diagonal are not read, and minus infinity forbids an arc.
    ``heads`` and ``mask`` have shape (batch_size, n_words). A head is 0 for the root, a place in
    ``scores``, or -100 if it is unknown. A word that the mask leaves out has no arcs.

    Parameters
    ----------
    projective : bool, default=False
        Let no two arcs cross.
    single_root : bool, default=True
        Attach exactly one word to the root.
    """

    def __init__(self, *, projective: bool = False, single_root: bool = True) -> None:
        super().__init__()
        self.projective = checks.flag("projective", projective)
        self.single_root = checks.flag("single_root", single_root)

    def extra_repr(self) -> str:
        """Return the settings that are shown when the layer is printed."""
        return f"projective={self.projective}, single_root={self.single_root}"

    @tensors.eager
    def forward(
        self, scores: Tensor, heads: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """Return the log-likelihood of the heads, summed over those that are unknown.

        Parameters
        ----------
        scores, heads : Tensor
        mask : Tensor, optional
        reduction : "sum", "mean", "token_mean" or "none", default="sum"

        Returns
        -------
        Tensor
            Its negative is the loss.
        """
        return self._losses(scores, heads, mask, None, reduction)

    @tensors.eager
    def hinge(
        self, scores: Tensor, heads: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """Return the structured SVM's loss, where a wrong head costs 1.

        Parameters
        ----------
        scores, heads, mask, reduction
            As in `forward`. Unknown heads take their best values, and cost nothing.

        Returns
        -------
        Tensor
            At least 0, and to be minimised as it is.
        """
        return self._losses(scores, heads, mask, HeadLoss(), reduction)

    @tensors.eager
    def decode(self, scores: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """Return the best tree of each sentence.

        Parameters
        ----------
        scores : Tensor
        mask : Tensor, optional

        Returns
        -------
        list of lists of int
            With a head for each word in the mask.
        """
        batch, _ = self._batch(scores, mask)
        starts, found = batch.structure.starts, batch.best().labels
        places = 1 + batch.scores.rows[starts[:-1].repeat(np.diff(starts)) + found - 1]
        return runs_of(np.where(found > 0, places, 0).tolist(), starts)

    @tensors.eager
    def marginals(self, scores: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the probability of each arc. No gradient flows through them.

        Parameters
        ----------
        scores : Tensor
        mask : Tensor, optional

        Returns
        -------
        Tensor
            Shaped as ``scores``, with zeros where those are not read.
        """
        batch, is_used = self._batch(scores, mask)
        is_word, is_head = (np.insert(is_used, 0, root, axis=1) for root in (False, True))
        return tensors.marginals(batch, is_word[:, :, None] & is_head[:, None], scores).mT

    def _losses(self, scores: Tensor, heads: Any, mask: Any, loss: Any, reduction: str) -> Tensor:
        batch, is_used = self._batch(scores, mask)
        given = tensors.as_labels("heads", heads, is_used, scores.shape[1])
        truth = _among_used(given, is_used)
        is_cyclic = shapes_of(truth.clip(0), batch.structure.starts) == CYCLIC
        if is_cyclic.any():
            raise ValueError(f"heads[{is_cyclic.argmax()}] form a cycle, or a word heads itself")
        return tensors.losses(batch, truth, loss, reduction, scores.mT[:, 1:])

    def _batch(self, scores: Any, mask: Any) -> tuple[GivenBatch, Any]:
        shape = f"(batch_size, n_words + 1, n_words + 1), with up to {MOST_WORDS:,} words"
        tensors.require_scores("scores", scores, shape, _is_square)
        arcs = tensors.as_scores(scores).swapaxes(1, 2)[:, 1:]
        given = GivenArcs.padded(arcs, is_used := tensors.as_mask(mask, arcs.shape[:2]))
        structure = trees(given.starts, self.projective, self.single_root)
        n_threads = tensors.count_threads(32 * len(given.rows) * given.n_columns)
        return GivenBatch(structure, given, n_threads), is_used

    def _place_of(self, example: int, word: int, head: int) -> str:
        return f"scores{[example, head, word + 1]}"


def _is_square(shape: Any) -> bool:
    return bool(0 < shape[1] == shape[2] <= MOST_WORDS + 1)


def _among_used(heads: Any, is_used: Any) -> Any:
    """Return the heads of the words in the mask, as those words alone number them."""
    numbers = np.insert(np.where(is_used, is_used.cumsum(axis=1), -1), 0, 0, axis=1)
    found = np.take_along_axis(numbers, heads.clip(0), axis=1)
    if (found < 0).any():
        at = np.argwhere(found < 0)[0].tolist()
        raise ValueError(
            f"heads{at} is {heads[tuple(at)]}, a word that the mask leaves out; an unknown head "
            f"is {IGNORE_INDEX}"
        )
    return np.where(heads < 0, heads, found)[is_used].astype(np.int32)
