"""Learn a tagger's labels, tag scheme and features, and pack its examples for a solver."""

import copy
import itertools
import re
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from margrave._core import checks
from margrave._core.enums import plain
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.missing import mark_unknown
from margrave._core.oracles.partial import UNKNOWN
from margrave._core.oracles.parts import ORACLES, PartsOracle
from margrave._core.warnings import warn
from margrave._jit.arrays import Float64s, Int32s, Int64s, followers, offsets
from margrave._jit.decorators import expect
from margrave._models import ruled_training
from margrave._models.arguments import as_importance, class_weights
from margrave._models.base import Data, SolverTraits, TrainingSet
from margrave._models.hidden import HiddenStates
from margrave._models.labels import learn_classes, number_labels, split
from margrave._models.partial import allowing_unknown, refuse_on_cluster
from margrave._models.rules import Examples
from margrave._models.tagger.decoding import check_decoder
from margrave._models.tagger.richer import RicherChain, wanted
from margrave._models.tagger.segments import Segments
from margrave._models.tagger.weight_layout import shapes_of
from margrave.features import choice, sequences
from margrave.features.encoder import Batch, Encoder
from margrave.features.extractors.base import Sum, terms_of
from margrave.features.matrices import MatrixEncoder
from margrave.features.rows import DenseRows, Rows
from margrave.features.tables import Pairs, needs
from margrave.formats.limits import PAIRED_LABELS
from margrave.formats.tokens.tags import split_tags
from margrave.metrics.schemes import SCHEMES, Spans, detect_scheme
from margrave.structures.chain.by_loss import ChainByLoss
from margrave.structures.chain.structure import TRANSITIONS, kernels_for

if TYPE_CHECKING:
    from margrave._models.tagger.model import TaggerModel

_SURVEYED_TOKENS = 100_000  # of each shard


def prepare(
    model: "TaggerModel", data: Data, earlier: "TaggerModel | None", solver: SolverTraits
) -> TrainingSet:
    settings, known = model.settings, model.known_labels(data, earlier)
    inherited = earlier.column_names if earlier else ()
    batch, model.column_names = sequences.learn_columns(data.X, inherited)
    importance = as_importance(data.sample_weight, len(batch.sequences))

    labels = mark_unknown(sequences.flat_labels(batch, data.y, ""), known)
    model.classes_ = learn_classes(
        labels, batch.place_of_row, known, may_be_unknown=True, limit=PAIRED_LABELS
    )
    model.n_states_each = HiddenStates.of(settings, len(model.classes_)).n_hidden
    expect(PartsOracle.find, *kernels_for(model.hidden.n_states))
    truth = number_labels(labels, model.classes_)
    model.tag_scheme_ = _tag_scheme(model, earlier, truth, batch.starts)
    if has_segments := wanted(settings)[1] > 0:
        segments = Segments.of(model.classes_.tolist(), model.tag_scheme_)
        batch = batch._replace(segments=segments.among(truth, batch.starts))
    model.sums_hidden = model.has_hidden and solver.is_likelihood

    if settings.hash_bits is not None:
        checks.integer("hash_bits", settings.hash_bits, most=26)
    encoder = copy.deepcopy(earlier.encoder) if earlier else _new_encoder(model, batch, labels)
    model.encoder, n_known = encoder, encoder.n_attributes()
    encoded = sequences.encode(encoder, batch._replace(n_threads=model.n_jobs), learn=True)
    encoder.rank(encoded, checks.integer("min_count", settings.min_count), n_known)
    model.richer = RicherChain.learned(model, earlier, truth, batch.starts)
    intercept = checks.flag("fit_intercept", settings.fit_intercept)
    keeps_all = checks.flag("all_pairs", settings.all_pairs) or earlier or not model.sees_all_data
    # No one knows yet which hidden states a feature meets, and twin tables keep the same rows.
    keeps_all = keeps_all or model.has_hidden or has_segments
    pairs = {} if keeps_all else _needed_pairs(model, intercept, encoded, truth, batch.starts)
    model.lay_out(intercept, None, **pairs)
    check_decoder(model)
    return _training_set(model, encoded, batch.starts, truth, importance, solver)


def _needed_pairs(
    model: "TaggerModel", intercept: bool, encoded: list[Any], truth: Int32s, starts: Int64s
) -> dict[str, Pairs | None]:
    """Attributes without keys are not ranked by frequency, so they keep all their pairs."""
    shapes, n_labels = shapes_of(model, intercept), len(model.classes_)
    wide = [] if isinstance(model.encoder, MatrixEncoder) else needs.wide_tables(shapes)
    if not wide:
        return {}
    ends = followers(starts)  # of the edges
    before, after = truth[ends - 1], truth[ends]
    on_edges = np.where(np.minimum(before, after) < 0, -1, before * n_labels + after)
    ranked = zip(model.tables, encoded, model.encoder.keys(), strict=True)
    rows = {TRANSITIONS: Rows.blank(len(ends))} | {
        k: own for k, own, keys in ranked if keys is not None
    }
    return {
        k: needs.needed_pairs(shapes[k], own, truth if shapes[k].width == n_labels else on_edges)
        for k, own in rows.items()
        if k in wide
    }


def _tag_scheme(
    model: "TaggerModel", earlier: "TaggerModel | None", truth: Int32s, starts: Int64s
) -> Any:
    """Apply the parameter. "auto" keeps the scheme of earlier batches, until a new label comes."""
    given = model.agreed.get("tag_scheme", model.settings.tag_scheme)
    labels = model.classes_.tolist()
    if checks.one_of("tag_scheme", given, ("auto", *SCHEMES, None)) == "auto":
        settled = earlier.tag_scheme_ if earlier and len(earlier.classes_) == len(labels) else None
        detect = detect_scheme if model.composes else _detect_as_at_first
        return settled or detect(labels, truth, starts)
    if given and truth.min() != UNKNOWN:
        is_sound = Spans(labels, truth, starts, given).are_well_formed(given)
        n_spans, n_broken = len(is_sound), np.count_nonzero(~is_sound)
        if n_broken > n_spans / 10:
            warn(
                f"{n_broken} of {n_spans} training spans are not well formed in {given}, so the "
                "model cannot give them; tag_scheme='auto' follows the data"
            )
    return given


def _detect_as_at_first(labels: list[Any], truth: Int32s, starts: Int64s) -> str | None:
    """A checkpoint or a stream of release 0.1 goes on under the schemes that it knew."""
    tags = [label if re.match("[A-Z]($|[-_])", str(plain(label))) else None for label in labels]
    return detect_scheme(tags, truth, starts, among=("IOB2", "IOB1", "BIOES", "BILOU"))


def _new_encoder(model: "TaggerModel", batch: Batch, labels: list[Any]) -> Encoder:
    settings = model.settings
    if (measured := model.agreed.get("measured")) is None:
        measured = choice.measured_integers(settings.features, batch, labels)
    _, longest = wanted(settings)
    reading = choice.Reading(
        settings.hash_bits, model.composes, model.column_names, measured, longest
    )
    features = Sum((*terms_of(settings.features), *model.added_features))
    return choice.choose_encoder(features, batch, reading)


def _training_set(
    model: "TaggerModel",
    encoded: list[Any],
    starts: Int64s,
    truth: Int32s,
    importance: Float64s,
    solver: SolverTraits,
) -> TrainingSet:
    settings, chain = model.settings, model.chain(starts)
    costs = cost_matrix(settings.loss, model.classes_.tolist())
    if (given := getattr(settings, "class_weight", None)) is not None:
        if not solver.needs_loss or solver.is_likelihood or settings.learning != "global":
            raise ValueError(
                "class_weight scales the loss, so it needs global learning by a solver that has "
                "one: an SVM's or 'margin-perceptron'"
            )
        costs = (
            costs * _label_weights(given, model, truth, importance.repeat(np.diff(starts)))[:, None]
        )
    costs, states = model.hidden.spread(costs), model.hidden.first(truth)
    is_joint = model.rules.own() or settings.learning != "global" or settings.inference != "auto"
    is_rescaled = checks.one_of("rescale", settings.rescale, ORACLES) == "slack"
    if model.richer and (is_rescaled or settings.learning == "local"):
        raise ValueError("order=2 and max_segment need rescale='margin' and learning='global'")
    if is_rescaled:
        if is_joint or (truth == UNKNOWN).any():
            raise ValueError(
                "rescale='slack' takes no constraints, learning, inference or unknown labels"
            )
        chain = ChainByLoss.of(chain, costs)
    rows = dict(zip(model.tables, encoded, strict=False))
    for name, shape in model.layout.shapes.items():
        if isinstance(own := rows.get(shape.twin or ""), DenseRows) and not shape.is_scaled:
            rows[name] = copy.deepcopy(own)  # as each table's numbers are scaled in place
    if is_joint:
        examples = Examples(chain, rows)
        packed = ruled_training.training_set(
            model.rules, examples, states, [costs], importance, solver
        )
    else:
        features, loss = model.layout.features(chain.blocks(), rows), LabelLoss.of(costs)
        oracle = ORACLES[settings.rescale].of(features, chain, loss, states.clip(0))
        packed = TrainingSet(oracle, importance)
    return allowing_unknown(packed, chain, truth)


def _label_weights(given: Any, model: "TaggerModel", truth: Int32s, importance: Float64s) -> Any:
    """A type of span, such as "PER", stands for all its tags. "balanced" counts those together."""
    labels = model.classes_.tolist()
    tags = split_tags(labels) if model.tag_scheme_ else [("", "")] * len(labels)
    groups = [kind or label for label, (_, kind) in zip(labels, tags, strict=True)]
    names = list(dict.fromkeys(groups))
    places = np.array(list(map(names.index, groups)), np.int32)
    own = (
        {k: w for k, w in given.items() if k in labels and k not in names}
        if isinstance(given, dict)
        else {}
    )
    rest = {k: w for k, w in given.items() if k not in own} if own else given
    weights = class_weights(rest, names, places[truth], importance * (truth >= 0))[places]
    for label, weight in own.items():
        weights[labels.index(label)] = checks.positive("a class weight", weight, or_zero=True)
    return weights


class Survey(NamedTuple):
    """What a cluster's shards must agree on, as one of them sees it."""

    classes: list[Any]
    sample: list[list[Any]]  # the labels of some sequences, which show the tag scheme
    measured: list[int]  # the columns whose integers are amounts rather than categories


def survey(features: Any, data: Data) -> Survey:
    batch, _ = sequences.learn_columns(data.X)
    labels = mark_unknown(sequences.flat_labels(batch, data.y, ""))
    refuse_on_cluster(None in labels)
    return Survey(
        learn_classes(labels, batch.place_of_row).tolist(),
        split(labels, batch.starts)[:: 1 + len(labels) // _SURVEYED_TOKENS],
        choice.measured_integers(features, batch, labels),
    )


def settle(tag_scheme: Any, surveys: list[Survey]) -> dict[str, Any]:
    classes = learn_classes([label for each in surveys for label in each.classes], str)
    if tag_scheme == "auto":
        sample = [labels for each in surveys for labels in each.sample]
        truth = number_labels(itertools.chain(*sample), classes)
        tag_scheme = detect_scheme(classes.tolist(), truth, offsets(list(map(len, sample))))
    measured = sorted({column for each in surveys for column in each.measured})
    return {"labels": classes.tolist(), "tag_scheme": tag_scheme, "measured": measured}
