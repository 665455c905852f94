"""joblib hands large arrays to its workers as files that are mapped read-only."""

import joblib
import pytest
from numpy.testing import assert_equal

from tests.estimators.fits import FITS, fit


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", FITS)
def test_a_pickle_opens_from_read_only_memory(name, tmp_path):
    model, X = fit(name, max_iter=2), FITS[name][1]()[0]
    joblib.dump(model, tmp_path / "model")
    assert_equal(joblib.load(tmp_path / "model", mmap_mode="r").predict(X), model.predict(X))
