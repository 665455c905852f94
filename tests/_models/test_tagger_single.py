"""One short sequence takes a path of its own, which must agree with that of a batch."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import margrave as mg
from margrave.constraints import at_most, fix
from margrave.formats import limits

RNG = np.random.default_rng(0)
WORDS = [[f"w{k}" for k in RNG.integers(60, size=n)] for n in [*RNG.integers(1, 9, 60), 256, 257]]
LABELS = [[int(word[1:]) % 3 for word in words] for words in WORDS]
FORMS = {
    "words": ("auto", str),
    "edges": (mg.Templates("U:%x[0,0]\nB:%x[-1,0]"), str),
    "lists": ("auto", lambda word: [word, word[:2]]),
    "dicts": ("auto", lambda word: {"word": word, "size": -2.5 if word < "w2" else 1}),
    "vectors": ("auto", lambda word: [float(int(word[1:]) % 3 == k) for k in range(3)]),
}


def fitted(form, n_trained=10):
    features, token = FORMS[form]
    X = [list(map(token, words)) for words in WORDS]
    return mg.SequenceTagger(features).fit(X[:n_trained], LABELS[:n_trained]), X


@pytest.mark.parametrize("rules", [None, [at_most(1, 0), fix(0, 2)]])
@pytest.mark.parametrize("form", FORMS)
def test_it_agrees_with_a_batch_on_many_threads(form, rules):
    tagger, X = fitted(form)
    with ThreadPoolExecutor(4) as pool:
        one_by_one = list(pool.map(lambda tokens: tagger.predict([tokens], rules)[0], X))
    assert one_by_one == tagger.predict(X, rules)
    assert pickle.loads(pickle.dumps(tagger)).predict(X[:1], rules) == one_by_one[:1]


def test_it_heeds_the_limit_on_scores(monkeypatch):
    tagger = mg.SequenceTagger(FORMS["edges"][0], solver="perceptron", max_iter=1)
    tagger.fit([["a"] * 70], [list(range(70))])
    monkeypatch.setattr(limits, "SEQUENCE_SCORES", limits.SEQUENCE_SCORES._replace(most=2**20))
    with pytest.raises(ValueError, match="256 tokens: the number of scores"):
        tagger.predict([["a"] * 256])


def test_it_follows_a_new_fit_and_survives_an_error():
    tagger, X = fitted("dicts")
    with pytest.raises(ValueError, match="sequence 0, token 1, key 'size'"):
        tagger.predict([[X[0][0], {"size": np.nan}]])
    assert tagger.predict(X[:1], return_quality=True) == (LABELS[:1], ["exact"])
    tagger.fit(X, [["abc"[label] for label in labels] for labels in LABELS])
    assert tagger.predict(X[:1]) == [["abc"[label] for label in LABELS[0]]]
