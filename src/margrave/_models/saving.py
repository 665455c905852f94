"""How a model file spells settings, and the check of the weights that it holds."""

import sys
from typing import Any, NamedTuple

import numpy as np

import margrave.features as features
from margrave._core import checks
from margrave._core.warnings import warn
from margrave._core.weights import Weights
from margrave.features.extractors.base import Extractor, Sum, functions_in, name_of, terms_of
from margrave.features.tables import Layout
from margrave.formats.memory import require_weights
from margrave.formats.model_file import padded_in_place


class SavedSolver(NamedTuple):
    """Stands for a solver object in the settings of a loaded model, which imports none."""

    name: str
    options: dict[str, Any]

    def get_params(self) -> dict[str, Any]:
        return self.options


class _LostFunction(NamedTuple):
    name: str


def describe_features(given: Any) -> Any:
    """Return a tagger's ``features`` as plain values. Of a function, only its name is kept."""
    if not (functions_in(given) and (terms := terms_of(given))):
        return describe_setting(given)
    return {
        "sum": [{"function": name_of(x)} if callable(x) else describe_setting(x) for x in terms]
    }


def with_functions(saved: Any, functions: Any) -> Any:
    """Return a file's ``features`` with the user's functions back in their places."""
    given = [functions] if callable(functions) else list(functions)
    terms = saved.terms if isinstance(saved, Sum) else ()
    names = [term.name for term in terms if isinstance(term, _LostFunction)]
    if len(names) != len(given) or not all(map(callable, given)):
        raise ValueError(
            f"its features have the function(s) {', '.join(names)}, and a file holds no code. "
            "Open it in Python, with functions= listing them"
            if names
            else "it was trained with no function, so it takes no functions="
        )
    if (found := list(map(name_of, given))) != names:
        warn(f"it was trained with {', '.join(names)}, but functions= lists {', '.join(found)}")
    return Sum(tuple(given.pop(0) if isinstance(x, _LostFunction) else x for x in terms))


def describe_setting(value: Any) -> Any:
    """Return a setting as plain values."""
    from margrave.features.text.templates import Templates
    from margrave.structures.rules.language import Rule
    from margrave.structures.rules.parsing import as_rules, parse

    if hasattr(value, "name") and hasattr(value, "get_params"):
        return {"solver": value.name, "options": value.get_params()}
    if isinstance(value, Templates):
        return {"templates": value.text}
    if isinstance(value, Sum):
        return {"sum": list(map(describe_setting, value.terms))}
    if isinstance(value, Extractor):
        return {"extractor": type(value).__name__, "options": dict(vars(value))}
    if _holds(value, Rule):
        text = "\n".join(map(str, as_rules(value)))
        parse(text)  # never write what cannot be read back
        return {"rules": text}
    if isinstance(value, dict):
        return {"items": list(value.items())}
    if isinstance(value, np.random.RandomState | np.random.Generator) or hasattr(
        value, "get_n_splits"
    ):
        return None
    return value


def rebuild_setting(value: Any) -> Any:
    """Undo `describe_setting`, importing only what this setting needs."""
    match value:
        case {"solver": name, "options": options}:
            return SavedSolver(name, options)
        case {"rules": text}:
            from margrave.structures.rules.parsing import parse

            return parse(text)
        case {"templates": text}:
            from margrave.features.text.templates import Templates

            return Templates(text)
        case {"sum": terms}:
            return Sum(tuple(map(rebuild_setting, terms)))
        case {"extractor": name, "options": options}:
            return getattr(features, checks.one_of("a feature", name, features.__all__))(**options)
        case {"function": name}:
            return _LostFunction(name)
        case {"items": items}:
            return dict(items)
        case int() if abs(value) > sys.float_info.max:
            raise ValueError("a parameter is out of range")
    return value


def checked_weights(values: Any, size: int) -> Weights:
    """Return weights from a file, if they are what the model's layout needs."""
    if values.shape != (size,) or values.dtype not in (np.float32, np.float64):
        raise ValueError("its weights do not fit its features and labels")
    if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        raise ValueError("its weights are not all finite")
    if (storage := padded_in_place(values)) is not None:
        return Weights(single=storage) if values.dtype == np.float32 else Weights(double=storage)
    require_weights(size, values.itemsize)
    return Weights.of(values)


def check_summary(summary: dict[str, Any], layout: Layout) -> None:
    """Refuse a file's summary of its training data unless a stream could go on from it."""
    amounts = [summary["n_variables"], summary["squared_lengths"]]
    for table, moments in summary["tables"].items():
        nonzero = moments["nonzero"]
        is_whole = nonzero.shape in ((0,), (3 * layout.shapes[table].n_attributes,))
        if not (is_whole and np.isfinite(nonzero).all()):
            raise ValueError("its summary of the training data does not fit its features")
        if moments.keys() != {"n_rows", "n_entries", "share_a_unit", "nonzero"}:
            raise ValueError("its summary of the training data has other keys")
        amounts += [moments["n_rows"], moments["n_entries"], nonzero[::3].min(initial=0)]
        amounts.append(nonzero[2::3].min(initial=0))
    for amount in amounts:
        checks.positive("a count in its summary", amount, or_zero=True)


def _holds(value: Any, cls: type) -> bool:
    is_list = isinstance(value, list | tuple)
    return any(_holds(item, cls) for item in value) if is_list else isinstance(value, cls)
