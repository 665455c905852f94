"""Taggers that hold what a CRFsuite model does: state and transition weights, and nothing else."""

import os
from typing import Any, cast

import numpy as np

from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int64s
from margrave._models.labels import learn_classes, number_labels
from margrave._models.loading import load_predictor
from margrave._models.tagger.model import TaggerModel
from margrave.estimators.loading import as_estimator
from margrave.estimators.sequence_tagger import SequenceTagger
from margrave.features.attributes import AttributeEncoder
from margrave.features.vocabulary import Vocabulary
from margrave.formats import model_file
from margrave.formats.crfsuite_model import read_crfsuite_model
from margrave.formats.files import StrPath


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
    return as_tagger(_from_crfsuite(path, encoding))


def open_model(path: StrPath) -> TaggerModel:
    """Read CRFsuite's file, keeping its order of labels, or one that `CRF.fit` wrote."""
    with open(path, "rb") as file:
        if file.read(len(model_file.MAGIC)) != model_file.MAGIC:
            return _from_crfsuite(path, "utf-8")
    model = load_predictor(path)
    if not (
        isinstance(model, TaggerModel)
        and isinstance(model.encoder, AttributeEncoder)
        and not (model.settings.fit_intercept or model.tag_scheme_ or model.settings.constraints)
        and model.temperature_ == 1  # or else its probabilities would change
        and not model.local_temperatures_
    ):
        raise ValueError(f"{os.fspath(path)} is not the model of a CRF; use margrave.load")
    return model


def as_tagger(model: TaggerModel) -> SequenceTagger:
    """Return a copy with sorted labels, which can be saved. Only ties depend on their order."""
    classes = learn_classes(model.classes_.tolist(), str)
    order = number_labels(classes.tolist(), model.classes_)
    copy = rearranged(model, np.arange(model.n_features_), order)
    copy.classes_ = classes
    return cast(SequenceTagger, as_estimator(copy))


def rearranged(model: Any, attributes: Int64s, labels: Any, scale: float = 1.0) -> TaggerModel:
    """Return a new model with these attributes and labels, in this order."""
    return assemble(
        model.classes_[labels].tolist(),
        model.encoder.subset([attributes]),
        scale * model.coef_.T[np.ix_(attributes, labels)].astype(np.float64),
        scale * model.transitions_[np.ix_(labels, labels)],
    )


def bare_model(labels: list[Any], encoder: AttributeEncoder, **parameters: Any) -> TaggerModel:
    """Return a model that has no weights yet, with its labels in this order."""
    bare: dict[str, Any] = {"fit_intercept": False, "tag_scheme": None, "auto_calibrate": False}
    model: TaggerModel = SequenceTagger(**bare, **parameters)._new_model()
    model.classes_, model.tag_scheme_, model.encoder = np.array(labels, object), None, encoder
    return model


def assemble(
    labels: list[Any], encoder: AttributeEncoder, states: Float64s, transitions: Float64s
) -> TaggerModel:
    model = bare_model(labels, encoder)
    model.lay_out(intercept=False)
    model.finish(Weights.of(np.append(states, transitions)))
    model.temperature_, model.n_iter_ = 1.0, 0
    return model


def _from_crfsuite(path: StrPath, encoding: str) -> TaggerModel:
    labels, attributes, states, transitions = read_crfsuite_model(path, encoding)
    vocabulary = Vocabulary()
    if (vocabulary.number(attributes, learn=True) < 0).any():
        raise ValueError(f"{os.fspath(path)}: in {encoding}, a name is not valid Unicode")
    return assemble(labels, AttributeEncoder(vocabulary, {}, composes=False), states, transitions)
