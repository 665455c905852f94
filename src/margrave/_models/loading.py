"""Open a saved model of any kind."""

import contextlib
import importlib
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

from margrave._models.base import Model, Settings
from margrave._models.saving import rebuild_setting, with_functions
from margrave.features.extractors.base import Sum
from margrave.formats.files import StrPath
from margrave.formats.model_file import read_model

# Each is imported when a file of its kind is opened, to keep start-up short.
KINDS = {
    "BayesianNetwork": "network.model:NetworkModel",
    "Classifier": "classifier:ClassifierModel",
    "DependencyParser": "parser.model:ParserModel",
    "EntityRelationExtractor": "relations.model:RelationModel",
    "EntityRecognizer": "entities.model:EntityModel",
    "GraphLabeler": "graph_labeler:GraphModel",
    "HMM": "hmm.model:HMMModel",
    "HMM of Gaussians": "hmm.gaussian.model:GaussianModel",
    "MultilabelClassifier": "multilabel.model:MultilabelModel",
    "SequenceTagger": "tagger.model:TaggerModel",
    "StructuredPredictor": "structured:StructuredModel",
}
_SIGNS_OF_DAMAGE = AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError


def load_predictor(path: StrPath | BinaryIO, *, structure: Any = None, functions: Any = ()) -> Any:
    """Read a saved model to predict with, importing neither scikit-learn nor a solver.

    No code in the file is ever run.

    Parameters
    ----------
    path : str, path-like or binary file
    structure : object, optional
    functions : callable or list of them, optional
        As in `load`.

    Returns
    -------
    model
        It has the fitted attributes of the estimator that was saved, its ways to predict, `score`
        and `save`. Its ``settings`` has the estimator's parameters, such as ``n_jobs``, as
        attributes that can be changed. It cannot be trained.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or needs a newer Margrave.
    """
    content = read_model(path)
    with blaming(path):
        return model_of(content, structure, functions)


load_predictor.__module__ = "margrave"  # as the pickle of a plain model names it


def module_of(path: StrPath) -> str:
    """Name the module that defines a saved model, which may need a user's structure to open."""
    content = read_model(path)
    with blaming(path):
        return _class_of(content["kind"]).__module__


def model_of(content: dict[str, Any], structure: Any = None, functions: Any = ()) -> Model:
    """Undo `Model.content`."""
    cls = _class_of(kind := content["kind"])
    settings = Settings(**{name: rebuild_setting(x) for name, x in content["parameters"].items()})
    if functions or isinstance(getattr(settings, "features", None), Sum):
        settings.features = with_functions(getattr(settings, "features", None), functions)
    if structure is not None:
        if not hasattr(settings, "structure"):
            raise ValueError(f"a {kind} takes no structure")
        settings.structure = structure
    return cls.restored(settings, content["plain"] | content["state"])


def _class_of(kind: str) -> type[Model]:
    if kind == "checkpoint":
        raise ValueError(
            "it is a checkpoint of training, not a model. Run the same training again with "
            "this checkpoint, and save the result"
        )
    if kind not in KINDS:
        raise ValueError(f"its kind, {kind!r:.40}, needs a newer Margrave")
    module, name = KINDS[kind].split(":")
    return getattr(importlib.import_module(f"margrave._models.{module}"), name)  # type: ignore[no-any-return]


@contextlib.contextmanager
def blaming(path: StrPath | BinaryIO) -> Iterator[None]:
    """Turn whatever a file's content makes go wrong into one error that names the file."""
    try:
        yield
    except _SIGNS_OF_DAMAGE as error:
        name = "the open file" if hasattr(path, "read") else os.fspath(path)
        reason = error if isinstance(error, ValueError) else repr(error)
        raise ValueError(f"{name}: this model cannot be used: {reason}") from None
