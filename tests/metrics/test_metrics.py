import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval import scheme as seqeval_schemes
from seqeval.metrics import accuracy_score, classification_report

from margrave.metrics import span_f1, tagging_report, token_accuracy
from tests.tagging import SCHEMES, all_tags, well_formed

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # seqeval's means of nothing


@st.composite
def labellings(draw, scheme, noisy):
    """A truth and a prediction that share a beginning, so that some spans are right."""
    sequences = well_formed(scheme)
    if noisy:
        sequences |= st.lists(st.sampled_from(all_tags(scheme)), max_size=8)
    y_true, y_pred = [["O"]], [["O"]]
    for shared, *tails in draw(st.lists(st.tuples(sequences, sequences, sequences), max_size=5)):
        for y, tail in zip((y_true, y_pred), tails, strict=True):
            y.append([*shared, "O", *tail, *["O"] * (max(map(len, tails)) - len(tail))])
    return y_true, y_pred


def assert_agrees(ours, y_true, y_pred, **options):
    theirs = classification_report(y_true, y_pred, output_dict=True, zero_division=0, **options)
    rows = {**ours["types"], "micro avg": ours}
    assert set(rows) == set(theirs) - {"macro avg", "weighted avg"}
    for name, row in rows.items():
        scores = [row[key] for key in ("precision", "recall", "f1", "support")]
        assert scores == pytest.approx(list(theirs[name].values()))


@pytest.mark.parametrize("scheme", SCHEMES)
@given(data=st.data())
def test_conlleval_rules_agree_with_seqeval(scheme, data):
    pair = data.draw(labellings(scheme, noisy=True))
    report = tagging_report(*pair, tag_scheme=scheme)
    assert report["accuracy"] == pytest.approx(accuracy_score(*pair))
    to_bioes = str.maketrans("LUM", "ESI")  # seqeval's default mode does not know these
    assert_agrees(report, *([[tag.translate(to_bioes) for tag in s] for s in y] for y in pair))


@pytest.mark.parametrize("scheme", ["IOB1", "IOB2", "BIOES", "BILOU", "IOE2"])
@given(data=st.data())
def test_strict_rules_agree_with_seqeval(scheme, data):
    # In IOB1, seqeval keeps the tail of an ill-formed span ("O B-X I-X"); we drop the whole.
    pair = data.draw(labellings(scheme, noisy=scheme != "IOB1"))
    peer = getattr(seqeval_schemes, scheme.replace("BIOES", "IOBES"))
    assert_agrees(
        tagging_report(*pair, tag_scheme=scheme)["strict"], *pair, mode="strict", scheme=peer
    )


@pytest.mark.parametrize("scheme", SCHEMES)
@given(data=st.data())
def test_strict_rules_keep_every_well_formed_span(scheme, data):
    report = tagging_report(*data.draw(labellings(scheme, noisy=False)), tag_scheme=scheme)
    assert report["strict"] == {key: report[key] for key in report["strict"]}


def test_a_worked_example():
    pair = [["B-X", "I-X", "O", "B-Y"], []], [["I-X", "I-X", "X-new", "B-Y"], []]
    report = tagging_report(*pair)
    assert json.loads(json.dumps(report)) == report
    assert report["scheme"] == "IOB2"
    assert report["accuracy"] == token_accuracy(*pair) == 0.5
    assert report["f1"] == span_f1(*pair) == 1
    assert (report["strict"]["precision"], report["strict"]["recall"]) == (1, 0.5)


@pytest.mark.parametrize("predicted", ["O", "S-X"])
def test_a_truth_without_spans_still_has_span_scores(predicted):
    assert span_f1([["O"]], [[predicted]]) == 0


@pytest.mark.parametrize("labels", [["NN", "-LRB-"], [3, 7], ["名", "動"]])
def test_other_labels_have_accuracy_only(labels):
    assert tagging_report([labels], [[labels[0]] * 2]) == {"accuracy": 0.5}
    with pytest.raises(ValueError, match="do not mark spans"):
        span_f1([labels], [labels])


def test_any_iterables_are_accepted():
    y = [["B", "I"], ["O", "B"]]
    for form in np.array(y), pd.Series(y, index=[5, 2]), (iter(tags) for tags in y):
        assert tagging_report(form, y) == tagging_report(y, y)


@pytest.mark.parametrize(
    ("y_true", "y_pred", "message"),
    [
        ([["a"]], [], "1 sequences, but y_pred has 0"),
        ([[], ["a"]], [[], ["a", "b"]], "sequence 1 has 1 labels in y_true, but 2"),
        (["B", "I"], ["B", "I"], r"pass \[y_true\]"),
        ([[1]], [1], r"pass \[y_pred\]"),
        ([[["a"]]], [[["a"]]], "strings or integers"),
        ([[]], [[]], "no tokens"),
    ],
)
def test_bad_input_is_explained(y_true, y_pred, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tagging_report(y_true, y_pred)


def test_an_unknown_scheme_is_refused():
    with pytest.raises(ValueError, match="scheme must be one of"):
        tagging_report([["B"]], [["B"]], tag_scheme="BMEWO")
