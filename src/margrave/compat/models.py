"""Taggers that hold what a CRFsuite model does: state and transition weights, and nothing else."""

import os
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from margrave._core.weights import Weights
from margrave._jit import expect
from margrave._jit.arrays import Float64s, Int64s
from margrave._models.base import Settings
from margrave._models.labels import learn_classes, number_labels
from margrave._models.tagger.model import TaggerModel
from margrave.features.attributes import AttributeEncoder
from margrave.features.tables import Pairs
from margrave.features.tables.scoring import scorer_of
from margrave.features.vocabulary import Vocabulary
from margrave.formats.crfsuite_model import CRFsuiteModel, read_crfsuite_model
from margrave.formats.files import StrPath
from margrave.formats.memory import require_weights
from margrave.structures.chain.structure import kernels_for

if TYPE_CHECKING:
    from margrave.estimators.sequence_tagger import SequenceTagger

BARE: dict[str, Any] = {"fit_intercept": False, "tag_scheme": None, "auto_calibrate": False}
# The defaults that predicting reads. The estimator has them all, but imports scikit-learn.
_DEFAULTS = {"features": "auto", "learning": "global", "inference": "auto"} | dict.fromkeys(
    ["hash_bits", "constraints", "time_limit", "n_jobs"]
)
_MOST_CELLS = 2**25  # of a table with full rows, which are faster than lists of pairs


def import_model(path: StrPath, *, encoding: str = "utf-8") -> "SequenceTagger":
    """Read a model that CRFsuite, python-crfsuite or sklearn-crfsuite trained.

    Parameters
    ----------
    path : str or path-like
    encoding : str, default="utf-8"
        That of the labels and attributes in the file. The Python packages always write UTF-8.

    Returns
    -------
    SequenceTagger
        With the same weights, no tag scheme and a ``temperature_`` of 1. Its tokens are dicts or
        lists of attribute strings.

    Raises
    ------
    ValueError
        If the file is not a CRFsuite model, or is damaged.
    """
    return as_tagger(from_crfsuite(read_crfsuite_model(path, encoding), os.fspath(path)))


def open_saved(path: StrPath) -> TaggerModel:
    """Read a file that `CRF.fit` wrote."""
    from margrave._models.loading import load_predictor

    model = load_predictor(path)
    if not (
        isinstance(model, TaggerModel)
        and isinstance(model.encoder, AttributeEncoder)
        and not (model.settings.fit_intercept or model.tag_scheme_ or model.settings.constraints)
        and model.temperature_ == 1  # or else its probabilities would change
        and not model.local_temperatures_
        and model.is_first_order
    ):
        raise ValueError(f"{os.fspath(path)} is not the model of a CRF; use margrave.load")
    return model


def as_tagger(model: TaggerModel) -> "SequenceTagger":
    """Return a copy with sorted labels, which can be saved. Only ties depend on their order."""
    from margrave.estimators.loading import as_estimator

    classes = learn_classes(model.classes_.tolist(), str)
    order = number_labels(classes.tolist(), model.classes_)
    copy = rearranged(model, np.arange(model.n_features_), order)
    copy.classes_ = classes
    return cast("SequenceTagger", as_estimator(copy))


def rearranged(model: Any, attributes: Int64s, labels: Any, scale: float = 1.0) -> TaggerModel:
    """Return a new model with these attributes and labels, in this order."""
    require_weights(model.n_features_ * len(labels))
    return assemble(
        model.classes_[labels].tolist(),
        model.encoder.subset([attributes]),
        scale * model.coef_.T[np.ix_(attributes, labels)].astype(np.float64),
        scale * model.transitions_[np.ix_(labels, labels)],
    )


def bare_model(labels: list[Any], encoder: AttributeEncoder, settings: Settings) -> TaggerModel:
    """Return a model that has no weights yet, with its labels in this order."""
    model = TaggerModel(settings)
    model.classes_, model.tag_scheme_, model.encoder = np.array(labels, object), None, encoder
    return model


def assemble(
    labels: list[Any],
    encoder: AttributeEncoder,
    states: Float64s,
    transitions: Float64s,
    cells: Int64s | None = None,
) -> TaggerModel:
    """Take the weights of attributes × labels: all of them, or those of some cells."""
    expect(kernels_for(len(labels))[0], scorer_of(np.float64))
    model, width = bare_model(labels, encoder, Settings(**BARE, **_DEFAULTS)), len(labels)
    places: Any = slice(states.size) if cells is None else cells
    if cells is not None and len(encoder.vocabulary) * width > _MOST_CELLS:
        pairs = Pairs.of(cells, len(encoder.vocabulary), width)
        model.lay_out(intercept=False, labels=pairs)
        places = pairs.locate()[-1]
    else:
        model.lay_out(intercept=False)
    weights = Weights.zeros(model.layout.size)
    weights.values[places], weights.values[-(width**2) :] = states.ravel(), transitions.ravel()
    model.finish(weights)
    model.temperature_, model.n_iter_ = 1.0, 0
    return model


def from_crfsuite(stored: CRFsuiteModel, name: str) -> TaggerModel:
    """Return the model in a file of this name, with CRFsuite's order of labels."""
    labels, attributes, cells, states, transitions = stored
    vocabulary = Vocabulary()
    if (vocabulary.number(attributes, learn=True) < 0).any():
        raise ValueError(f"{name}: in that encoding, a name is not valid Unicode")
    encoder = AttributeEncoder(vocabulary, {}, composes=False)
    return assemble(labels, encoder, states, transitions, cells)
