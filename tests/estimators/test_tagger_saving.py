import copy
import gc
import operator
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import margrave as mg
from margrave.formats.model_file import read_model, write_model
from tests.estimators import tampering
from tests.estimators.forms import MAIN_FORMS, data, fitted
from tests.solvers.problems import chain_weights

SETTINGS = {
    "defaults": {},
    "perceptron": {"solver": "perceptron", "fit_intercept": False},
    "pruned": {"min_count": 9},
    "hashed": {"hash_bits": 5},
    "hashed-and-pruned": {"hash_bits": 7, "min_count": 9},
}


def named_weights(tagger):
    return set(tagger.strongest_weights(10**6))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tagger.margrave"


@pytest.mark.parametrize("settings", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("form", MAIN_FORMS)
def test_a_loaded_model_is_the_saved_one(form, settings, path):
    tagger, (X, _) = fitted(form, **settings), data(form, seed=1)
    tagger.save(path)
    loaded, saved = mg.load(path), path.read_bytes()
    assert loaded.predict(X) == tagger.predict(X)
    assert loaded.get_params() == tagger.get_params()
    for ours, theirs in zip(loaded.predict_nbest(X, 3), tagger.predict_nbest(X, 3), strict=True):
        assert [each.score for each in ours] == pytest.approx([each.score for each in theirs])
    assert_array_equal(*(np.sort(w[w != 0]) for w in map(chain_weights, (loaded, tagger))))
    if "hash_bits" not in settings:
        assert named_weights(loaded) == named_weights(tagger)
    for name in "objective_", "duality_gap_", "n_iter_", "history_", "n_columns_":
        assert getattr(loaded, name) == getattr(tagger, name)
    loaded.save(path)
    assert path.read_bytes() == saved


def test_parameters_that_are_objects_are_saved(path):
    costs, solver = [[0, 1, 2], [1, 0, 1], [3, 1, 0]], mg.solvers.MarginPerceptron(rate=0.5)
    tagger = fitted("templates", loss=costs, solver=solver)
    tagger.save(path)
    assert_array_equal(mg.load(path).fit(*data("templates")).coef_, tagger.coef_)


def test_the_tag_scheme_is_saved(path):
    mg.SequenceTagger().fit([[["b"], ["i"], ["o"]]], [["B-X", "I-X", "O"]]).save(path)
    tagger = mg.load(path)
    assert tagger.tag_scheme_ == "IOB2"
    assert tagger.predict([[{"b": 9}, {"i": 100}]]) == [["B-X", "I-X"]]
    assert tagger.predict([[{"i": 100}]]) != [["I-X"]]


def test_a_model_can_be_saved_from_a_callback(path):
    tagger = mg.SequenceTagger(solver="perceptron")
    tagger.fit(*data("words"), callbacks=lambda model, entry: model.save(path))
    assert named_weights(mg.load(path)) == named_weights(tagger)


def test_loading_again_and_again_leaks_nothing(path):
    fitted("templates").save(path)
    X, y = data("templates")

    def memory_after(n_loads):
        for _ in range(n_loads):
            assert mg.load(path).predict(X[:3]) == y[:3]
        gc.collect()
        sys._clear_type_cache()  # bounded, but slow to fill with the names that kernels look up
        return tracemalloc.get_traced_memory()[0]

    memory_after(1)
    tracemalloc.start()
    try:
        settled = memory_after(20)
        assert memory_after(100) - settled < 20_000  # less than one model
    finally:
        tracemalloc.stop()


def test_loading_takes_one_copy_of_the_weights(path):
    X = [scipy.sparse.eye_array(4, 500_000, format="csr")]
    tagger = mg.SequenceTagger(solver="sgd", max_iter=1, auto_calibrate=False)
    tagger.fit(X, [list("abcd")]).coef_[:] = np.random.default_rng(0).normal(size=(4, 500_000))
    tagger.save(path)
    tracemalloc.start()
    try:
        loaded = mg.load(path)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_array_equal(loaded.coef_, tagger.coef_)
    assert peak < 1.8 * tagger.coef_.nbytes  # the rest is scratch memory, of a fixed size
    copy.copy(loaded).coef_[:] = 0
    assert loaded.coef_.all()


def test_a_lone_surrogate_in_a_template_is_saved(path):
    X, y = [["a", "b"]], [["X", "O"]]
    mg.SequenceTagger(mg.Templates("U\udc80:%x[0,0]")).fit(X, y).save(path)
    assert mg.load(path).predict(X) == y


@pytest.mark.parametrize(
    "token", ["\udc80", ["\udc80"], {"w": "\udc80"}, {"\udc80": 1}, {"\udc80": [1.0, 2.0]}]
)
def test_a_lone_surrogate_in_a_feature_is_refused_before_training(token):
    with pytest.raises((TypeError, ValueError), match=r"sequence 0, token 0.* valid Unicode"):
        mg.SequenceTagger().fit([[token]], [["a"]])


ENCODER = ("state", "encoder", 1)
INCONSISTENCIES = {
    "unknown-kind": ("words", ("kind",), lambda _: "load"),
    "unknown-parameter": ("words", ("parameters",), lambda old: old | {"colour": 1}),
    "unknown-scheme": ("words", ("plain", "tag_scheme_"), lambda _: "IOB3"),
    "no-state": ("words", ("state",), lambda _: {}),
    "no-labels": ("words", ("state", "labels"), lambda _: []),
    "extra-label": ("words", ("state", "labels"), lambda old: [*old, "extra"]),
    "fractional-labels": ("words", ("state", "labels"), lambda old: [0.5] * len(old)),
    "short-weights": ("words", ("state", "weights"), lambda old: old[:-1]),
    "nan-weights": ("words", ("state", "weights"), lambda old: old * np.nan),
    "integer-weights": ("words", ("state", "weights"), lambda old: old.astype(int)),
    "other-encoder": ("words", ("state", "encoder", 0), lambda _: "attributes"),
    "more-features": ("dense", (*ENCODER, "n_features"), lambda old: old + 1),
    "short-text": ("dicts", (*ENCODER, "text"), lambda old: old[:-1]),
    "negative-lengths": ("dicts", (*ENCODER, "lengths"), operator.neg),
    "repeated-names": ("dicts", (*ENCODER, "text"), np.zeros_like),
    "fewer-columns": ("templates", (*ENCODER, "n_columns"), lambda _: 1),
    "short-views": ("templates", (*ENCODER, "cell_values"), lambda old: old[:-1]),
    "unknown-template": ("templates", (*ENCODER, "attributes", 0), lambda old: old + 2**40),
    "unknown-gram": ("templates", (*ENCODER, "attributes", 0), lambda old: old + 2**20),
    "negative-attribute": ("templates", (*ENCODER, "attributes", 0), operator.invert),
    "no-grams": ("templates", (*ENCODER, "grams"), lambda _: []),
}


@pytest.mark.parametrize(("form", "place", "change"), INCONSISTENCIES.values(), ids=INCONSISTENCIES)
def test_inconsistent_content_is_refused(form, place, change, path):
    fitted(form).save(path)
    write_model(path, tampering.changed(read_model(path), place, change))
    with pytest.raises(ValueError, match=r"tagger\.margrave: this model cannot be used"):
        mg.load(path)


def test_no_single_change_to_a_model_causes_a_crash(tmp_path):
    # In a process of its own, so that a crash fails this test alone.
    script = "import sys; from tests.estimators.tampering import main; main(sys.argv[1])"
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "model"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    tried = done.stdout.splitlines()
    assert done.returncode == 0, f"{tried[-1:]}\n{done.stderr}"
    assert len(tried) > 500
