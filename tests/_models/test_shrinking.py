"""A shrunk tagger is smaller, says nearly the same, and is a tagger like any other."""

import pickle

import numpy as np
import pytest

import margrave as mg
from margrave._models.tagger import compact
from margrave.formats.model_file import read_model, write_model
from tests.estimators import forms
from tests.fixtures.make import FOLDER, MODELS

pytestmark = pytest.mark.filterwarnings("ignore:training stopped at max_iter")

TAGGERS = [name for name in MODELS if name.startswith("tagger-")]


def corpus(seed, n=300):
    """Words have Zipf's frequencies. Their labels follow their endings, but for some noise."""
    rng = np.random.default_rng(seed)
    numbers = rng.zipf(1.3, (n, 8)) % 3000
    labels = (numbers % 10 + (rng.random(numbers.shape) < 0.05)) % 3
    return [[f"w{k}" for k in row] for row in numbers], labels.astype(str).tolist()


@pytest.fixture(scope="module")
def tagger():
    return mg.SequenceTagger(random_state=0).fit(*corpus(0))


def probabilities(model, X):
    return np.concatenate(model.predict_proba(X))


def by_name(model):
    return dict(zip(model.get_feature_names_out(), model.coef_.T, strict=True))


def test_it_is_smaller_and_about_as_good(tagger, tmp_path):
    (X, y), before = corpus(1), tagger.coef_.copy()
    small = tagger.shrink()
    tagger.save(tmp_path / "whole")
    small.save(tmp_path / "small")
    assert (tmp_path / "small").stat().st_size < (tmp_path / "whole").stat().st_size / 4
    assert small.coef_.nbytes < mg.load(tmp_path / "whole").coef_.nbytes / 2
    assert small.score(X, y) > tagger.score(X, y) - 0.01
    assert np.abs(probabilities(small, X) - probabilities(tagger, X)).mean() < 0.01
    assert (type(small), small.get_params()) == (type(tagger), tagger.get_params())
    assert small.objective_ is small.duality_gap_ is None
    np.testing.assert_array_equal(tagger.coef_, before)


@pytest.mark.parametrize("keep", [1e-9, 0.02, 0.1])
def test_it_keeps_that_share_of_the_features_with_their_weights(tagger, keep):
    old, new = by_name(tagger), by_name(tagger.shrink(keep))
    assert len(new) == max(round(keep * len(old)), 1)
    largest = {name: np.abs(weights).max() for name, weights in old.items()}
    assert max(largest[name] for name in new) > 0.5 * max(largest.values())
    error = max(np.abs(new[name] - old[name]).max() for name in new)
    assert error < np.median([largest[name] for name in new]) / 5  # half a step, and a little


@pytest.mark.parametrize("keep", [0, -0.1, 1.5, 10, float("nan"), "half"])
def test_keep_must_be_a_share(tagger, keep):
    with pytest.raises((ValueError, TypeError), match="keep"):
        tagger.shrink(keep)


@pytest.mark.filterwarnings("ignore:.*break a hard rule", "ignore:.*not calibrated")
@pytest.mark.parametrize("name", TAGGERS)
def test_every_kind_of_tagger_is_shrunk_and_stored(name, tmp_path):
    model, (X, _) = mg.load_predictor(FOLDER / f"{name}.margrave"), MODELS[name][1]()
    small = model.shrink(1)
    found = probabilities(small, X)
    assert np.abs(found - probabilities(model, X)).mean() < 0.02
    assert small.penalties_ == pytest.approx(model.penalties_, rel=0.01)
    small.save(tmp_path / "m")
    estimator = mg.load(tmp_path / "m")
    for again in (
        estimator,
        pickle.loads(pickle.dumps(estimator)),
        pickle.loads(pickle.dumps(small)),
    ):
        np.testing.assert_allclose(probabilities(again, X), found, atol=1e-6)
        again.save(tmp_path / "again")
        np.testing.assert_equal(*(read_model(tmp_path / own)["state"] for own in ("m", "again")))
    if name != "tagger-hidden":
        why = small.explain(X[0], 1)
        assert sum(term.amount for term in why.contributions) == pytest.approx(why.margin, abs=1e-5)
    assert len(model.shrink(0.3).shrink().predict(X)) == len(X)


@pytest.mark.parametrize("form", forms.MAIN_FORMS)
def test_it_can_be_calibrated_and_trained_further(form, tmp_path):
    X, y = forms.data(form)
    small = forms.fitted(form, solver="perceptron").shrink()
    before = small.predict(X)
    assert mg.metrics.token_accuracy(y, before) > 0.97
    assert small.calibrate(X, y).predict(X) == before
    small.save(tmp_path / "m")
    assert "shrunk" in read_model(tmp_path / "m")["state"]
    assert small.partial_fit(X, y).predict(X) == y
    small.save(tmp_path / "m")
    assert "weights" in read_model(tmp_path / "m")["state"]


TOKENS = {
    "dicts": lambda word, number: {"word": word, "size": number},
    "tuples": lambda word, number: (word, number),
    "rows": lambda word, number: [len(word) % 2, number],
}


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e6, 0), (1e3, 1.7e9)])
@pytest.mark.parametrize("form", TOKENS)
def test_a_number_survives_whatever_its_unit(form, unit, offset, tmp_path):
    words, numbers = corpus(0, 80)[0], np.random.default_rng(0).normal(size=(80, 8))
    values = (numbers * unit + offset).tolist()
    X = [list(map(TOKENS[form], *both)) for both in zip(words, values, strict=True)]
    y = np.where(numbers > 0, "high", "low").tolist()
    mg.SequenceTagger(random_state=0).fit(X[:60], y[:60]).save(tmp_path / "m")
    model = mg.load_predictor(tmp_path / "m")
    assert model.shrink().score(X[60:], y[60:]) > model.score(X[60:], y[60:]) - 0.03 > 0.8


def test_a_tagger_without_weights_is_shrunk():
    X, y = corpus(0, 10)
    tagger = mg.SequenceTagger(min_count=10**6).fit(X, y)
    assert tagger.shrink().predict(X) == tagger.shrink(0.5).predict(X) == tagger.predict(X)


@pytest.mark.parametrize("n_values", [0, 1, 254, 255, 1000])
def test_the_compact_form_loses_nothing(n_values):
    rng = np.random.default_rng(n_values)
    weights = rng.permutation(np.append(rng.normal(size=n_values).repeat(3), np.zeros(50)))
    encoder = {"keys": [np.array([2**63 - 1, -(2**63), 5]), np.zeros(0, np.int64)]}
    np.testing.assert_equal(compact.unpack(compact.pack(weights, encoder)), (weights, encoder))


@pytest.mark.parametrize(
    ("key", "damage"),
    [
        ("codes", lambda codes: codes[:-1]),
        ("codes", lambda codes: codes.astype(np.int64) - 1),
        ("codes", lambda codes: np.full_like(codes, 255)),
        ("codebook", lambda values: values[:1]),
        ("codebook", lambda values: values * np.inf),
        ("codebook", lambda values: values.astype(np.int32)),
        ("others", lambda values: np.append(values, 1)),
        ("encoder", lambda state: state | {"attributes": [2 * state["attributes"][0] + 9]}),
    ],
)
def test_a_damaged_file_is_refused(tagger, key, damage, tmp_path):
    tagger.shrink(0.05).save(tmp_path / "m")
    content = read_model(tmp_path / "m")
    packed = content["state"]["shrunk"][1]
    packed[key] = damage(packed[key])
    write_model(tmp_path / "bad", content)
    with pytest.raises(ValueError, match="bad: "):
        mg.load_predictor(tmp_path / "bad")


def test_features_that_tie_at_the_cut_are_chosen_alike_after_saving(tmp_path):
    X, y = corpus(0, 40)
    twins = [[[f"{key}={word}" for key in "cba"] for word in words] for words in X]
    (fitted := mg.SequenceTagger(random_state=0).fit(twins, y)).save(tmp_path / "model")
    sides = fitted, mg.load(tmp_path / "model")
    for n_kept in 4, 7, 10, 13:
        first, second = (own.shrink(keep=n_kept / own.n_features_) for own in sides)
        assert set(first.get_feature_names_out()) == set(second.get_feature_names_out())
