"""A change that should not matter does not change the predictions of any estimator."""

import pickle
import unicodedata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import margrave as mg

WORDS = ["Zoë", "señor", "café", "naïve", "Łódź", "crème"]
EXACT = {"tol": 1e-7, "max_iter": 5000}


class Form(NamedTuple):
    """How a user happens to write the same data."""

    order: Any = (0, 1, 2)
    units: Any = (1, 1, 1)
    origins: Any = (0, 0, 0)
    labels: Any = ("a", "b", "c")
    accents: str = "NFC"

    def frame(self, rows):
        return pd.DataFrame(rows * self.units + self.origins, columns=[*"pqr"]).iloc[
            :, [*self.order]
        ]

    def words(self, ids):
        return [unicodedata.normalize(self.accents, WORDS[k]) for k in ids]

    def named(self, truth):
        return [self.labels[k] for k in truth]

    def numbered(self, labels):
        return [self.labels.index(label) for label in labels]


def examples(seed):
    """Return 12 sequences of 4 tokens: labels, and noisy rows and word numbers that show them."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=(12, 4))
    shown = np.where(rng.random(truth.shape) < 0.15, rng.integers(3, size=truth.shape), truth)
    rows = np.eye(3)[truth] + 0.5 * rng.normal(size=(12, 4, 3))
    return truth, rows, 2 * shown + rng.integers(2, size=truth.shape)


def as_rows(form, truth, rows, ids):
    return form.frame(rows.reshape(-1, 3)), form.named(truth.ravel()), form.numbered


def as_label_sets(form, truth, rows, ids):
    flags = pd.DataFrame(np.eye(3, dtype=int)[truth.ravel()], columns=form.labels)
    return form.frame(rows.reshape(-1, 3)), flags, np.ndarray.tolist


def as_recordings(form, truth, rows, ids):
    return [*map(form.frame, rows)], [*map(form.named, truth)], lambda y: [*map(form.numbered, y)]


def as_dicts(form, truth, rows, ids):
    frames, y, read = as_recordings(form, truth, rows, ids)
    X = [f.assign(word=form.words(k)).to_dict("records") for f, k in zip(frames, ids, strict=True)]
    return X, y, read


def as_graphs(form, truth, rows, ids):
    frames, y, read = as_recordings(form, truth, rows, ids)
    return [(frame, [(0, 1), (1, 2), (1, 3)]) for frame in frames], y, read


def as_sentences(form, truth, rows, ids):
    return [*map(form.words, ids)], *as_recordings(form, truth, rows, ids)[1:]


def as_trees(form, truth, rows, ids):
    y = [[*zip([0, 1, 1 + tags[2] % 2, 3], form.named(tags), strict=True)] for tags in truth]

    def read(trees):
        return [[(head, form.labels.index(label)) for head, label in tree] for tree in trees]

    return [*map(form.words, ids)], y, read


def as_mentions(form, truth, rows, ids):
    X = [(form.words(some), [(0, 1), (2, 3)]) for some in ids]
    y = [
        ([(0, 1, form.labels[a]), (2, 3, form.labels[c])], [(0, 1, "meets")] * int(b == 0))
        for a, b, c, _ in truth
    ]

    def read(found):
        return [(form.numbered(e[2] for e in entities), links) for entities, links in found]

    return X, y, read


ESTIMATORS = {
    "classifier": (lambda: mg.Classifier(**EXACT), as_rows),
    "likelihood": (lambda: mg.Classifier(solver="lbfgs", **EXACT), as_rows),
    "multilabel": (lambda: mg.MultilabelClassifier(**EXACT), as_label_sets),
    "tagger-numbers": (lambda: mg.SequenceTagger(**EXACT), as_recordings),
    "tagger-dicts": (lambda: mg.SequenceTagger(**EXACT), as_dicts),
    "tagger-words": (lambda: mg.SequenceTagger(**EXACT), as_sentences),
    "graphs": (lambda: mg.GraphLabeler(**EXACT), as_graphs),
    "parser": (lambda: mg.DependencyParser(solver="dcd", hash_bits=16, **EXACT), as_trees),
    "relations": (lambda: mg.EntityRelationExtractor(propose_mentions=False, **EXACT), as_mentions),
    "hmm-numbers": (lambda: mg.HMM(solver="ml"), as_recordings),
    "hmm-words": (lambda: mg.HMM(tol=1e-5), as_sentences),
    "network": (lambda: mg.BayesianNetwork(tol=1e-5), as_rows),
}
ORDERS, ACCENTS = st.permutations(range(3)), st.sampled_from(["NFC", "NFD"])
FORMS = st.builds(
    Form,
    ORDERS,
    st.tuples(*[st.sampled_from([1e-6, 0.3048, 1000])] * 3),
    st.tuples(*[st.sampled_from([0, -40, 273.15])] * 3),
    st.sampled_from([("Ω", "b c", "A"), ("zebra", "Yak", "élan")]),
    ACCENTS,
)


@pytest.mark.parametrize("name", ESTIMATORS)
@settings(max_examples=4)
@given(form=FORMS, order=ORDERS, accents=ACCENTS, is_pickled=st.booleans())
def test_predictions_do_not_depend_on_the_form(
    tmp_path_factory, name, form, order, accents, is_pickled
):
    def predicted(model, form):
        X, _, read = shape(form, *examples(1))
        return read(model.predict(X))

    make, shape = ESTIMATORS[name]
    plain = make().fit(*shape(Form(), *examples(0))[:2])
    changed = make().fit(*shape(form, *examples(0))[:2])
    if is_pickled:
        changed = pickle.loads(pickle.dumps(changed))
    else:
        changed.save(path := tmp_path_factory.mktemp("models") / "model")
        changed = mg.load_predictor(path)
    later = form._replace(order=order, accents=accents)
    assert predicted(changed, later) == predicted(plain, Form())
