"""A structure whose outputs have hidden variables, written in either way.

As in PyStruct, all its usual methods take and return *complete* outputs h, and ``latent(x, y, w)``
returns the best one that agrees with the label y.
"""

from typing import Any

import numpy as np

from margrave._core.weights import Weights
from margrave.structures.user.base import Adapter, as_examples, name_example


def is_latent(structure: Any) -> bool:
    return callable(getattr(structure, "latent", None))


def first_completion(
    adapter: Adapter[Any], X: list[Any], y: list[Any], rng: np.random.Generator
) -> list[Any]:
    """Take the structure's own guess, or else the best completions under random weights."""
    if not adapter.can_augment:
        raise ValueError("a structure that has latent needs loss_augmented_inference too")
    if adapter.has("init_latent"):
        given = adapter.call(adapter.structure.init_latent, "init_latent", "the data", X, y)
        if len(outputs := as_examples(given, "the result of init_latent")) != len(X):
            raise ValueError(f"init_latent returned {len(outputs)} outputs for {len(X)} examples")
        return outputs
    adapter.cases(X[:1], None)  # parts show the number of features without an output
    if not adapter.n_weights:
        raise ValueError("a structure that has latent needs size_joint_feature or init_latent")
    return best_completion(adapter, X, y, Weights.of(rng.normal(size=adapter.n_weights)))


def best_completion(
    adapter: Adapter[Any], X: list[Any], y: list[Any], weights: Weights, suffix: str = ""
) -> list[Any]:
    w = np.array(weights.values, np.float64)
    w.flags.writeable = False
    return [
        adapter.call(adapter.structure.latent, "latent", name_example(k, suffix), x, label, w)
        for k, (x, label) in enumerate(zip(X, y, strict=True))
    ]


def labels_of(adapter: Adapter[Any], outputs: list[Any]) -> list[Any]:
    """Strip complete outputs of their hidden variables, if the structure says how."""
    if not (is_latent(adapter.structure) and adapter.has("label_from_latent")):
        return outputs
    strip = adapter.structure.label_from_latent
    return [
        adapter.call(strip, "label_from_latent", name_example(k, ""), output)
        for k, output in enumerate(outputs)
    ]
