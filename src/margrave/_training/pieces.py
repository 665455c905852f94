"""Cut long chains into pieces of a sentence's length, for training by margin.

A solver makes one step for each example, and one step cannot mend a whole document's many
independent mistakes. Only the label pair across each cut goes unscored: tokens keep the features
of their whole context, and the weights for starting and ending serve the true ends alone.
"""

from typing import Any

import numpy as np

from margrave._core.oracles.partial import PartialOracle
from margrave._core.oracles.parts import PartsOracle
from margrave._jit.arrays import Int32s, Int64s, followers, offsets
from margrave._models.base import TrainingSet
from margrave._training.defaults import LONG, SENTENCE
from margrave.features.rows import Rows
from margrave.features.tables.scoring import TableFeatures
from margrave.features.tables.table import Table
from margrave.structures.automaton.structure import StateChain
from margrave.structures.chain.structure import FIRST, LAST, TRANSITIONS, Chain


def in_pieces(examples: TrainingSet) -> TrainingSet:
    """Return the same examples if they are short, or are not chains without rules."""
    oracle = examples.oracle
    chain: Any = oracle.structure if isinstance(oracle, PartsOracle) else None
    if not (isinstance(oracle, PartsOracle) and type(chain) in (Chain, StateChain)):
        return examples
    lengths, whole = np.diff(chain.starts), oracle.features
    is_long = examples.importance @ lengths**2 > LONG * (examples.importance @ lengths)
    if not (is_long and isinstance(whole, TableFeatures)):
        return examples
    cuts = _cuts(chain, (oracle.known_truth() * chain.n_hidden).clip(-1))
    pieces = chain.but(starts=np.sort(np.append(chain.starts, cuts)))
    if isinstance(pieces, StateChain):
        pieces.plain = pieces.plain.but(starts=pieces.starts)
    owners = np.arange(len(lengths)).repeat(1 + np.diff(cuts.searchsorted(chain.starts)))
    is_cut = np.isin(pieces.starts, cuts)
    inner_edges = np.flatnonzero(~np.isin(followers(chain.starts), cuts))

    def on_pieces(table: Table, block: str) -> Table:
        if block in (FIRST, LAST):
            return _only_in(table, ~is_cut[:-1] if block == FIRST else ~is_cut[1:])
        if not len(table.starts):
            return table
        if block != TRANSITIONS:  # it has so many rows for each token
            return table.but(starts=pieces.starts * (table.starts[-1] // pieces.starts[-1]))
        table = table.but(starts=offsets((np.diff(pieces.starts) - 1).clip(0)))
        table.take(table.rows.subset(inner_edges))
        return table

    names, places = list(chain.blocks()), offsets([table.ends_block for table in whole.tables])
    features = whole.but(tables=tuple(map(on_pieces, whole.tables, (names[k] for k in places))))
    if isinstance(oracle, PartialOracle):
        plain = PartsOracle.of(features, pieces, oracle.loss.fields()["inner"], oracle.truth)
        oracle = PartialOracle.over(plain, pieces, oracle.known_truth())
    else:
        oracle = PartsOracle.of(features, pieces, oracle.loss, oracle.truth)
    return TrainingSet(oracle, examples.importance[owners], examples.definition)


def _cuts(chain: Any, truth: Int32s) -> Int64s:
    """Return the tokens that begin a new piece, where the truth of both sides stays legal."""
    lengths, mask = np.diff(chain.starts), getattr(chain, "plain", chain).mask
    may_begin = (mask.first[truth] == 0) | (truth < 0)
    may_begin[1:] &= (mask.last[truth[:-1]] == 0) | (truth[:-1] < 0)
    if isinstance(chain, StateChain) and chain.higher.max_segment:  # and no segment is cut
        joined = chain.higher.joined.reshape(mask.n_labels, -1)[truth[:-1], truth[1:]]
        may_begin[1:] &= (joined == 0) | (np.minimum(truth[:-1], truth[1:]) < 0)
    legal = np.append(np.flatnonzero(may_begin), len(truth))
    # Uneven steps, so that no cut keeps falling on the same place in data that has a period.
    steps = np.random.RandomState(0).randint(
        SENTENCE // 2, 3 * SENTENCE // 2, 2 * len(truth) // SENTENCE
    )
    wanted = steps.cumsum()
    cuts = np.setdiff1d(legal[legal.searchsorted(wanted[wanted < len(truth)])], chain.starts)
    return np.asarray(cuts[lengths[chain.starts.searchsorted(cuts) - 1] > LONG])


def _only_in(table: Table, pieces: np.ndarray) -> Table:
    """Turn a table's intercept into an attribute that only these pieces have."""
    if table.intercept < 0:
        return table
    rows = Rows(indptr=offsets(pieces), indices=np.full(pieces.sum(), table.intercept, np.int32))
    return table.but(rows=rows, starts=np.arange(len(pieces) + 1), intercept=-1)
