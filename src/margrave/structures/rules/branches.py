"""The tree of a best-first search over outputs (Lawler 1972).

To improve on an answer, one of its *suspects* must change. A branch is an answer together with the
first suspect to do so: the earlier ones keep their labels, and the answer's own branch still binds.
"""

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.scratch import copy
from margrave._jit import Floats, Ints, Record, fresh, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import span
from margrave.structures.factors import Factors, column_of, factors_in
from margrave.structures.rules.breaches import factors_of, is_formula, terms_of
from margrave.structures.rules.rulebook import Rulebook

Branch = tuple[int, int]  # an answer, and the variable that changes
ROOT = (-1, -1)  # the branch that rules nothing out


class SearchTree(Record):
    n_variables: int = 0
    bounds: Floats = fresh(Floats)  # on the branches of each answer that are still to be tried
    rows: Ints = fresh(Ints)  # for each answer: its branch, then each suspect's label; others, -1


@inline
def make_room(tree: SearchTree, n_variables: int, n_answers: int) -> None:
    tree.n_variables = n_variables
    resize(tree.bounds, n_answers)
    resize(tree.rows, n_answers * (n_variables + 2))


@inline
def _row_of(tree: SearchTree, answer: int) -> tuple[Int64s, Int64s]:
    at = answer * (tree.n_variables + 2)
    return span(tree.rows.data, at, 2), span(tree.rows.data, at + 2, tree.n_variables)


@helper
def add_answer(
    tree: SearchTree, answer: int, branch: Branch, bound: float, work: Workspace
) -> None:
    """Note ``work.labels`` as a branch's answer, with every variable a suspect."""
    origin, suspects = _row_of(tree, answer)
    origin[0], origin[1], tree.bounds.data[answer] = branch[0], branch[1], bound
    copy(work.labels.data, suspects, tree.n_variables)


@helper
def blame(
    tree: SearchTree, answer: int, book: Rulebook, rule: int, sums: Float64s, work: Workspace
) -> None:
    """If a broken hard rule counts too many of something, suspect only the variables counted."""
    index, factors, labels = book.range_starts[rule], factors_in(work), work.labels.data
    if is_formula(book, rule) or not book.only_rises[index] or sums[index] <= book.highs[index]:
        return
    _, suspects = _row_of(tree, answer)
    suspects[:] = -1
    for term in terms_of(book, index):
        first, last = factors_of(book, term, factors)
        for factor in range(first, last):
            if column_of(factors, factor, labels) == book.columns[term]:
                for variable in factors.lefts.data[factor], factors.rights.data[factor]:
                    if variable >= 0:
                        suspects[variable] = labels[variable]


@helper
def restrict(tree: SearchTree, branch: Branch, factors: Factors, scores: Float64s) -> None:
    """Rule out the labels that a branch and its ancestors do not allow."""
    answer, changed = branch
    while answer >= 0:
        origin, suspects = _row_of(tree, answer)
        for variable in range(changed):
            for label in range(factors.sizes.data[variable] if suspects[variable] >= 0 else 0):
                if label != suspects[variable]:
                    scores[factors.parts.data[variable] + label] = -np.inf
        scores[factors.parts.data[changed] + suspects[changed]] = -np.inf
        answer, changed = origin[0], origin[1]


@helper
def next_branch(tree: SearchTree, n_answers: int, branch: Branch, best: float) -> Branch:
    """Go on to the answer's next suspect, or to the most promising answer; else to the root."""
    (answer, changed), bounds = branch, tree.bounds.data
    while True:
        if answer >= 0:
            _, suspects = _row_of(tree, answer)
            for variable in range(changed + 1, len(suspects) if bounds[answer] > best else 0):
                if suspects[variable] >= 0:
                    return answer, variable
            bounds[answer] = -np.inf
        answer, changed, highest = -1, -1, best
        for other in range(n_answers):
            if bounds[other] > highest:
                answer, highest = other, bounds[other]
        if answer < 0:
            return answer, changed
