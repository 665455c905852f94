"""Gaussian emissions, judged by enumeration, SciPy and hmmlearn."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hmmlearn.hmm import GMMHMM, GaussianHMM
from scipy import optimize, special, stats

import margrave as mg
from margrave.formats.model_file import read_model, write_model

START, MOVES = np.array([0.5, 0.3, 0.2]), 0.1 + 0.7 * np.eye(3)
MEANS = np.array([[0, 0, 0], [1, 0, 1], [0, 1.5, 1]])
COVARS = np.array([[1, 0.8, 0.5], [0.8, 1, 0.5], [0.5, 0.5, 1]]) * np.c_[[1, 0.7, 1.5]][..., None]
SOURCE = mg.HMM.from_gaussians(START, MOVES, MEANS, COVARS)
X, Y = map(np.array, SOURCE.sample(30, 15, random_state=0))
KINDS = pytest.mark.parametrize("kind", ["diag", "full"])
SOLVERS = pytest.mark.parametrize("solver", ["ml", "rsd"])


def gaussian(kind="diag", **parameters):
    parameters = {"auto_calibrate": False} | parameters
    return mg.HMM(emissions="gaussian", covariance_type=kind, **parameters)


def with_gaps(readings, share):
    return np.where(np.random.default_rng(0).random(readings.shape) < share, np.nan, readings)


def beside(column):
    return np.dstack([X, np.broadcast_to(column, Y.shape)])


def posteriors(model, sequences):
    return np.vstack(model.predict_proba(sequences))


def log_density(reading, mean, covariance):
    if not (seen := ~np.isnan(reading)).any():
        return 0.0
    return stats.multivariate_normal(mean[seen], covariance[seen][:, seen]).logpdf(reading[seen])


def enumerated(model, sequence):
    """Return every path, and its log-probability by the public attributes."""
    masses = np.log1p(-model.missing_mass_["emissionprob"])
    states = list(zip(model.means_, model.covars_, masses, strict=True))
    logs = np.array(
        [
            [log_density(x, m, c) + own * ~np.isnan(x).all() for m, c, own in states]
            for x in sequence
        ]
    )
    paths = np.array(list(itertools.product(range(len(states)), repeat=len(sequence))))
    chain = model.startprob_[paths[:, 0]] * model.transmat_[paths[:, :-1], paths[:, 1:]].prod(1)
    return paths, np.log(chain) + logs[np.arange(len(sequence)), paths].sum(axis=1)


@KINDS
@SOLVERS
def test_inference_with_gaps_matches_enumeration(kind, solver):
    loss = np.array([[0, 1, 5], [1, 0, 1], [9, 1, 0]])
    model = gaussian(kind, solver=solver, loss=loss).fit(X, Y)
    sequences = with_gaps(X[:4, :5], 0.3)
    sequences[0, 2] = np.nan
    for sequence in sequences:
        paths, logs = enumerated(model, sequence)
        marginals = np.array([np.bincount(own, special.softmax(logs)) for own in paths.T])
        assert model.predict([sequence]) == [paths[logs.argmax()].tolist()]
        assert model.predict([sequence], "min-risk") == [(marginals @ loss).argmin(1).tolist()]
        assert posteriors(model, [sequence]) == pytest.approx(marginals)
        assert model.log_likelihood([sequence])[0] == pytest.approx(special.logsumexp(logs))


@KINDS
def test_counting_gives_weighted_moments(kind):
    weights = np.arange(len(X)) % 3
    model = gaussian(kind, solver="ml", smoothing=1e-9).fit(X, Y, sample_weight=weights)
    for state in range(3):
        own = X.repeat(weights, axis=0)[Y.repeat(weights, axis=0) == state]
        covariance = np.cov(own.T, bias=True) * (1 if kind == "full" else np.eye(3))
        assert model.means_[state] == pytest.approx(own.mean(axis=0))
        assert model.covars_[state] == pytest.approx(covariance)


def test_em_maximises_the_likelihood_of_the_readings_that_are_there():
    pairs = X[Y == 0][:, :2].copy()
    is_lost = pairs[:, 0] > 0.3
    pairs[is_lost, 1] = np.nan
    model = gaussian("full", solver="ml", smoothing=1e-9).fit([pairs], [[0] * len(pairs)])
    # With gaps in one stream alone, the maximum is a regression on the other (Anderson 1957).
    slope, level = np.polyfit(*pairs[~is_lost].T, 1)
    noise = np.var(pairs[~is_lost] @ [-slope, 1])
    mean, variance = pairs[:, 0].mean(), pairs[:, 0].var()
    covariance = variance * np.outer([1, slope], [1, slope]) + np.diag([0, noise])
    assert model.means_[0] == pytest.approx([mean, level + slope * mean], abs=1e-4)
    assert model.covars_[0] == pytest.approx(covariance, abs=1e-4)


@pytest.mark.parametrize(("C", "slack"), [(0.5, "linear"), (50, "linear"), (2, "squared")])
def test_the_margin_objective_matches_a_general_solver(C, slack):
    readings, truth = with_gaps(X[:6, :3, :1], 0.15), np.minimum(Y[:6, :3], 1)
    counted = gaussian(solver="ml").fit(readings, truth)
    model = gaussian(C=C, slack=slack, tol=1e-6).fit(readings, truth)

    def uses(sequence, path):
        """Count the start, transitions, and each state's 1, x and x²."""
        cells, seen = np.zeros(12), ~np.isnan(sequence[:, 0])
        np.add.at(cells, np.append(path[0], 2 + 2 * path[:-1] + path[1:]), 1)
        cells[6:] = (np.eye(2)[path[seen]].T @ sequence[seen] ** [0, 1, 2]).ravel()
        return cells

    def log_masses(w):
        a, b, c = w[6:12].reshape(2, 3).T
        rows = special.logsumexp(w[:6].reshape(3, 2), axis=1)
        return np.append(rows, a - b**2 / (4 * c) + np.log(np.pi / -c) / 2)

    totals = sum(map(uses, readings, truth)) + 1
    mean, variance = counted.means_[:, 0], counted.covars_[:, 0, 0]
    totals[6:] = (totals[6::3] * [[1, 1], mean, mean**2 + variance]).T.ravel()
    terms = stats.norm(mean, variance**0.5).logpdf(0), mean / variance, -0.5 / variance
    start = np.concatenate([np.log([counted.startprob_, *counted.transmat_]), np.c_[terms]], None)
    paths = np.array(list(itertools.product([0, 1], repeat=3)))
    rows = [
        np.r_[uses(x, y) - uses(x, path), np.eye(6)[k], -np.sum(y != path)]
        for k, (x, y) in enumerate(zip(readings, truth, strict=True))
        for path in paths
    ]
    power = 1 + (slack == "squared")
    best = optimize.minimize(
        lambda w: (C * np.sum(w[12:] ** power) - totals @ w[:12]) / C,
        np.append(start, np.full(6, 10)),
        method="SLSQP",
        bounds=[(None, -1e-6 if k in (8, 11) else None) for k in range(18)],
        constraints={"type": "ineq", "fun": lambda w: np.r_[rows @ np.r_[w, 1], -log_masses(w)]},
        options={"ftol": 1e-11, "maxiter": 500},
    )
    assert model.duality_gap_ <= 1e-6
    assert model.objective_ == pytest.approx(C * best.fun + totals[6:] @ start[6:], rel=1e-5)


def test_a_margin_makes_up_for_wrongly_independent_streams():
    test = SOURCE.sample(100, 15, random_state=1)
    counted, trained = gaussian(solver="ml").fit(X, Y), gaussian(C=10).fit(X, Y)
    assert trained.score(*test) > counted.score(*test) + 0.05
    assert trained.distance_from_ml()["means"] > 0 == counted.distance_from_ml()["means"]


@KINDS
@pytest.mark.parametrize("temperature", [1.0, 2.5])
def test_hmmlearn_agrees_though_mass_is_missing(kind, temperature, tmp_path):
    readings = beside(7.0)
    gaussian(kind, C=10).fit(readings, Y).save(path := tmp_path / "m")
    content = read_model(path)
    content["state"]["weights"][[0, -1]] -= 1  # of a Gaussian, and of a transition
    write_model(path, content)
    model = mg.load(path)
    assert model.missing_mass_["emissionprob"] == pytest.approx([1 - 1 / np.e, 0, 0])
    model.temperature_ = temperature
    peer, packed = model.to_hmmlearn(), model.encode(readings)
    assert peer.predict_proba(*packed)[:, :3] == pytest.approx(posteriors(model, readings))
    assert peer.predict(*packed).tolist() == np.ravel(model.predict(readings)).tolist()
    if temperature == 1:
        assert peer.score(*packed) == pytest.approx(model.log_likelihood(readings).sum())


@pytest.mark.parametrize("kind", ["spherical", "diag", "tied", "full"])
def test_every_covariance_type_of_hmmlearn_comes_in_and_goes_back(kind):
    packed = np.vstack(X), [15] * 30
    peer = GaussianHMM(2, kind, n_iter=3, random_state=0).fit(*packed)
    model = mg.HMM.from_hmmlearn(peer)
    assert posteriors(model, X) == pytest.approx(peer.predict_proba(*packed))
    assert model.log_likelihood(X).sum() == pytest.approx(peer.score(*packed))
    assert model.to_hmmlearn().score(*packed) == pytest.approx(peer.score(*packed))
    assert model.to_hmmlearn().n_components == 2


def test_samples_have_the_moments_of_their_model():
    readings, states = map(np.array, SOURCE.sample(2000, 10, random_state=0))
    for state in range(3):
        assert readings[states == state].mean(axis=0) == pytest.approx(MEANS[state], abs=0.06)
        assert np.cov(readings[states == state].T) == pytest.approx(COVARS[state], abs=0.1)
    assert SOURCE.normalized_tables(3)[1] == pytest.approx(np.array([MOVES, MOVES]))


@KINDS
@SOLVERS
def test_units_origins_and_constant_streams_change_nothing(kind, solver):
    model = gaussian(kind, solver=solver)
    expected = posteriors(model.fit(X, Y), X)
    moved = X * [1e-200, 1e90, 1e3] + [0, 0, 1.7e12]
    assert posteriors(model.fit(moved, Y), moved) == pytest.approx(expected, abs=1e-4)
    assert posteriors(model.fit(beside(0.1), Y), beside(1e30)) == pytest.approx(expected)


def test_a_clock_is_ignored_but_sorted_data_is_not():
    clock = 1.7e9 + np.arange(Y.size).reshape(Y.shape)
    with pytest.warns(UserWarning, match="stream 3 only ever rises"):
        model = gaussian(solver="ml").fit(beside(clock), Y)
    assert model.predict(beside(clock + 1e7)) == gaussian(solver="ml").fit(X, Y).predict(X)
    thirds = np.sort(Y, axis=None).reshape(Y.shape)
    assert gaussian(solver="ml").fit(beside(clock), thirds).score(beside(clock), thirds) > 0.95


@KINDS
@SOLVERS
def test_degenerate_states_and_streams_do_no_harm(kind, solver):
    labels = Y.copy()
    labels[0, 0], labels[1, :5] = 3, -100
    readings = np.dstack([beside(X[..., 0]), (Y == 0) * X[::-1, :, 1]])
    model = gaussian(kind, solver=solver, states=[4]).fit(readings, labels)
    assert np.linalg.eigvalsh(model.covars_).min() > 0
    assert model.score(readings, Y) > gaussian(kind, solver=solver).fit(X, Y).score(X, Y)
    assert gaussian(kind, solver=solver).fit(0 * X, Y).predict(X[:1, :0]) == [[]]


def test_a_wide_state_does_not_blur_narrow_ones():
    readings = X * np.array([1e-6, 1e-3, 1e6])[Y, None]
    assert gaussian().fit(readings, Y).score(readings, Y) == 1


def test_a_wild_reading_spoils_only_its_own_step():
    wild, far = X[:5].copy(), X[:5].copy()
    wild[:, 0, 0], far[:, 0, 0] = 1e100, 1e3
    assert SOURCE.predict(wild) == SOURCE.predict(far)
    assert posteriors(SOURCE, wild) == pytest.approx(posteriors(SOURCE, far))


def test_readings_that_no_gaussian_fits_are_warned_of():
    with pytest.warns(UserWarning, match="stream 1, such as -9999, lie so far"):
        gaussian(solver="ml").fit(np.where(X * [0, 1, 0] > 3, -9999, X), Y)
    with pytest.warns(UserWarning, match="most readings of stream 2 are over 30"):
        SOURCE.predict(X + np.array([0, 0, 273]))


def test_every_form_of_input_means_the_same():
    readings = with_gaps(X, 0.2)
    frames = [pd.DataFrame(sequence, columns=list("abc")) for sequence in readings]
    model = gaussian(solver="ml").fit(frames, Y)
    forms = (
        [frame[list("cab")].astype("Float64") for frame in frames],
        list(np.ma.masked_invalid(readings)),
        np.where(np.isnan(readings), None, readings).tolist(),
    )
    expected = posteriors(gaussian(solver="ml").fit(readings, Y), readings)
    for form in forms:
        assert posteriors(model, form) == pytest.approx(expected)
    alone = gaussian(solver="ml").fit(X[..., 0].tolist(), Y)
    assert alone.predict(X[..., :1]) == alone.predict(X[..., 0])


def test_tuning_and_calibration_take_development_data_with_gaps():
    readings, states = map(np.array, SOURCE.sample(40, 15, random_state=1))
    readings = with_gaps(readings, 0.3)
    model = gaussian("full", C=[0.1, 1], auto_calibrate=True).fit(X, Y, readings, states)
    assert max(entry["dev_score"] for entry in model.history_) == model.score(readings, states)
    assert 0.5 < model.temperature_ < 2
    # With few tokens for its weights, it is judged by pilots that never saw them.
    assert gaussian("full", auto_calibrate=True, cv=2).fit(X[:10], Y[:10]).temperature_ != 1


def test_a_warm_start_may_change_the_emissions():
    model = mg.HMM(warm_start=True, auto_calibrate=False).fit(X, Y)
    model.set_params(emissions="gaussian").fit(X, Y).set_params(C=3).fit(X, Y)
    assert model.objective_ == pytest.approx(gaussian(C=3).fit(X, Y).objective_, rel=2e-3)


@KINDS
def test_files_and_pickles_keep_the_model(kind, tmp_path):
    model, test = gaussian(kind).fit(beside(1), Y), with_gaps(beside(2), 0.2)
    model.save(path := tmp_path / "m")
    plain = mg.load_predictor(path)
    for copy in mg.load(path), plain, *pickle.loads(pickle.dumps((model, plain))):
        assert (posteriors(copy, test) == posteriors(model, test)).all()
        assert (copy.log_likelihood(test) == model.log_likelihood(test)).all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda state: state["axes"].update(means=MEANS[:2]), "do not fit its states"),
        (lambda state: state["axes"]["scales"].fill(0), "positive definite"),
        (lambda state: state["axes"]["correlations"].fill(1), "positive definite"),
        (lambda state: state["is_idle"].fill(True), "streams do not fit"),
        (lambda state: state["weights"].put(2, -1), "not densities"),
        (lambda state: state.update(weights=state["weights"][:-1]), "weights do not fit"),
    ],
)
def test_a_damaged_file_is_refused(damage, message, tmp_path):
    SOURCE.save(path := tmp_path / "m")
    damage((content := read_model(path))["state"])
    write_model(path, content)
    with pytest.raises(ValueError, match=message):
        mg.load(path)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: mg.HMM(emissions="normal").fit(X, Y), "emissions must be"),
        (lambda: mg.HMM(covariance_type="full").fit(X, Y), "only for emissions='gaussian'"),
        (lambda: gaussian("tied").fit(X, Y), "covariance_type must be"),
        (lambda: gaussian(bins=4).fit(X, Y), "takes no bins"),
        (lambda: gaussian(regularizer="l2").fit(X, Y), "only regularizer='ml'"),
        (lambda: gaussian("full").fit(with_gaps(X, 0.1), Y), "token 0 lacks some readings"),
        (lambda: gaussian().fit([[1.5, "tall"]], [[0, 1]]), "token 1, stream 0 is 'tall'"),
        (lambda: gaussian().fit(beside(np.inf), Y), "token 0, stream 3 is inf"),
        (lambda: gaussian().fit(beside(np.nan), Y), "every reading of stream 3 is missing"),
        (lambda: SOURCE.predict(X[..., :2]), "each of 3 streams, but found 2"),
        (lambda: SOURCE.encode(with_gaps(X, 0.1)), "hmmlearn takes no missing reading"),
        (lambda: mg.HMM.from_gaussians(START, MOVES, MEANS, -COVARS), "state 0 needs"),
        (lambda: mg.HMM.from_gaussians(START, MOVES, MEANS, [1, 1, 1]), "have shapes"),
        (lambda: mg.HMM.from_tables(START, MOVES, MOVES, emissions="gaussian"), "from_gaussians"),
        (lambda: mg.HMM.from_hmmlearn(GMMHMM()), "CategoricalHMM or GaussianHMM"),
    ],
)
def test_mistakes_are_named(act, message):
    with pytest.raises((ValueError, TypeError), match=message):
        act()
