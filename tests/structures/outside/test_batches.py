import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from margrave.constraints import at_most, decode_chain, fix, run_length

TAGS, LENGTHS = ["O", "B-X", "I-X"], [4, 0, 1, 5]
SCORES = np.random.default_rng(0).normal(size=(4, 5, 3))
PAIRS = np.random.default_rng(1).normal(size=(3, 3))
EACH = [own[:size] for own, size in zip(SCORES, LENGTHS, strict=True)]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"constraints": at_most(1, "B-X")},
        {"constraints": at_most(1, ["B-X", "O"]).soft(0.3), "inference": "lp"},
        {"constraints": run_length("O", 2)},
    ],
    ids=str,
)
def test_a_batch_in_any_form_is_its_sequences_one_by_one(options):
    options = options | {"labels": TAGS, "tag_scheme": "IOB2", "transitions": PAIRS}
    expected = [decode_chain(own, **options) for own in EACH]
    padded = np.where((np.arange(5) < np.c_[LENGTHS])[..., None], SCORES, np.nan)
    frames = [pd.DataFrame(own, columns=TAGS)[TAGS[::-1]] for own in EACH]
    for batch in EACH, tuple(EACH), [own.tolist() for own in EACH], frames:
        assert decode_chain(batch, **options) == expected
    assert decode_chain(padded, lengths=LENGTHS, **options) == expected
    assert decode_chain(SCORES, **options)[3] == expected[3]


def test_marginals_against_enumeration():
    rules = [at_most(2, 1), fix(0, 2).only_in(3)]
    answers, shares = decode_chain(EACH, rules, transitions=PAIRS, return_marginals=True)
    for k, scores in enumerate(EACH):
        paths = np.array(list(itertools.product(range(3), repeat=len(scores))), int)
        paths = paths[
            ((paths == 1).sum(axis=1) <= 2) & ((paths[:, :1] == 2).all(axis=1) | (k != 3))
        ]
        totals = scores[np.arange(len(scores)), paths].sum(1) + PAIRS[
            paths[:, :-1], paths[:, 1:]
        ].sum(1)
        assert answers[k].labels == paths[totals.argmax()].tolist()
        assert_allclose(shares[k], np.tensordot(softmax(totals), np.eye(3)[paths], 1), atol=1e-9)
    answer, single = decode_chain(EACH[0], rules[0], transitions=PAIRS, return_marginals=True)
    assert answer == answers[0]
    assert_allclose(single, shares[0])


def test_an_empty_batch():
    assert decode_chain(np.zeros((0, 5, 3)), labels=TAGS) == decode_chain([], lengths=[]) == []
    assert decode_chain([], lengths=[], return_marginals=True) == ([], [])


@pytest.mark.parametrize(
    ("scores", "options", "message"),
    [
        (SCORES, {"lengths": [1, 2]}, "an integer for each of the 4 sequences"),
        (SCORES, {"lengths": [1, 2, 6, 0]}, r"lengths\[2\] must be"),
        (SCORES[0], {"lengths": [5]}, "with lengths, scores must have shape"),
        (
            [SCORES[0], SCORES[1, :, :2]],
            {},
            r"scores\[1\] must have a row for each token and 3 col",
        ),
        ([SCORES[0], SCORES[1] * np.nan], {}, r"scores\[1\]\[0, 0\] is nan"),
        ([SCORES[0], SCORES[1] - np.inf], {}, "example 1: no output is possible"),
        (SCORES, {"transitions": np.zeros((4, 3, 3))}, r"must have shape \(3, 3\), not"),
        (SCORES, {"constraints": fix(0, 1).only_in(4)}, "there are only 4 examples"),
    ],
)
def test_bad_batches_are_named(scores, options, message):
    with pytest.raises(ValueError, match=message):
        decode_chain(scores, **options)
