"""`compat.CRF`, judged by sklearn-crfsuite."""

import inspect
import pickle

import numpy as np
import pytest
import sklearn_crfsuite
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import RandomizedSearchCV

import margrave as mg
from margrave.compat import CRF, scorers
from tests.compat.corpora import as_array, corpus

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X, Y = corpus(0)
X_TEST, Y_TEST = corpus(1)
TIGHT = {"epsilon": 1e-8, "delta": 1e-12}
FITTED = "classes_ attributes_ num_attributes_ state_features_ transition_features_ size_ tagger_"


def peer(**options):
    """Its default ``min_freq`` drops negative sums, and ours keeps them."""
    return sklearn_crfsuite.CRF(**{"min_freq": -1e9} | options)


def both(*data, **options):
    return [cls(**options).fit(*data or (X, Y)) for cls in (CRF, peer)]


def losses(model):
    return [iteration["loss"] for iteration in model.training_log_.iterations]


def assert_same_weights(ours, theirs, tolerance):
    for name in "state_features_", "transition_features_":
        mine, real = getattr(ours, name), getattr(theirs, name)
        keys = [*mine, *real]
        assert_allclose(*([d.get(key, 0) for key in keys] for d in (mine, real)), atol=tolerance)


@pytest.fixture(scope="module")
def pair():
    return both(**TIGHT)


def test_the_parameters_are_the_same_in_the_same_order():
    ours, theirs = (inspect.signature(cls).parameters for cls in (CRF, sklearn_crfsuite.CRF))
    assert [(p.name, p.default) for p in ours.values()] == [
        *((p.name, p.default) for p in theirs.values()),
        ("n_jobs", None),
    ]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"c1": 0.4, "c2": 0.1},
        {"min_freq": 0},
        {"min_freq": 3},
        {"min_freq": -100, "num_memories": 3},
        {"all_possible_states": True},
        {"all_possible_transitions": True, "c2": 0.05},
        {"all_possible_states": True, "all_possible_transitions": True, "min_freq": 0.5},
    ],
    ids=str,
)
def test_lbfgs_finds_the_same_optimum(options):
    ours, theirs = both(**options, **TIGHT)
    assert ours.training_log_.featgen_num_features == theirs.training_log_.featgen_num_features
    assert losses(ours)[-1] == pytest.approx(losses(theirs)[-1], rel=1e-6)
    assert list(ours.state_features_) == list(theirs.state_features_)
    assert list(ours.transition_features_) == list(theirs.transition_features_)
    assert (ours.classes_, ours.attributes_) == (theirs.classes_, theirs.attributes_)
    assert ours.num_attributes_ == theirs.num_attributes_
    assert_same_weights(ours, theirs, 1e-3)
    assert_allclose(*(as_array(m.predict_marginals(X_TEST)) for m in (ours, theirs)), atol=1e-4)
    assert ours.predict(X_TEST).tolist() == theirs.predict(X_TEST).tolist()
    assert ours.score(X_TEST, Y_TEST) == theirs.score(X_TEST, Y_TEST)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "ap", "min_freq": 2},
        {"algorithm": "averaged-perceptron", "epsilon": 0.3},
        {"algorithm": "pa"},
        {"algorithm": "pa", "c": 0.02, "error_sensitive": False},
        {"algorithm": "pa", "pa_type": 0, "averaging": False, "all_possible_states": True},
        {"algorithm": "pa", "pa_type": 2, "c": 0.01, "epsilon": 9},
        {"algorithm": "arow", "min_freq": 2},
        {"algorithm": "arow", "variance": 0.3, "gamma": 20, "epsilon": 20},
        {"algorithm": "l2sgd", "c2": 0.3},
        {"algorithm": "l2sgd", "c2": 0.1, "calibration_eta": 0.01, "period": 2, "delta": 0.5},
    ],
    ids=str,
)
def test_online_algorithms_take_the_same_steps(options):
    data = [
        part * 3 for part in corpus(2, 1, (60, 61))
    ]  # all alike, so that shuffling plays no part
    ours, theirs = both(*data, max_iterations=6, **options)
    assert losses(ours) == pytest.approx(losses(theirs), rel=1e-5, abs=1e-5)
    assert_same_weights(ours, theirs, 2e-5)


def test_an_embedding_whose_sums_are_negative_is_learned():
    tokens, labels = [[{"v": [-1.0, -0.1]}], [{"v": [-0.1, -1.0]}]] * 5, [["a"], ["b"]] * 5
    assert CRF().fit(tokens, labels).score(tokens, labels) == 1
    assert CRF(min_freq=0).fit(tokens, labels).state_features_ == {}


def test_l2sgd_nears_the_optimum(pair):
    model = CRF("l2sgd", max_iterations=200, delta=0, period=200).fit(X, Y)
    assert_same_weights(model, pair[1], 0.03)


@pytest.mark.parametrize(
    "rule", [{"epsilon": 0.5}, {"period": 2, "delta": 0.05}, {"max_iterations": 4}]
)
def test_each_rule_stops_lbfgs_as_soon_as_it_holds(rule):
    log = CRF(**rule).fit(X, Y).training_log_.iterations

    def holds(k):
        if "epsilon" in rule:
            return log[k]["error_norm"] <= 0.5 * max(log[k]["feature_norm"], 1)
        return (
            k == 3 if "period" not in rule else k > 1 and log[k - 2]["loss"] < 1.05 * log[k]["loss"]
        )

    assert [k for k in range(len(log)) if holds(k)] == [len(log) - 1]


@pytest.mark.parametrize("form", [list, tuple, set, "".join])
def test_any_other_token_is_a_collection_of_attributes(form):
    tokens = [[form(token["word"] + token["list"][0]) for token in sequence] for sequence in X]
    ours, theirs = both(tokens, Y, **TIGHT)
    assert_same_weights(ours, theirs, 1e-3)
    assert_allclose(*(as_array(m.predict_marginals(tokens)) for m in (ours, theirs)), atol=1e-4)


@pytest.mark.parametrize("method", ["predict", "predict_marginals"])
@pytest.mark.parametrize("data", [X_TEST, [X[0]] * 2, [[], X[0]], [[]], []], ids=len)
def test_results_have_the_same_types_and_shapes(method, data, pair):
    ours, theirs = (getattr(model, method)(data) for model in pair)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    assert list(map(type, ours.flat)) == list(map(type, theirs.flat))


def test_single_sequences_and_ties(pair):
    ours, theirs = pair
    for sequence in X_TEST[0], [{"unseen": 1}], []:
        assert ours.predict_single(sequence) == theirs.predict_single(sequence)
        expected = [pytest.approx(p, abs=1e-4) for p in theirs.predict_marginals_single(sequence)]
        assert ours.predict_marginals_single(sequence) == expected


def test_the_tagger_answers_alike(pair):
    ours, theirs = (model.tagger_ for model in pair)
    assert ours.tag(X_TEST[0]) == theirs.tag(X_TEST[0]) == ours.tag()
    assert ours.probability(Y_TEST[0]) == pytest.approx(theirs.probability(Y_TEST[0]), rel=1e-3)
    assert ours.marginal("é", 3) == pytest.approx(theirs.marginal("é", 3), abs=1e-4)
    assert ours.info()[:2] == (theirs.info().labels, theirs.info().attributes)
    for call in (lambda: ours.marginal("?", 0)), (lambda: ours.marginal("O", -1)):
        with pytest.raises(ValueError, match=r"no label '\?'|position -1"):
            call()


def test_development_data_is_scored_and_changes_nothing(pair, capsys):
    data = (iter(map(iter, part)) for part in (X, Y, X_TEST, Y_TEST))
    ours = CRF(verbose=True, **TIGHT).fit(*data)
    assert ours.state_features_ == pair[0].state_features_
    assert capsys.readouterr().out.count("avg_f1") == len(losses(ours))
    mine = ours.training_log_.last_iteration
    real = peer(**TIGHT).fit(X, Y, X_TEST, Y_TEST).training_log_.last_iteration
    assert mine["scores"] == {k: pytest.approx(s, abs=1e-4) for k, s in real["scores"].items()}
    for name in set(mine) - {"num", "time", "scores", "error_norm"}:
        assert mine[name] == pytest.approx(real[name], abs=1e-4)


def test_it_works_with_scikit_learn_and_pickle(pair):
    space, options = {"c2": [0.01, 1, 1000]}, {"n_iter": 3, "cv": 2, "random_state": 0}
    ours, theirs = (
        RandomizedSearchCV(cls(), space, scoring=scorers.flat_accuracy, **options).fit(X, Y)
        for cls in (CRF, peer)
    )
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in (ours, theirs)))
    assert pickle.loads(pickle.dumps(pair[0])).state_features_ == pair[0].state_features_
    fresh = clone(pair[0])
    assert {getattr(fresh, name) for name in [*FITTED.split(), "training_log_"]} == {None}
    with pytest.raises(NotFittedError):
        fresh.predict(X)
    assert_same_weights(fresh.set_params(n_jobs=2).fit(X, Y), pair[0], 1e-5)


def test_the_model_is_a_plain_tagger(pair, tmp_path):
    ours = CRF(model_filename=tmp_path / "fitted", **TIGHT).fit(X, Y)
    ours.to_tagger().save(tmp_path / "saved")
    loaded, again = mg.load(tmp_path / "saved"), CRF(model_filename=tmp_path / "fitted")
    assert type(loaded) is mg.SequenceTagger
    assert (loaded.tag_scheme_, loaded.temperature_) == (None, 1)
    assert loaded.predict(X_TEST) == again.predict(X_TEST).tolist() == list(ours.predict(X_TEST))
    assert again.state_features_ == ours.state_features_
    assert ours.size_ == (tmp_path / "saved").stat().st_size
    mg.SequenceTagger(solver="perceptron").fit(X, Y).save(tmp_path / "other")
    with pytest.raises(ValueError, match="not the model of a CRF"):
        CRF(model_filename=tmp_path / "other").predict(X)


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap", "pa", "arow"])
def test_a_parameter_is_refused_exactly_where_crfsuite_refuses_it(algorithm):
    def is_refused(cls, name):
        try:
            cls(algorithm, max_iterations=1, **{name: 1}).fit(X[:1], Y[:1])
        except ValueError:
            return True
        return False

    for name in list(inspect.signature(CRF).parameters)[1:24]:
        if name != "max_iterations" and (algorithm != "lbfgs" or "linesearch" not in name):
            assert is_refused(CRF, name) == is_refused(sklearn_crfsuite.CRF, name), name


@pytest.mark.parametrize("name", ["linesearch", "max_linesearch", "keep_tempfiles", "trainer_cls"])
def test_a_parameter_without_effect_says_so(name):
    with pytest.warns(UserWarning, match=f"{name} has no effect") as caught:
        CRF(max_iterations=1, **{name: 1}).fit(X, Y)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "options",
    [{"algorithm": "sgd"}, {"c2": -1}, {"c1": np.nan}, {"period": 1.5}, {"min_freq": "2"}],
    ids=str,
)
def test_a_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        CRF(**options).fit(X, Y)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((X, Y[:-1]), "30 sequences, but y has 29"),
        (([[{}], [{}]], [["a"], ["a", "b"]]), "sequence 1 has 1 tokens"),
        (([[{}, {"k": np.nan}]], [["a", "b"]]), "sequence 0, token 1, key 'k'"),
        (([[{"k": None}]], [["a"]]), "sequence 0, token 0, key 'k'"),
        (([[{"k": 1}]], [[None]]), "sequence 0, token 0: a label"),
        ((X[0], Y[0]), "list of sequences"),
        (([np.eye(2)], [["a", "b"]]), "is a matrix"),
        (([], []), "no tokens"),
        ((X, Y, X), "given together"),
        ((X, Y, X, Y[:1]), "y_dev has 1"),
    ],
)
def test_bad_data_is_refused_and_the_model_is_kept(data, message, pair):
    model = pickle.loads(pickle.dumps(pair[0]))
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*data)
    assert model.score(X, Y) == pair[0].score(X, Y)


@pytest.mark.parametrize("algorithm", ["lbfgs", "l2sgd", "ap", "pa", "arow"])
def test_unusual_data_works(algorithm):
    def fitted(tokens, labels, **options):
        return CRF(algorithm, max_iterations=20, **options).fit(tokens, labels)

    tokens, labels = [[], [{"a\0b\n": 1}], [{"a\0c": 1}], [{"v": [0.5, 2]}]], [[], [7], [2], [5]]
    model = fitted(tokens, labels, all_possible_states=True)
    assert (model.classes_, list(model.predict(tokens))) == ([7, 2, 5], labels)
    assert model.to_tagger().predict(tokens[2:]) == labels[2:]
    assert fitted([[{}, []]], [["a", "a"]]).predict_marginals_single([{}]) == [{"a": 1}]
    assert fitted(X, Y, min_freq=1e9).state_features_ == {}
    huge = [[{"a": 1e30}, {"b": 1e30, "c": -1e30}]]
    assert np.isfinite(as_array(fitted(huge, [["a", "b"]]).predict_marginals(huge))).all()


def test_a_file_that_is_yet_to_be_written_is_no_model(tmp_path):
    crf = CRF(model_filename=tmp_path / "later")
    assert crf.classes_ is None
    assert "fit" in dir(crf)
    assert "Not fitted" in crf._repr_html_()
    with pytest.raises(FileNotFoundError, match="later"):
        crf.predict(X)


def test_a_calibrated_svm_is_not_taken_for_a_crf(tmp_path):
    mg.SequenceTagger(fit_intercept=False, tag_scheme=None).fit(X, Y).save(tmp_path / "svm")
    with pytest.raises(ValueError, match="not the model of a CRF"):
        CRF(model_filename=tmp_path / "svm").predict_marginals(X)


def test_tag_answers_for_its_own_sequence_when_another_thread_cuts_in(pair, monkeypatch):
    tagger, expected = pair[0].tagger_, [pair[0].predict_single(x) for x in X[:2]]
    assert expected[0] != expected[1]
    set_current = tagger.set
    monkeypatch.setattr(tagger, "set", lambda xseq: (set_current(xseq), set_current(X[1])))
    assert tagger.tag(X[0]) == expected[0]


@pytest.mark.parametrize("method", ["predict_single", "predict_marginals_single"])
def test_one_sequence_is_checked_as_several_are(method):
    X = [[{"word": "a", "vector": [1.0, 0.0]}, {"word": "b", "vector": [0.0, 1.0]}]]
    predict = getattr(CRF().fit(X, [["A", "B"]]), method)
    with pytest.raises(ValueError, match="the keys of the tokens"):
        predict([{"token": "a"}] * 100)
    with pytest.raises(ValueError, match="vector"):
        predict([{"word": "a", "vector": [np.nan, 0.0]}])
    assert len(predict([{"word": "new"}] * 100)) == 100
