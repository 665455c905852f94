"""Convert the attributes of a first-release estimator to version 1 of a pickle's state.

Each function takes out of ``old`` what the model now keeps. Parameters stay, and so does whatever
a user or a subclass added.
"""

from typing import Any

from margrave._pickles.encoders import encoder_state
from margrave._pickles.solver_memory import upgraded_memory, weights_of

State = dict[str, Any]

_RULES = "learning", "the rules with learned penalties"
# Those that an estimator has go into the model's state under the same names.
_STORED = (
    *("objective_", "duality_gap_", "n_iter_", "history_", "file_layout_", "temperature_"),
    *("local_temperatures_", "_learned_rules", "_fitted_rules", "_n_seen"),
)
_CACHED = "_declared_labels", "_added_rules", "_book", "_distributions"


def upgraded_estimator(kind: str, attributes: State) -> State:
    old: State = attributes | {"_version": 1, "_model": None}
    if "n_iter_" not in old:
        return old
    convert, shaping = _KINDS[kind]
    shape = old.pop("_shaped_by", None)  # which a callback's pickle may lack
    saved = {
        "kind": kind,
        "memory": upgraded_memory(old.pop("_memory", None), old.get("objective_"), old["C"]),
        "shaped_by": None if shape is None else dict(zip(shaping, shape, strict=True)),
    }
    state = saved["state"] = _take(old, *_STORED) | {"weights": weights_of(old.pop("_weights"))}
    if "_layout" in old:
        _, _, state["intercept"], *_ = old.pop("_layout").shapes[0]
    _take(old, *_CACHED)
    state |= convert(old, saved)
    return old | {"_model": saved}


def _take(old: State, *names: str) -> State:
    return {name: old.pop(name) for name in names if name in old}


def _labels(old: State) -> State:
    return {"labels": old.pop("classes_").tolist()}


def _columns(old: State) -> State:
    names = list(old.pop("feature_names_in_", ()))
    return {"n_features": old.pop("n_features_in_"), "feature_names": names}


def _tagger(old: State, saved: State) -> State:
    _take(old, "n_features_", "n_columns_", "_desks", "_longest_at_desk", "_moves")
    encoder = encoder_state(old.pop("_encoder"))
    return _labels(old) | _take(old, "tag_scheme_") | {"encoder": encoder}


def _classifier(old: State, saved: State) -> State:
    if "estimators_" in old:
        saved["kind"] = "Classifier with an outside estimator"
    return _labels(old) | _columns(old) | {"estimators": old.pop("estimators_", None)}


def _multilabel(old: State, saved: State) -> State:
    return _labels(old) | _columns(old) | {"edges": old.pop("edges_")}


def _graph_labeler(old: State, saved: State) -> State:
    _take(old, "_pairs")
    widths = [old.pop("n_features_"), old.pop("n_edge_features_")]
    return _labels(old) | {"widths": widths, "symmetric": old.pop("_is_symmetric")}


def _parser(old: State, saved: State) -> State:
    return _labels(old) | {
        "relation_counts": old.pop("_relation_counts").ravel(),
        "n_columns": old.pop("n_columns_"),
        "hash_bits": old.pop("_bits"),
        "projective": old.pop("projective_"),
        "single_root": old.pop("single_root_"),
    }


def _relations(old: State, saved: State) -> State:
    _take(old, "classes_", "relation_labels_", "arguments_", "n_features_", "_witnesses")
    entities, relations, arguments = old.pop("_labels")
    tagger = getattr(old.pop("tagger_"), "_model", None)  # already converted
    saved["tagger_memory"] = tagger and tagger.pickled()["memory"]
    return _take(old, "_n_columns", "_has_words") | {
        "labels": [entities, relations, list(arguments.items())],
        "encoders": [encoder_state(encoder)[1] for encoder in old.pop("_encoders")],
        "tagger": tagger and tagger.content(),
    }


def _hmm(old: State, saved: State) -> State:
    _take(old, "n_columns_")
    return _labels(old) | {"symbols": old.pop("_alphabets").symbols, "counts": old.pop("_counts")}


def _network(old: State, saved: State) -> State:
    _take(old, "classes_", "variables_", "states_", "bins_", "_dag")
    return _take(old, "n_selected_") | {
        "counts": old.pop("_counts"),
        "variables": [(each.name, each.states, each.cuts) for each in old.pop("_variables")],
        "edges": old.pop("edges_"),
        "targets": old.pop("targets_"),
        "n_inputs": old.pop("n_features_in_"),
        "is_named": old.pop("feature_names_in_", None) is not None,
    }


def _structured(old: State, saved: State) -> State:
    adapter = old.pop("_adapter")
    saved |= {"given": adapter.given, "initialised": adapter.structure}
    return {"way": "parts" if type(adapter).__name__ == "PartsAdapter" else "joint features"}


# Each kind's function, and the names of the values in its ``_shaped_by``.
_KINDS = {
    "BayesianNetwork": (_network, ()),
    "Classifier": (_classifier, ("fit_intercept", "estimator")),
    "DependencyParser": (_parser, ("hash_bits",)),
    "EntityRelationExtractor": (
        _relations,
        ("features", "fit_intercept", "propose_mentions", *_RULES),
    ),
    "GraphLabeler": (_graph_labeler, ("directed", "fit_intercept", *_RULES)),
    "HMM": (_hmm, ()),
    "MultilabelClassifier": (_multilabel, ("graph", "fit_intercept", *_RULES)),
    "SequenceTagger": (_tagger, ("features", "hash_bits", "fit_intercept", *_RULES)),
    "StructuredPredictor": (_structured, ()),
}
