"""Open a saved model of any kind."""

import importlib
import os
from typing import Any

from margrave.formats.files import StrPath
from margrave.formats.model_file import read_model

# Imported on demand, to keep start-up short.
_MODULES = {
    "BayesianNetwork": "network.model",
    "Classifier": "classifier",
    "DependencyParser": "parser",
    "EntityRelationExtractor": "relations",
    "GraphLabeler": "graph_labeler",
    "HMM": "hmm",
    "MultilabelClassifier": "multilabel",
    "SequenceTagger": "tagger.training",
    "StructuredPredictor": "structured",
}


def load(path: StrPath, *, structure: Any = None) -> Any:
    """Read a model that an estimator's ``save`` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path-like
    structure : object, optional
        For a `StructuredPredictor`, and only for that: the structure that it was trained with,
        already initialised if it has ``initialize``.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or needs a newer Margrave.
    """
    content = read_model(path)
    try:
        if content["kind"] == "checkpoint":
            raise ValueError(
                "it is a checkpoint of training, not a model. Run the same training again with "
                "this checkpoint, and save the result"
            )
        if content["kind"] not in _MODULES:
            raise ValueError(f"its kind, {content['kind']!r:.40}, needs a newer Margrave")
        if structure is not None:
            if "structure" not in content["parameters"]:
                raise ValueError(f"a {content['kind']} takes no structure")
            content["parameters"]["structure"] = structure
        module = importlib.import_module(f"margrave.estimators.{_MODULES[content['kind']]}")
        return getattr(module, content["kind"])._from_file(content)
    except (
        AttributeError,
        LookupError,
        OverflowError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        reason = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"{os.fspath(path)}: this model cannot be used: {reason}") from None
