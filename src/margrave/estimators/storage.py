"""Rebuild an estimator from a model file or a pickle, which may lack the newer parameters."""

from typing import TYPE_CHECKING, Any

from margrave._models.base import Model
from margrave._models.saving import SavedSolver
from margrave._training.identity import define
from margrave.solvers.registry import SOLVERS

if TYPE_CHECKING:
    from margrave.estimators.base import Estimator

_PICKLE_VERSION = 1


def parameters_of(cls: "type[Estimator]", model: Model) -> dict[str, Any]:
    """Return the parameters of the estimator that a loaded model came from."""
    given = _fallbacks(cls) | vars(model.settings)
    if isinstance(saved := given.get("solver"), SavedSolver):
        given["solver"] = SOLVERS[saved.name](**saved.options)
    return given


def pickled(estimator: "Estimator") -> dict[str, Any]:
    model = estimator._model and estimator._model.pickled()
    return vars(estimator) | {"_model": model, "_version": _PICKLE_VERSION}


def unpickle(estimator: "Estimator", state: dict[str, Any]) -> None:
    cls = type(estimator)
    if is_from_first_release := "_version" not in state:
        from margrave._pickles.estimators import upgraded_estimator

        state = upgraded_estimator(cls._models[0].kind, state)
    state = _fallbacks(cls) | state
    if state.pop("_version") > _PICKLE_VERSION:
        raise ValueError(f"this pickled {cls.__name__} needs a newer Margrave")
    estimator.__dict__.update(state)
    if saved := state["_model"]:
        of_model = next(each for each in cls._models if each.kind + each.variant == saved["kind"])
        estimator._model = model = of_model.unpickled(estimator._settings(), saved)
        if is_from_first_release and model.memory:
            model.memory["definition"] = define(model)


def _fallbacks(cls: "type[Estimator]") -> dict[str, Any]:
    """Return the defaults, but for ``scale``: what was stored without it was trained without."""
    defaults = {name: getattr(cls, name) for name in cls._parameters if hasattr(cls, name)}
    return defaults | {"scale": False} if "scale" in defaults else defaults
