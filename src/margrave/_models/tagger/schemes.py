"""Choose a tagger's tag scheme, from all its training data or from samples of shards."""

import itertools
from typing import Any

from margrave._core import checks
from margrave._core.oracles.partial import UNKNOWN
from margrave._core.warnings import warn
from margrave._jit.arrays import Int32s, Int64s, offsets
from margrave._models.labels import learn_classes, mark_unknown, number_labels, split
from margrave._models.partial import refuse_on_cluster
from margrave.features.encoder import Batch
from margrave.features.sequences import flat_labels
from margrave.metrics.schemes import SCHEMES, allowed_transitions, detect_scheme, extract_spans
from margrave.structures.chain.mask import TransitionMask

_SURVEYED_TOKENS = 100_000  # of each shard


def choose(
    wanted: Any, settled: str | None, labels: list[Any], truth: Int32s, starts: Int64s
) -> Any:
    """Apply the ``tag_scheme`` parameter; "auto" keeps one that earlier batches have settled."""
    if checks.one_of("tag_scheme", wanted, ("auto", *SCHEMES, None)) == "auto":
        return settled or detect_scheme(labels, truth, starts)
    if wanted and truth.min() != UNKNOWN:
        n_spans = len(extract_spans(labels, truth, starts)[0])
        n_broken = n_spans - len(extract_spans(labels, truth, starts, wanted)[0])
        if n_broken > n_spans / 10:
            warn(
                f"{n_broken} of {n_spans} training spans are not well formed in {wanted}, so the "
                "model cannot give them; tag_scheme='auto' follows the data"
            )
    return wanted


def transition_mask(labels: list[Any], scheme: str | None) -> TransitionMask:
    if scheme is None:
        return TransitionMask.free(len(labels))
    return TransitionMask.allowing(*allowed_transitions(labels, scheme))


def survey(batch: Batch, y: Any) -> tuple[list[Any], list[Any]]:
    """Return a shard's distinct labels, and those of some of its sequences."""
    labels = mark_unknown(flat_labels(batch, y, ""))
    refuse_on_cluster(None in labels)
    sample = split(labels, batch.starts)[:: 1 + len(labels) // _SURVEYED_TOKENS]
    return learn_classes(labels, batch.place_of_row).tolist(), sample


def settle(wanted: Any, surveys: list[Any]) -> dict[str, Any]:
    classes = learn_classes([label for labels, _ in surveys for label in labels], str)
    sample = [tags for _, some in surveys for tags in some]
    if wanted == "auto":
        truth = number_labels(itertools.chain(*sample), classes)
        wanted = detect_scheme(classes.tolist(), truth, offsets(list(map(len, sample))))
    return {"labels": classes.tolist(), "tag_scheme": wanted}
