"""What an estimator keeps, and what it answers, while one model replaces another."""

import pytest

import margrave as mg
from tests.estimators import fits

NO_PLACE = mg.constraints.at_most(0, "place")


def test_a_parameter_set_during_a_failed_fit_reaches_the_earlier_model():
    X, y = fits.sentences("words")
    tagger = mg.SequenceTagger().fit(X, y)
    assert "place" in tagger.predict(X[:1])[0]

    def fail(estimator, entry):
        estimator.set_params(constraints=NO_PLACE)
        raise RuntimeError

    with pytest.raises(RuntimeError):
        tagger.fit(X, y, callbacks=fail)
    assert "place" not in tagger.predict(X[:1])[0]


def test_the_earlier_model_answers_during_a_fit_and_hands_on_new_parameters():
    X, y = fits.sentences("words")
    tagger, during = mg.SequenceTagger().fit(X, y), []
    before = tagger.predict(X)

    def read():  # runs inside fit, as another thread might
        during.append(tagger.predict(X))
        tagger.set_params(constraints=NO_PLACE)
        yield from X

    tagger.fit(read(), y)
    assert during == [before]
    assert "place" not in tagger.predict(X[:1])[0]


def test_a_shape_changed_during_a_fit_is_not_taken_for_the_models():
    X, y = fits.rows()
    classifier = mg.Classifier(solver="perceptron")
    classifier.fit(X, y, callbacks=lambda model, _: model.set_params(fit_intercept=False) is None)
    with pytest.raises(ValueError, match="cannot change between batches"):
        classifier.partial_fit(X, y)


def test_an_attribute_set_before_a_fit_does_not_hide_the_models():
    X, y = fits.rows()
    classifier = mg.Classifier()
    classifier.temperature_ = 1e9
    assert classifier.fit(X, y).temperature_ == mg.Classifier().fit(X, y).temperature_
