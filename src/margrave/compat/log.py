"""The record of training, under the names that python-crfsuite gives it."""

from collections import Counter
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from margrave._core.public import public
from margrave._models.tagger.model import TaggerModel
from margrave.compat.utils import flatten
from margrave.solvers.loop import Entry

_SHOWN = "time", "loss", "active_features", "feature_norm", "avg_f1", "item_accuracy_float"


@public("margrave.results")
class LabelScore(NamedTuple):
    """A label's tokens on the development data: right, predicted and true."""

    match: int
    model: int
    ref: int
    precision: float | None
    recall: float | None
    f1: float | None


@public("margrave.results")
class TrainingLog:
    """``iterations`` has a dict of figures for each pass."""

    def __init__(self) -> None:
        self.iterations: list[dict[str, Any]] = []
        self.featgen_num_features = 0
        self.training_seconds = 0.0

    @property
    def last_iteration(self) -> dict[str, Any]:
        return self.iterations[-1]

    def begin(self, model: TaggerModel, n_features: int) -> None:
        self.featgen_num_features = n_features

    def note(self, model: TaggerModel, entry: Entry, dev: tuple[Any, Any] | None) -> None:
        weights = model.weights.values
        figures = {
            "num": entry["pass"],
            "time": entry["seconds"] - self.training_seconds,
            "loss": entry.get("value", entry["training_loss"]),
            "feature_norm": float(np.einsum("i,i", weights, weights, dtype=np.float64) ** 0.5),
            "active_features": int(np.count_nonzero(weights != 0)),
            "scores": {},
        }
        if "gradient_norm" in entry:
            figures["error_norm"] = entry["gradient_norm"]
        if dev:
            figures |= _evaluate(model.classes_.tolist(), dev[1], model.predict(dev[0]))
        self.iterations.append(figures)
        self.training_seconds = entry["seconds"]

    def line(self) -> str:
        """Describe the latest pass."""
        last = self.last_iteration
        figures = [f"{name}={round(last[name], 3)}" for name in _SHOWN if name in last]
        return "  ".join([f"Iter {last['num']:<4}", *figures])


def _evaluate(labels: list[Any], y_true: list[Any], y_pred: list[Any]) -> dict[str, Any]:
    truth, predicted = flatten(y_true), flatten(y_pred)
    n_true, n_predicted = Counter(truth), Counter(predicted)
    n_right = Counter(a for a, b in zip(truth, predicted, strict=True) if a == b)
    scores = {
        label: _score(n_right[label], n_predicted[label], n_true[label])
        for label in dict.fromkeys([*labels, *n_true])
    }
    figures: dict[str, Any] = {"scores": scores}
    for name in "precision", "recall", "f1":
        total = sum(getattr(score, name) or 0 for score in scores.values())
        figures[f"avg_{name}"] = total / len(scores)
    n_whole = sum(a == b for a, b in zip(y_true, y_pred, strict=True))
    shares = Fraction(n_right.total(), len(truth)), Fraction(n_whole, len(y_true))
    for name, share in zip(("item_accuracy", "instance_accuracy"), shares, strict=True):
        figures |= {name: share, f"{name}_float": float(share)}
    return figures


def _score(match: int, model: int, ref: int) -> LabelScore:
    if not ref:
        return LabelScore(match, model, ref, None, None, None)
    shares = match / max(model, 1), match / ref, 2 * match / (model + ref)
    return LabelScore(match, model, ref, *shares)
