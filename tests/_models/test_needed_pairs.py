"""A wide tagger whose rare features have weights only for the labels that they came with."""

import pickle
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import margrave as mg
from margrave.features.tables import needs
from margrave.formats.model_file import read_model, write_model

FIXTURE = Path(__file__).parents[1] / "fixtures" / "paired" / "tagger.margrave"
N_LABELS = 70


def corpus(seed, n_sequences=150):
    """A word's number decides its label, but for some noise. A few words are frequent."""
    rng = np.random.RandomState(seed)
    words = [np.minimum(rng.zipf(1.1, 4), rng.randint(500, 900, 4)) for _ in range(n_sequences)]
    X = [[{"w": f"{w}", "k": f"{w % 3}", "x": 1000.0 + w % 5} for w in own] for own in words]
    return X, [((own + (rng.rand(4) < 0.1)) % N_LABELS).tolist() for own in words]


X, y = corpus(0)
X_NEW, _ = corpus(1, 30)


@pytest.fixture(autouse=True)
def small_models_count_as_large(monkeypatch):
    monkeypatch.setattr(needs, "_FEW_WEIGHTS", 0)


def paired_tables(tagger):
    return {name for name, shape in tagger._model.layout.shapes.items() if shape.pairs}


def by_name(tagger):
    columns = zip(tagger.get_feature_names_out(), tagger.coef_.T, strict=True)
    return {name: own.tolist() for name, own in columns if own.any()}


def label_scores(tagger, tokens):
    weights = defaultdict(lambda: [0] * len(tagger.classes_), by_name(tagger))
    rows = [
        np.add(weights[f"w:{t['w']}"], weights[f"k:{t['k']}"]) + np.multiply(t["x"], weights["x"])
        for t in tokens
    ]
    scores = np.array(rows) + tagger.intercept_
    scores[[0, -1]] += [tagger.start_, tagger.end_]
    return scores


def best_score(scores, transitions):
    best = scores[0]
    for own in scores[1:]:
        best = (best[:, None] + transitions).max(axis=0) + own
    return best.max()


def score_of(scores, transitions, labels):
    return scores[np.arange(len(labels)), labels].sum() + transitions[labels[:-1], labels[1:]].sum()


@pytest.mark.parametrize("solver", ["dcd", "perceptron", "lbfgs", "arow", "sgd"])
def test_only_frequent_features_have_weights_for_other_labels(solver):
    tagger = mg.SequenceTagger(solver=solver, max_iter=100, tol=0.1).fit(X, y)
    assert paired_tables(tagger) == {"labels"}
    tokens = [
        (f"w:{t['w']}", label)
        for own in zip(X, y, strict=True)
        for t, label in zip(*own, strict=True)
    ]
    counts, weights = Counter(name for name, _ in tokens), by_name(tagger)
    unseen = {
        name
        for name in counts.keys() & weights.keys()
        if {(name, label) for label in tagger.classes_[np.flatnonzero(weights[name])]} - set(tokens)
    }
    assert min(counts[name] for name in unseen) >= N_LABELS / 16
    for tokens, labels in zip(X_NEW, tagger.predict(X_NEW), strict=True):
        scores, found = label_scores(tagger, tokens), tagger.classes_.searchsorted(labels)
        best = best_score(scores, tagger.transitions_)
        assert score_of(scores, tagger.transitions_, found) == pytest.approx(best, abs=1e-3)


def test_the_certificate_is_of_the_weights_that_it_has():
    small = [[t | {"x": t["x"] - 1000} for t in own] for own in X]
    tagger = mg.SequenceTagger(C=0.5, tol=0.01, scale=False).fit(small, y)
    parts = tagger.coef_, tagger.intercept_, tagger.start_, tagger.end_, tagger.transitions_
    objective = sum(np.square(own, dtype=float).sum() for own in parts) / 2
    for tokens, labels in zip(small, y, strict=True):
        scores, truth = label_scores(tagger, tokens), tagger.classes_.searchsorted(labels)
        costs = truth[:, None] != np.arange(scores.shape[1])
        worst = best_score(scores + costs, tagger.transitions_)
        objective += 0.5 * (worst - score_of(scores, tagger.transitions_, truth)) ** 2
    assert tagger.objective_ == pytest.approx(objective, rel=1e-9)
    assert tagger.duality_gap_ <= 0.01


def test_all_pairs_stay_if_asked_for_or_if_more_data_may_come(monkeypatch):
    assert not paired_tables(mg.SequenceTagger(all_pairs=True).fit(X, y))
    assert not paired_tables(mg.SequenceTagger(solver="pa").partial_fit(X, y))
    few = [[label % 60 for label in labels] for labels in y]
    assert "labels" not in paired_tables(mg.SequenceTagger().fit(X, few))
    monkeypatch.undo()
    assert not paired_tables(mg.SequenceTagger().fit(X, y))


def test_a_stream_goes_on_from_a_model_with_pairs():
    tagger = mg.SequenceTagger(solver="perceptron", scale=False).fit(X, y)
    before = by_name(tagger)
    after = by_name(tagger.partial_fit(X[:1], y[:1]))
    untouched = before.keys() - {"x", "k:0", "k:1", "k:2"} - {f"w:{t['w']}" for t in X[0]}
    assert_allclose([after[k] for k in untouched], [before[k] for k in untouched], rtol=1e-5)


@pytest.fixture(params=["dicts", "edges", "transitions", "hashed"])
def fitted(request):
    """Return a tagger and some input for it."""
    if request.param == "dicts":
        return mg.SequenceTagger().fit(X, y), X_NEW
    words, new = ([[t["w"] for t in tokens] for tokens in own] for own in (X, X_NEW))
    if request.param == "transitions":
        tagger = mg.SequenceTagger().fit(words[:60], y[:60])
    elif request.param == "edges":
        tagger = mg.SequenceTagger(mg.Templates("U:%x[0,0]\nB\nB1:%x[0,0]")).fit(words, y)
    else:
        return mg.SequenceTagger(hash_bits=14).fit(words, y), new
    assert "transitions" in paired_tables(tagger)
    return tagger, new


def test_files_and_pickles_hold_it_whole(fitted, tmp_path):
    tagger, tokens = fitted
    tagger.save(tmp_path / "model")
    for loaded in mg.load(tmp_path / "model"), pickle.loads(pickle.dumps(tagger)):
        assert paired_tables(loaded) == paired_tables(tagger) != set()
        assert tagger.hash_bits or by_name(loaded) == by_name(tagger)
        assert_array_equal(loaded.transitions_, tagger.transitions_)
        assert [loaded.predict([own])[0] for own in tokens] == tagger.predict(tokens)
        found, expected = (np.concatenate(own.predict_proba(tokens)) for own in (loaded, tagger))
        assert_allclose(found, expected, atol=1e-9)
        loaded.save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()


def test_it_explains_and_shrinks(fitted, tmp_path):
    tagger, tokens = fitted
    explanation = tagger.explain(tokens[0], 1)
    assert sum(own.amount for own in explanation.contributions) == pytest.approx(explanation.margin)
    assert abs(tagger.strongest_weights(1)[0][2]) >= abs(tagger.coef_).max()
    (small := tagger.shrink()).save(tmp_path / "small")
    assert mg.load(tmp_path / "small").predict(tokens) == small.predict(tokens)
    assert np.mean(np.equal(small.predict(tokens), tagger.predict(tokens))) > 0.7


@pytest.mark.parametrize("solver", ["dcd", "lbfgs"])
def test_a_pickle_starts_warm(solver):
    tagger = mg.SequenceTagger(solver=solver, warm_start=True, tol=0.01).fit(X, y)
    again = pickle.loads(pickle.dumps(tagger)).fit(X, y)
    assert again.n_iter_ <= 2 < tagger.n_iter_


def test_a_saved_model_predicts_as_it_did():
    tagger = mg.load(FIXTURE)
    assert paired_tables(tagger) == {"labels", "transitions"}
    expected = np.loadtxt(FIXTURE.with_suffix(".txt"), int)
    assert_array_equal(tagger.predict(X_NEW), expected)


@pytest.mark.parametrize(
    ("which", "value"), [(0, -1), (0, 2**31 - 1), (0, 0), (1, -1), (1, N_LABELS), (1, 2**31 - 1)]
)
def test_pairs_that_do_not_fit_are_refused(which, value, tmp_path):
    content = read_model(shutil.copy(FIXTURE, path := tmp_path / "model"))
    own = content["state"]["pairs"]["labels"]
    own[which] = np.append(np.int32(value), own[which][1:])
    write_model(path, content)
    with pytest.raises(ValueError, match="its pairs do not fit"):
        mg.load(path)
