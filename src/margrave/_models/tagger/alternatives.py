"""What a tagger says about the outputs that it did not choose."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.contract import QUALITIES
from margrave._core.public import public
from margrave._core.warnings import warn
from margrave._models.tagger.contributions import Contributions
from margrave._models.tagger.decoding import minimises_risk
from margrave._models.tagger.explanation import Explanation, Explanations
from margrave.features.encoder import Batch
from margrave.structures.outputs import Branch, ChainOutputs

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel


@public("margrave.results")
class Scored(NamedTuple):
    """Labels for a sequence, and their score after the penalties of soft rules."""

    labels: list[Any]
    score: float


def n_best(
    model: "TaggerModel", whole: Batch, n: int, constraints: Any
) -> tuple[list[list[Scored]], list[int]]:
    """Return each sequence's list, and its quality."""
    book = model.rules.book(constraints, len(whole.sequences))
    lists, qualities = [], []
    for batch in model.pieces(whole, 0, len(whole.sequences)):
        features, structure = model.pack(batch, book)
        outputs = ChainOutputs(structure)
        for example in range(len(batch.sequences)):
            features.score(example, model.weights, outputs.work)
            found = outputs.n_best(example, n)
            lists.append([Scored(model.classes_[y.labels].tolist(), y.score) for y in found])
            qualities.append(outputs.work.quality)
    return lists, qualities


def explain(
    model: "TaggerModel",
    whole: Batch,
    example: int,
    position: int | None,
    against: Any,
    constraints: Any,
) -> Explanation | Explanations:
    model.hidden.require_none("explain")
    if minimises_risk(model):
        raise ValueError("explain compares scores, so it needs decoder='viterbi'")
    batch, labels = whole.slice(example, example + 1), model.classes_.tolist()
    positions = _positions(position, int(batch.starts[-1]))
    wanted = -1 if against is None else labels.index(checks.one_of("against", against, labels))
    book = model.rules.book(constraints, len(whole.sequences))
    features, structure = model.pack(batch, book)
    outputs, terms = ChainOutputs(structure), Contributions(model, batch, book)
    features.score(0, model.weights, outputs.work)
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
            token=_as_text(batch.sequences[0][token]) if model.n_columns_ else None,
            label=labels[own],
            alternative=changes.get(token),
            margin=math.fsum(each.amount for each in found) if other else math.inf,
            changes=changes,
            contributions=found,
            quality=QUALITIES[outputs.work.quality],
        )

    explained = Explanations(map(explain_token, positions))
    if n_unproven := sum(each.quality != "exact" for each in explained):
        warn(
            f"{n_unproven} of {len(explained)} explanations compare outputs that are not "
            "proven the best; their quality says which"
        )
    return explained if position is None else explained[0]


def _positions(position: int | None, n_tokens: int) -> list[int]:
    if position is None:
        return list(range(n_tokens))
    if not n_tokens:
        raise ValueError(f"the sequence is empty, so it has no token {position!r}")
    return [checks.integer("the token's position", position, -n_tokens, n_tokens - 1) % n_tokens]


def _as_text(token: Any) -> str:
    return " ".join(map(str, token)) if isinstance(token, tuple | list | np.ndarray) else str(token)
