"""Turn a tagger into CRFsuite's model, which has weights only for attributes and for label pairs.

The weights of a label anywhere, at the start and at the end go to *markers*: attributes that are on
every token, on the first and on the last. One marker is enough, as the transitions can add a weight
to every token but the first, or to every token but the last.
"""

import re
import unicodedata
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from margrave._core.enums import plain
from margrave._core.warnings import warn
from margrave._jit.arrays import Float64s
from margrave._models.labels import split
from margrave._models.probabilities import checked_temperature
from margrave._models.tagger.decoding import minimises_risk
from margrave._models.tagger.model import TaggerModel
from margrave.features.attributes import AttributeEncoder
from margrave.features.encoder import TOKENS
from margrave.features.extractors.sums import SumEncoder
from margrave.features.sequences import encode
from margrave.features.text.columns import ColumnEncoder
from margrave.features.text.views import paddings
from margrave.formats.crfsuite_model import CRFsuiteModel, write_crfsuite_model
from margrave.formats.files import StrPath
from margrave.metrics.schemes import allowed_transitions, restricts

_BOS, _EOS = "__BOS__", "__EOS__"  # as in CRFsuite's own examples
_USUAL_NAMES = [  # of the three markers, such as "BOS", "address.start" and "is_last=True"
    re.compile(rf"([\w.]*[._])?({words})_*([:=](1|true))?", re.IGNORECASE)
    for words in ("bias|b", "bos|start|begin|first", "eos|end|last")
]
_FORBIDDEN = 1e12  # the cost of what a tag scheme rules out
_CANCELLED = 250.0  # the same where transitions must refund it: exp of twice this is still finite


class _Markers(NamedTuple):
    every: str | None
    first: str | None
    last: str | None


def export_model(tagger: Any, path: StrPath, *, mark_ends: bool = False) -> None:
    """Write a tagger in CRFsuite's format, so that CRFsuite gives its tags and probabilities.

    CRFsuite reads attribute strings. If the tagger takes words, columns or matrices, this warns
    that they must come from `to_attributes`. Labels become strings.

    Parameters
    ----------
    tagger : SequenceTagger, CRF, or a tagger from `margrave.load_predictor`
    path : str or path-like
        An existing file is replaced only once the new one is whole.
    mark_ends : bool, default=False
        Promise to add the attribute ``__BOS__`` to each sequence's first token, and ``__EOS__`` to
        its last. Intercepts and a tag scheme need those, unless the tagger's own attributes mark
        every token, the first or the last.

    Raises
    ------
    ValueError
        If the format cannot hold the model. The message gives the reason and the remedy.
    """
    model = _model_of(tagger)
    names, labels = _names(model), [str(plain(label)) for label in model.classes_.tolist()]
    for own in names, labels:
        if len(set(own)) < len(own):
            raise _refusal(
                f"two attributes or labels are spelled {Counter(own).most_common(1)[0][0]!r}",
                "rename one, or join a template's macros with a character that the text lacks",
            )
    markers, reads_attributes = _markers(model, names), isinstance(model.encoder, AttributeEncoder)
    if mark_ends or not (reads_attributes or any(markers)):
        markers = _Markers(markers.every, markers.first or _BOS, markers.last or _EOS)
    elif (
        not any(markers)
        and "bias" in names
        and (model.intercept_.any() or restricts(model.tag_scheme_))
    ):
        markers = _Markers("bias", None, None)  # unproven, as centred numbers move the intercept
        warn("CRFsuite gives this tagger's tags only if every token has the attribute bias, as 1")
    scale = 1 / checked_temperature(model.temperature_ or 1.0)
    states = np.multiply(model.coef_.T, scale, dtype=np.float64, order="C")
    marked, transitions = _fold(model, markers, scale, np.abs(states).max(initial=0))
    new = [name for name in marked if name not in names]
    names, states = names + new, np.pad(states, ((0, len(new)), (0, 0)))
    for name, weights in marked.items():
        states[names.index(name)] += weights
    used = np.flatnonzero(states.any(axis=1))
    names, states = [names[k] for k in used], states[used]
    if getattr(model.encoder, "composes", False):
        names, states = _with_decomposed(names, states)
    cells = np.flatnonzero(states)
    write_crfsuite_model(path, CRFsuiteModel(labels, names, cells, states.flat[cells], transitions))
    if not reads_attributes:
        ends = f", which include {_BOS} and {_EOS}" * any(name in (_BOS, _EOS) for name in new)
        warn(
            "CRFsuite cannot compute this tagger's features: give it the attributes that "
            f"margrave.compat.to_attributes spells out{ends}"
        )


def to_attributes(tagger: Any, X: Any) -> list[list[dict[str, float]]]:
    """Spell out the attributes with which CRFsuite tags these sequences as the tagger does.

    Parameters
    ----------
    tagger : as in `export_model`
    X : iterable of sequences
        In the form that the tagger takes.

    Returns
    -------
    list of lists of dicts
        For each token, the value of each attribute that the exported model may have a weight for.
    """
    model = _model_of(tagger)
    batch, names = model.read(X), _names(model)
    matrix = encode(model.encoder, batch, learn=False)[TOKENS].matrix(len(names))
    matrix.sum_duplicates()
    entries = list(zip(np.array(names, object)[matrix.indices], matrix.data.tolist(), strict=True))
    sequences = split([dict(entries[a:b]) for a, b in pairwise(matrix.indptr)], batch.starts)
    every, first, last = _markers(model, names)
    for tokens in filter(None, sequences):
        for name, some in (every, tokens), (first or _BOS, tokens[:1]), (last or _EOS, tokens[-1:]):
            for token in some if name else ():
                token.setdefault(name, 1.0)
    return list(sequences)


def _model_of(tagger: Any) -> TaggerModel:
    """Return the plain model, unless no CRFsuite model can do what it does."""
    if hasattr(tagger, "to_tagger"):
        tagger = tagger._model()
    model = tagger._fitted() if hasattr(tagger, "_fitted") else tagger
    if not isinstance(model, TaggerModel):
        kind = getattr(model, "kind", type(model).__name__)
        raise _refusal(f"its kind is {kind}", "only a SequenceTagger or a CRF can be exported")
    if not model.is_first_order:
        raise _refusal(
            "it is not a first-order chain", "fit it without order, max_segment or n_hidden"
        )
    if minimises_risk(model):
        raise _refusal("it minimises risk", "set decoder='viterbi'")
    if model.rules.own():
        raise _refusal("it has constraints", "fit it without them")
    if any(temperature != 1 for temperature in model.local_temperatures_):
        raise _refusal("it scales its scores apart", "fit it with learning='global'")
    if model.fitted_shape["hash_bits"]:
        raise _refusal("its features are hashed, and have no names", "fit it without hash_bits")
    if isinstance(model.encoder, SumEncoder):
        raise _refusal("it computes features of its own", "fit it with templates or dicts alone")
    if len(model.encoder.n_attributes()) > 1:
        raise _refusal(
            "its label pairs depend on the input", "replace its B templates that have macros by 'B'"
        )
    return model


def _refusal(reason: str, remedy: str) -> ValueError:
    return ValueError(f"CRFsuite's format cannot hold this model, as {reason}: {remedy}")


def _names(model: TaggerModel) -> list[str]:
    return list(model.get_feature_names_out().tolist())


def _with_decomposed(names: list[str], states: Float64s) -> tuple[list[str], Float64s]:
    """Add each name's decomposed spelling, which the tagger takes for the same name."""
    rows = {name: k for k, name in enumerate(names)}
    for k, name in enumerate(names):
        rows.setdefault(unicodedata.normalize("NFD", name), k)
    return list(rows), states[list(rows.values())]


def _markers(model: TaggerModel, names: list[str]) -> _Markers:
    """Find the markers among the attributes that the tagger's input already has."""
    found: dict[int, str] = {}
    if isinstance(model.encoder, ColumnEncoder):
        # A template that reads only the next or the previous token reads padding at one end.
        templates = [template for template in model.encoder.templates if template.table == TOKENS]
        counts = Counter(template.pieces for template in templates)
        for template in (own for own in templates if counts[own.pieces] == 1):
            if not template.macros:
                found.setdefault(0, template.pieces[0])
            for row, _, view, _ in template.macros if len(template.macros) == 1 else ():
                if abs(row) == 1 and view in ("text", "lower", "%x", "%X"):
                    padding = str(paddings(view, 1)[row > 0])
                    found.setdefault(1 + (row > 0), template.spell([padding]))
    elif isinstance(model.encoder, AttributeEncoder):
        # An attribute that always came with an intercept learned the same weights. On little data
        # others do by chance, so its name must fit too.
        rows = model.coef_.T
        for role, weights in enumerate([model.intercept_, model.start_, model.end_]):
            same = np.isclose(rows, weights, 1e-6, 1e-9 * np.abs(weights).max()).all(axis=1)
            for k in np.flatnonzero(same & weights.any()):
                if _USUAL_NAMES[role].fullmatch(names[k]):
                    found.setdefault(role, names[k])
    return _Markers(*map(found.get, range(3)))


def _fold(
    model: TaggerModel, markers: _Markers, scale: float, largest: float
) -> tuple[dict[str, Float64s], Float64s]:
    """Return what to add to each marker's weights, and the transitions, with any tag scheme."""
    every, first, last = (scale * own for own in (model.intercept_, model.start_, model.end_))
    pairs = scale * model.transitions_
    if model.tag_scheme_:
        labels = list(map(plain, model.classes_.tolist()))
        may_start, may_follow, may_end = allowed_transitions(labels, model.tag_scheme_)
        cancelled = max(_CANCELLED, 20 * largest)  # right tags matter more than finite sums
        first -= ~may_start * (_FORBIDDEN if markers.first else cancelled)
        last -= ~may_end * (_FORBIDDEN if markers.last else cancelled)
        pairs -= ~may_follow * _FORBIDDEN
    if not markers.first:
        every, pairs = every + first, pairs - first
    if not markers.last:
        every, pairs = every + last, pairs - last[:, None]
    if not markers.every and markers.first:
        first, pairs = first + every, pairs + every
    elif not markers.every and markers.last:
        last, pairs = last + every, pairs + every[:, None]
    elif not markers.every and every.any():
        raise _refusal(
            "it has intercepts or a tag scheme, and no attribute to carry them",
            f"pass mark_ends=True (--mark-ends), and add {_BOS} to each sequence's first token and "
            f"{_EOS} to its last; or fit it with an attribute 'bias' on every token, or with "
            "fit_intercept=False and tag_scheme=None",
        )
    marked = zip(markers, (every, first, last), strict=True)
    return {name: weights for name, weights in marked if name}, pairs
