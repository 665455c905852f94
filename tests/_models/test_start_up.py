"""What a process that only predicts has to import, and to hold in memory."""

import pickle
import subprocess
import sys

import pandas as pd
import pytest

from tests._models import ways_to_predict
from tests.fixtures.make import FOLDER, MODELS

HEAVY = (
    *("numba", "sklearn", "scipy", "pandas", "joblib", "highspy"),
    *("margrave.solvers", "margrave._training", "margrave.estimators"),
)


@pytest.mark.filterwarnings("ignore")
def test_predicting_imports_nothing_heavy():
    cases = {}
    for name in sorted(MODELS.keys() - {"own-joint", "own-parts", "tagger-sparse"}):
        X, y = MODELS[name][1]()
        X = X.to_numpy() if isinstance(X, pd.DataFrame) else X
        cases[str(FOLDER / f"{name}.margrave")] = X[:4], y[:4]
    assert ways_to_predict.predict_in_every_way(cases) == ways_to_predict.WAYS  # fills the cache
    command = [sys.executable, ways_to_predict.__file__]
    run = subprocess.run(command, input=pickle.dumps(cases), capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    modules = run.stdout.decode().split()
    assert "margrave._models.hmm.model" in modules
    assert not set(HEAVY).intersection(modules)
