"""The dependency parser's model: a tree over arcs, then a choice of relation for each word."""

from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.oracles.partial import UNKNOWN
from margrave._core.oracles.parts import PartsOracle
from margrave._core.oracles.stacked import Stacked
from margrave._core.prediction import Packed
from margrave._core.threads import share_range
from margrave._core.weights import Weights
from margrave._jit.arrays import Int32s, Int64s
from margrave._models.arguments import as_importance
from margrave._models.base import Data, Labelled, Model, SolverTraits, State, TrainingSet
from margrave._models.labels import checked_classes, learn_classes, number_labels, split
from margrave._models.parser.tags import learn_tags, with_trained_tags
from margrave._models.parser.treebank import as_trees, check_sentences, count_columns
from margrave._models.partial import allowing_unknown, refuse_on_cluster
from margrave._models.saving import checked_weights
from margrave.features.arcs.heads import RUN, ArcFeatures
from margrave.features.arcs.relations import relation_rows
from margrave.features.arcs.words import ParserWords
from margrave.features.encoder import Batch
from margrave.features.frames import Name, checked_column_names
from margrave.features.sequences import as_batch, learn_columns
from margrave.features.tables import Layout, Shape
from margrave.formats.tokens.trees import INPUTS
from margrave.structures.choice import Choice
from margrave.structures.trees.tree import HeadLoss, trees

_FEWER_BITS = 4  # for relations, whose features each have a weight for every relation
_MOST_CROSSING, _MOST_ROOTED = 0.1, 0.01  # shares of trees that the decoder may be unable to give
_BARE_EVERY = 5  # sentences, one is trained on without its fine tags and morphology


class ParserModel(Model):
    kind = "DependencyParser"
    shaping = ("hash_bits",)

    n_columns_: int
    projective_: bool
    single_root_: bool
    tags: list[str]
    column_names: list[Name]  # if sentences were data frames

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
        whole = self._read(X)
        predicted: list[list[Any]] = [[]] * len(whole.sequences)

        def parse(thread: int, first: int, last: int) -> None:
            batch = whole.slice(first, last)
            words = self._words(batch)
            heads, _ = self.predictor.best(self._arcs(words, batch.starts), self.weights)
            arcs = heads.tolist()
            if len(self.classes_):
                relations = self._name_relations(words, heads, batch.starts)
                arcs = list(zip(arcs, relations, strict=True))
            predicted[first:last] = split(arcs, batch.starts)

        share_range(parse, len(predicted), self.n_jobs)
        return predicted

    def prepare(self, data: Data, earlier: Self | None, solver: SolverTraits) -> TrainingSet:
        if earlier:
            batch, self.column_names = earlier._read(data.X), earlier.column_names
        else:
            batch, self.column_names = learn_columns(data.X)
            check_sentences(batch)
        self.composes = earlier.composes if earlier else self.composes
        self.tags = learn_tags(batch, earlier.tags if earlier else [])
        importance = as_importance(data.sample_weight, len(batch.sequences))
        heads, relations, counts = as_trees(batch, data.y, "")
        known = self.known_labels(data, earlier)
        if (earlier or known) and bool(known) != bool(relations):
            raise ValueError("either all trees have relations, or none")
        self.classes_ = learn_classes(
            relations, batch.place_of_row, known, may_be_unknown=bool(relations)
        )
        self.n_columns_ = earlier.n_columns_ if earlier else count_columns(batch)
        self._choose_decoder(self.agreed.get("counts", counts), earlier)
        self._lay_out(self.settings.hash_bits)

        # So that the model also parses text from a tagger, which has only the first two columns.
        words = self._words(batch, _BARE_EVERY)
        arcs = self._arcs(words, batch.starts)
        oracle = PartsOracle.of(*arcs, HeadLoss(), heads.clip(0))
        attaching = allowing_unknown(TrainingSet(oracle, importance), arcs.structure, heads)
        self._relation_counts = np.zeros((2, len(self.classes_)), np.int64)
        if not relations:
            return attaching

        truth = number_labels(relations, self.classes_)
        np.add.at(self._relation_counts, ((heads[heads != UNKNOWN] == 0).astype(np.intp), truth), 1)
        if earlier:
            self._relation_counts[:, self._places_of(earlier)] += earlier._relation_counts
        loss = LabelLoss.of(cost_matrix("hamming", self.classes_.tolist()))
        naming = PartsOracle.of(*self._relations(words, heads, batch.starts), loss, truth)
        return TrainingSet(Stacked.of(attaching.oracle, naming), np.tile(attaching.importance, 2))

    def labelled(self, data: Data) -> Labelled:
        batch = self._read(data.X, f"X{data.suffix}")
        heads = as_trees(batch, data.y, data.suffix).heads
        return Labelled(self._arcs(self._words(batch), batch.starts), heads, heads != UNKNOWN)

    def carry(self, earlier: Self, weights: Weights) -> Weights:
        return self.layout.carry(weights, earlier.layout, {LABELS: self._places_of(earlier)})

    def survey(self, data: Data) -> Any:
        check_sentences(batch := learn_columns(data.X)[0])
        heads, relations, counts = as_trees(batch, data.y, "")
        refuse_on_cluster(UNKNOWN in heads)
        return list(set(relations)), counts

    def settle(self, surveys: list[Any]) -> dict[str, Any]:
        found = [label for some, _ in surveys for label in some]
        labels = learn_classes(found, str, may_be_unknown=bool(found)).tolist()
        return {"labels": labels, "counts": np.sum([counts for _, counts in surveys], axis=0)}

    def state(self) -> State:
        return {
            "labels": self.classes_.tolist(),
            "relation_counts": self._relation_counts.ravel(),
            "n_columns": self.n_columns_,
            "tags": self.tags,
            "column_names": self.column_names,
            "composes": self.composes,
            "hash_bits": self.n_bits,
            "projective": self.projective_,
            "single_root": self.single_root_,
            "weights": self.weights.values,
        }

    def restore(self, state: State) -> None:
        self.classes_ = checked_classes(state["labels"]) if state["labels"] else np.array([])
        self._relation_counts = state["relation_counts"].reshape(2, len(self.classes_))
        self.n_columns_ = checks.integer("n_columns", state["n_columns"], most=len(INPUTS))
        self.projective_, self.single_root_ = bool(state["projective"]), bool(state["single_root"])
        self.tags = list(map(str, state.get("tags", ())))
        self.column_names = checked_column_names(state.get("column_names", []))
        self.composes = bool(state.get("composes", False))
        self._lay_out(state["hash_bits"])
        self.weights = checked_weights(state["weights"], self.layout.size)

    def _read(self, X: Any, name: str = "X") -> Batch:
        check_sentences(batch := as_batch(X, name, self.column_names))
        return with_trained_tags(batch, self.tags, name)

    def _words(self, batch: Batch, bare_every: int | None = None) -> ParserWords:
        return ParserWords(batch, self.n_columns_, bare_every, self.composes)

    def _choose_decoder(self, counts: Int64s, earlier: Self | None) -> None:
        n_trees, n_crossing, n_rooted = counts.tolist()
        for name, suits in [
            ("projective", n_crossing <= _MOST_CROSSING * n_trees),
            ("single_root", n_rooted <= _MOST_ROOTED * n_trees),
        ]:
            given = getattr(self.settings, name)
            if not isinstance(given, bool | np.bool_):
                checks.one_of(name, given, ("auto", True, False))
                given = getattr(earlier, f"{name}_", suits)
            setattr(self, f"{name}_", bool(given))

    def _lay_out(self, hash_bits: Any) -> None:
        bits = self.n_bits = checks.integer("hash_bits", hash_bits, least=8, most=26)
        shapes = {"arcs": Shape(2**bits + RUN, 1, False)}  # first, where `ArcFeatures` reads them
        if len(self.classes_):
            shapes[LABELS] = Shape(2 ** (bits - _FEWER_BITS), len(self.classes_), True)
        self.layout = Layout(shapes)

    def _arcs(self, words: ParserWords, starts: Int64s) -> Packed:
        features = ArcFeatures.of(words, self.n_bits, self.layout.size)
        return Packed(features, trees(starts, self.projective_, self.single_root_))

    def _relations(self, words: ParserWords, heads: Int32s, starts: Int64s) -> Packed:
        """Pack the choice of a relation for each word whose head is known."""
        rows = relation_rows(words, heads.clip(0), self.n_bits - _FEWER_BITS)
        if len(known := np.flatnonzero(heads != UNKNOWN)) < len(heads):
            rows, starts = rows.subset(known), known.searchsorted(starts)
        choice = Choice(starts=starts, n_labels=len(self.classes_))
        return Packed(self.layout.features(choice.blocks(), {LABELS: rows}), choice)

    def _name_relations(self, words: ParserWords, heads: Int32s, starts: Int64s) -> Any:
        chosen, _ = self.predictor.best(self._relations(words, heads, starts), self.weights)
        # The root's relations and the others' are kept apart, as far as they were in training.
        counts, kinds = self._relation_counts, (heads == 0).astype(np.intp)
        chosen = np.where(counts[kinds, chosen] > 0, chosen, counts.argmax(axis=1)[kinds])
        return self.classes_[chosen].tolist()

    def _places_of(self, earlier: Self) -> Int32s:
        return number_labels(earlier.classes_.tolist(), self.classes_)
