"""Make the features that CRFsuite would, and pack examples with them: here, or on a cluster."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._core.contract import Loss, Workspace
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.oracles.parts import PartsOracle
from margrave._jit import compiled
from margrave._jit.arrays import Float64s, Int32s, Int64s, followers
from margrave._models.arguments import rereadable
from margrave._models.base import Data, TrainingSet
from margrave._models.labels import learn_classes, number_labels
from margrave._models.tagger.model import TaggerModel
from margrave._training.shards import Shards, as_loaders, outline
from margrave.compat.parameters import Parameters
from margrave.compat.tokens import as_tokens
from margrave.features.attributes import AttributeEncoder
from margrave.features.encoder import Batch
from margrave.features.rows import Rows
from margrave.features.sequences import as_batch, encode, flat_labels
from margrave.features.tables import Pairs
from margrave.solvers.cluster.runs import check_solver
from margrave.solvers.cluster.team import run_anywhere


class Made(NamedTuple):
    """A model that is laid out for its features, and the examples to train it on."""

    model: TaggerModel
    examples: TrainingSet
    first_sights: Int64s  # each attribute's place
    n_features: int
    n_sequences: int
    shards: Shards | None = None


class _Seen(NamedTuple):
    """The occurrences of (attribute, label), or of (label before, label). Any may repeat."""

    cells: Int64s
    values: Float64s | None  # None if all are 1

    @classmethod
    def of(cls, rows: Rows, truth: Int32s, n_labels: int) -> Self:
        cells = rows.indices * np.int64(n_labels) + truth.repeat(np.diff(rows.indptr))
        return cls(cells, rows.values if len(rows.values) else None)

    def summed(self) -> Self:
        cells, places = np.unique(self.cells, return_inverse=True)
        return type(self)(cells, np.bincount(places, self.values).astype(np.float64))

    def made(self, n_rows: int, n_labels: int, takes_all: bool, least: float) -> Any:
        """Say which occur, or may, and have values that sum to the ``least``."""
        sums = np.bincount(self.cells, self.values, n_rows * n_labels)
        is_made = np.full(len(sums), takes_all)
        is_made[self.cells] = True
        return (is_made & (sums >= least)).reshape(-1, n_labels)


def _read(data: Data) -> tuple[Batch, list[Any]]:
    batch = as_batch(as_tokens(data.X))
    return batch, flat_labels(batch, data.y, "")


def _labels_in(batch: Batch, tags: list[Any]) -> list[Any]:
    """List them in order of first sight."""
    plain = {label: label for label in learn_classes(tags, batch.place_of_row).tolist()}
    return [plain[tag] for tag in dict.fromkeys(tags)]


def _see(model: Any, batch: Batch, truth: Int32s) -> tuple[Rows, _Seen, _Seen]:
    """Add a batch's attributes to the vocabulary, and return its rows, states and transitions."""
    (rows,) = encode(model.encoder, batch._replace(n_threads=model.n_jobs), learn=True)
    n_labels = len(model.classes_)
    before = _labels_before(truth, batch.starts)
    return rows, _Seen.of(rows, truth, n_labels), _Seen.of(before, truth, n_labels)


def _lay_out(
    model: Any, states: _Seen, transitions: _Seen, order: Int64s, parameters: Parameters
) -> int:
    """Give the model its attributes in this order, and return the number of its features."""
    n_labels, least = len(model.classes_), parameters["min_freq"]
    n_attributes = len(model.encoder.vocabulary)
    on_tokens = states.made(n_attributes, n_labels, parameters["all_possible_states"], least)
    on_edges = transitions.made(n_labels, n_labels, parameters["all_possible_transitions"], least)
    model.encoder.vocabulary = model.encoder.vocabulary.subset(order)
    model.lay_out(
        intercept=False,
        labels=Pairs.of(np.flatnonzero(on_tokens[order]), len(order), n_labels),
        transitions=Pairs.of(np.flatnonzero(on_edges), 1, n_labels**2),
    )
    return int(on_tokens.sum() + on_edges.sum())


def _examples(model: Any, rows: Rows, starts: Int64s, truth: Int32s, algorithm: str) -> TrainingSet:
    chain, loss = model.chain(starts), LabelLoss.of(cost_matrix("hamming", model.classes_.tolist()))
    counted = _ShareOfTokens(count=loss) if algorithm == "ap" else loss
    oracle = PartsOracle.of(model.features([rows], chain.blocks()), chain, counted, truth)
    return TrainingSet(oracle, np.ones(len(starts) - 1))


def make_here(
    blank: Callable[..., Any], data: Data, labels: Sequence[Any], parameters: Parameters
) -> Made:
    batch, tags = _read(data)
    seen = _labels_in(batch, tags)
    truth = number_labels(tags, (model := blank(list(labels) or seen)).classes_)
    rows, states, transitions = _see(model, batch, truth)
    rows = rows.without_zeros()
    first_sights = rows.rank(len(model.encoder.vocabulary), 1)
    n_features = _lay_out(model, states, transitions, first_sights, parameters)
    examples = _examples(model, rows, batch.starts, truth, parameters.algorithm)
    return Made(model, examples, first_sights, n_features, len(batch.sequences))


def make_on_cluster(
    blank: Callable[..., Any], data: Data, parameters: Parameters, client: Any
) -> Made:
    """The vocabulary visits the shards in turn, and each sends the sums of its features."""
    check_solver(solver := parameters.solver())
    data = data._replace(X=rereadable(data.X), y=rereadable(data.y))
    loaders = as_loaders(data, client, solver)
    surveys = run_anywhere(client, [functools.partial(own.apply, _survey) for own in loaders])
    labels = dict.fromkeys(label for own, _ in surveys for label in own)
    if data.y is not None:  # dealing has changed the order of first sight
        labels = dict.fromkeys(_survey(data)[0])
    model, sums = blank(list(labels)), []
    for loader in loaders:
        step = functools.partial(loader.apply, functools.partial(_sum_features, model))
        [(model.encoder, *own)] = run_anywhere(client, [step])
        sums.append(own)
    states, transitions = (
        _Seen(*map(np.concatenate, zip(*own, strict=True))) for own in zip(*sums, strict=True)
    )
    order = np.arange(len(model.encoder.vocabulary))
    n_features = _lay_out(model, states, transitions, order, parameters)
    pack = functools.partial(_pack, copy.copy(model), parameters.algorithm)
    examples, n_sequences = outline(model.layout.size), sum(n for _, n in surveys)
    return Made(model, examples, order, n_features, n_sequences, Shards(client, loaders, pack))


def _survey(data: Data) -> tuple[list[Any], int]:
    batch, tags = _read(data)
    return _labels_in(batch, tags), len(batch.sequences)


def _sum_features(model: Any, data: Data) -> tuple[AttributeEncoder, _Seen, _Seen]:
    batch, tags = _read(data)
    model = model.but(encoder=copy.deepcopy(model.encoder))  # a task may run twice
    _, states, transitions = _see(model, batch, number_labels(tags, model.classes_))
    return model.encoder, states.summed(), transitions.summed()


def _pack(model: Any, algorithm: str, data: Data) -> tuple[Any, TrainingSet]:
    batch, tags = _read(data)
    (rows,) = encode(encoder := copy.deepcopy(model.encoder), batch, learn=True)  # as at first
    truth = number_labels(tags, model.classes_)
    if encoder.n_attributes() != model.encoder.n_attributes() or truth.min() < 0:
        raise ValueError("it has new attributes or labels, but must be the same at every reading")
    return model, _examples(model, rows.without_zeros(), batch.starts, truth, algorithm)


def _labels_before(truth: Int32s, starts: Int64s) -> Rows:
    """Give each token but a sequence's first one attribute: the label before it."""
    ends = followers(starts)
    return Rows(indptr=ends.searchsorted(np.arange(len(truth) + 1)), indices=truth[ends - 1])


class _ShareOfTokens(Loss):
    """The loss that CRFsuite's perceptron reports, and compares with ``epsilon``."""

    count: Loss

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        self.count.price(example, work)
        for part in range(work.costs.size):
            work.costs.data[part] /= work.labels.size
