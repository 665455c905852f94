"""The first release's encoders, from holders of their attributes to the state in a model file."""

from typing import Any

import numpy as np


def encoder_state(old: Any) -> tuple[str, dict[str, Any]]:
    """Return the kind and the state for ``ENCODERS[kind].from_state(state)``."""
    if type(old).__name__ == "MatrixEncoder":
        return "matrices", {"n_features": old.n_features}
    if type(old).__name__ == "AttributeEncoder":
        return "attributes", _vocabulary(old.vocabulary) | {"vector_lengths": old.vector_lengths}
    templates = [template.args for template in old.templates]
    return "columns", {
        "templates": [(*rest, [macro.args for macro in macros]) for *rest, macros in templates],
        "n_columns": old.n_columns,
        "bucket_mask": old.bucket_mask,
        "cells": _vocabulary(old.cells),
        "values": _vocabulary(old.values),
        "cell_values": old.plan.values,
        "grams": [used(grams.keys) for grams in old.grams],
        "attributes": [used(expansion.origins) for expansion in old.plan.expansions],
    }


def _vocabulary(old: Any) -> dict[str, Any]:
    lengths = np.diff(used(old.ends), prepend=0)
    return {"bucket_mask": old.bucket_mask, "text": used(old.text), "lengths": lengths}


def used(buffer: Any) -> Any:
    return buffer.data[: buffer.size]
