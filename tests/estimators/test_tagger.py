"""The tagger's outputs and parameters, and scikit-learn's conventions."""

import gc
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import margrave as mg
from tests.estimators.forms import MAIN_FORMS, TEMPLATES, data, fitted
from tests.solvers.problems import chain_features, chain_weights
from tests.tagging import SCHEMES, write_tags


@pytest.mark.parametrize("solver", ["dcd", "perceptron"])
@pytest.mark.parametrize("n_labels", [2, 8, 9, 17, 33, 41])
def test_predictions_maximise_the_published_weights(n_labels, solver):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(6 * n_labels) % n_labels).reshape(-1, 3)
    tagger = mg.SequenceTagger(solver=solver).fit(rng.normal(size=(*y.shape, 5)), y)
    weights, X = chain_weights(tagger), rng.normal(size=(3, 2, 5))
    assert tagger.coef_.shape == (n_labels, 5)
    for rows, predicted in zip(X, tagger.predict(X), strict=True):
        paths = itertools.product(range(n_labels), repeat=2)
        best = max(paths, key=lambda path: chain_features(rows, path, n_labels, True) @ weights)
        assert predicted == list(best)


def random_tags(rng, scheme):
    kinds = [[None, "X", "Y"][k] for k in rng.integers(3, size=4)]
    return write_tags([(kind, rng.integers(1, 4)) for kind in kinds], scheme)


def is_well_formed(tags, scheme):
    """Tell whether writing out the spans that the tags mark gives the same tags."""
    segments = []
    for before, tag in itertools.pairwise(["O", *tags]):
        if tag[0] in "IMEL" and before[0] in "BIM" and before[2:] == tag[2:]:
            segments[-1][1] += 1
        else:
            segments.append([tag[2:] or None, 1])
    return write_tags(segments, scheme) == tags


@pytest.mark.parametrize("solver", ["dcd", "perceptron"])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_output_is_well_formed_despite_stray_tags_in_the_truth(scheme, solver):
    rng = np.random.default_rng(0)
    y = [random_tags(rng, scheme) for _ in range(80)] + [["O", "I-X", "O", "B-Y", "I-X"]]
    X = [[[tag] for tag in tags] for tags in y]  # each token gives its tag away
    tags = sorted(set(itertools.chain(*y)))
    jumbled = [[{tag: 100} for tag in rng.choice(tags, n)] for n in [1, 2, 3, 8] * 20]

    tagger = mg.SequenceTagger(solver=solver).fit(X, y)
    assert tagger.tag_scheme_ == scheme
    assert tagger.predict(X[:-1]) == y[:-1]
    assert all(is_well_formed(tags, scheme) for tags in tagger.predict(jumbled))
    free = mg.SequenceTagger(solver=solver, tag_scheme=None).fit(X, y)
    assert not all(is_well_formed(tags, scheme) for tags in free.predict(jumbled))


def test_costs_are_true_by_predicted_in_sorted_order():
    X, y = [["same"]] * 4, [["b"], ["a"], ["c"], ["c"]]
    assert mg.SequenceTagger().fit(X, y).predict(X[:1]) == [["c"]]
    missing_b_is_dear = [[0, 1, 1], [9, 0, 9], [1, 1, 0]]
    assert mg.SequenceTagger(loss=missing_b_is_dear).fit(X, y).predict(X[:1]) == [["b"]]


def test_no_intercept_keeps_only_features_and_transitions():
    tagger = fitted("dense", fit_intercept=False)
    assert not np.any([tagger.intercept_, tagger.start_, tagger.end_])
    assert tagger.transitions_.any()


@pytest.mark.parametrize("form", ["words", "templates", "dicts"])
def test_hashing_bounds_the_features(form):
    assert fitted(form, hash_bits=2).n_features_ <= 4
    assert fitted(form, hash_bits=16).score(*data(form, seed=1)) == 1


@pytest.mark.parametrize("form", MAIN_FORMS)
def test_a_min_count_that_nothing_meets_leaves_the_biases(form):
    tagger = fitted(form, min_count=10**6)
    assert not tagger.coef_.any()
    assert tagger.strongest_weights() == []
    assert 0 < tagger.score(*data(form)) < 1


def test_strongest_weights_are_the_largest_coefficients():
    tagger = fitted("dicts")
    names, labels = tagger.get_feature_names_out(), tagger.classes_
    weights = [(names[j], labels[i], value) for (i, j), value in np.ndenumerate(tagger.coef_)]
    assert tagger.strongest_weights(5) == sorted(weights, key=lambda item: -abs(item[2]))[:5]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("C", value) for value in (0, -1, np.nan, np.inf, "1")],
        *[("loss", value) for value in ("f1", np.zeros((2, 2)), np.ones((3, 3)), np.eye(3) - 1)],
        *[("features", value) for value in ("U0:%x[0,0]", None, ["words"])],
        *[("solver", value) for value in ("svm", None, mg.solvers.DCD)],
        *[(name, 0) for name in ("min_count", "hash_bits", "max_iter", "max_time", "n_jobs")],
        ("hash_bits", 64),
        ("max_iter", 2.5),
        ("patience", -1),
        ("tol", -1),
        ("slack", "cubic"),
        ("tag_scheme", "BIO2"),
        ("fit_intercept", "no"),
    ],
    ids=lambda value: f"{value!s:.12}",
)
def test_a_bad_parameter_is_named_by_fit(name, value):
    tagger = mg.SequenceTagger(**{name: value})
    with pytest.raises(ValueError, match=name):
        tagger.fit(*data("words"))


@pytest.mark.parametrize("solver", ["dcd", "perceptron"])
def test_fit_starts_afresh_and_a_seed_fixes_the_weights(solver):
    reused = fitted("dicts", solver=solver).fit([["x", "y"]], [["B-X", "I-X"]]).fit(*data("words"))
    assert reused.tag_scheme_ is None
    assert_array_equal(reused.coef_, fitted("words", solver=solver).coef_)
    assert not np.array_equal(reused.coef_, fitted("words", solver=solver, random_state=1).coef_)


@pytest.mark.parametrize("form", ["words", "templates", "embeddings", "dense"])
def test_threads_give_the_same_answers(form):
    tagger, (X, y) = fitted(form), data(form, n=1200, seed=1)
    for n_jobs in 3, -1:
        threaded = fitted(form, n_jobs=n_jobs)
        assert threaded.objective_ == tagger.objective_
        assert threaded.predict(X) == y
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(tagger.predict, [X[k::12] for k in range(12)]))
    assert answers == [y[k::12] for k in range(12)]


@pytest.mark.parametrize("form", MAIN_FORMS)
def test_a_pickle_outlives_its_original(form):
    tagger, (X, y) = fitted(form), data(form, seed=1)
    weights, pickled = chain_weights(tagger), pickle.dumps(tagger)
    del tagger
    gc.collect()
    copy = pickle.loads(pickled)
    assert_array_equal(*(np.sort(w[w != 0]) for w in (chain_weights(copy), weights)))
    assert copy.predict(X) == y


def test_a_clone_has_the_parameters_and_no_model():
    tagger = fitted("templates", solver=mg.solvers.DCD(sweeps=1), C=2)
    copy = clone(tagger).set_params(solver__sweeps=4)
    assert (copy.features, copy.C, copy.get_params()["solver__sweeps"]) == (TEMPLATES, 2, 4)
    assert tagger.solver.sweeps == 1
    assert set(vars(copy)) == set(copy.get_params(deep=False))


def test_an_unfitted_tagger_says_so(tmp_path):
    tagger = mg.SequenceTagger()
    for use in [
        lambda: tagger.predict([["a"]]),
        lambda: tagger.score([["a"]], [[0]]),
        lambda: tagger.save(tmp_path / "model"),
        tagger.get_feature_names_out,
        tagger.strongest_weights,
    ]:
        with pytest.raises(NotFittedError):
            use()
    assert not hasattr(tagger, "coef_")


@pytest.mark.parametrize("form", ["words", "dicts", "dense"])
def test_grid_search(form):
    grid = {"min_count": [10**6, 1], "solver": ["dcd", "perceptron"]}
    search = GridSearchCV(mg.SequenceTagger(), grid, cv=2, error_score="raise").fit(*data(form))
    assert search.best_params_["min_count"] == 1
    assert search.score(*data(form, seed=1)) == 1


def test_chunking_conll2000(data_dir, monkeypatch):
    monkeypatch.setenv("MARGRAVE_DATA", str(data_dir))
    templates = mg.Templates(mg.datasets.load_chunking_template())
    tagger = mg.SequenceTagger(templates, solver="perceptron")
    tagger.fit(*mg.datasets.load_conll2000("train"))
    X, y = mg.datasets.load_conll2000("test")
    assert tagger.tag_scheme_ == "IOB2"
    assert mg.metrics.span_f1(y, tagger.predict(X)) >= 0.934
