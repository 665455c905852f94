"""What a tagger's file holds."""

from typing import TYPE_CHECKING

from margrave._core.blocks import LABELS
from margrave._models.base import State
from margrave._models.labels import checked_classes
from margrave._models.pruning import Pruning
from margrave._models.saving import checked_weights
from margrave.features import sequences
from margrave.features.frames import checked_column_names
from margrave.formats.limits import PAIRED_LABELS

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel


def pruning_of(model: "TaggerModel") -> Pruning:
    return Pruning(model, [model.encoder], model.tables)


def state_of(model: "TaggerModel") -> State:
    kind = next(name for name, cls in sequences.ENCODERS.items() if type(model.encoder) is cls)
    pruning = pruning_of(model)
    own = {
        "labels": model.classes_.tolist(),
        "intercept": model.layout.shapes[LABELS].intercept,
        "encoder": [kind, pruning.encoders()[0].state()],
        "weights": pruning.weights(),
        "column_names": list(model.column_names),
    }
    return model.rules.state() | pruning.summary() | own


def restore(model: "TaggerModel", state: State) -> None:
    model.column_names = checked_column_names(state.get("column_names", []))
    model.classes_ = checked_classes(state["labels"], PAIRED_LABELS)
    kind, encoder = state["encoder"]
    model.encoder = sequences.ENCODERS[kind].from_state(encoder)
    model.lay_out(bool(state["intercept"]), state)
    model.weights = checked_weights(state["weights"], model.layout.size)
