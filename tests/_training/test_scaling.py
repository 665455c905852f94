"""Scaling inside the model, judged by scaling outside it with scikit-learn."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import cross_val_score
from sklearn.preprocessing import StandardScaler, normalize

import margrave as mg
from margrave.formats.model_file import read_model, write_model
from tests.solvers.problems import blobs

UNITS, ORIGINS = np.array([1e-4, 1, 300, 1e6]), np.array([0, 273, -5e4, 1.7e9])


def raw_blobs(n_rows=90):
    X, y = blobs(n_rows)
    return X * UNITS + ORIGINS, y


@pytest.mark.parametrize("solver", ["dcd", "lbfgs", "perceptron", "arow"])
@pytest.mark.parametrize("learning", ["global", "local"])
def test_it_is_the_plain_objective_on_standardised_columns(solver, learning):
    X, y = raw_blobs()
    scaled = StandardScaler().fit_transform(X)
    y = [[label] for label in y]  # one token a sequence, so that both fits visit them alike
    options = {"solver": solver, "learning": learning, "C": 0.5, "tol": 1e-6}
    ours = mg.SequenceTagger(**options).fit(X[:, None], y)
    plain = mg.SequenceTagger(scale=False, **options).fit(scaled[:, None], y)
    assert ours.objective_ == pytest.approx(plain.objective_, rel=1e-4)
    wanted = scaled @ plain.coef_.T + plain.intercept_
    assert_allclose(X @ ours.coef_.T + ours.intercept_, wanted, atol=1e-2)


def test_zeros_stay_zeros_and_flags_stay_flags():
    rng = np.random.default_rng(0)
    amounts = rng.uniform(100, 900, (80, 2)) * (rng.random((80, 2)) < 0.3)
    flags, y = rng.random((80, 2)) < [0.2, 0.9], rng.integers(3, size=80)
    usual = np.sqrt((amounts**2).sum(axis=0) / (amounts != 0).sum(axis=0))
    ours = mg.Classifier(C=1, tol=1e-9).fit(scipy.sparse.csr_array(np.c_[amounts, flags]), y)
    plain = mg.Classifier(C=1, tol=1e-9, scale=False).fit(np.c_[amounts / usual, flags], y)
    assert_allclose(ours.coef_ * [*usual, 1, 1], plain.coef_, atol=1e-3)


def test_without_an_intercept_nothing_is_shifted():
    X, y = blobs(60)
    size = np.sqrt(((X + 3) ** 2).mean(axis=0))
    options = {"C": 1, "tol": 1e-9, "fit_intercept": False}
    ours = mg.Classifier(**options).fit(X + 3, y)
    plain = mg.Classifier(scale=False, **options).fit((X + 3) / size, y)
    assert_allclose(ours.coef_ * size, plain.coef_, atol=1e-3)


@pytest.mark.parametrize("form", ["float32", "sparse", "dicts"])
def test_every_form_of_numbers_is_scaled_alike(form):
    X, y = blobs(90)
    X = (X * [1, 10, 100, 1000]).round()
    X[::4, 1] = 0  # which a dict or a sparse matrix leaves out, and centring must put back
    arrays, y = np.split(X, 30), np.split(y, 30)
    convert = {
        "float32": lambda rows: rows.astype(np.float32),
        "sparse": scipy.sparse.csr_array,
        "dicts": lambda rows: [{str(k): x for k, x in enumerate(row) if x} for row in rows],
    }[form]
    given = list(map(convert, arrays))
    ours, wanted = (mg.SequenceTagger(tol=1e-7).fit(some, y) for some in (given, arrays))
    assert ours.objective_ == pytest.approx(wanted.objective_, rel=1e-4)
    # Wrong outputs often tie at the optimum, so compare the scores of all 27, not the winners.
    for own, other in zip(
        ours.predict_nbest(given, 27), wanted.predict_nbest(arrays, 27), strict=True
    ):
        scores = {tuple(labels): score for labels, score in other}
        assert {tuple(labels): score for labels, score in own} == pytest.approx(scores, abs=0.01)


def test_callbacks_and_development_data_see_the_users_units():
    X, y = raw_blobs()
    seen = []
    model = mg.Classifier().fit(X, y, X, y, callbacks=lambda now, _: seen.append(now.score(X, y)))
    assert seen == [entry["dev_score"] for entry in model.history_]
    assert model.score(X, y) == max(seen) > 0.7


def test_a_warm_start_saves_most_passes():
    X, y = raw_blobs()
    for solver in "dcd", "lbfgs":
        model = mg.Classifier(solver=solver, warm_start=True, tol=1e-4).fit(X, y)
        assert model.n_iter_ > 2 * model.fit(X, y).n_iter_


@pytest.mark.parametrize("solver", ["perceptron", "sgd", "arow"])
def test_a_stream_of_single_rows_learns_in_any_units(solver):
    (X, y), raw = blobs(150), raw_blobs(150)[0]
    ours, plain = mg.Classifier(solver=solver), mg.Classifier(solver=solver, scale=False)
    for k in range(100):
        ours.partial_fit(raw[k : k + 1], y[k : k + 1], classes=[0, 1, 2])
        plain.partial_fit(X[k : k + 1], y[k : k + 1], classes=[0, 1, 2])
    assert ours.score(raw[100:], y[100:]) >= plain.score(X[100:], y[100:]) - 0.1


def test_a_loaded_model_goes_on_with_the_scales_that_it_had(tmp_path):
    X, y = raw_blobs(150)
    model = mg.Classifier(solver="sgd").fit(X[:140], y[:140])
    model.save(tmp_path / "model")
    loaded = mg.load(tmp_path / "model")
    for k in range(140, 150):
        loaded.partial_fit(X[k : k + 1], y[k : k + 1])
    assert np.mean(loaded.predict(X) == model.predict(X)) > 0.9


@pytest.mark.parametrize(
    ("load", "least"), [(load_wine, 0.96), (load_breast_cancer, 0.96), (load_iris, 0.94)]
)
@pytest.mark.parametrize("solver", ["dcd", "lbfgs"])
def test_raw_tables_need_no_options(load, least, solver):
    X, y = load(return_X_y=True)
    assert cross_val_score(mg.Classifier(solver=solver), X / 100, y).mean() >= least


@pytest.mark.parametrize("solver", ["sgd", "perceptron"])
def test_a_stream_survives_columns_that_are_zero_half_the_time(solver):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 10)).clip(0)
    y = (scores := X @ rng.normal(size=10)) > np.median(scores)
    model = mg.Classifier(solver=solver)
    for k, rows in enumerate(np.split(np.arange(5000), 50)):
        assert model.partial_fit(X[rows], y[rows]).score(X[5000:], y[5000:]) > 0.95 or k < 20


@pytest.mark.parametrize("solver", ["sgd", "pa"])
def test_single_rows_after_a_whole_fit_keep_the_model(solver):
    X = np.random.default_rng(0).normal(size=(1020, 4))
    X, y = X * UNITS + ORIGINS, X[:, 0] + X[:, 3] > 0
    model = mg.Classifier().fit(X[:1000], y[:1000]).set_params(solver=solver)
    for k in range(1000, 1020):
        model.partial_fit(X[k : k + 1], y[k : k + 1])
    assert model.score(X, y) > 0.95


@pytest.mark.parametrize("damage", [np.zeros(30), np.full(12, np.nan), -np.ones(12)], ids=str)
def test_a_damaged_summary_is_refused(damage, tmp_path):
    mg.Classifier().fit(*raw_blobs()).save(path := tmp_path / "model")
    content = read_model(path)
    content["state"]["summary"]["tables"]["labels"]["nonzero"] = damage
    write_model(path, content)
    with pytest.raises(ValueError, match="summary"):
        mg.load(path)


@pytest.mark.parametrize("stray", [9999, -999])
def test_a_stray_row_does_not_decide_the_scale(stray):
    X, y = load_iris(return_X_y=True)
    spoiled = np.vstack([np.full(4, stray), X[2::2]])
    assert mg.Classifier().fit(spoiled, y[::2]).score(X[1::2], y[1::2]) > 0.9


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize(("n_fitted", "least"), [(200, 0.8), (1797, 0.72)])
def test_minor_principal_components_do_not_drown_the_major(n_fitted, least, unit):
    """Merely standardised, they get 0.66. Only the training rows' own can be recognised."""
    X, y = load_digits(return_X_y=True)
    X = PCA(60).fit(X[:n_fitted]).transform(X) * unit
    assert mg.Classifier().fit(X[:200], y[:200]).score(X[200:], y[200:]) > least


@pytest.mark.parametrize("form", [np.float64, np.float32, scipy.sparse.csr_array])
@pytest.mark.parametrize("noise", [0.01, 100])
def test_a_few_useful_columns_stand_out_among_hundreds_of_noise(form, noise):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    useful = 3 * np.eye(3)[y] + rng.normal(0, 0.6, (600, 3))
    X = form(np.hstack([useful, rng.normal(0, noise, (600, 500))]))
    assert mg.Classifier().fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.97
    sets = np.eye(3, dtype=int)[y]
    assert mg.MultilabelClassifier().fit(X[:150], sets[:150]).score(X[150:], sets[150:]) > 0.95


@pytest.mark.parametrize("change", [{"scale": False}, {"C": 0.1}])
def test_a_stream_keeps_its_scores_when_the_scaling_changes(change):
    X, y = load_wine(return_X_y=True)
    model = mg.Classifier(solver="perceptron", random_state=0).partial_fit(X, y)
    before = model.decision_function(X)
    easiest = [np.argmax(before[:, 0] - before[:, 1:].max(axis=1))]
    model.set_params(**change).partial_fit(X[easiest], y[easiest])
    assert_allclose(model.decision_function(X), before, atol=0.05 * np.abs(before).max())


def test_rows_of_length_one_stay_as_they_are():
    X, y = load_digits(return_X_y=True)
    X = scipy.sparse.csr_array(normalize(X[:200]))
    ours, plain = (mg.Classifier(C=1, tol=1e-9, scale=on).fit(X, y[:200]) for on in (True, False))
    assert_allclose(ours.coef_, plain.coef_, atol=1e-3)


def test_many_columns_leave_label_pairs_their_freedom(data_dir):
    X, y = mg.datasets.load_scene("train")[:2]
    ours, plain = mg.MultilabelClassifier(), mg.MultilabelClassifier(C=0.1, scale=False)
    found = [(m.fit(X[::2], y[::2]).predict(X[1::2]) == y[1::2]).all(axis=1) for m in (ours, plain)]
    assert found[0].mean() > found[1].mean() - 0.03
