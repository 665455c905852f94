"""What a tagger says about the outputs that it did not choose."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.contract import QUALITIES, Features
from margrave._core.weights import Weights
from margrave.estimators.engine import check_fit
from margrave.estimators.joint import with_quality
from margrave.estimators.tagger.contributions import Contributions
from margrave.estimators.tagger.explanation import Explanation, Explanations
from margrave.estimators.tagger.model import _SEQUENCES_AT_ONCE, ChainModel
from margrave.features.encoder import Batch
from margrave.features.sequences import as_batch
from margrave.structures.chain.outputs import Branch, ChainOutputs


class Scored(NamedTuple):
    """Labels for a sequence, and their score after the penalties of soft rules."""

    labels: list[Any]
    score: float


class Alternatives(ChainModel):
    def predict_nbest(
        self, X: Any, n: int = 5, constraints: Any = None, *, return_quality: bool = False
    ) -> Any:
        """Return the n best outputs for each sequence, under the tag scheme and all rules.

        Parameters
        ----------
        X : iterable of sequences
        n : int, default=5
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.
        return_quality : bool, default=False

        Returns
        -------
        outputs : list of lists of named tuples (labels, score)
            Best first, and fewer than n where fewer are legal.
        qualities : list of "exact" or "heuristic"
            One for each sequence's list; only with ``return_quality``.
        """
        self._check_fitted()
        n, whole = checks.integer("n", n), as_batch(X)
        book = self._rulebook(constraints, size := len(whole.sequences))
        lists, qualities = [], []
        for first in range(0, size, _SEQUENCES_AT_ONCE):
            batch = whole.slice(first, min(first + _SEQUENCES_AT_ONCE, size))
            features, structure = self._pack(batch, book)
            outputs = ChainOutputs(structure)
            for example in range(len(batch.sequences)):
                features.score(example, self._weights_for(features), outputs.work)
                found = outputs.n_best(example, n)
                lists.append([Scored(self.classes_[y.labels].tolist(), y.score) for y in found])
                qualities.append(QUALITIES[outputs.work.quality])
        return with_quality(lists, qualities, return_quality)

    def explain(
        self,
        sequence: Any,
        position: int | None = None,
        *,
        against: Any = None,
        constraints: Any = None,
    ) -> Any:
        """Say why a token got its label rather than the runner-up.

        The runner-up is the best legal output in which that token has another label.

        Parameters
        ----------
        sequence : sequence
            One item of ``X``.
        position : int, optional
            The token, counted from 0, or from the end if negative. By default, every token.
        against : label, optional
            Compare with the best output that gives the token this label, unless it has it already.
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.

        Returns
        -------
        Explanation, or without a position a list of them
            Its ``contributions`` sum to its ``margin``. Either prints as a table.
        """
        self._check_fitted()
        if isinstance(sequence, str):
            raise TypeError("explain takes one sequence, not text: split it into tokens")
        return self._explain(as_batch([sequence], "[sequence]"), 0, position, against, constraints)

    def _explain(
        self, whole: Batch, example: int, position: int | None, against: Any, constraints: Any
    ) -> Explanation | Explanations:
        batch, labels = whole.slice(example, example + 1), self.classes_.tolist()
        positions = _positions(position, int(batch.starts[-1]))
        wanted = (
            labels.index(checks.one_of("against", against, labels)) if against is not None else -1
        )
        book = self._rulebook(constraints, len(whole.sequences))
        features, structure = self._pack(batch, book)
        outputs, terms = ChainOutputs(structure), Contributions(self, batch, book)
        features.score(0, self._weights_for(features), outputs.work)
        best, quality, every = outputs.begin(0), outputs.work.quality, np.arange(len(labels))

        def explain_token(token: int) -> Explanation:
            own, outputs.work.quality = best.labels[token], quality
            is_allowed = every != own if wanted in (-1, own) else every == wanted
            other = outputs.best_in(Branch(token, np.where(is_allowed, 0.0, -np.inf)))
            changes, found = {}, []
            if other:
                changed = np.flatnonzero(other.labels != best.labels).tolist()
                changes = {k: labels[other.labels[k]] for k in changed}
                found = terms.between(best, other)
            return Explanation(
                position=token,
                token=_as_text(batch.sequences[0][token]) if self.n_columns_ else None,
                label=labels[own],
                alternative=changes.get(token),
                margin=math.fsum(each.amount for each in found) if other else math.inf,
                changes=changes,
                contributions=found,
                quality=QUALITIES[outputs.work.quality],
            )

        explained = Explanations(map(explain_token, positions))
        if n_unproven := sum(each.quality != "exact" for each in explained):
            warnings.warn(
                f"{n_unproven} of {len(explained)} explanations compare outputs that are not "
                "proven the best; their quality says which",
                stacklevel=3,
            )
        return explained if position is None else explained[0]

    def _weights_for(self, features: Features) -> Weights:
        weights = self._weights
        check_fit(features.n_weights, weights)
        return weights


def _positions(position: int | None, n_tokens: int) -> list[int]:
    if position is None:
        return list(range(n_tokens))
    if not n_tokens:
        raise ValueError(f"the sequence is empty, so it has no token {position!r}")
    return [checks.integer("the token's position", position, -n_tokens, n_tokens - 1) % n_tokens]


def _as_text(token: Any) -> str:
    return " ".join(map(str, token)) if isinstance(token, tuple | list | np.ndarray) else str(token)
