"""Prices alone, against enumeration: the search tries them only on examples too large for that."""

import numpy as np
import pytest

from margrave._core.contract import Workspace
from margrave._jit import Ints
from margrave.structures.rules.incumbent import Incumbent
from tests.structures.rules.test_constrained import mixtures
from tests.structures.rules.worlds import WORLDS


def price(trial, work):
    """Return the best answer that prices find, and whether they prove it."""
    ruled, book, ties, best = trial.structure, trial.structure.book, Ints(), Incumbent()
    is_own = np.isin(book.examples, (-1, ruled.first_example + trial.example))
    ties.fill(np.flatnonzero(is_own & (book.is_additive == 0)))
    best.labels.fill(trial.listing.labels[0])
    work.scores.fill(trial.scores)
    ruled.fold(trial.example, work)
    return best, ruled.price(trial.example, ties, best, work)


@pytest.mark.parametrize("name", WORLDS)
def test_an_answer_has_its_score_and_a_proof_is_right(name):
    work, proofs = Workspace(), set()
    for trial in mixtures(name, "fast", 25):
        best, is_proven = price(trial, work)
        if best.score > -np.inf:
            row = trial.listing.row_of[tuple(best.labels.used())]
            assert best.score == pytest.approx(trial.values[row]), trial.structure.book.rules
        if is_proven:
            assert best.score == pytest.approx(trial.values.max()), trial.structure.book.rules
        proofs.add(is_proven)
    assert proofs == {True, False}
