"""Every way to predict with a saved model. As a script, it then lists the modules imported."""

import pickle
import sys
import warnings

import margrave as mg

WAYS = {
    *("predict", "predict_proba", "predict_confidence", "predict_nbest", "decision_function"),
    *("log_likelihood", "impute", "explain"),
}
TAKE_RULES = {"SequenceTagger", "GraphLabeler"}


def predict_in_every_way(cases):
    """Return the names of the ways that some model had."""
    used = set()
    for path, (X, y) in cases.items():
        model = mg.load_predictor(path)
        has_states = getattr(model, "n_states_each", 1) > 1
        for way in WAYS.intersection(dir(model)) - (
            {"explain", "predict_nbest"} if has_states else set()
        ):
            getattr(model, way)(X[0] if way == "explain" else X)
            used.add(way)
        model.score(X, y)
        if model.kind in TAKE_RULES:
            rule = mg.constraints.at_most(1, model.classes_.tolist()[-1])
            model.predict(X, rule)
            if not getattr(model, "richer", None):
                model.predict_proba(X, rule)
        model.settings.n_jobs = 2
        model.predict(X)
    return used


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        predict_in_every_way(pickle.load(sys.stdin.buffer))
    print(*sys.modules)
