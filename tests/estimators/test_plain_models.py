"""The plain models that `load_predictor` gives, and the estimators' thin faces around them."""

import copy
import inspect
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import margrave as mg
from tests.estimators import fits
from tests.fixtures import pickled
from tests.fixtures.make import FOLDER, MODELS, answers

pytestmark = pytest.mark.filterwarnings("ignore:.*break a hard rule")

PUBLIC_MODULES = {"margrave"} | {
    f"margrave.{name}" for name in ("compat", "constraints", "features", "results", "solvers")
}


def opened(name, load=mg.load_predictor):
    structure = MODELS[name][0]().get_params(deep=False).get("structure")
    return load(FOLDER / f"{name}.margrave", structure=structure)


def our_modules_in(value):
    strings = {argument for _, argument, _ in pickletools.genops(pickle.dumps(value))}
    return {s for s in strings if isinstance(s, str) and s.partition(".")[0] == "margrave"}


@pytest.mark.parametrize("name", MODELS)
def test_a_plain_model_answers_as_its_estimator_did(name, tmp_path):
    expected, model = json.loads((FOLDER / f"{name}.json").read_text()), opened(name)
    model.save(tmp_path / "again")
    again = mg.load(tmp_path / "again", structure=getattr(model.settings, "structure", None))
    for each in model, again, pickle.loads(pickle.dumps(model)):
        found = answers(name, each)
        assert found["predictions"] == expected["predictions"]
        assert found["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-6)
    assert repr(again) == repr(opened(name, mg.load)) or "own" in name


@pytest.mark.parametrize("name", fits.FITS)
def test_a_plain_model_has_all_of_its_estimator_but_training(name):
    estimator, model = opened(name, mg.load), opened(name)
    ours = [n for n in dir(estimator) if n[0] != "_" and n not in estimator.get_params(deep=False)]
    training = {
        "fit",
        "partial_fit",
        "calibrate",
        "from_tables",
        "from_gaussians",
        "from_hmmlearn",
        "from_bif",
    }
    lacking = {n for n in ours if not hasattr(model, n)} - training
    assert all(n.startswith(("get_", "set_")) for n in lacking), lacking


def test_a_plain_model_follows_its_settings():
    model, (X, _) = opened("tagger-words"), fits.sentences("words")
    assert "place" in model.predict(X[:1])[0]
    model.settings.constraints = mg.constraints.at_most(0, "place")
    assert "place" not in model.predict(X[:1])[0]


def test_a_pickle_names_only_public_classes():
    seen = set()
    for name, value, _ in pickled._objects():
        seen |= (modules := our_modules_in(value))
        assert modules <= PUBLIC_MODULES, name
    assert seen == PUBLIC_MODULES
    assert our_modules_in(opened("tagger-rules")) == {"margrave"}


def test_a_pickle_from_a_later_version_is_refused():
    state = mg.Classifier().__getstate__() | {"_version": 2}
    with pytest.raises(ValueError, match="needs a newer Margrave"):
        mg.Classifier().__setstate__(state)


def test_no_public_class_is_more_than_three_of_ours_deep():
    classes = [
        getattr(module, name) for module in (mg, mg.solvers, mg.compat) for name in dir(module)
    ]
    for cls in filter(inspect.isclass, classes):
        assert sum(base.__module__.startswith("margrave") for base in cls.__mro__) <= 3, cls


def test_fitted_attributes_are_the_models():
    X, y = fits.rows()
    with pytest.raises(NotFittedError):
        _ = mg.Classifier().coef_
    classifier = mg.Classifier().fit(X, y)
    with pytest.raises(AttributeError, match="'Classifier' object has no attribute 'cof_'"):
        _ = classifier.cof_
    other = copy.copy(classifier)
    other.temperature_ = 1e9
    np.testing.assert_allclose(other.predict_proba(X), 1 / len(other.classes_))
    assert classifier.temperature_ != 1e9


def test_a_subclass_keeps_its_own_parameters_and_attributes(tmp_path):
    class Strict(mg.Classifier):
        def __init__(self, level=3):
            super().__init__(C=level)
            self.level = level

        def fit(self, X, y):
            super().fit(X, y).n_rows_ = len(X)
            return self

    X, y = fits.rows()
    model = copy.deepcopy(Strict().fit(X, y))
    assert model.n_rows_ == len(X)
    model.save(tmp_path / "model")
    assert mg.load(tmp_path / "model").C == 3


def test_a_warning_points_at_the_users_line():
    X, y = fits.sentences("words")
    tagger = mg.SequenceTagger(solver="perceptron", auto_calibrate=False).fit(X, y)
    for model in tagger, tagger._model:
        with pytest.warns(UserWarning, match="not calibrated") as caught:
            model.predict_proba(X)
        assert Path(caught[0].filename) == Path(__file__)


def test_a_plain_model_names_a_users_slips():
    model = opened("tagger-words")
    model.n_jobs = 2
    assert model.settings.n_jobs == 2
    with pytest.raises(ValueError, match=r"must be one of .* not 'njobs'"):
        model.settings.njobs = 2
    with pytest.raises(AttributeError, match=r"margrave\.load gives"):
        model.fit([], [])
    with pytest.raises(TypeError, match="PathLike"):
        model.save(None)


def test_renamed_classes_survive_a_pickle_and_a_file(tmp_path):
    X, y = fits.rows()
    model = mg.Classifier().fit(X, y)
    model.classes_ = np.array(list("zyxwvu")[: len(model.classes_)])
    model.save(tmp_path / "model")
    for other in pickle.loads(pickle.dumps(model)), mg.load(tmp_path / "model"):
        assert other.predict(X).tolist() == model.predict(X).tolist()


def test_a_pickle_with_an_invalid_setting_opens_and_can_be_mended():
    X, y = fits.sentences("words")
    tagger = mg.SequenceTagger().fit(X, y)
    expected = tagger.predict(X)
    tagger = pickle.loads(pickle.dumps(tagger.set_params(constraints="no rule")))
    assert tagger.constraints == "no rule"
    assert tagger.set_params(constraints=None).predict(X) == expected


def test_a_frame_with_two_columns_of_one_name_is_refused():
    with pytest.raises(ValueError, match="two columns named 'a'"):
        mg.Classifier().fit(pd.DataFrame(np.eye(2), columns=["a", "a"]), [0, 1])


def test_a_stream_goes_on_after_its_classes_were_renamed():
    X, y = fits.rows()
    names = np.array(list("zyxwvu")[: len(set(y))])
    plain, renamed = (mg.Classifier(solver="perceptron").partial_fit(X, y) for _ in range(2))
    numbers, renamed.classes_ = plain.classes_.searchsorted(y), names
    faint = {"sample_weight": np.full(len(y), 1e-6)}
    plain.partial_fit(X, y, **faint)
    renamed.partial_fit(X, names[numbers], **faint)
    np.testing.assert_allclose(renamed.coef_[::-1], plain.coef_, atol=1e-3)
