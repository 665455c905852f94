"""The dependency parser."""

import itertools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.contract import Features, Oracle, Structure
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.oracles.parts import PartsOracle
from margrave._core.oracles.stacked import Stacked
from margrave._core.threads import count_threads, share_range
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave.estimators.arguments import as_importance
from margrave.estimators.engine import Layout, predict_labels
from margrave.estimators.labels import checked_classes, learn_classes, number_labels
from margrave.estimators.linear import LinearModel
from margrave.estimators.saving import checked_weights
from margrave.estimators.treebank import as_sentences, as_trees, count_columns
from margrave.features.arcs.heads import RUN, ArcFeatures
from margrave.features.arcs.relations import relation_rows
from margrave.features.arcs.words import Words
from margrave.features.tables import Shape
from margrave.formats.tokens.trees import INPUTS
from margrave.structures.choice import Choice
from margrave.structures.trees.tree import HeadLoss, trees

_HEADS, _RELATIONS = range(2)  # the tables of weights
_FEWER_BITS = 4  # for relations, whose features each have a weight for every relation
_MOST_CROSSING, _MOST_ROOTED = 0.1, 0.01  # shares of trees that the decoder may be unable to give
_BARE_EVERY = 5  # sentences, one is trained on without its fine tags and morphology


class DependencyParser(LinearModel):
    """Give each word a head, by scoring arcs, and then a relation, by looking at the whole tree.

    A token is a word, or a tuple of the first two or more of: word, tag, fine tag and morphology,
    as in CoNLL-U's FORM, UPOS, XPOS and FEATS. Its output is a pair (head, relation), or just a
    head. A head is 0 for the root, or a word counted from 1.

    Parameters
    ----------
    projective : "auto" or bool, default="auto"
        True lets no arcs cross (Eisner's algorithm); False allows any tree (Chu-Liu-Edmonds).
        "auto" is True unless arcs cross in over a tenth of the training trees.
    single_root : "auto" or bool, default="auto"
        Attach exactly one word to the root. "auto" is True if 99% of the training trees do.
    hash_bits : int, default=21
        Arcs' features share ``2 ** hash_bits`` weights, and each relation's a 16th of that.
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray
        The relations, sorted; empty if only heads were given.
    projective_, single_root_ : bool
    n_columns_ : int
    {training attributes}

    Examples
    --------
    >>> X = [[("Birds", "NOUN"), ("sing", "VERB")]]
    >>> DependencyParser().fit(X, [[(2, "nsubj"), (0, "root")]]).predict(X)
    [[(2, 'nsubj'), (0, 'root')]]
    """

    _shaping = ("hash_bits",)

    def __init__(
        self,
        *,
        projective: bool | str = "auto",
        single_root: bool | str = "auto",
        hash_bits: int = 21,
        solver: Any = "margin-perceptron",
        C: float = 0.1,
        slack: str = "auto",
        tol: float = 0.05,
        max_iter: int | None = None,
        max_time: float | None = None,
        patience: int | None = 5,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> list[list[Any]]:
        """Return the best tree for each sentence.

        Parameters
        ----------
        X : iterable of sentences
            Of at most 1,000 tokens each, with the columns given to `fit`.

        Returns
        -------
        list of lists of (head, relation), or of heads
        """
        self._check_fitted()
        whole = as_sentences(X)
        predicted: list[list[Any]] = [[]] * len(whole.sequences)

        def parse(thread: int, first: int, last: int) -> None:
            batch = whole.slice(first, last)
            words = Words(batch, self.n_columns_)
            heads = predict_labels(*self._arcs(words, batch.starts), self._weights)
            arcs = heads.tolist()
            if len(self.classes_):
                arcs = list(
                    zip(arcs, self._name_relations(words, heads, batch.starts), strict=True)
                )
            predicted[first:last] = [
                arcs[a:b] for a, b in itertools.pairwise(batch.starts.tolist())
            ]

        share_range(parse, len(predicted), count_threads(self.n_jobs))
        return predicted

    def _name_relations(self, words: Words, heads: Int32s, starts: Int64s) -> Any:
        chosen = predict_labels(*self._relations(words, heads, starts), self._weights)
        # The root's relations and the others' are kept apart, as far as they were in training.
        counts, kinds = self._relation_counts, (heads == 0).astype(np.intp)
        chosen = np.where(counts[kinds, chosen] > 0, chosen, counts.argmax(axis=1)[kinds])
        return self.classes_[chosen].tolist()

    def _arcs(self, words: Words, starts: Int64s) -> tuple[Features, Structure]:
        features = ArcFeatures.of(
            words, self._bits, self._layout.offsets[_HEADS], self._layout.size
        )
        return features, trees(starts, self.projective_, self.single_root_)

    def _relations(self, words: Words, heads: Int32s, starts: Int64s) -> tuple[Features, Structure]:
        rows = relation_rows(words, heads, self._bits - _FEWER_BITS)
        features = self._layout.features([None, (rows, starts)])
        choice = Choice(starts=starts, n_labels=len(self.classes_))
        return features.but(tables=features.tables[_RELATIONS:]), choice

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        batch = as_sentences(X)
        importance = as_importance(sample_weight, len(batch.sequences))
        heads, relations, counts = as_trees(batch, y, "")
        known = self._known_labels(earlier)
        if (earlier or known) and bool(known) != bool(relations):
            raise ValueError("either all trees have relations, or none")
        self.classes_ = learn_classes(relations or [], batch.place_of_row, known)
        self.n_columns_ = earlier.n_columns_ if earlier else count_columns(batch)
        self._choose_decoder(counts, earlier)
        self._lay_out(self.hash_bits)

        # So that the model also parses text from a tagger, which has only the first two columns.
        words = Words(batch, self.n_columns_, _BARE_EVERY)
        oracle = PartsOracle.of(*self._arcs(words, batch.starts), HeadLoss(), heads)
        self._relation_counts = np.zeros((2, len(self.classes_)), np.int64)
        if not relations:
            return oracle, importance

        truth = number_labels(relations, self.classes_)
        np.add.at(self._relation_counts, ((heads == 0).astype(np.intp), truth), 1)
        if earlier:
            self._relation_counts[:, self._places_of(earlier)] += earlier._relation_counts
        loss = LabelLoss.of(cost_matrix("hamming", self.classes_.tolist()))
        naming = PartsOracle.of(*self._relations(words, heads, batch.starts), loss, truth)
        return Stacked.of(oracle, naming), np.tile(importance, 2)

    def _choose_decoder(self, counts: Int64s, earlier: Any) -> None:
        n_trees, n_crossing, n_rooted = counts.tolist()
        for name, suits in [
            ("projective", n_crossing <= _MOST_CROSSING * n_trees),
            ("single_root", n_rooted <= _MOST_ROOTED * n_trees),
        ]:
            given = getattr(self, name)
            if not isinstance(given, bool | np.bool_):
                checks.one_of(name, given, ("auto", True, False))
                given = getattr(earlier, f"{name}_", suits)
            setattr(self, f"{name}_", bool(given))

    def _lay_out(self, hash_bits: Any) -> None:
        self._bits = checks.integer("hash_bits", hash_bits, least=8, most=26)
        shapes = [Shape(2**self._bits + RUN, 1, False)]
        if len(self.classes_):
            shapes.append(Shape(2 ** (self._bits - _FEWER_BITS), len(self.classes_), True))
        self._layout = Layout(*shapes)

    def _survey(self, X: Any, y: Any, sample_weight: Any) -> Any:
        batch = as_sentences(X)
        _, relations, counts = as_trees(batch, y, "")
        return learn_classes(relations or [], batch.place_of_row).tolist(), counts

    def _settle(self, surveys: list[Any]) -> dict[str, Any]:
        self._choose_decoder(np.sum([counts for _, counts in surveys], axis=0), None)
        labels = [label for some, _ in surveys for label in some]
        decoder = {"projective": self.projective_, "single_root": self.single_root_}
        return {"_declared_labels": labels, **decoder}

    def _places_of(self, earlier: Self) -> Int32s:
        return number_labels(earlier.classes_.tolist(), self.classes_)

    def _carry(self, earlier: Self, weights: Weights) -> Weights:
        columns = [slice(None), self._places_of(earlier)][: len(self._layout.shapes)]
        return self._layout.carry(weights, earlier._layout, columns)

    def _scorer(self, X: Any, y: Any, suffix: str) -> Callable[[Weights], float]:
        batch = as_sentences(X, f"X{suffix}")
        truth, n_threads = as_trees(batch, y, suffix).heads, count_threads(self.n_jobs)
        packed = self._arcs(Words(batch, self.n_columns_), batch.starts)
        return lambda weights: float(np.mean(predict_labels(*packed, weights, n_threads) == truth))

    def _state(self) -> dict[str, Any]:
        return {
            "labels": self.classes_.tolist(),
            "relation_counts": self._relation_counts.ravel(),
            "n_columns": self.n_columns_,
            "hash_bits": self._bits,
            "projective": self.projective_,
            "single_root": self.single_root_,
            "weights": self._weights.values,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.classes_ = checked_classes(state["labels"]) if state["labels"] else np.array([])
        self._relation_counts = state["relation_counts"].reshape(2, len(self.classes_))
        self.n_columns_ = checks.integer("n_columns", state["n_columns"], most=len(INPUTS))
        self.projective_, self.single_root_ = bool(state["projective"]), bool(state["single_root"])
        self._lay_out(state["hash_bits"])
        self._weights = checked_weights(state["weights"], self._layout.size)
