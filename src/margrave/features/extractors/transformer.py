"""A frozen pretrained encoder. How its states are pooled was chosen on development data."""

import functools
import itertools
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._core.public import public
from margrave._core.pulse import stop_if_due
from margrave.features.encoder import Batch
from margrave.features.extractors import hub
from margrave.features.extractors.base import Column, Extractor, Input, checked_column
from margrave.features.extractors.fixed import FixedEncoder
from margrave.features.extractors.memory import memory_of
from margrave.features.extractors.words import words_in
from margrave.features.rows import DenseRows
from margrave.features.text.composition import composed

_LENGTH = 3.0  # of a word's vector, beside about 5 for its flags
_LONGEST_WINDOW, _PIECES_AT_ONCE = 512, 2048
_PROBE = ("The", "quick", "fox", "1", ".")  # whose states show that a model is the same

Sentence = tuple[str, ...]


@public("margrave.features")
@dataclass(frozen=True)
class Transformer(Extractor):
    """Give each word its states in a pretrained encoder, which reads the whole sentence.

    It needs the extra ``transformer``, to train and to predict. A saved model holds the encoder's
    name and revision, but not its weights.

    Parameters
    ----------
    model : str or path-like
        A Hugging Face name, or a folder, with safetensors weights. No code from it is run.
    revision : str, optional
        A branch, tag or commit. A fitted model has the commit that it used in ``pretrained_``.
    column : int or str, default=0
        Where tokens have their words, if they are tuples, rows of a data frame or dicts.

    Examples
    --------
    >>> features = Transformer("distilbert/distilroberta-base")
    """

    model: Any
    revision: str | None = None
    column: Column = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", os.fspath(self.model))
        checked_column(self.column)

    def _encoder(self, given: Input) -> "TransformerEncoder":
        _import_runtime()  # before any download
        name = os.path.abspath(self.model) if os.path.isdir(self.model) else self.model
        source, column = hub.Pretrained.named(name, self.revision), given.place_of(self.column)
        states = _states(network := _network(source), given.batch, column)
        total = sum(own.sum(axis=0, dtype=np.float64) for own in states)
        return TransformerEncoder(source, column, total / given.batch.starts[-1], network.probe())


def _import_runtime() -> Any:
    try:
        import torch
        import transformers
    except ImportError:
        raise ModuleNotFoundError(
            "Transformer needs PyTorch and transformers: install Margrave's extra `transformer`"
        ) from None
    return torch, transformers


class _Window(NamedTuple):
    pieces: list[int]
    sentence: int
    words: list[int]  # of the pieces that this window answers for
    first: int  # the place of the first of those


class _Network:
    def __init__(self, source: hub.Pretrained) -> None:
        self.torch, transformers = _import_runtime()
        self.tokenizer = hub.piece_tokenizer(source.tokenizer())
        logs, verbosity = transformers.logging, transformers.logging.get_verbosity()
        logs.set_verbosity_error()  # or it reports the head that an encoder leaves unused
        try:
            model = transformers.AutoModel.from_pretrained(
                source.name,
                revision=source.revision,
                trust_remote_code=False,
                use_safetensors=True,
            )
        finally:
            logs.set_verbosity(verbosity)
        self.model = (
            (model.get_encoder() if model.config.is_encoder_decoder else model).float().eval()
        )
        sample = self.tokenizer.encode("a")
        own = [k for k, word in enumerate(sample.word_ids) if word is not None]
        self.before, self.after = sample.ids[: own[0]], sample.ids[own[-1] + 1 :]
        # RoBERTa keeps two positions for padding.
        n_positions = getattr(model.config, "max_position_embeddings", _LONGEST_WINDOW) - 2
        self.window = min(n_positions, _LONGEST_WINDOW) - len(self.before) - len(self.after)
        self.width: int = model.config.hidden_size

    def probe(self) -> Any:
        return self.states([_PROBE])[0].astype(np.float32).mean(axis=0)

    def states(self, sentences: list[Sentence]) -> list[Any]:
        """Return each word's mean over its pieces, and over the upper half of the layers."""
        sums = [np.zeros((len(own), self.width), np.float16) for own in sentences]
        shares, windows = [], list[_Window]()
        for k, sentence in enumerate(sentences):
            pieces, words = hub.pieces_of(self.tokenizer, list(sentence))
            shares.append(1 / np.bincount(np.array(words, int), minlength=len(sentence)).clip(1))
            windows += self._windows(k, pieces, words)
        windows.sort(key=lambda window: len(window.pieces))
        while windows:
            stop_if_due()
            some = windows[-max(_PIECES_AT_ONCE // len(windows[-1].pieces), 1) :]
            del windows[-len(some) :]
            for (_, k, words, first), states in zip(some, self._run(some), strict=True):
                own = np.zeros(sums[k][words[0] : words[-1] + 1].shape, np.float32)
                weighted = states[first : first + len(words)] * shares[k][words, None].astype("f4")
                np.add.at(own, np.array(words) - words[0], weighted)
                sums[k][words[0] : words[-1] + 1] += own.clip(-6e4, 6e4)
        return sums

    def _windows(self, sentence: int, pieces: list[int], words: list[int]) -> Iterator[_Window]:
        """Cut a long sentence so that each piece has context on both sides."""
        margin = 0 if len(pieces) <= self.window else self.window // 8
        step = self.window - 2 * margin
        for start in range(0, len(pieces), step):
            begin = max(start - margin, 0)
            own = [*self.before, *pieces[begin : start + step + margin], *self.after]
            yield _Window(
                own, sentence, words[start : start + step], len(self.before) + start - begin
            )

    def _run(self, windows: list[_Window]) -> Any:
        torch, longest = self.torch, len(windows[-1].pieces)
        pieces = torch.tensor([own.pieces + [0] * (longest - len(own.pieces)) for own in windows])
        mask = torch.arange(longest) < torch.tensor([[len(own.pieces)] for own in windows])
        with torch.inference_mode():
            found = self.model(
                input_ids=pieces, attention_mask=mask.long(), output_hidden_states=True
            )
            layers = found.hidden_states[(len(found.hidden_states) + 1) // 2 :]
            return torch.stack(layers).mean(dim=0).numpy()


_ONE_AT_A_TIME = threading.Lock()  # or folds on threads would encode the same sentences


def _network(source: hub.Pretrained) -> _Network:
    with _ONE_AT_A_TIME:
        if source not in (loaded := memory_of(_Network)):
            loaded[source] = _Network(source)
    return loaded[source]  # type: ignore[no-any-return]


def _states(network: _Network, batch: Batch, column: Column) -> list[Any]:
    """Run the network on the sentences that the present job has not met."""
    words, bounds = list(map(composed, words_in(batch, column))), batch.starts.tolist()
    sentences = [tuple(words[first:end]) for first, end in itertools.pairwise(bounds)]
    known = memory_of(network)
    with _ONE_AT_A_TIME:
        new = [sentence for sentence in dict.fromkeys(sentences) if sentence not in known]
        known.update(zip(new, network.states(new), strict=True))
    return [known[sentence] for sentence in sentences]


class TransformerEncoder(FixedEncoder):
    kind = "transformer"

    def __init__(self, source: hub.Pretrained, column: Column, mean: Any, probe: Any) -> None:
        self.source, self.column, self.mean, self.probe = source, column, mean.astype("f4"), probe
        self.titles = [f"transformer:{k}" for k in range(len(mean))]

    def __reduce__(self) -> Any:
        return type(self), (self.source, self.column, self.mean, self.probe)

    @functools.cached_property
    def _checked_network(self) -> _Network:
        probe = (network := _network(self.source)).probe()
        is_same = probe.shape == self.probe.shape
        if not (is_same and np.linalg.norm(probe - self.probe) < 0.02 * np.linalg.norm(probe)):
            raise ValueError(
                f"{self.source.name} is no longer the encoder that the model learned on"
            )
        return network

    def rows(self, batch: Batch) -> DenseRows:
        states = _states(self._checked_network, batch, self.column)
        rows = np.concatenate([np.empty((0, len(self.mean)), np.float32), *states])
        rows -= self.mean
        rows *= _LENGTH / np.sqrt(np.einsum("ij,ij->i", rows, rows)).clip(1e-20)[:, None]
        return DenseRows(rows, largest=_LENGTH)

    def state(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "column": self.column,
            "mean": self.mean,
            "probe": self.probe,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        mean, probe = state["mean"], state["probe"]
        if not (mean.ndim == 1 and mean.shape == probe.shape and np.isfinite(mean).all()):
            raise ValueError("its encoder's mean is damaged")
        return cls(
            hub.Pretrained.from_state(state["source"]), checked_column(state["column"]), mean, probe
        )
