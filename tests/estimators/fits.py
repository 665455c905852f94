"""A small fit of each estimator. Saved files rest on these, so add to them but change none."""

import functools
from pathlib import Path

import numpy as np

import margrave as mg
from tests.estimators import forms
from tests.estimators.own_structures import Joint, Parts, matchings

EXAMPLES = Path(__file__).parents[2] / "examples"


def draws(*shape, below):
    """NumPy promises a fixed stream only for its legacy generator."""
    return np.random.RandomState(0).randint(below, size=shape)


def noisy(labels, n_labels):
    return np.where(draws(*labels.shape, below=97) < 20, (labels + 1) % n_labels, labels)


def sentences(form):
    ids = draws(16, 4, below=6)
    tags = np.array(["name", "verb", "place"])[noisy(ids // 2, 3)]
    return list(map(forms.FORMS[form][1], ids)), tags.tolist()


def rows():
    X = draws(60, 4, below=3)
    return X, noisy(X[:, 0], 3)


def label_sets():
    X = draws(40, 4, below=3)
    return X, noisy(X[:, :3] % 2, 2)


def graphs():
    nodes = draws(12, 4, below=3)
    triangle_with_tail = np.array([[0, 1], [1, 2], [2, 0], [2, 3]])
    return [(np.eye(3)[own], triangle_with_tail) for own in nodes], list(noisy(nodes, 3))


def relations():
    X, y = mg.formats.read_relations(EXAMPLES / "relations-train.jsonl")
    return X[:2], y[:2]


def trees():
    return mg.formats.read_trees(EXAMPLES / "trees-train.conllu")


def tagger(form, **parameters):
    make = functools.partial(mg.SequenceTagger, forms.FORMS[form][0], **parameters)
    return make, functools.partial(sentences, form)


def rules():
    c = mg.constraints
    return [
        c.forbid(["place"], ["name"]).soft(0.5),
        c.at_most(2, "verb").soft(),
        c.at_most(3, "name"),
    ]


# What makes the estimator, and what gives its data.
FITS = {
    "tagger-words": tagger("words"),
    "tagger-templates": tagger("templates"),
    "tagger-hashed": tagger("templates", hash_bits=4),
    "tagger-attributes": tagger("dicts"),
    "tagger-matrices": tagger("dense"),
    "tagger-rules": tagger("templates", constraints=rules()),
    "tagger-local": tagger("templates", learning="local"),
    "classifier": (mg.Classifier, rows),
    "classifier-local": (functools.partial(mg.Classifier, learning="local"), rows),
    "multilabel": (mg.MultilabelClassifier, label_sets),
    "graphs": (mg.GraphLabeler, graphs),
    "relations": (functools.partial(mg.EntityRelationExtractor, min_count=2), relations),
    "parser": (functools.partial(mg.DependencyParser, hash_bits=8), trees),
    "hmm": (mg.HMM, functools.partial(sentences, "words")),
    "network": (functools.partial(mg.BayesianNetwork, C=10), rows),
    "own-joint": (functools.partial(mg.StructuredPredictor, Joint()), matchings),
    "own-parts": (functools.partial(mg.StructuredPredictor, Parts()), matchings),
}


def as_first_release(model):
    """Give an estimator the defaults with which the saved files were made."""
    parameters = model.get_params(deep=False)
    changes = {"C": parameters["C"] or 0.1, "scale": False}
    return model.set_params(**{name: changes[name] for name in changes.keys() & parameters})


def fit(name, checkpoint=None, *, dev=(), callbacks=(), **parameters):
    make, data = FITS[name]
    return make(**parameters).fit(*data(), *dev, checkpoint=checkpoint, callbacks=callbacks)
