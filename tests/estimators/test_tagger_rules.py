"""The tagger under constraints, as a user meets it."""

import itertools
import pickle

import numpy as np
import pytest
from scipy.special import log_softmax
from sklearn.base import clone

import margrave as mg
from margrave.constraints import at_least, at_most, exactly, fix, forbid, has, implies
from margrave.solvers.registry import SOLVERS

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*break a hard rule")
ONE_A = exactly(1, "a")


def sequences(n, seed=0, noise=0.8):
    """Noisy views of four labels, of which exactly one is an "a"."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(1, 3, (n, 4))
    ids[np.arange(n), rng.integers(0, 4, n)] = 0
    views = np.eye(3)[ids] + noise * rng.normal(size=(n, 4, 3))
    return list(views), np.array(list("abc"))[ids].tolist()


X, Y = sequences(80)
X_TEST, Y_TEST = sequences(60, seed=1)
OUTPUTS = [list(labels) for labels in itertools.product("abc", repeat=4)]


def score(tagger, x, labels):
    ids = ["abc".index(label) for label in labels]
    on_tokens = (x @ tagger.coef_.T + tagger.intercept_)[range(4), ids].sum()
    on_edges = tagger.transitions_[ids[:-1], ids[1:]].sum()
    temperature = (tagger.local_temperatures_ or [1])[0]
    return on_tokens / temperature + on_edges + tagger.start_[ids[0]] + tagger.end_[ids[-1]]


def best(tagger, cost, inputs=X_TEST[:20]):
    return [max(OUTPUTS, key=lambda y: score(tagger, x, y) - cost(y)) for x in inputs]


def one_a(labels):
    return 0 if labels.count("a") == 1 else np.inf


@pytest.fixture(scope="module")
def plain():
    return mg.SequenceTagger().fit(X, Y)


@pytest.mark.parametrize("learning", ["global", "local"])
@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_trains_and_predicts_the_best_legal_output(solver, learning, plain):
    rules = [ONE_A, at_most(1, "b").soft(0.3)]
    tagger = mg.SequenceTagger(
        constraints=rules, solver=solver, learning=learning, scale=False
    ).fit(X, Y)
    expected = best(tagger, lambda y: one_a(y) + 0.3 * max(y.count("b") - 1, 0))
    assert tagger.predict(X_TEST[:20]) == expected
    assert tagger.score(X_TEST, Y_TEST) > plain.score(X_TEST, Y_TEST) - 0.08


@pytest.mark.parametrize("inference", ["auto", "exact", "ilp", "lp"])
def test_the_objective_is_over_legal_outputs_with_their_penalties(inference):
    def cost(y):
        return one_a(y) + 0.4 * y.count("b")

    def slack(x, truth):
        gains = [
            score(tagger, x, y) - cost(y) + sum(a != b for a, b in zip(y, truth, strict=True))
            for y in OUTPUTS
        ]
        return max(gains) - score(tagger, x, truth) + cost(truth)

    rules = [ONE_A, at_most(0, "b").soft(0.4)]
    tagger = mg.SequenceTagger(constraints=rules, inference=inference, slack="linear")
    tagger.set_params(C=0.1, scale=False).fit(X[:8], Y[:8])
    weights = tagger.coef_, tagger.intercept_, tagger.start_, tagger.end_, tagger.transitions_
    objective = sum((w**2).sum() for w in weights) / 2 + 0.1 * sum(map(slack, X[:8], Y[:8]))
    if inference == "lp":
        assert tagger.objective_ >= objective - 1e-6
    else:
        assert tagger.objective_ == pytest.approx(objective)
    assert tagger.duality_gap_ <= tagger.tol
    assert tagger.predict(X_TEST[:20]) == best(tagger, cost)


@pytest.mark.parametrize("solver", ["dcd", "perceptron"])
def test_local_scores_are_calibrated(solver):
    tagger = mg.SequenceTagger(learning="local", solver=solver, C=0.01).fit(*sequences(600))
    inputs, labels = sequences(600, seed=2)
    scores = np.concatenate(inputs) @ tagger.coef_.T + tagger.intercept_
    truth = np.searchsorted(list("abc"), np.ravel(labels))

    def likelihood(temperature):
        return log_softmax(scores / temperature, axis=1)[range(len(truth)), truth].mean()

    (temperature,) = tagger.local_temperatures_
    assert likelihood(temperature) > max(
        likelihood(1.5 * temperature), likelihood(temperature / 1.5)
    )
    assert not tagger.transitions_.any()


def test_rules_at_prediction_hold_for_that_call_and_set_ones_from_then_on(plain):
    tagger, free, legal = pickle.loads(pickle.dumps(plain)), best(plain, len), best(plain, one_a)
    assert free != legal
    assert tagger.predict(X_TEST[:20], ONE_A) == tagger.predict(X_TEST[:20], str(ONE_A)) == legal
    assert tagger.predict(X_TEST[:20]) == free
    assert tagger.set_params(constraints=ONE_A).predict(X_TEST[:20]) == legal
    assert tagger.score(X_TEST[:20], legal) == 1
    both = best(plain, lambda y: one_a(y) + (np.inf if y[-1] != "c" else 0))
    assert tagger.predict(X_TEST[:20], fix(-1, "c"), return_quality=True) == (both, ["exact"] * 20)
    assert tagger.set_params(constraints=None).predict(X_TEST[:20]) == free


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_examples_keep_their_numbers_in_a_long_input(plain, n_jobs):
    tagger, many = clone(plain).set_params(n_jobs=n_jobs).fit(X, Y), X_TEST * 40
    expected, chosen = tagger.predict(many), [0, 511, 512, 1199, 1200, 2399]
    for example in chosen:
        expected[example] = list("aaaa")
    assert tagger.predict(many, [at_least(4, "a").only_in(k) for k in chosen[::-1]]) == expected
    many[1777] = many[1777][:1]
    with pytest.raises(ValueError, match=r"example 1777: .*has\('a'\) together with has\('b'\)$"):
        tagger.predict(many, [has("a"), at_most(3, "c"), has("b")])


def test_a_rule_for_one_training_example_does_not_reach_prediction():
    tagger = mg.SequenceTagger(constraints=[fix(k, Y[7][k]).only_in(7) for k in range(4)])
    assert tagger.fit(X, Y).predict(X_TEST[:20]) == best(tagger, len)
    with pytest.raises(ValueError, match="pass it to predict"):
        tagger.set_params(constraints=ONE_A.only_in(0)).predict(X_TEST)


def test_empty_sequences_meet_upper_bounds_and_no_others(plain):
    assert plain.predict([X[0][:0]], [at_most(0, "a"), fix(0, "b")]) == [[]]
    with pytest.raises(ValueError, match=r"example 1: .*exactly\(1, 'a'\)"):
        plain.predict([X[0], X[0][:0]], ONE_A)


@pytest.mark.parametrize(
    ("learning", "penalty"), [("global", None), ("global", 0.7), ("local", 0.7)]
)
def test_rules_survive_saving_pickling_and_cloning(learning, penalty, tmp_path, plain):
    rules = [ONE_A.soft(penalty), implies("b", "c").soft(0.2), at_most(3, ["b", "a"]) | has("b")]
    tagger = mg.SequenceTagger(constraints=rules, learning=learning).fit(X, Y)
    expected = tagger.predict(X_TEST)
    assert expected != plain.predict(X_TEST)
    tagger.save(tmp_path / "m")
    for copy in (
        mg.load(tmp_path / "m"),
        pickle.loads(pickle.dumps(tagger)),
        clone(tagger).fit(X, Y),
    ):
        assert copy.constraints == rules
        assert (copy.penalties_, copy.local_temperatures_) == (
            tagger.penalties_,
            tagger.local_temperatures_,
        )
        assert copy.predict(X_TEST) == expected


@pytest.mark.parametrize("solver", ["dcd", "bcfw", "sgd", "perceptron"])
def test_learned_penalties_recover_a_planted_rule(solver):
    rules = [ONE_A.soft(), exactly(1, "b").soft()]
    tagger = mg.SequenceTagger(constraints=rules, solver=solver).fit(*sequences(300))
    planted, idle = (tagger.penalties_[str(rule)] for rule in rules)
    assert planted > 3 * abs(idle)
    expected = best(
        tagger, lambda y: planted * abs(y.count("a") - 1) + idle * abs(y.count("b") - 1)
    )
    assert tagger.predict(X_TEST[:20]) == expected


def test_batches_keep_a_learned_penalty_as_labels_arrive():
    tagger = mg.SequenceTagger(constraints=ONE_A.soft(), solver="perceptron")
    for seed in range(4):
        tagger.partial_fit(*sequences(80, seed))
    (before,) = tagger.penalties_.values()
    tagger.partial_fit(X[:1], [["a", "A", "b", "c"]])
    assert before > 1
    assert tagger.penalties_[str(ONE_A.soft())] == pytest.approx(before, rel=0.1)
    with pytest.raises(ValueError, match="learned penalties cannot change between batches"):
        tagger.set_params(constraints=None).partial_fit(X, Y)


def test_local_batches_obey_rules_on_labels_that_were_only_declared():
    tagger = mg.SequenceTagger(constraints=fix(0, "d"), solver="sgd", learning="local")
    with pytest.warns(UserWarning, match="break a hard rule"):
        tagger.partial_fit(X, Y, classes=["d"])
    assert {labels[0] for labels in tagger.predict(X_TEST)} == {"d"}


@pytest.mark.parametrize("learning", ["global", "local"])
def test_a_warm_start_reuses_duals_only_under_the_same_rules(learning):
    tagger = mg.SequenceTagger(learning=learning, warm_start=True, tol=1e-3, C=1)
    cold = tagger.set_params(constraints=at_most(2, "a")).fit(X, Y).n_iter_
    assert tagger.fit(X, Y).n_iter_ < cold
    tagger.set_params(constraints=[ONE_A, forbid("b", "c").soft(1)]).fit(X, Y)
    assert tagger.objective_ == pytest.approx(clone(tagger).fit(X, Y).objective_, rel=2e-3)


def test_local_learning_does_not_go_on_from_global_weights():
    tagger = mg.SequenceTagger(solver="perceptron", warm_start=True).fit(X, Y)
    assert not tagger.set_params(learning="local").fit(X, Y).transitions_.any()


@pytest.mark.parametrize("learning", ["global", "local"])
def test_training_examples_that_break_a_rule_are_reported(learning):
    labels = [list("aabc") if k in (5, 9) else y for k, y in enumerate(Y)]
    tagger = mg.SequenceTagger(constraints=[has("a"), ONE_A], learning=learning)
    with pytest.warns(UserWarning, match=r"2 of 80 .* example 5 breaks exactly\(1, 'a'\)") as seen:
        tagger.fit(X, labels)
    assert [warning.filename for warning in seen] == [__file__]
    assert {y.count("a") for y in tagger.predict(X)} == {1}


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"constraints": has("aa")}, r"has\('aa'\): there is no label 'aa'; did you mean 'a'"),
        ({"constraints": at_least(5, "a").only_in(33)}, r"example 33: .*at_least\(5, 'a'\)"),
        ({"constraints": ONE_A.only_in(80)}, "only 80 examples"),
        ({"constraints": ONE_A.soft().only_in(0)}, "needs a given penalty"),
        ({"constraints": ONE_A.soft(), "learning": "local"}, "needs a penalty, or learning="),
        ({"constraints": ONE_A, "rescale": "slack"}, "takes no constraints"),
        ({"constraints": "ner.rules"}, "line 1, 'ner.rules'"),
        ({"learning": "joint"}, "learning must be"),
        ({"inference": "best"}, "inference must be"),
        ({"time_limit": 0}, "time_limit must be"),
    ],
)
def test_mistakes_in_training_are_named_and_lose_no_model(parameters, message, plain):
    tagger = clone(plain).fit(X, Y)
    with pytest.raises(ValueError, match=message):
        tagger.set_params(**parameters).fit(X, Y)
    assert tagger.set_params(**plain.get_params()).predict(X_TEST) == plain.predict(X_TEST)


def test_mistakes_in_prediction_are_named(plain):
    with pytest.raises(ValueError, match="give a new soft rule its penalty"):
        plain.predict(X, ONE_A.soft())
    with pytest.raises(ValueError, match="only 2 examples"):
        plain.predict(X[:2], ONE_A.only_in(2))
    with pytest.raises(TypeError, match="constraints must be rules"):
        plain.predict(X, True)
    with pytest.raises(ValueError, match="inference must be"):
        clone(plain).fit(X, Y).set_params(inference="best").predict(X)
