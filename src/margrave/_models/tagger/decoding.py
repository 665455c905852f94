"""A tagger's two ways to choose labels: the best output, or the one of least expected loss."""

from typing import TYPE_CHECKING, Any

import numpy as np

from margrave._core import checks
from margrave._core.losses import cost_matrix
from margrave._core.prediction import Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Int32s
from margrave._models.probabilities import check_possible, checked_temperature
from margrave.structures.chain.structure import Chain

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel

DECODERS = ("auto", "viterbi", "min-risk")


def minimises_risk(model: "TaggerModel") -> bool:
    decoder = getattr(model.settings, "decoder", "auto")
    if decoder == "auto":  # likelihood shares a label among its states, so no one path shows it
        return model.sums_hidden
    return bool(checks.one_of("decoder", decoder, DECODERS) == "min-risk")


def check_decoder(model: "TaggerModel") -> None:
    """Refuse to train a model that could not predict."""
    book = model.rules.book() if minimises_risk(model) else None
    if book and book.has_ties and (book.patterns or model.richer):
        raise ValueError(
            "decoder='min-risk' needs probabilities, and rules that count have none with order=2, "
            "max_segment, run_length or a long forbid"
        )


def decode(
    model: "TaggerModel", packed: Packed, weights: Weights, n_jobs: int = 1
) -> tuple[Int32s, Int32s]:
    """Do `Predictor.best`, by the model's decoder."""
    if minimises_risk(model):
        packed = _by_risk(model, packed, weights, n_jobs)
    return model.predictor.best(packed, weights, n_jobs)


def _by_risk(model: "TaggerModel", packed: Packed, weights: Weights, n_jobs: int) -> Packed:
    """Score each label by minus its expected cost, on a chain with the same legal outputs."""
    from margrave.features.given import GivenScores

    structure: Any = packed.structure
    temperature, first = checked_temperature(model.temperature_), 0
    blocks, log_sums = model.predictor.marginals(
        packed, weights, temperature=temperature, n_jobs=n_jobs
    )
    legal: Any = Chain(starts=structure.starts, mask=model.mask, n_hidden=structure.n_hidden)
    if book := getattr(structure, "book", None):  # soft rules have had their say in the marginals
        legal = model.rules.over(legal, book.hard, first := structure.first_example)
    check_possible(log_sums, first)
    (shares,), n = blocks.values(), model.mask.n_labels
    risks = shares @ cost_matrix(model.settings.loss, model.classes_.tolist())
    rows, shared = -risks.repeat(structure.n_hidden, axis=1), np.zeros(n * (n + 2))
    return Packed(GivenScores.packed(rows, legal.starts, shared), legal)
