"""What a tagger's file holds."""

from typing import TYPE_CHECKING, Any

import numpy as np

from margrave._core.blocks import LABELS
from margrave._core.weights import Weights
from margrave._jit import expect
from margrave._models.base import State
from margrave._models.hidden import HiddenStates
from margrave._models.labels import checked_classes
from margrave._models.pruning import Pruning
from margrave._models.saving import checked_weights
from margrave._models.tagger import compact
from margrave._models.tagger.weight_layout import shapes_of
from margrave.features.encoder import SPANS
from margrave.features.extractors.base import functions_in
from margrave.features.extractors.sums import encoder_of
from margrave.features.frames import checked_column_names
from margrave.features.tables import Layout, Pairs
from margrave.features.tables.scoring import TableFeatures, scorer_of
from margrave.formats.limits import PAIRED_LABELS
from margrave.structures.chain.structure import Chain, kernels_for

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel


def pruning_of(model: "TaggerModel") -> Pruning:
    return Pruning(model, [model.encoder], model.tables, by_name=model.is_shrunk)


def state_of(model: "TaggerModel") -> State:
    kind, pruning = model.encoder.kind, pruning_of(model)
    weights, encoder = pruning.weights(), pruning.encoders()[0].state()
    own: State = {
        "labels": model.classes_.tolist(),
        "intercept": model.layout.shapes[LABELS].intercept,
        "column_names": list(model.column_names),
    }
    if pairs := pruning.pairs():
        own["pairs"] = pairs
    if model.is_shrunk:
        own["shrunk"] = [kind, compact.pack(weights, encoder)]
    else:
        own |= {"encoder": [kind, encoder], "weights": weights}
    own |= {"sums_hidden": True} if model.sums_hidden else {}
    own |= model.richer.state() if model.richer else {}
    return model.rules.state() | model.hidden.state() | pruning.summary() | own


def restore(model: "TaggerModel", state: State) -> None:
    model.column_names = checked_column_names(state.get("column_names", []))
    model.classes_ = checked_classes(state["labels"], PAIRED_LABELS)
    model.n_states_each = HiddenStates.of(model.settings, len(model.classes_), state).n_hidden
    model.is_shrunk, model.sums_hidden = "shrunk" in state, "sums_hidden" in state
    if model.is_shrunk:
        kind, packed = state["shrunk"]
        weights, encoder = compact.unpack(packed)
    else:
        weights, (kind, encoder) = state["weights"], state["encoder"]
    expect(
        kernels_for(model.hidden.n_states)[0],
        scorer_of(weights.dtype),
        Chain.encode,
        TableFeatures.prefetch,
    )
    model.encoder = encoder_of(kind, encoder)
    _take_functions(model)
    if model.is_shrunk:  # for its cells
        model.encoder = model.encoder.subset(list(map(np.arange, model.encoder.n_attributes())))
    if "higher" in state:
        from margrave._models.tagger.richer import RicherChain

        model.richer = RicherChain.restored(model, state["higher"])
    if not model.tables_of(LABELS):
        raise ValueError("it has no features of tokens")
    longest = model.richer.parts.max_segment if model.richer else 0
    if any(kind == SPANS and own.longest != longest for own, kind in model.encoder.sources()):
        raise ValueError("its features of spans do not fit its max_segment")
    shapes = shapes_of(model, bool(state["intercept"]))
    pairs = {
        table: Pairs.from_state(own, shapes[table].n_rows, shapes[table].width)
        for table, own in dict(state.get("pairs", {})).items()
    }
    model.lay_out(bool(state["intercept"]), state, **pairs)
    model.weights = (
        _spread(weights, model.layout) if pairs else checked_weights(weights, model.layout.size)
    )


def _take_functions(model: "TaggerModel") -> None:
    """Hand the encoder the user's functions, which come with the settings."""
    needy: Any = [term for term, _ in model.encoder.sources() if hasattr(term, "function")]
    if needy and len(given := functions_in(model.settings.features)) != len(needy):
        raise ValueError(f"it was trained with {len(needy)} function(s), but has {len(given)}")
    for k, term in enumerate(needy):
        term.function = given[k]


def _spread(values: Any, layout: Layout) -> Weights:
    """Put the weights of pairs in their slots."""
    is_stored = np.ones(layout.size, bool)
    for table, shape in layout.shapes.items():
        if shape.pairs:
            own = is_stored[layout.offsets[table] :][: shape.size]
            own[:], own[shape.pairs.locate()[-1]] = False, True
    given = checked_weights(values, int(is_stored.sum()))
    weights = Weights.zeros(layout.size, given.dtype)
    weights.values[is_stored] = given.values
    return weights
