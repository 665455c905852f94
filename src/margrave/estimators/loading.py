"""Open a saved model as the estimator that it came from."""

import pkgutil
from typing import Any

from margrave._models.base import Model
from margrave._models.loading import blaming, load_predictor
from margrave.formats.files import StrPath


def load(path: StrPath, *, structure: Any = None, functions: Any = ()) -> Any:
    """Read a model that an estimator's ``save`` wrote. No code in the file is ever run.

    Parameters
    ----------
    path : str or path-like
    structure : object, optional
        For a `StructuredPredictor`, and only for that: the structure that it was trained with,
        already initialised if it has ``initialize``.
    functions : callable or list of them, optional
        Those among a tagger's ``features``, in their order, as a file holds no code.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or needs a newer Margrave.
    """
    model = load_predictor(path, structure=structure, functions=functions)
    with blaming(path):
        return as_estimator(model)


def as_estimator(model: Model) -> Any:
    return pkgutil.resolve_name(f"margrave:{model.kind}")._around(model)
