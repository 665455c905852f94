import itertools
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from seqeval.metrics.sequence_labeling import get_entities
from sklearn.exceptions import ConvergenceWarning

import margrave as mg
from margrave.constraints import at_most, fix, forbid, has, implies, spans
from tests.solvers.problems import blobs, chain_features, chain_weights

LABELS = ["B-X", "B-Y", "I-X", "O"]


def tagged(n_sequences, seed=0, noise=0.7, longest=8):
    """Return well-formed tags, and noisy rows that show them."""
    rng, y = np.random.default_rng(seed), []
    for length in rng.integers(1, longest, n_sequences):
        pieces = rng.choice(["O", "B-Y", "B-X", "B-X I-X", "B-X I-X I-X"], length)
        y.append(" ".join(pieces).split()[:length])
    ideal = [np.eye(4)[[LABELS.index(tag) for tag in tags]] for tags in y]
    return [rows + noise * rng.normal(size=rows.shape) for rows in ideal], y


def distribution(tagger, rows, fine=lambda tags: 0):
    """Return every path, as tags, and its probability."""
    paths = list(itertools.product(range(4), repeat=len(rows)))
    named = [[LABELS[k] for k in path] for path in paths]
    scores = [chain_features(rows, path, 4, True) @ chain_weights(tagger) for path in paths]
    for k, tags in enumerate(named):
        pairs = zip(["O", *tags], tags, strict=False)
        is_stray = any(b == "I-X" and not a.endswith("X") for a, b in pairs)
        scores[k] -= np.inf if is_stray else fine(tags)
    return np.array(named), softmax(np.divide(scores, tagger.temperature_))


RULES = {
    "none": (None, lambda tags: 0),
    "hard": (fix(0, ["O", "B-Y"]), lambda tags: 0 if tags[0] in ("O", "B-Y") else np.inf),
    "soft": (
        forbid("O", "O").soft(0.2),
        lambda tags: 0.2 * list(itertools.pairwise(tags)).count(("O", "O")),
    ),
    "counting": (
        [at_most(1, spans("X")), implies("O", "B-Y").soft(0.4)],
        lambda tags: np.inf if tags.count("B-X") > 1 else 0.4 * ("O" in tags and "B-Y" not in tags),
    ),
}


@pytest.mark.parametrize("rules", RULES)
@pytest.mark.parametrize("solver", ["dcd", "lbfgs"])
def test_confidences_are_those_of_enumeration(solver, rules):
    tagger, (constraints, fine) = mg.SequenceTagger(solver=solver).fit(*tagged(60)), RULES[rules]
    X = tagged(8, seed=1, longest=6)[0]
    found = tagger.predict_proba(X, constraints), tagger.predict_confidence(X, constraints)
    assert [each.labels for each in found[1]] == tagger.predict(X, constraints)
    for rows, matrix, (labels, tokens, rated, sequence) in zip(X, *found, strict=True):
        paths, shares = distribution(tagger, rows, fine)
        assert_allclose(matrix.T, [shares @ (paths == label) for label in LABELS], atol=1e-10)
        assert_allclose(tokens, shares @ (paths == labels), atol=1e-10)
        assert sequence == pytest.approx(shares @ (paths == labels).all(axis=1))
        entities = [get_entities(path) for path in paths.tolist()]
        assert [(s.type, s.start, s.end - 1) for s in rated] == get_entities(labels)
        for start, end, kind, confidence in rated:
            assert confidence == pytest.approx(
                shares @ [(kind, start, end - 1) in e for e in entities]
            )


def test_empty_and_very_long_sequences():
    tagger, long = mg.SequenceTagger().fit(*tagged(60)), np.concatenate(tagged(25_000)[0])
    X = [np.zeros((0, 4)), long, np.zeros((0, 4)), long[:3] * 1e90]
    matrices, confidences = tagger.predict_proba(X), tagger.predict_confidence(X)
    assert [matrix.shape for matrix in matrices] == [(len(rows), 4) for rows in X]
    assert_allclose(np.concatenate(matrices).sum(axis=1), 1)
    assert confidences[0] == ([], [], [], 1.0)
    assert confidences[3].sequence == pytest.approx(1)
    assert 0.3 < np.mean([span.confidence for span in confidences[1].spans]) < 1
    assert tagger.predict_proba([]) == tagger.predict_confidence([]) == []


@pytest.mark.parametrize("rule", [fix(0, "I-X"), has("I-X") & ~has("B-X")], ids=str)
def test_rules_that_cannot_be_met_are_an_error(rule):
    tagger, X = mg.SequenceTagger().fit(*tagged(60)), tagged(3)[0]
    for method in tagger.predict_proba, tagger.predict_confidence:
        with pytest.raises(ValueError, match="example 0: no output can meet"):
            method(X, rule)


def overconfidence(tagger):
    X, y = tagged(1500, seed=2)
    found = tagger.predict_confidence(X)
    right = np.concatenate([each.labels for each in found]) == np.concatenate(y)
    return np.concatenate([each.tokens for each in found]).mean() - right.mean()


def test_each_way_of_calibrating(tmp_path):
    training, held_out = tagged(1000), tagged(500, seed=1)
    perceptron = mg.SequenceTagger(solver="perceptron", auto_calibrate=False).fit(*training)
    with pytest.warns(UserWarning, match="not calibrated"):
        assert overconfidence(perceptron) > 0.05
    perceptron.calibrate(*held_out).save(tmp_path / "m")
    with warnings.catch_warnings(action="error"):
        for tagger in [
            mg.load(tmp_path / "m"),
            mg.SequenceTagger(solver="perceptron").fit(*training, *map(iter, held_out)),
            mg.SequenceTagger(solver="lbfgs", C=1).fit(*training),
        ]:
            assert abs(overconfidence(tagger)) < 0.025
        assert abs(overconfidence(mg.SequenceTagger().fit(*training))) < 0.07
    assert perceptron.fit(*training).temperature_ is None


def test_calibrating_changes_no_weight():
    on, off = (mg.SequenceTagger(auto_calibrate=flag).fit(*tagged(60)) for flag in (True, False))
    assert (on.coef_ == off.coef_).all()
    assert off.temperature_ is None


def test_classes_rows_and_forests():
    X, y = blobs(200)
    classifier = mg.Classifier().fit(X, y)
    wanted = softmax(classifier.decision_function(X) / classifier.temperature_, axis=1)
    assert_allclose(classifier.predict_proba(X), wanted)

    rows = mg.MultilabelClassifier(graph=[(0, 1), (2, 1)], solver="lbfgs").fit(X, np.eye(3)[y])
    sets = np.array(list(itertools.product([0, 1], repeat=3)))
    scores = (X @ rows.coef_.T + rows.intercept_) @ sets.T
    for (a, b), table in zip(rows.edges_, rows.edge_weights_, strict=True):
        scores += table[sets[:, a], sets[:, b]]
    assert_allclose(rows.predict_proba(X), softmax(scores, axis=1) @ sets)

    X, y = tagged(30)
    paths = [(x, [(k, k + 1) for k in range(len(x) - 1)]) for x in X]
    options = {"solver": "lbfgs", "fit_intercept": False, "tol": 1e-12}
    graphs = mg.GraphLabeler(directed=True, **options).fit(paths, y).predict_proba(paths)
    chains = mg.SequenceTagger(tag_scheme=None, **options).fit(X, y).predict_proba(X)
    assert_allclose(np.concatenate(graphs), np.concatenate(chains), atol=1e-5)


def hide(y, share=0.5):
    rng = np.random.default_rng(0)
    return [[None if rng.random() < share else tag for tag in tags] for tags in y]


@pytest.mark.parametrize(
    "options",
    [
        *({"solver": name} for name in ["dcd", "perceptron", "sgd", "lbfgs", "one-slack"]),
        {"learning": "local"},
        {"constraints": forbid("O", "I-X")},
    ],
    ids=str,
)
def test_half_the_labels_are_nearly_as_good_as_all(options):
    (X, y), test = tagged(400, noise=0.5), tagged(400, seed=1, noise=0.5)
    with warnings.catch_warnings(action="error"):
        partly = mg.SequenceTagger(**options).fit(X, hide(y))
    assert (partly.classes_.tolist(), partly.tag_scheme_) == (LABELS, "IOB2")
    assert partly.score(*test) > mg.SequenceTagger(**options).fit(X, y).score(*test) - 0.03
    assert partly.score(X, hide(partly.predict(X))) == 1


@pytest.mark.parametrize("solver", ["dcd", "perceptron", "lbfgs"])
def test_known_labels_may_be_illegal_but_not_all_unknown(solver):
    X, y = tagged(40)
    tagger = mg.SequenceTagger(solver=solver, tag_scheme="IOB2")
    tagger.fit([*X, np.eye(4)[[3, 2, 0]]], [*y, ["O", "I-X", None]])
    assert np.isfinite(tagger.objective_)
    with pytest.raises(ValueError, match="every label in y is unknown"):
        tagger.fit(X, hide(y, 1))


def test_calibrating_on_other_labels_is_an_error_and_keeps_the_temperature():
    X, y = tagged(60)
    tagger = mg.SequenceTagger(solver="lbfgs").fit(X, y)
    with pytest.raises(ValueError, match="knows none of the values in y"):
        tagger.calibrate(X, [[LABELS.index(tag) for tag in tags] for tags in y])
    assert tagger.temperature_ == 1


def test_likelihood_that_stalls_far_from_the_optimum_says_so():
    X, y = tagged(60)
    with warnings.catch_warnings(action="error"):
        assert mg.SequenceTagger(solver="lbfgs", tol=0).fit(X, y).duality_gap_ < 1e-9
    with pytest.warns(ConvergenceWarning, match="no more progress.*scale the features"):
        tagger = mg.SequenceTagger(solver="lbfgs", C=0.1, scale=False).fit(
            [rows * [1e30, 1, 1, 1] for rows in X], y
        )
    assert tagger.duality_gap_ > 0.5
