"""`Structure.marginalise` under rules: in a trellis if there are ties, else by the inner sum."""

import math
from typing import TYPE_CHECKING

from margrave._core.contract import Workspace
from margrave._jit import helper, inline
from margrave._jit.arrays import Int64s
from margrave.structures.factors import Factors, factors_in
from margrave.structures.rules.breaches import learned_part, visit_parts
from margrave.structures.rules.counting import states_of
from margrave.structures.rules.folding import fold, unfold
from margrave.structures.rules.rulebook import Rulebook
from margrave.structures.rules.timing import count_cells

if TYPE_CHECKING:
    from margrave.structures.rules.constrained import Constrained

_ROUGH_CELLS = 512  # cells × states for each variable, in a sum that only sets a temperature


@helper
def sum_under_rules(ruled: "Constrained", example: int, for_runs: bool, work: Workspace) -> float:
    book, folded, factors = ruled.book, fold(ruled, example, work), factors_in(work)
    ties, log_sum = folded.ties.data[: folded.ties.size], math.nan
    needs_trellis = for_runs and ruled.inner.is_pairwise()
    if needs_trellis or (len(ties) and not (ruled.is_rough and _is_costly(book, ties, factors))):
        log_sum = ruled.sum_in_trellis(example, folded.ties, work)
    if math.isnan(log_sum) and for_runs:
        log_sum = ruled.inner.marginalise_for_runs(example, work)
    elif math.isnan(log_sum):
        log_sum = ruled.inner.marginalise(example, work)
    unfold(folded, work)

    marginals = work.marginals.data
    for rule in folded.rules.data[: folded.rules.size]:  # the expected breaches of folded rules
        if book.learned[rule] >= 0 and book.is_additive[rule]:
            index = book.range_starts[rule]
            total = visit_parts(book, index, factors, marginals, 0.0)
            marginals[learned_part(book, rule, work)] = total * book.units[index]
    return log_sum


@inline
def _is_costly(book: Rulebook, ties: Int64s, factors: Factors) -> bool:
    cells = float(count_cells(factors))
    for rule in ties:
        cells *= states_of(book, rule)
    return cells > _ROUGH_CELLS * factors.sizes.size
