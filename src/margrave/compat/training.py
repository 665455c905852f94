"""Train on the features that CRFsuite would make, and on no others."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from margrave._models.base import Data
from margrave._models.tagger.model import TaggerModel
from margrave._training.fit import Options, fit
from margrave.compat.examples import make_here, make_on_cluster
from margrave.compat.models import BARE, bare_model, rearranged
from margrave.compat.parameters import Parameters
from margrave.estimators.sequence_tagger import SequenceTagger
from margrave.features.attributes import AttributeEncoder
from margrave.features.vocabulary import Vocabulary
from margrave.solvers.loop import Entry


def train(
    parameters: Parameters,
    X: Any,
    y: Any,
    n_jobs: int | None,
    begin: Callable[[TaggerModel, int], None],
    watch: Callable[[TaggerModel, Entry], None],
    labels: Sequence[Any] = (),
    composes: bool = True,
    client: Any = None,
) -> TaggerModel:
    """Call ``begin`` with the number of features that were made, and ``watch`` after each pass.

    The model's attributes are in order of first sight, as CRFsuite has them. So are its labels,
    unless those are given.
    """
    solver, encoder = parameters.solver(), AttributeEncoder(Vocabulary(), {}, composes)
    encoder.keeps_zeros = True  # an attribute that is 0 or False still makes a feature
    endless = SequenceTagger(**BARE, solver=solver, C=1, tol=0, max_iter=sys.maxsize, n_jobs=n_jobs)
    blank = functools.partial(bare_model, encoder=encoder, settings=endless._settings())
    if client is None:
        made = make_here(blank, Data(X, y), labels, parameters)
    else:
        made = make_on_cluster(blank, Data(X, y), parameters, client)
    model, n_sequences = made.model, made.n_sequences
    begin(model, made.n_features)
    history: list[Entry] = []

    def after_pass(entry: Entry) -> bool:
        history.append(entry)
        watch(model, entry)
        return parameters.says_stop(history, n_sequences)

    fit(model, made.examples, Options(callbacks=[after_pass], client=client, shards=made.shards))
    used = np.flatnonzero(model.coef_.any(axis=0))
    used = used[np.argsort(made.first_sights[used])]
    n_steps = model.n_iter_ * n_sequences  # CRFsuite's mean also counts the start, at 0
    scale = n_steps / (n_steps + 1) if getattr(solver, "average", False) else 1.0
    return rearranged(model, used, np.arange(len(model.classes_)), scale)
