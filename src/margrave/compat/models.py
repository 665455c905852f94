"""Taggers that hold what a CRFsuite model does: state and transition weights, and nothing else."""

import os
from typing import Any

import numpy as np

from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int64s
from margrave.estimators.labels import learn_classes, number_labels
from margrave.estimators.loading import load
from margrave.estimators.tagger.training import SequenceTagger
from margrave.features.attributes import AttributeEncoder
from margrave.features.vocabulary import Vocabulary
from margrave.formats import model_file
from margrave.formats.crfsuite_model import read_crfsuite_model
from margrave.formats.files import StrPath

BARE: dict[str, Any] = {"fit_intercept": False, "tag_scheme": None, "auto_calibrate": False}


def import_model(path: StrPath, *, encoding: str = "utf-8") -> SequenceTagger:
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
    return with_sorted_labels(_from_crfsuite(path, encoding))


def open_model(path: StrPath) -> SequenceTagger:
    """Read CRFsuite's file, keeping its order of labels, or one that `CRF.fit` wrote."""
    with open(path, "rb") as file:
        if file.read(len(model_file.MAGIC)) != model_file.MAGIC:
            return _from_crfsuite(path, "utf-8")
    tagger = load(path)
    if not (
        isinstance(tagger, SequenceTagger)
        and isinstance(tagger._encoder, AttributeEncoder)
        and not (tagger.fit_intercept or tagger.tag_scheme_ or tagger.constraints)
        and getattr(tagger, "temperature_", None) == 1  # or else its probabilities would change
    ):
        raise ValueError(f"{os.fspath(path)} is not the model of a CRF; use margrave.load")
    return rearranged(tagger, np.arange(tagger.n_features_), np.arange(len(tagger.classes_)))


def with_sorted_labels(tagger: SequenceTagger) -> SequenceTagger:
    """Return a copy that can be saved. Only ties depend on the order of the labels."""
    order = number_labels(learn_classes(tagger.classes_.tolist(), str).tolist(), tagger.classes_)
    copy = rearranged(tagger, np.arange(tagger.n_features_), order)
    copy.classes_ = learn_classes(copy.classes_.tolist(), str)
    return copy


def rearranged(tagger: Any, attributes: Int64s, labels: Any, scale: float = 1.0) -> SequenceTagger:
    """Return a new tagger with these attributes and labels, in this order."""
    old = tagger._encoder
    return _assemble(
        tagger.classes_[labels].tolist(),
        AttributeEncoder(old.vocabulary.subset(attributes), dict(old.vector_lengths)),
        scale * tagger.coef_.T[np.ix_(attributes, labels)].astype(np.float64),
        scale * tagger.transitions_[np.ix_(labels, labels)],
    )


def _from_crfsuite(path: StrPath, encoding: str) -> SequenceTagger:
    labels, attributes, states, transitions = read_crfsuite_model(path, encoding)
    vocabulary = Vocabulary()
    if (vocabulary.number(attributes, learn=True) < 0).any():
        raise ValueError(f"{os.fspath(path)}: in {encoding}, a name is not valid Unicode")
    return _assemble(labels, AttributeEncoder(vocabulary, {}), states, transitions)


def _assemble(
    labels: list[Any], encoder: AttributeEncoder, states: Float64s, transitions: Float64s
) -> SequenceTagger:
    tagger = SequenceTagger(**BARE)
    tagger.classes_, tagger.tag_scheme_, tagger._encoder = np.array(labels, object), None, encoder
    tagger._lay_out(intercept=False)
    tagger._weights = Weights.of(np.append(states, transitions))
    tagger._shaped_by, tagger.temperature_ = tagger._shape_parameters(), 1.0
    tagger.objective_ = tagger.duality_gap_ = None
    tagger.n_iter_, tagger.history_ = 0, []
    return tagger
