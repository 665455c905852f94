"""Cut long chains into pieces of a sentence's length, for training by margin.

A solver makes one step for each example, and one step cannot mend a whole document's many
independent mistakes. Only the label pair across each cut goes unscored: tokens keep the features
of their whole context, and the weights for starting and ending serve the true ends alone.
"""

import numpy as np

from margrave._core.oracles.partial import PartialOracle
from margrave._core.oracles.parts import PartsOracle
from margrave._jit.arrays import Int32s, Int64s, followers, offsets
from margrave._models.base import TrainingSet
from margrave._training.defaults import LONG, SENTENCE
from margrave.features.rows import Rows
from margrave.features.tables.scoring import TableFeatures
from margrave.features.tables.table import Table
from margrave.structures.chain.structure import Chain


def in_pieces(examples: TrainingSet) -> TrainingSet:
    """Return the same examples if they are short, or are not plain chains."""
    oracle = examples.oracle
    if not (isinstance(oracle, PartsOracle) and type(chain := oracle.structure) is Chain):
        return examples
    lengths, whole = np.diff(chain.starts), oracle.features
    is_long = examples.importance @ lengths**2 > LONG * (examples.importance @ lengths)
    if not (is_long and isinstance(whole, TableFeatures)):
        return examples
    cuts = _cuts(chain, oracle.known_truth())
    pieces = chain.but(starts=np.sort(np.append(chain.starts, cuts)))
    owners = np.arange(len(lengths)).repeat(1 + np.diff(cuts.searchsorted(chain.starts)))
    is_cut = np.isin(pieces.starts, cuts)
    inner_edges = np.flatnonzero(~np.isin(followers(chain.starts), cuts))

    def on_pieces(table: Table) -> Table:
        if not len(table.starts):
            return table
        table = table.but(starts=offsets((np.diff(pieces.starts) - 1).clip(0)))
        table.take(table.rows.subset(inner_edges))
        return table

    n_on_tokens = 1 + [table.ends_block for table in whole.tables].index(True)
    on_tokens, (first, last, *on_edges) = whole.tables[:n_on_tokens], whole.tables[n_on_tokens:]
    features = whole.but(
        tables=(
            *(table.but(starts=pieces.starts) for table in on_tokens),
            _only_in(first, ~is_cut[:-1]),
            _only_in(last, ~is_cut[1:]),
            *map(on_pieces, on_edges),
        )
    )
    if isinstance(oracle, PartialOracle):
        plain = PartsOracle.of(features, pieces, oracle.loss.fields()["inner"], oracle.truth)
        oracle = PartialOracle.over(plain, pieces, oracle.known_truth())
    else:
        oracle = PartsOracle.of(features, pieces, oracle.loss, oracle.truth)
    return TrainingSet(oracle, examples.importance[owners], examples.definition)


def _cuts(chain: Chain, truth: Int32s) -> Int64s:
    """Return the tokens that begin a new piece, where the truth of both sides stays legal."""
    lengths, mask = np.diff(chain.starts), chain.mask
    may_begin = (mask.first[truth] == 0) | (truth < 0)
    may_begin[1:] &= (mask.last[truth[:-1]] == 0) | (truth[:-1] < 0)
    legal = np.append(np.flatnonzero(may_begin), len(truth))
    # Uneven steps, so that no cut keeps falling on the same place in data that has a period.
    steps = np.random.RandomState(0).randint(
        SENTENCE // 2, 3 * SENTENCE // 2, 2 * len(truth) // SENTENCE
    )
    wanted = steps.cumsum()
    cuts = np.setdiff1d(legal[legal.searchsorted(wanted[wanted < len(truth)])], chain.starts)
    return cuts[lengths[chain.starts.searchsorted(cuts) - 1] > LONG]


def _only_in(table: Table, pieces: np.ndarray) -> Table:
    """Turn a table's intercept into an attribute that only these pieces have."""
    if table.intercept < 0:
        return table
    rows = Rows(indptr=offsets(pieces), indices=np.full(pieces.sum(), table.intercept, np.int32))
    return table.but(rows=rows, starts=np.arange(len(pieces) + 1), intercept=-1)
