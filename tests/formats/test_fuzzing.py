"""A short, seeded run of the fuzzer on every parser."""

import pytest

from margrave.formats import limits
from margrave.formats.model_file import read_model, write_model
from tests.estimators.tampering import changed
from tests.fixtures.make import FOLDER, train
from tests.formats.fuzzing import TARGETS, TEXTS, fuzz, is_clean_refusal


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_used_or_refused(target, tmp_path):
    n_trials = 100 if target in TEXTS else 60 if target == "hmm.command" else 20
    faults, n_refused = fuzz(target, n_trials, 0, tmp_path / "input")
    assert not faults
    assert n_refused > 0


@pytest.mark.parametrize(
    ("fail", "is_clean"),
    [
        (lambda: limits.NESTING.check(99, "input"), True),
        (lambda: limits.NESTING.check(99), False),  # names no place
        (lambda: limits.NESTING.check(type("input", (), {})()), False),  # a slip in our code
        (lambda: int("input"), False),
    ],
)
def test_only_our_own_errors_that_name_the_place_are_refusals(fail, is_clean):
    with pytest.raises((ValueError, TypeError)) as raised:
        fail()
    assert is_clean_refusal(raised.value, "columns", "input") == is_clean


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (("points", 0, "shares"), lambda old: -1 - old),
        (("points", 0, "_gram"), lambda old: old[:, None]),
        (("master", "centre"), lambda old: old[:1]),
    ],
    ids=["shares", "gram", "centre"],
)
def test_a_checkpoint_that_would_lead_a_kernel_astray_is_refused(place, change, tmp_path):
    content, path = read_model(FOLDER / "rsd.checkpoint"), tmp_path / "altered"
    write_model(path, changed(content, ("state", "run", *place), change))
    with pytest.raises(ValueError, match="cannot be resumed: its"):
        train("rsd", path)
