"""Generated sequences with every kind of value that python-crfsuite takes."""

import numpy as np

LABELS = ["O", "I-X", "B-X", "é"]  # first seen in an order that is not the sorted one


def corpus(seed, n_sequences=30, lengths=(1, 8)):
    rng = np.random.default_rng(seed)
    y = [rng.integers(4, size=rng.integers(*lengths)).tolist() for _ in range(n_sequences)]
    y[0] = [0, 1, 2, 3, *y[0]]
    y = [
        [k if (k, before) != (1, 3) else 0 for before, k in zip([0, *s], s, strict=False)]
        for s in y
    ]
    return [[_token(rng, k) for k in s] for s in y], [[LABELS[k] for k in s] for s in y]


def _token(rng, label):
    return {
        "bias": 1.0,
        "word": f"w{3 * label + rng.integers(5)}",
        "flag": bool(label == 2 and rng.random() < 0.7),  # only ever False with the other labels
        "never": False,
        "size": float(rng.normal(label - 1.5)),  # sums to less than 0 with some labels
        "nested": {"a b": f"ñ{rng.integers(3)}", "n": int(rng.integers(3))},
        "list": [f"x{k}" for k in rng.integers(label + 2, size=2)],
    }


def as_array(marginals):
    return np.array([list(token.values()) for sequence in marginals for token in sequence])
