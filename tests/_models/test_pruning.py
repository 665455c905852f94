"""What a stored tagger reveals of its training text."""

import pickle

import numpy as np
import pytest

import margrave as mg
from margrave.formats.model_file import read_model
from tests.estimators import fits

pytestmark = pytest.mark.filterwarnings("ignore:training stopped at max_iter")

PRIVATE = ["zebediah", "quillfeather", "4417123456789113"]
FORMS = {
    "words": ("auto", str),
    "templates": (mg.Templates("U0:%x[0,0]\nU1:%x[-1,0]/%x[0,0]\nB1:%x[0,0]/%x[1,0]"), str),
    "dicts": ("auto", lambda word: {"word": word, "end": word[-1]}),
}


def corpus(form, seed=0):
    """Words are labelled by their last digit. The private ones occur once."""
    rng = np.random.default_rng(seed)
    words = [[f"word{k}" for k in rng.integers(60, size=6)] for _ in range(60)]
    words.insert(30, ["word1", *PRIVATE, "word2"])
    y = [["odd" if ord(word[-1]) % 2 else "even" for word in sentence] for sentence in words]
    return [list(map(FORMS[form][1], sentence)) for sentence in words], y


def fitted(form, **settings):
    return mg.SequenceTagger(FORMS[form][0], auto_calibrate=False, **settings).fit(*corpus(form))


def stored(tagger, path):
    """Return the bytes of its unpacked file and of its pickle."""
    tagger.save(path)
    return pickle.dumps(read_model(path)) + pickle.dumps(tagger)


@pytest.mark.parametrize("form", FORMS)
def test_min_count_leaves_no_trace_of_what_it_dropped(form, tmp_path):
    assert b"quillfeather" in stored(fitted(form, solver="lbfgs", max_iter=3), tmp_path / "m")
    held = stored(fitted(form, solver="lbfgs", max_iter=3, min_count=2), tmp_path / "m")
    assert b"word17" in held
    assert not [word for word in PRIVATE if word[:4].encode() in held or word[-4:].encode() in held]


@pytest.mark.parametrize("form", FORMS)
def test_a_hashed_model_holds_no_words(form, tmp_path):
    tagger, (X, _) = fitted(form, hash_bits=12), corpus(form, seed=1)
    held = stored(tagger, tmp_path / "m")
    assert not [word for word in ("word1", *PRIVATE) if word.encode() in held]
    loaded = mg.load(tmp_path / "m")
    assert loaded.predict(X) == tagger.predict(X) == [loaded.predict([x])[0] for x in X]
    assert len(set(loaded.get_feature_names_out())) == loaded.n_features_


@pytest.mark.parametrize("form", FORMS)
def test_text_without_a_weight_is_left_out(form, tmp_path):
    X, y = corpus(form)
    tagger = mg.SequenceTagger(FORMS[form][0], solver="perceptron")
    tagger.fit(X, y, sample_weight=np.arange(len(X)) != 30)
    assert any("quillfeather" in name for name in tagger.get_feature_names_out())
    assert b"quill" not in stored(tagger, tmp_path / "m")
    assert mg.load(tmp_path / "m").coef_.any(axis=0).all()


@pytest.mark.parametrize("hash_bits", [None, 12])
@pytest.mark.parametrize("form", FORMS)
def test_the_order_of_the_text_does_not_show(form, hash_bits, tmp_path):
    (X, y), states = corpus(form), []
    for step in 1, -1:
        tagger = mg.SequenceTagger(FORMS[form][0], solver="lbfgs", max_iter=5, hash_bits=hash_bits)
        tagger.set_params(auto_calibrate=False).fit(X[::step], y[::step])
        tagger.coef_[:] = tagger.coef_.round(6)  # sums in another order round otherwise
        tagger.save(tmp_path / "m")
        states.append(read_model(tmp_path / "m")["state"]["encoder"])
    np.testing.assert_equal(*states)


def test_a_pickled_crf_does_not_show_the_order_of_the_text():
    X, y = corpus("dicts")
    first, second = (mg.compat.CRF(max_iterations=5).fit(X[::k], y[::k]) for k in (1, -1))
    assert first.attributes_ != second.attributes_
    again, other = (pickle.loads(pickle.dumps(crf)) for crf in (first, second))
    assert again.attributes_ == other.attributes_
    assert again.state_features_ == first.state_features_
    assert again.transition_features_ == first.transition_features_


@pytest.mark.parametrize("form", FORMS)
def test_a_loaded_model_learns_again_what_was_left_out(form, tmp_path):
    tagger, (X, y) = fitted(form, solver="perceptron"), corpus(form)
    tagger.save(tmp_path / "m")
    loaded = mg.load(tmp_path / "m")
    assert loaded.n_features_ < tagger.n_features_
    loaded.predict(X)
    names = loaded.partial_fit(X, y).get_feature_names_out()
    assert sorted(names) == sorted(tagger.get_feature_names_out())
    assert loaded.predict(X) == tagger.partial_fit(X, y).predict(X)


@pytest.mark.parametrize("hash_bits", [None, 4])
@pytest.mark.parametrize("form", FORMS)
def test_a_model_without_any_weight_is_saved(form, hash_bits, tmp_path):
    fitted(form, min_count=10**6, hash_bits=hash_bits).save(tmp_path / "m")
    loaded = mg.load(tmp_path / "m")
    assert loaded.n_features_ == 0
    assert len(loaded.predict(corpus(form)[0])[0]) == 6


@pytest.mark.parametrize("solver", ["perceptron", "arow"])
@pytest.mark.parametrize(("form", "hash_bits"), [("words", None), ("words", 12), ("dicts", None)])
def test_a_pickled_stream_goes_on_as_it_would_have(form, hash_bits, solver, tmp_path):
    (X, y), later = corpus(form), corpus(form, seed=1)
    tagger = mg.SequenceTagger(solver=solver, hash_bits=hash_bits)
    tagger.partial_fit(X, y, sample_weight=np.arange(len(X)) != 30)
    assert b"quill" not in stored(tagger, tmp_path / "m")
    again = pickle.loads(pickle.dumps(tagger))
    for model in tagger, again:
        model.partial_fit(*later)
    scores = [[best.score for (best,) in model.predict_nbest(X, 1)] for model in (tagger, again)]
    np.testing.assert_allclose(*scores, rtol=1e-6)


@pytest.mark.parametrize("solver", ["dcd", "lbfgs"])
@pytest.mark.parametrize("form", FORMS)
def test_a_pickle_starts_as_warm_as_its_original(form, solver):
    tagger = fitted(form, solver=solver, warm_start=True, tol=1e-3)
    again, n_cold = pickle.loads(pickle.dumps(tagger)), tagger.n_iter_
    assert again.fit(*corpus(form)).n_iter_ == tagger.fit(*corpus(form)).n_iter_ < n_cold
    np.testing.assert_allclose(again.coef_, tagger.coef_)


@pytest.mark.parametrize("form", FORMS)
def test_a_loaded_hashed_model_explains_in_the_words_of_the_sequence(form):
    tagger = pickle.loads(pickle.dumps(fitted(form, hash_bits=16)))
    terms = tagger.explain(corpus(form)[0][30], 2).contributions
    names = [term.feature for term in terms if term.feature]
    assert any("quillfeather" in name for name in names)
    assert not any(name.startswith("#") for name in names)


def test_a_pickled_relation_model_starts_warm():
    make, data = fits.FITS["relations"]
    model = make().set_params(solver="dcd", warm_start=True, tol=1e-3).fit(*data())
    again, n_cold = pickle.loads(pickle.dumps(model)), model.n_iter_
    assert again.fit(*data()).n_iter_ == model.fit(*data()).n_iter_ < n_cold
