"""The ``Tagger`` of python-crfsuite, which is also ``CRF.tagger_``."""

import contextlib
import functools
import io
import os
import sys
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._core.public import public
from margrave._models.labels import number_labels
from margrave._models.tagger.model import TaggerModel
from margrave._models.tagger.storage import pruning_of
from margrave.compat.inference import Lattice
from margrave.compat.models import as_tagger, assemble, from_crfsuite, open_saved, rearranged
from margrave.compat.tokens import plain_tokens
from margrave.features.attributes import AttributeEncoder
from margrave.features.sequences import as_batch
from margrave.formats import model_file
from margrave.formats.crfsuite_model import describe_header, parse_crfsuite_model
from margrave.formats.files import StrPath, atomic_write

_SHORT = 256  # tokens; a longer sequence gets memory of its own


class _UsageError(ValueError, RuntimeError):
    """python-crfsuite raises one or the other for a closed tagger or an unknown label."""


class _Tables(NamedTuple):
    labels: dict[Any, str]
    attributes: dict[str, str]
    transitions: dict[tuple[Any, Any], float]
    state_features: dict[tuple[str, Any], float]


@public("margrave.results")
class Info(_Tables):
    """A model's names with their numbers, which are strings there too, and its non-zero weights.

    Its ``header`` has the fields of a CRFsuite file's header, if the model came from one.
    """

    header: Mapping[str, str] = {}


@public("margrave.results")
class Tagger:
    """Tags with a CRFsuite model, and answers questions about the sequence that was last `set`.

    Threads may share it to `tag`. They also share its current sequence. A new ``Tagger()`` has no
    model until `open` is called.
    """

    _lock: threading.RLock

    def __new__(cls, *_: Any, **__: Any) -> Self:
        self = super().__new__(cls)  # as in python-crfsuite, a subclass need not call ``__init__``
        self._lock = threading.RLock()
        self._use(None, {})
        return self

    def __init__(self, model: TaggerModel | None = None) -> None:
        self._use(getattr(model, "_model", model), {})  # 0.1's pickles pass an estimator

    def __getstate__(self) -> dict[str, Any]:
        n_labels, attributes = len(self._labels), np.arange(self._crf.n_features_)
        pruning = pruning_of(rearranged(self._crf, attributes, np.arange(n_labels)))  # full rows
        (encoder,), rows = pruning.encoders(), pruning.weights().reshape(-1, n_labels)
        weights = {"states": rows[:-n_labels], "transitions": rows[-n_labels:]}
        return {"version": 1, "labels": self.labels(), "encoder": encoder.state(), **weights}

    def __setstate__(self, state: dict[str, Any]) -> None:
        encoder = AttributeEncoder.from_state(state["encoder"])
        Tagger.__init__(
            self, assemble(state["labels"], encoder, state["states"], state["transitions"])
        )

    def open(self, name: StrPath) -> contextlib.closing[Self]:
        """Read a model, and return a context manager that gives this tagger and then closes it.

        Parameters
        ----------
        name : str or path-like
            A file in CRFsuite's format, or one that `CRF.fit` wrote.
        """
        with open(name, "rb") as file:
            data = file.read()
        if not data.startswith(model_file.MAGIC):
            return self._open(data, os.fsdecode(name))
        self._use(open_saved(name), {})
        return contextlib.closing(self)

    def open_inmemory(self, value: bytes) -> contextlib.closing[Self]:
        """Do the same for the content of a file in CRFsuite's format.

        Parameters
        ----------
        value : bytes
        """
        return self._open(bytes(value), "the value")

    def close(self) -> None:
        """Free the model."""
        self._use(None, {})

    def labels(self) -> list[Any]:
        """Return the labels, in the order in which training met them."""
        return list(self._crf.classes_.tolist())

    def info(self) -> Info:
        """Return the model's names and weights."""
        return self._info

    def dump(self, filename: StrPath | None = None) -> None:
        """Write the model as text, as ``crfsuite dump`` does.

        Parameters
        ----------
        filename : str or path-like, optional
            By default, standard output.
        """
        info = self.info()
        sections = {
            "FILEHEADER": [f"{name}: {value}" for name, value in info.header.items()],
            "LABELS": [f"{k:>5}: {name}" for name, k in info.labels.items()],
            "ATTRIBUTES": [f"{k:>5}: {name}" for name, k in info.attributes.items()],
            "TRANSITIONS": [f"(1) {a} --> {b}: {w:f}" for (a, b), w in info.transitions.items()],
            "STATE_FEATURES": [
                f"(0) {a} --> {b}: {w:f}" for (a, b), w in info.state_features.items()
            ],
        }
        text = "".join("\n  ".join([f"{k} = {{", *own]) + "\n}\n\n" for k, own in sections.items())
        if filename is None:
            sys.stdout.write(text)
        else:
            with atomic_write(filename) as file:
                file.write(text.encode())

    def set(self, xseq: Any) -> None:
        """Make this the current sequence.

        Parameters
        ----------
        xseq : sequence of tokens, or ItemSequence
        """
        with self._lock:
            self._set(xseq)

    def tag(self, xseq: Any = None) -> list[Any]:
        """Return the best labels for this sequence, or for the current one.

        Parameters
        ----------
        xseq : sequence of tokens or ItemSequence, optional
        """
        with self._lock:
            lattice, labels = self._current if xseq is None else self._set(xseq), self._labels
            return [labels[k] for k in lattice.best()]

    def marginal(self, y: Any, pos: int) -> float:
        """Return the probability of a label at a position of the current sequence.

        Parameters
        ----------
        y : label
        pos : int
        """
        lattice = self._current
        if not 0 <= pos < lattice.n_tokens:
            raise ValueError(f"position {pos} is not among {lattice.n_tokens} tokens")
        if (marginals := lattice.marginals) is None:
            with self._lock:
                marginals = lattice.marginalise()
        share: float = marginals[pos * lattice.n_labels + self._numbers[y]]
        return share if share < 1 else 1.0

    def probability(self, yseq: Any) -> float:
        """Return the probability that the current sequence has these labels.

        Parameters
        ----------
        yseq : sequence of labels
        """
        with self._lock:
            lattice, labels = self._current, list(map(self._numbers.__getitem__, yseq))
            if len(labels) != lattice.n_tokens:
                raise ValueError(f"there are {lattice.n_tokens} tokens, but {len(labels)} labels")
            return lattice.probability(labels)

    # These two serve `CRF`, which unlike python-crfsuite refuses tokens whose keys are all new.

    def _best_of(self, xseq: Any) -> list[Any]:
        with self._lock:
            self._set(xseq).require_known_keys()
            return self.tag()

    def _marginals_of(self, xseq: Any) -> list[dict[Any, float]]:
        with self._lock:
            lattice, labels = self._set(xseq), self._labels
            lattice.require_known_keys()
            size = lattice.n_tokens * len(labels)
            shares = iter(np.minimum(lattice.marginalise()[:size], 1).tolist() if size else ())
        return [dict(zip(labels, shares, strict=False)) for _ in range(lattice.n_tokens)]

    @property
    def _crf(self) -> TaggerModel:
        if self._opened is None:
            raise _UsageError("the tagger is not opened: call open or open_inmemory")
        return self._opened

    def _open(self, data: bytes, name: str) -> contextlib.closing[Self]:
        self._use(from_crfsuite(parse_crfsuite_model(data, name), name), describe_header(data))
        return contextlib.closing(self)

    def _use(self, model: TaggerModel | None, header: dict[str, str]) -> None:
        with self._lock:
            for cached in "_short", "_current", "_info", "_size":
                vars(self).pop(cached, None)
            self._opened, self._header = model, header
            self._labels: list[Any] = model.classes_.tolist() if model else []
            self._numbers = _LabelNumbers({label: k for k, label in enumerate(self._labels)})

    def _set(self, xseq: Any) -> Lattice:
        tokens = xseq if type(xseq) is list else plain_tokens(xseq)
        is_short = len(tokens) <= _SHORT
        lattice = self._short if is_short else Lattice(self._crf, as_batch([tokens]).starts[1])
        self._current = lattice
        try:
            lattice.fill(tokens)
        except (TypeError, ValueError) as error:
            try:  # the encoder takes no bytes, and no string as a token
                tokens = plain_tokens(tokens)
            except TypeError as refusal:
                raise error from refusal
            lattice.fill(tokens)
        return lattice

    @functools.cached_property
    def _short(self) -> Lattice:
        return Lattice(self._crf, _SHORT)

    @functools.cached_property
    def _current(self) -> Lattice:
        return self._short

    @functools.cached_property
    def _info(self) -> Info:
        labels, attributes = self.labels(), self._crf.get_feature_names_out().tolist()
        info = Info(
            {name: str(k) for k, name in enumerate(labels)},
            {name: str(k) for k, name in enumerate(attributes)},
            _by_name(self._crf.transitions_, labels, labels),
            _by_name(self._crf.coef_.T, attributes, labels),
        )
        info.header = self._header
        return info

    @functools.cached_property
    def _size(self) -> int:
        model_file.write_model(file := io.BytesIO(), as_tagger(self._crf)._model.content())
        return len(file.getvalue())


class _LabelNumbers(dict[Any, int]):
    """Also numbers a label that is bytes, or is spelled in another way."""

    def __missing__(self, label: Any) -> int:
        spelled = label.decode() if isinstance(label, bytes) else label
        if (number := int(number_labels([spelled], np.array(list(self), object))[0])) < 0:
            raise _UsageError(f"the model has no label {label!r}")
        return number


def _by_name(weights: Any, rows: list[Any], columns: list[Any]) -> dict[tuple[Any, Any], float]:
    names = [(rows[row], columns[column]) for row, column in np.argwhere(weights).tolist()]
    return dict(zip(names, weights[weights != 0].tolist(), strict=True))
