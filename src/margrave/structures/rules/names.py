"""Translate what a rule counts, by name, into the factors of each kind of structure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from margrave._core.spelling import match
from margrave.metrics.schemes import extract_spans, joins
from margrave.structures.automaton.machines import Machine, bounding_runs, forbidding
from margrave.structures.chain import structure as chain
from margrave.structures.factors import pair_columns
from margrave.structures.graph import relations as graph
from margrave.structures.rules.language import Count, Pattern

EVERY = 2**40  # in place of a position

# A group of factors has the number of its block.
_FIRST, _TRANSITIONS = map(chain.BLOCKS.index, (chain.FIRST, chain.TRANSITIONS))
_ENTITIES, _RELATIONS, _HEADS, _TAILS = map(
    graph.BLOCKS.index, (graph.ENTITIES, graph.RELATIONS, graph.HEADS, graph.TAILS)
)


class Term(NamedTuple):
    """How many of a group's factors choose a column; or whether the one at a position does."""

    group: int
    position: int
    column: int


class Names:
    """For variables of one kind in group 0, and the edges between them in another."""

    what = "a graph"
    pair_group = 1

    def __init__(self, labels: Sequence[Any], is_symmetric: bool = False) -> None:
        self.labels, self.is_symmetric = list(labels), is_symmetric
        self.pairs = pair_columns(len(labels), len(labels), is_symmetric)
        self.widths = [len(labels), self.pairs.max() + 1]  # of each group

    def terms(self, count: Count) -> list[Term]:
        match count:
            case ("label", names):
                return [Term(0, EVERY, label) for label in find(names, self.labels)]
            case ("label", position, names):
                return [Term(0, position, label) for label in find(names, self.labels)]
            case ("other", position, names):
                return [Term(0, position, label) for label in others(names, self.labels)]
            case ("pair", sources, targets, *where):
                columns = self.pairs[np.ix_(find(sources, self.labels), find(targets, self.labels))]
                return [
                    Term(self.pair_group, where[0] if where else EVERY, k)
                    for k in np.unique(columns)
                ]
        raise self.refusal(count)

    def machines(self, pattern: Pattern, horizon: int) -> list[Machine]:
        """Return automata that are right for chains of up to ``horizon`` tokens."""
        raise ValueError(f"it is for sequences, not for {self.what}")

    def refusal(self, count: Count) -> ValueError:
        meant = {"span": "spans", "pair": "transitions", "misfit": "relations"}
        return ValueError(f"{self.what} has no {meant.get(count[0], 'positions')}")


class ChainNames(Names):
    what = "a sequence"
    pair_group = _TRANSITIONS

    def __init__(self, labels: Sequence[Any]) -> None:
        super().__init__(labels)
        self.widths = [len(labels)] * 3 + [len(labels) ** 2]

    def terms(self, count: Count) -> list[Term]:
        if count[0] != "span":
            return super().terms(count)
        # See where spans start in every sequence of two labels.
        n_labels, terms = len(self.labels), set()
        ids = np.indices((n_labels, n_labels)).reshape(2, -1).T.ravel()
        found, kinds = extract_spans(self.labels, ids, np.arange(0, len(ids) + 1, 2))
        kinds = [*kinds, *self.labels]
        for kind in find_first(count[1], kinds):
            if (label := kind - len(kinds) + n_labels) < 0:
                begins = found[found[:, 2] == kind, 0]
            else:
                is_own = np.isin(ids, find(self.labels[label], self.labels))
                is_new = (np.arange(len(ids)) % 2 == 0) | ~np.roll(is_own, 1)
                begins = np.flatnonzero(is_own & is_new)
            terms |= {Term(_TRANSITIONS, EVERY, t // 2) for t in begins if t % 2}
            terms |= {Term(_FIRST, EVERY, ids[t]) for t in begins if not t % 2}
        return sorted(terms)

    def machines(self, pattern: Pattern, horizon: int) -> list[Machine]:
        if pattern.word == "forbid":
            return [forbidding([self._flags(names) for names in pattern.arguments])]
        (names, least, most, open_ends), n = pattern.arguments, len(self.labels)
        bounds = min(least, horizon + 1), most if most and most < horizon else None, open_ends
        singles, kinds = extract_spans(self.labels, np.arange(n), np.arange(n + 1))
        found = []
        for k in find_first(names, [*self.labels, *kinds]):
            if k < n:
                inside, joined = self._flags(self.labels[k]), np.ones((n, n), bool)
            else:
                inside = np.isin(np.arange(n), singles[singles[:, 2] == k - n, 0])
                joined = joins(self.labels)
            found.append(bounding_runs(inside, joined, *bounds))
        return found

    def _flags(self, names: Any) -> Any:
        return np.isin(np.arange(len(self.labels)), find(names, self.labels))


class RowNames(Names):
    """For a multilabel row: a variable for each label, which is 0 or 1."""

    what = "a multilabel row"

    def __init__(self, labels: Sequence[Any]) -> None:
        self.labels, self.widths = list(labels), [2, 4]

    def terms(self, count: Count) -> list[Term]:
        match count:
            case ("label", names):
                return [Term(0, label, 1) for label in find(names, self.labels)]
            case ("label" | "other" as kind, position, values):
                chosen = (find if kind == "label" else others)(values, [0, 1])
                return [Term(0, position, value) for value in chosen]
        raise self.refusal(count)


class RelationNames(Names):
    """For entities and relations, with edges from a relation to its head and tail.

    Each relation variable's label is a tuple of relation types, empty for none.
    """

    what = "an entity-relation model"

    def __init__(self, entities: Sequence[Any], relations: Sequence[tuple[Any, ...]]) -> None:
        self.labels, self.relations = list(entities), list(relations)
        self.types = sorted({name for label in relations for name in label}, key=repr)
        self.widths = [len(entities), len(relations), *[len(entities) * len(relations)] * 2]

    def terms(self, count: Count) -> list[Term]:
        match count:
            case ("label", names):
                n_entities, found = len(self.labels), find_first(names, self.labels + self.types)
                terms = [Term(_ENTITIES, EVERY, k) for k in found if k < n_entities]
                types = [k - n_entities for k in found if k >= n_entities]
                return terms + [Term(_RELATIONS, EVERY, k) for t in types for k in self._holding(t)]
            case ("misfit", relations, heads, tails):
                return [
                    Term(group, EVERY, label * len(self.labels) + entity)
                    for relation in find(relations, self.types)
                    for label in self._holding(relation)
                    for group, allowed in ((_HEADS, heads), (_TAILS, tails))
                    for entity in others(allowed, self.labels)
                ]
            case ("pair", *_):
                raise self.refusal(count)
        return super().terms(count)

    def _holding(self, relation: int) -> list[int]:
        return [k for k, label in enumerate(self.relations) if self.types[relation] in label]


def find(names: Any, known: list[Any]) -> list[int]:
    """Return every index of a name, or of each in a list. Hidden states repeat their label's."""
    wanted = {known[index] for index in find_first(names, known)}
    return [index for index, name in enumerate(known) if name in wanted]


def find_first(names: Any, known: list[Any]) -> list[int]:
    """Return one index for each name, where things of several kinds may share it."""
    found = []
    for name in names if isinstance(names, list) else [names]:
        index = known.index(name) if name in known else match([name], known)[name]
        if index < 0:
            import difflib

            near = difflib.get_close_matches(str(name), list(map(str, known)), 1)
            hint = (
                f"did you mean {near[0]!r}?"
                if near
                else f"there are {list(dict.fromkeys(known))!r:.200}"
            )
            raise ValueError(f"there is no label {name!r}; {hint}")
        found.append(index)
    return sorted(set(found))


def others(names: Any, known: list[Any]) -> list[int]:
    return sorted(set(range(len(known))) - set(find(names, known)))
