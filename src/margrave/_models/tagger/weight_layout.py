"""Lay out a tagger's weights: the tables that score each block, and the labels that are legal."""

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from margrave._core.blocks import LABELS
from margrave._core.enums import plain
from margrave._core.weights import Weights
from margrave._models.base import State
from margrave._models.labels import number_labels
from margrave._models.rules import RuleSet
from margrave._models.tagger.single import InputBuffers
from margrave.features.encoder import EDGES, SPANS, TOKENS
from margrave.features.tables import Pairs, Shape
from margrave.metrics.schemes import allowed_transitions
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import FIRST, LAST, TRANSITIONS

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel
    from margrave.structures.rules.names import Names

BLOCKS = {TOKENS: LABELS, EDGES: TRANSITIONS, SPANS: "spans"}  # its home is imported late


def shapes_of(model: "TaggerModel", intercept: bool) -> dict[str, Shape]:
    n, sizes, sources = model.hidden.n_states, model.encoder.n_attributes(), model.encoder.sources()
    shapes = {block: Shape(0, n, intercept) for block in (LABELS, FIRST, LAST)}
    shapes[TRANSITIONS] = Shape(0, n * n, model.encoder.scores_label_pairs)
    on_spans: dict[str, Shape] = {}
    for table, size, (term, kind) in zip(model.tables, sizes, sources, strict=True):
        block = BLOCKS[kind]
        own = shapes.get(table, Shape(0, n * n if kind == EDGES else n, False, block=block))
        own = own._replace(n_attributes=size, is_scaled=term.is_scaled)
        (on_spans if kind == SPANS else shapes)[table] = own
    on_tokens = {table: shapes[table] for table in model.tables_of(LABELS)}
    return shapes | (model.richer.shapes(on_tokens, on_spans) if model.richer else {})


def allowed(model: "TaggerModel") -> tuple[Any, Any, Any]:
    """Return which labels may come first, which may follow which, and which may come last."""
    labels = list(map(plain, model.classes_.tolist()))
    if model.tag_scheme_ is None:
        return (anywhere := np.ones(len(labels), bool)), np.outer(anywhere, anywhere), anywhere
    return allowed_transitions(labels, model.tag_scheme_)


def lay_out(
    model: "TaggerModel", intercept: bool, state: State | None = None, **pairs: Pairs | None
) -> None:
    """Give weights to the model's classes and features; in a named block, only to some."""
    labels, n = list(map(plain, model.classes_.tolist())), model.hidden.n_states
    model.n_features_ = sum(
        model.encoder.n_attributes()[k] for k in model.tables_of(LABELS).values()
    )
    model.n_columns_ = model.encoder.n_columns
    model.has_edge_features = bool(model.tables_of(TRANSITIONS))
    shapes = {k: own._replace(pairs=pairs.get(k)) for k, own in shapes_of(model, intercept).items()}
    names = functools.partial(_chain_names, model.hidden.names(labels))
    model.rules = RuleSet(model.settings, names, shapes, state)
    model.layout = model.rules.layout
    model.mask = TransitionMask.allowing(*map(model.hidden.spread, allowed(model)))
    model.buffers = InputBuffers(n + n * n * model.has_edge_features)
    if model.tables_of(BLOCKS[SPANS]):  # their rows cannot be refilled
        model.buffers.longest = 0


def carry(model: "TaggerModel", earlier: "TaggerModel", weights: Weights) -> Weights:
    labels, n_hidden = number_labels(earlier.classes_.tolist(), model.classes_), model.n_states_each
    labels = np.add.outer(labels * n_hidden, np.arange(n_hidden)).ravel()
    pairs = np.add.outer(labels * model.hidden.n_states, labels).ravel()
    columns = {LABELS: labels, FIRST: labels, LAST: labels, TRANSITIONS: pairs}
    shapes = model.layout.shapes.items()
    columns |= {k: columns[own.block] for k, own in shapes if own.block in columns}
    return model.layout.carry(weights, earlier.layout, columns)


def _chain_names(labels: list[Any]) -> "Names":
    from margrave.structures.rules.names import ChainNames

    return ChainNames(labels)
