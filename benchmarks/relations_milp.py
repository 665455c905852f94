"""Entity-relation inference as an integer program for SciPy, apart from Margrave's decoders.

There is a 0/1 variable for each label of each mention and pair, and none for edges: where a
relation has one type of head and one of tail, its edges' weights join its own score.
"""

import functools
from typing import Any

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csc_array

from margrave.features.mentions.sentences import ordered_pairs


class Milp:
    """Scores and matrices are built here, so that `optima` only calls the solver."""

    def __init__(self, model: Any, sentences: list[Any]) -> None:
        layout, weights, entities = model._layout, model._weights, model.classes_.tolist()
        self.n_entities, self.counts = len(entities), [len(s.mentions) for s in sentences]
        self.arguments = [  # of each relation label after the empty one
            [entities.index(kind) for (kind,) in model.arguments_[relation]]
            for (relation,) in model.relation_labels_[1:]
        ]
        on_mentions, on_pairs = (
            rows.matrix(layout.shapes[k].n_attributes) @ layout.coefficients(weights, k)
            + layout.intercept(weights, k)
            for k, rows in enumerate(model._encode(sentences, learn=False))
        )
        # Every pair first gets the edge weights of no relation; a relation then trades them in.
        edges = [layout.intercept(weights, k).reshape(-1, len(entities)) for k in (2, 3)]
        on_mentions += np.outer(np.repeat(self.counts, self.counts) - 1, edges[0][0] + edges[1][0])
        for label, types in enumerate(self.arguments, 1):
            for table, kind in zip(edges, types, strict=True):
                on_pairs[:, label] += table[label, kind] - table[0, kind]
        n = np.array(self.counts)
        self.tables = list(
            zip(
                np.split(on_mentions, n.cumsum()[:-1]),
                np.split(on_pairs, (n * (n - 1)).cumsum()[:-1]),
                strict=True,
            )
        )
        constraints_for = functools.cache(self._constraints)
        self.programs = [
            (-np.concatenate(tables, None), constraints_for(n))
            for tables, n in zip(self.tables, self.counts, strict=True)
        ]

    def optima(self) -> list[float]:
        solve = functools.partial(
            milp, integrality=1, bounds=Bounds(0, 1), options={"mip_rel_gap": 0}
        )
        return [-solve(costs, constraints=rows).fun for costs, rows in self.programs]

    def scores_of(self, labels: Any) -> list[float]:
        """Return each sentence's score for these labels of all variables; NaN if not legal."""
        scores, remaining = [], iter(labels)
        for tables, (costs, rows) in zip(self.tables, self.programs, strict=True):
            chosen = [np.eye(len(row))[next(remaining)] for table in tables for row in table]
            x = np.concatenate(chosen)
            scores.append(-costs @ x if np.min(rows.residual(x)) >= 0 else np.nan)
        return scores

    def _constraints(self, n: int) -> LinearConstraint:
        """Each variable has one label, and the relations that need a type sum to at most it."""
        pairs, width = ordered_pairs(n), len(self.arguments) + 1
        mentions = np.arange(n * self.n_entities).reshape(n, -1)
        relations = mentions.size + np.arange(len(pairs) * width).reshape(-1, width)
        rows = [dict.fromkeys(labels, 1) for labels in (*mentions, *relations)]
        n_equal = len(rows)
        for pair, labels in zip(pairs, relations, strict=True):
            for role, mention in enumerate(pair):
                needs = np.array(self.arguments)[:, role]
                for kind in set(needs):
                    needing = dict.fromkeys(labels[1:][needs == kind], 1)
                    rows.append(needing | {mentions[mention, kind]: -1})
        places, columns, values = np.transpose(
            [(k, *entry) for k, row in enumerate(rows) for entry in row.items()]
        )
        is_equal = np.arange(len(rows)) < n_equal
        matrix = csc_array((values.astype(float), (places.astype("i4"), columns.astype("i4"))))
        return LinearConstraint(matrix, np.where(is_equal, 1, -np.inf), is_equal.astype(float))
