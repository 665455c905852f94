"""Change each value in a model file in many ways, keeping its checksum valid."""

import contextlib
import copy
import functools
import operator

import numpy as np

import margrave as mg
from margrave.formats.model_file import read_model, write_model
from tests.estimators.forms import data, fitted

ANY_VALUE = {
    "none": lambda old: None,
    "text": lambda old: "text",
    "negative": lambda old: -1,
    "fraction": lambda old: 0.5,
    "huge": lambda old: 2**62,
    "empty list": lambda old: [],
}
CHANGES = {
    int: {"next": lambda old: old + 1},
    list: {"shorter": lambda old: old[:-1], "doubled": lambda old: old * 2},
    np.ndarray: {
        "shorter": lambda old: old[:-1],
        "doubled": lambda old: np.tile(old, 2),
        "reversed": lambda old: old[::-1],
        "zeros": np.zeros_like,
        "negated": lambda old: -1 - old.astype(np.int64),
        "large": lambda old: old.astype(np.int64) + 2**30,
        "column": lambda old: old[:, None],
        "no columns": lambda old: old[:, None][:, :0],
    },
}


def changed(content, place, change):
    content = copy.deepcopy(content)
    parent = functools.reduce(operator.getitem, place[:-1], content)
    parent[place[-1]] = change(parent[place[-1]])
    return content


def places(value, place):
    yield place, value
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*place, key))


def main(path):
    """Use every changed model: it must work or raise ValueError. Print each before trying it."""
    errors = []
    for form, bits in [("templates", None), ("templates", 4), ("dicts", None), ("dense", None)]:
        fitted(form, hash_bits=bits).save(path)
        content, (X, _) = read_model(path), data(form, n=5)
        for place, value in places(content["state"], ("state",)):
            for name, change in (ANY_VALUE | CHANGES.get(type(value), {})).items():
                trial = f"{form}, hash_bits={bits}, {place}: {name}"
                print(trial, flush=True)
                write_model(path, changed(content, place, change))
                try:
                    with contextlib.suppress(ValueError):
                        model = mg.load(path)
                        model.predict(X)
                        model.get_feature_names_out()
                        model.strongest_weights()
                except Exception as error:
                    errors.append(f"{trial}: {error!r}")
    assert not errors, "\n".join(errors)
