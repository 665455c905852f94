"""Named columns, missing numbers and unknown labels mean the same to every estimator."""

import copy
import enum
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, LeaveOneOut, cross_val_predict
from sklearn.pipeline import Pipeline

import margrave as mg

RNG = np.random.default_rng(0)
CLASSES = np.arange(60) % 3
NUMBERS = 2 + 3 * np.eye(3)[CLASSES] + RNG.normal(size=(60, 3))
FRAME = pd.DataFrame(NUMBERS, columns=["a", "b", "c"])
PATH = [(k, k + 1) for k in range(4)]


def pieces(table):
    return [table[first : first + 5] for first in range(0, 60, 5)]


class Rows:
    """How an estimator takes a table of 60 rows and their classes."""

    def __init__(self, make, inputs=lambda table: table, outputs=lambda classes: classes):
        self.make, self.inputs, self.outputs = make, inputs, outputs

    def fit(self, table, classes=CLASSES, **options):
        return self.make(**options).fit(self.inputs(table), self.outputs(classes))

    def predict(self, model, table):
        return np.ravel(model.predict(self.inputs(table))).tolist()

    def score(self, model, table, classes, **options):
        return model.score(self.inputs(table), self.outputs(classes), **options)


def outside():
    return mg.Classifier(learning="local", estimator=LogisticRegression())


FORMS = {
    "classifier": Rows(mg.Classifier),
    "tagger": Rows(mg.SequenceTagger, pieces, pieces),
    "graphs": Rows(mg.GraphLabeler, lambda table: [(x, PATH) for x in pieces(table)], pieces),
    "multilabel": Rows(mg.MultilabelClassifier, outputs=lambda classes: np.eye(3)[classes]),
    "outside": Rows(outside),
}


def over(*names):
    return pytest.mark.parametrize("form", [FORMS[name] for name in names], ids=names)


every_form = over(*FORMS)
own_forms = over("classifier", "tagger", "graphs", "multilabel")
named_labels = over("classifier", "tagger", "graphs")


def reloaded(model, folder):
    if getattr(model, "estimator", None) is not None:
        return pickle.loads(pickle.dumps(model))
    model.save(folder / "model")
    return mg.load(folder / "model")


@every_form
@pytest.mark.parametrize("names", [["a", "b", "c"], [1400, 1402, 1404], [0, 1, 2]], ids=str)
def test_columns_are_matched_by_name(form, names, tmp_path):
    frame = FRAME.set_axis(names, axis=1)
    model = reloaded(form.fit(frame), tmp_path)
    expected = form.predict(model, frame)
    assert form.score(model, frame, CLASSES) > 0.85
    assert form.predict(model, frame.iloc[:, [2, 0, 1]]) == expected
    assert form.predict(model, frame.assign(note="text").iloc[:, [3, 1, 0, 2]]) == expected


@every_form
def test_a_column_may_be_spelled_loosely_but_not_left_out(form):
    model = form.fit(FRAME)
    respelled = FRAME.rename(columns={"a": "A "}).iloc[:, ::-1]
    assert form.predict(model, respelled) == form.predict(model, FRAME)
    with pytest.raises(ValueError, match=r"adds \['d'\].* lacks \['b'\]"):
        form.predict(model, FRAME.rename(columns={"b": "d"}))


@own_forms
def test_a_later_batch_is_matched_by_name(form):
    models = [form.fit(FRAME, solver="perceptron") for _ in range(2)]
    for model, frame in zip(models, [FRAME, FRAME.iloc[:, ::-1]], strict=True):
        model.partial_fit(form.inputs(frame), form.outputs((CLASSES + 1) % 3))
    assert_array_equal(models[0].coef_, models[1].coef_)


def test_frames_of_text_are_matched_by_name(tmp_path):
    frame = pd.DataFrame({"word": list("xyz") * 20, "tag": list("yzx") * 20})
    X = pieces(frame)
    X[1] = X[1][["tag", "word"]]
    model = reloaded(mg.SequenceTagger().fit(X, pieces(CLASSES)), tmp_path)
    assert model.score(pieces(frame.assign(y=CLASSES).iloc[:, ::-1]), pieces(CLASSES)) == 1


def test_edges_and_their_features_are_matched_by_name():
    edges, on_edges = pd.DataFrame(PATH, columns=["from", "to"]), FRAME[:4]
    X = [(x, edges, on_edges) for x in pieces(NUMBERS)]
    model = mg.GraphLabeler().fit(X, pieces(CLASSES))
    turned = [(x, edges.iloc[:, ::-1], on_edges.iloc[:, ::-1]) for x in pieces(NUMBERS)]
    assert_allclose(model.predict_proba(turned), model.predict_proba(X))


def test_label_columns_are_matched_by_name():
    y = pd.DataFrame(np.eye(3)[CLASSES], columns=["x", "y", "z"])
    model = mg.MultilabelClassifier().fit(NUMBERS, y)
    assert model.score(NUMBERS, y.assign(id=7).iloc[:, ::-1]) == model.score(NUMBERS, y) > 0.9


HOLES = RNG.random(NUMBERS.shape) < 0.1
WITH_NAN = np.where(HOLES, np.nan, NUMBERS)
GAPS = {
    "NaN": WITH_NAN,
    "float32": WITH_NAN.astype(np.float32),
    "None": np.where(HOLES, None, NUMBERS).tolist(),
    "masked": np.ma.array(NUMBERS, mask=HOLES),
    "masked rows": list(np.ma.array(NUMBERS, mask=HOLES)),
    "NA": pd.DataFrame(WITH_NAN).astype("Float64").mask(HOLES),
    "sparse": scipy.sparse.csr_array(WITH_NAN),
}


@every_form
@pytest.mark.parametrize("kind", GAPS)
def test_a_missing_number_is_the_training_mean(form, kind, tmp_path):
    filled = np.where(HOLES, np.nanmean(WITH_NAN, axis=0), NUMBERS)
    before = copy.deepcopy(GAPS[kind])
    expected = form.predict(form.fit(filled), filled)
    for trained_on in GAPS[kind], filled:
        model = reloaded(form.fit(trained_on), tmp_path)
        assert form.predict(model, GAPS[kind]) == expected
    assert str(GAPS[kind]) == str(before)


def test_means_follow_a_stream():
    model = mg.Classifier(solver="perceptron")
    for rows in slice(0, 3), slice(3, 60):
        model.partial_fit(WITH_NAN[rows], CLASSES[rows])
    scores = model.decision_function([[np.nan] * 3, np.nanmean(WITH_NAN, axis=0)])
    assert_allclose(*scores)


@every_form
@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (NUMBERS + 0j, "Complex"),
        (NUMBERS.astype(int).astype("datetime64[ns]"), "dates"),
        (NUMBERS.astype(int).astype("timedelta64[s]"), "durations"),
        (np.where(HOLES, np.inf, NUMBERS), "is inf"),
    ],
    ids=["complex", "dates", "durations", "infinite"],
)
def test_what_is_no_real_number_is_refused(form, table, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        form.fit(table)
    with pytest.raises((TypeError, ValueError), match=cause):
        form.predict(form.fit(NUMBERS), table)


IS_UNKNOWN = np.arange(60) % 7 == 0
UNKNOWN = {
    "-100": np.where(IS_UNKNOWN, -100, CLASSES),
    "NaN": pd.Series(CLASSES).mask(IS_UNKNOWN),
    "NA": pd.Series(CLASSES, dtype=object).mask(IS_UNKNOWN, pd.NA),
    "masked": np.ma.array(CLASSES, mask=IS_UNKNOWN),
}


@over("classifier", "tagger", "graphs", "outside")
@pytest.mark.parametrize("kind", UNKNOWN)
def test_an_unknown_label_is_no_class_and_no_error(form, kind):
    model = form.fit(NUMBERS, UNKNOWN[kind])
    assert model.classes_.tolist() == [0, 1, 2]
    is_right = np.equal(form.predict(model, NUMBERS), CLASSES)
    assert is_right[IS_UNKNOWN].mean() > 0.85
    assert form.score(model, NUMBERS, UNKNOWN[kind]) == pytest.approx(is_right[~IS_UNKNOWN].mean())


def test_a_row_without_a_label_is_left_out():
    some = mg.Classifier(class_weight="balanced").fit(NUMBERS[~IS_UNKNOWN], CLASSES[~IS_UNKNOWN])
    assert_allclose(sklearn.clone(some).fit(NUMBERS, UNKNOWN["-100"]).coef_, some.coef_)


@pytest.mark.parametrize("solver", ["dcd", "lbfgs", "perceptron"])
def test_an_unknown_flag_is_not_off(solver):
    truth = np.eye(3)[CLASSES]
    y = np.where((truth == 1) & (np.arange(60) >= 18)[:, None], np.nan, truth)
    model = mg.MultilabelClassifier(solver=solver).fit(NUMBERS, y)
    as_off = mg.MultilabelClassifier(solver=solver).fit(NUMBERS, np.nan_to_num(y))
    assert model.score(NUMBERS, truth) > as_off.score(NUMBERS, truth) + 0.1


@pytest.mark.parametrize(
    ("labels", "classes"),
    [([-1, 1, -100], [-1, 1]), ([-100, 0, 100], [-100, 0, 100]), ([-100, -50, 0], [-100, -50, 0])],
)
def test_minus_100_on_a_scale_is_a_class(labels, classes):
    assert mg.Classifier().fit(NUMBERS, np.take(labels, CLASSES)).classes_.tolist() == classes


@over("classifier", "tagger", "graphs", "outside")
def test_later_labels_are_matched_loosely_or_refused(form):
    model = form.fit(NUMBERS)
    assert form.score(model, NUMBERS, CLASSES.astype(str)) == form.score(model, NUMBERS, CLASSES)
    with pytest.raises(ValueError, match=r"they are 'x', 'y', 'z', but it was trained on 0, 1, 2"):
        form.score(model, NUMBERS, np.take(list("xyz"), CLASSES))


Text = enum.Enum("Text", {"RED": "r", "GREEN": "g", "BLUE": "b"}, type=str)
Counted = enum.Enum("Counted", "RED GREEN BLUE")
Tuples = enum.Enum("Tuples", {"RED": (1, 0), "GREEN": (0, 1), "BLUE": (0, 0)})


@named_labels
@pytest.mark.parametrize("kind", [Text, Counted, Tuples])
def test_members_of_an_enum_come_back(form, kind, tmp_path):
    y = [list(kind)[k] for k in CLASSES]
    model = form.fit(NUMBERS, y)
    for each in model, reloaded(model, tmp_path), pickle.loads(pickle.dumps(model)):
        assert {type(label) for label in each.classes_} == {kind}
        assert form.score(each, NUMBERS, y) == form.score(model, NUMBERS, y) > 0.85


def test_a_program_without_the_enum_gets_its_values(tmp_path):
    Gone = enum.Enum("Gone", "RED GREEN BLUE")
    y = [Gone(k + 1) for k in CLASSES]
    model = mg.Classifier(class_weight={Gone.RED: 2}).fit(NUMBERS, y)
    model.save(tmp_path / "model")
    Gone.__qualname__ = "Other"
    loaded = mg.load(tmp_path / "model")
    assert loaded.predict(NUMBERS).tolist() == [x.value for x in model.predict(NUMBERS)]
    assert loaded.score(NUMBERS, y) == model.score(NUMBERS, y)


def test_an_enum_of_tags_has_a_scheme():
    Tag = enum.Enum("Tag", {"BEGIN": "B-X", "INSIDE": "I-X", "OUTSIDE": "O"})
    X, y = [["a", "b", "c"]], [list(Tag)]
    tagger = mg.SequenceTagger().fit(X, y)
    assert tagger.tag_scheme_ == "IOB2"
    assert mg.metrics.span_f1(y, tagger.predict(X)) == 1
    assert Tag.OUTSIDE not in tagger.predict(X, mg.constraints.count("O") <= 0)[0]


@named_labels
def test_a_lone_surrogate_in_a_label_is_refused(form):
    with pytest.raises(ValueError, match=r"(row|token|node) 2: the label '\\ud800' is not valid"):
        form.fit(NUMBERS, [["a", "b", "\ud800"][k] for k in CLASSES])


def test_metrics_leave_out_unknown_labels_and_match_spellings():
    assert mg.metrics.token_accuracy([[0, -100], [np.nan, 1]], [[0, 1], [1, 0]]) == 0.5
    assert mg.metrics.token_accuracy([["0", "1"]], [[0, 0]]) == 0.5
    assert mg.metrics.token_accuracy([["a", "a"]], [["a", "A"]]) == 0.5
    true, predicted = [[None, "B-X"], ["I-X", None]], [["B-Y", "B-X"], ["B-X", "B-Y"]]
    assert mg.metrics.tagging_report(true, predicted, tag_scheme="IOB2")["f1"] == 1


@own_forms
def test_score_takes_weights_and_routing(form):
    model, wrong = form.fit(NUMBERS), np.where(np.arange(60) < 30, CLASSES, 0)
    X, y = form.inputs(NUMBERS), form.outputs(wrong)
    half = len(X) // 2
    weights = np.arange(len(X)) < half
    assert model.score(X, y, weights) == model.score(X[:half], y[:half]) > model.score(X, y)
    with sklearn.config_context(enable_metadata_routing=True):
        assert Pipeline([("model", model)]).score(X, y) == model.score(X, y)


@pytest.mark.parametrize("weights", [[[1, 2], [1]], [[1, 2], [1, 2]]])
def test_weights_of_tokens_are_refused(weights):
    X = [["a"] * len(own) for own in weights]
    with pytest.raises(ValueError, match="one real number for each example"):
        mg.SequenceTagger().fit(X, X, sample_weight=weights)


@pytest.mark.parametrize("cv", [KFold(3), LeaveOneOut()], ids=["folds", "one out"])
@pytest.mark.parametrize("lengths", [[2, 2, 3, 4, 2, 5], [3] * 6], ids=["ragged", "equal"])
@pytest.mark.parametrize("make", [mg.SequenceTagger, mg.HMM, mg.GraphLabeler])
def test_cross_val_predict(make, lengths, cv):
    X = y = [list("ababa"[:n]) for n in lengths]
    if make is mg.GraphLabeler:
        X = [(np.eye(2)[np.arange(n) % 2], PATH[: n - 1]) for n in lengths]
    assert list(map(list, cross_val_predict(make(), X, y, cv=cv))) == y


def test_predictions_act_as_lists():
    y = [["a", "b"], ["b", "a"]]
    predicted = mg.SequenceTagger().fit(y, y).predict(y)
    assert predicted == pickle.loads(pickle.dumps(predicted)) == y
    assert repr(predicted) == repr(y)
    assert np.shape(predicted) == np.array(predicted).shape == (2, 2)
    assert np.concatenate(predicted).tolist() == ["a", "b", "b", "a"]
    assert np.concatenate([predicted, predicted], axis=1).shape == (2, 4)


def test_many_classes_need_no_square_matrix():
    X, y = RNG.normal(size=(3000, 2)), np.arange(3000)
    model = mg.Classifier(solver="margin-perceptron", max_iter=1, auto_calibrate=False)
    model.fit(X[:9], y[:9])  # so that compiling is not measured
    tracemalloc.start()
    model.fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 3000**2


def test_hamming_loss_equals_its_matrix():
    named, given = (mg.Classifier(loss=x).fit(NUMBERS, CLASSES) for x in ("hamming", 1 - np.eye(3)))
    assert_array_equal(named.coef_, given.coef_)


def test_a_frame_of_costs_is_matched_by_name():
    costs = np.array([[0, 1, 9], [2, 0, 1], [1, 5, 0]])
    frame = pd.DataFrame(costs, columns=["0", "1", "2"]).iloc[::-1, [1, 2, 0]]
    named, given = (mg.Classifier(loss=loss).fit(NUMBERS, CLASSES) for loss in (frame, costs))
    assert_array_equal(named.coef_, given.coef_)
    with pytest.raises(ValueError, match="names some of the labels, but not 2"):
        mg.Classifier(loss=frame.rename(columns={"2": "two"})).fit(NUMBERS, CLASSES)


def test_empty_columns_cost_a_model_no_means():
    wide = scipy.sparse.hstack([NUMBERS, scipy.sparse.csr_array((60, 10_000))])
    model = mg.Classifier(solver="perceptron", scale=False).fit(wide, CLASSES)
    assert len(pickle.dumps(model)) < 1.1 * model.coef_.size * 4 + 10_000
    assert_allclose(*model.decision_function([[np.nan] * 10_003, wide.mean(axis=0)]))


def test_a_frames_id_is_no_input():
    X, y = load_iris(return_X_y=True, as_frame=True)
    model = mg.Classifier().fit(X.assign(Id=range(1, 151)), y)
    assert not model.coef_[:, -1].any()
    assert model.score(X.assign(Id=range(151, 301)), y) > 0.95


def test_a_row_of_weight_zero_does_not_decide_what_fills_a_gap():
    X, y = np.array([[1.0], [3], [1e6]]), [0, 1, 1]
    model = mg.Classifier().fit(X, y, sample_weight=[1, 1, 0])
    assert_allclose(*model.decision_function([[np.nan], [2]]))
