"""A short, seeded run of the fuzzer on every parser."""

import pytest

from tests.formats.fuzzing import TARGETS, TEXTS, fuzz


@pytest.mark.parametrize("target", TARGETS)
def test_damaged_input_is_used_or_refused(target, tmp_path):
    n_trials = 100 if target in TEXTS else 20
    faults, n_refused = fuzz(target, n_trials, 0, tmp_path / "input")
    assert not faults
    assert n_refused > 0
