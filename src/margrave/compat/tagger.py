"""What ``CRF.tagger_`` offers of python-crfsuite's ``Tagger``."""

import functools
import io
import math
from typing import Any, NamedTuple

import numpy as np

from margrave._core.blocks import LABELS
from margrave._core.public import public
from margrave._models.labels import number_labels
from margrave._models.tagger.model import TaggerModel
from margrave._models.tagger.storage import pruning_of
from margrave.compat.models import as_tagger, assemble
from margrave.compat.tokens import as_tokens
from margrave.features.attributes import AttributeEncoder
from margrave.features.sequences import as_batch
from margrave.formats.model_file import write_model


@public("margrave.results")
class Info(NamedTuple):
    """A model's names with their numbers, which are strings there too, and its non-zero weights."""

    labels: dict[Any, str]
    attributes: dict[str, str]
    transitions: dict[tuple[Any, Any], float]
    state_features: dict[tuple[str, Any], float]


@public("margrave.results")
class Tagger:
    """``CRF.tagger_``: it answers questions about the sequence that was last `set`."""

    def __init__(self, model: TaggerModel) -> None:
        self.model: TaggerModel = getattr(model, "_model", model)  # 0.1's pickles pass an estimator
        self._sequence: list[Any] = []
        self._marginals: Any = None

    def __getstate__(self) -> dict[str, Any]:
        pruning, n_labels = pruning_of(self.model), len(self.model.classes_)
        (encoder,), rows = pruning.encoders(), pruning.weights().reshape(-1, n_labels)
        weights = {"states": rows[:-n_labels], "transitions": rows[-n_labels:]}
        return {"version": 1, "labels": self.labels(), "encoder": encoder.state(), **weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        encoder = AttributeEncoder.from_state(state["encoder"])
        Tagger.__init__(
            self, assemble(state["labels"], encoder, state["states"], state["transitions"])
        )

    def labels(self) -> list[Any]:
        """Return the labels, in the order in which training met them."""
        return list(self.model.classes_.tolist())

    def info(self) -> Info:
        """Return the model's names and weights."""
        return self._info

    def set(self, xseq: Any) -> None:
        """Make this the current sequence.

        Parameters
        ----------
        xseq : sequence of tokens
        """
        (self._sequence,), self._marginals = as_tokens([xseq]), None

    def tag(self, xseq: Any = None) -> Any:
        """Return the best labels for this sequence, or for the current one.

        Parameters
        ----------
        xseq : sequence of tokens, optional
        """
        (sequence,) = as_tokens([self._sequence if xseq is None else xseq])
        self.set(sequence)
        return self.model.predict([sequence])[0]  # by now, another thread may have set its own

    def marginal(self, y: Any, pos: int) -> float:
        """Return the probability of a label at a position of the current sequence.

        Parameters
        ----------
        y : label
        pos : int
        """
        if not 0 <= pos < len(self._sequence):
            raise ValueError(f"position {pos} is not among {len(self._sequence)} tokens")
        if self._marginals is None:
            (self._marginals,) = self.model.predict_proba([self._sequence])
        return float(self._marginals[pos, self._numbers([y])[0]])

    def probability(self, yseq: Any) -> float:
        """Return the probability that the current sequence has these labels.

        Parameters
        ----------
        yseq : sequence of labels
        """
        model, labels = self.model, self._numbers(list(yseq))
        if len(labels) != len(self._sequence):
            raise ValueError(f"there are {len(self._sequence)} tokens, but {len(labels)} labels")
        packed = model.pack(as_batch([self._sequence]), model.rules.book())
        (log_sum,) = model.predictor.marginals(packed, model.weights).log_sums
        scores = model.predictor.scores(packed, model.weights, 0)[LABELS]
        states = scores[range(len(labels)), labels]
        return math.exp(states.sum() + model.transitions_[labels[:-1], labels[1:]].sum() - log_sum)

    def _numbers(self, labels: list[Any]) -> Any:
        numbers = number_labels(labels, self.model.classes_)
        if (numbers < 0).any():
            raise ValueError(f"the model has no label {labels[numbers.argmin()]!r}")
        return numbers

    @functools.cached_property
    def _info(self) -> Info:
        labels, attributes = self.labels(), self.model.get_feature_names_out().tolist()
        return Info(
            {name: str(k) for k, name in enumerate(labels)},
            {name: str(k) for k, name in enumerate(attributes)},
            _by_name(self.model.transitions_, labels, labels),
            _by_name(self.model.coef_.T, attributes, labels),
        )

    @functools.cached_property
    def _size(self) -> int:
        write_model(file := io.BytesIO(), as_tagger(self.model)._model.content())
        return len(file.getvalue())


def _by_name(weights: Any, rows: list[Any], columns: list[Any]) -> dict[tuple[Any, Any], float]:
    names = [(rows[row], columns[column]) for row, column in np.argwhere(weights).tolist()]
    return dict(zip(names, weights[weights != 0].tolist(), strict=True))
