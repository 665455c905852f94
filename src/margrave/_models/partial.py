"""Training on examples in which some variables have no label, or labels have hidden states."""

import numpy as np

from margrave._core.contract import Structure
from margrave._core.oracles.partial import UNKNOWN, PartialOracle
from margrave._core.oracles.parts import PartsOracle
from margrave._jit.arrays import Int32s
from margrave._models.base import TrainingSet


def allowing_unknown(examples: TrainingSet, structure: Structure, truth: Int32s) -> TrainingSet:
    """Leave unknown labels and hidden states for the model to complete.

    ``structure`` is the one without rules, and ``truth`` has the user's labels.
    """
    is_known, oracle = truth != UNKNOWN, examples.oracle
    is_whole = is_known.all() and structure.n_hidden == 1
    if is_whole or not isinstance(oracle, PartsOracle):  # local learning leaves them out
        return examples
    # An example with no known label would only teach the model its own guess.
    has_label = np.diff(np.flatnonzero(is_known).searchsorted(structure.starts)) > 0
    if not (importance := examples.importance * has_label).any():
        raise ValueError("every example that has a known label has a sample weight of zero")
    oracle = PartialOracle.over(oracle, structure, truth)
    return examples._replace(oracle=oracle, importance=importance)


def refuse_on_cluster(has_unknown: bool) -> None:
    if has_unknown:
        raise ValueError("a cluster cannot train on unknown labels")
