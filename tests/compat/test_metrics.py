import pytest
import sklearn_crfsuite.metrics

from margrave.compat import metrics

TRUTH = [["a", "b", "c"], ["b"], ["c", "a"], []]
PREDICTED = [["a", "c", "c"], ["b"], ["a", "a"], []]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize("name", metrics.__all__)
def test_each_metric_agrees_with_the_original(name):
    arguments = {"flat_fbeta_score": [2], "flat_classification_report": [["c", "a"]]}.get(name, [])
    options = {} if "accuracy" in name or "report" in name else {"average": "weighted"}
    ours, theirs = (getattr(module, name) for module in (metrics, sklearn_crfsuite.metrics))
    expected = theirs(TRUTH, PREDICTED, *arguments, **options)
    assert ours(iter(TRUTH), iter(PREDICTED), *arguments, **options) == expected
    with pytest.raises(ValueError, match="sequence 0 has 3 labels"):
        ours(TRUTH, PREDICTED[::-1], *arguments, **options)


def test_sequences_of_equal_length_count_whole():
    assert metrics.sequence_accuracy_score([["a", "b"]] * 2, [["a", "b"], ["a", "a"]]) == 0.5
    assert metrics.sequence_accuracy_score([], []) == 0
