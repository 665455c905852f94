"""What a process that only predicts has to import, and to hold in memory."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import margrave as mg
from margrave.formats.model_file import read_model, write_model
from tests._models import ways_to_predict
from tests.fixtures.make import FOLDER, MODELS

HEAVY = (
    *("numba", "sklearn", "scipy", "pandas", "joblib", "highspy"),
    *("margrave.solvers", "margrave._training", "margrave.estimators"),
)


@pytest.mark.filterwarnings("ignore")
def test_predicting_imports_nothing_heavy():
    cases = {}
    for name in sorted(MODELS.keys() - {"own-joint", "own-parts", "own-latent", "tagger-sparse"}):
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


WIDE = 2**19
# Changes to a fixture's state that give it millions of weights, and their number.
ENLARGED = {
    "tagger-matrices": ({"encoder": ["matrices", {"n_features": WIDE}]}, 36 + 3 * (WIDE - 6)),
    "classifier": ({"n_features": WIDE}, 15 + 3 * (WIDE - 4)),
    "multilabel": ({"n_features": WIDE // 2}, 42 + 6 * (WIDE // 2 - 4)),
    "graphs": ({"widths": [WIDE, 0]}, 21 + 3 * (WIDE - 3)),
}


@pytest.mark.parametrize("name", ENLARGED)
def test_a_loaded_model_holds_one_copy_of_its_weights(name, tmp_path):
    content, (changes, size) = read_model(FOLDER / f"{name}.margrave"), ENLARGED[name]
    content["state"] |= changes | {"weights": (weights := np.arange(size) % 7 // 6 * 0.5)}
    write_model(tmp_path / "model", content)
    mg.load_predictor(FOLDER / f"{name}.margrave")  # for its imports
    tracemalloc.start()
    model = mg.load_predictor(tmp_path / "model")
    held, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.array_equal(model.weights.values, weights)
    assert held < 1.1 * weights.nbytes
    assert peak < 1.5 * weights.nbytes
