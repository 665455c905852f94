"""Tokens that are text, described by templates."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.threads import pipeline
from margrave._jit import Ids
from margrave._jit.arrays import Int32s, Int64s, offsets
from margrave._jit.decorators import expect
from margrave.features.encoder import EDGES, TOKENS, Batch, Encoder
from margrave.features.hashing import mixed
from margrave.features.rows import Rows
from margrave.features.text.cells import number_cells
from margrave.features.text.composition import composed
from margrave.features.text.expansion import (
    GRAM_BITS,
    GRAM_MASK,
    Expansion,
    ExpansionPlan,
    Join,
    Pattern,
    Source,
    add_attributes,
    expand,
)
from margrave.features.text.grams import TemplateValues, distinct_in, put_together, take_apart
from margrave.features.text.tags import Tags
from margrave.features.text.templates import FARTHEST_ROW, Macro, Template
from margrave.features.text.views import WAPITI_PADDINGS, paddings, view_named, views_of
from margrave.features.vocabulary import KeyTable, Vocabulary, checked_buckets

MOST_COLUMNS = 1000
_MOST_RECENT = 2**16  # cells
_MOST_PIECES, _LEAST_A_PIECE = 16, 4096  # of a batch that is learned on threads; the latter, tokens
_WHOLE_VIEWS = {"text", "lower", "%x", "%X"}  # whose values are likely to come as cells
_NO_VALUES = np.empty(0, np.int32)


class ColumnEncoder(Encoder):
    """Numbers each distinct cell and its views once, and expands templates on the numbers."""

    kind = "columns"
    n_columns: int

    def __init__(
        self, templates: list[Template], n_columns: int, bucket_mask: int, composes: bool = True
    ) -> None:
        """Unless it ``composes``, it reads as 0.1 did, which also hashed the numbers of values."""
        expect(expand)
        self.templates, self.bucket_mask, self.composes = templates, bucket_mask, composes
        self.hashes_text = bool(bucket_mask) and composes
        self.n_columns = checks.integer("a token's number of columns", n_columns, most=MOST_COLUMNS)
        for template in templates:
            _check(template, n_columns)
        self.scores_label_pairs = any(t.table == EDGES and not t.macros for t in templates)
        on_tokens = [_with_macro(t) for t in templates if t.table == TOKENS]
        on_edges = [t for t in templates if t.table == EDGES and t.macros]
        self.tables = [on_tokens, on_edges] if on_edges else [on_tokens]
        self.macros = [macro for template in on_tokens + on_edges for macro in template.macros]
        self.views = list(dict.fromkeys(macro.view for macro in self.macros))
        self.cells, self.values = Vocabulary(), Vocabulary(bucket_mask=GRAM_MASK * self.hashes_text)
        self.has_all_views = True  # of its cells; `subset` leaves some out
        self.recent: dict[str, bytes] = {}  # the values of other cells, met since it last learned
        self.unranked = _NO_VALUES  # the cells of a training batch, until `rank` has seen them
        self.tags = Tags([Vocabulary(bucket_mask=GRAM_MASK * bool(bucket_mask))] * n_columns)
        longest = max(len(template.macros) for template in on_tokens + on_edges)
        self.grams = [KeyTable() for _ in range(longest - 1)]  # of 2, 3, ... values
        self._plan(_NO_VALUES)

    def _plan(self, values: Int32s, origins: Sequence[Int64s] = ()) -> None:
        """Plan the expansion for the present vocabularies, and for attributes of these origins."""
        sources = list(dict.fromkeys(macro._replace(row=0) for macro in self.macros))
        streams: dict[tuple[Macro, ...], int] = {(source,): k for k, source in enumerate(sources)}
        joins: list[Join] = []

        def stream_of(macros: tuple[Macro, ...]) -> int:
            gram = tuple(macro._replace(row=macro.row - macros[0].row) for macro in macros)
            if gram not in streams:
                left, right = stream_of(gram[:-1]), stream_of(gram[-1:])
                grams = self.grams[len(gram) - 2]
                joins.append(Join(left=left, right=right, shift=gram[-1].row, grams=grams))
                streams[gram] = len(streams)
            return streams[gram]

        def expansion(table: int, templates: list[Template]) -> Expansion:
            # Grams of one length are numbered together; hash buckets serve all lengths.
            groups = [0 if self.bucket_mask else len(template.macros) for template in templates]
            attributes = {group: Ids(data=np.zeros(1, np.int32)) for group in groups}
            skeletons: dict[int, dict[tuple[str, ...], int]] = {group: {} for group in groups}
            for group, template in zip(groups, templates, strict=True):
                skeletons[group].setdefault(template.pieces, len(skeletons[group]))
            patterns = tuple(
                Pattern(
                    stream=stream_of(template.macros),
                    shift=template.macros[0].row,
                    attributes=attributes[group],
                    n_skeletons=len(skeletons[group]),
                    skeleton=skeletons[group][template.pieces],
                )
                for group, template in zip(groups, templates, strict=True)
            )
            return Expansion(patterns=patterns, first_token=table == EDGES)

        expansions = tuple(expansion(*table) for table in enumerate(self.tables))
        for own, kept in zip(expansions, origins, strict=False):
            add_attributes(own, kept, self.bucket_mask)
        reach = max(abs(m.row) if m.position is None else WAPITI_PADDINGS for m in self.macros)
        self.plan = ExpansionPlan(
            sources=tuple(self._source(macro, reach) for macro in sources),
            joins=tuple(joins),
            expansions=expansions,
            n_columns=self.n_columns,
            n_views=len(self.views),
            most_patterns=max(map(len, self.tables)),
            bucket_mask=self.bucket_mask,
            reach=reach,
            values=values,
        )

    def _source(self, macro: Macro, reach: int) -> Source:
        return Source(
            column=macro.column,
            view_index=self.views.index(macro.view),
            paddings=self._number([paddings(macro.view, reach)], [0], learn=True),
            is_fixed=macro.position is not None,
            position=macro.position or 0,
        )

    def encode(self, batch: Batch, learn: bool) -> list[Rows]:
        n_tokens = batch.starts[-1]
        encoded = self._room(n_tokens, n_tokens - np.count_nonzero(np.diff(batch.starts)))
        self._fill(encoded, Ids(), learn, batch)
        for rows in encoded:
            rows.indices = rows.indices[: rows.indptr[-1]]
        return encoded

    def refiller(self, most_tokens: int) -> tuple[list[Rows], Callable[[Batch], None]]:
        encoded = [rows.but(is_refilled=True) for rows in self._room(most_tokens, most_tokens)]
        return encoded, functools.partial(self._fill, encoded, Ids(), False)

    def _room(self, *n_rows: Any) -> list[Rows]:
        return [
            Rows(indptr=np.zeros(n + 1, np.int64), indices=np.empty(n * len(table), np.int32))
            for n, table in zip(n_rows, self.tables, strict=False)
        ]

    def _fill(self, encoded: list[Rows], scratch: Ids, learn: bool, batch: Batch) -> None:
        if learn:
            return self._learn(encoded, scratch, batch)
        cells, new, strays = number_cells(batch, self.n_columns, self.cells, False, self.tags.sets)
        if strays:
            self.tags.check(batch, len(strays), learn=False)
            cells, new = self.tags.respell(batch, strays) or (cells, new)
        new_values = self._recall(new) if new else _NO_VALUES
        expand(self.plan, batch.starts, cells, new_values, False, scratch, encoded[0], encoded[-1])

    def _learn(self, encoded: list[Rows], scratch: Ids, batch: Batch) -> None:
        """Strings need the GIL and templates do not, so threads take pieces through both."""
        if not self.has_all_views:
            self.cells, self.plan.values, self.has_all_views = Vocabulary(), _NO_VALUES, True
        n_tokens, all_cells, strays = int(batch.starts[-1]), [_NO_VALUES], list[str]()
        edges = batch.starts - offsets(np.diff(batch.starts).clip(max=1))

        def read(first: int, last: int) -> Callable[[], None]:
            piece = batch.slice(first, last)
            cells, new, own = number_cells(piece, self.n_columns, self.cells, True, self.tags.sets)
            all_cells.append(cells)
            strays.extend(own)
            self.plan = self.plan.but(values=np.append(self.plan.values, self._view(new, True)))
            places = zip(encoded, (batch.starts[first], edges[first]), strict=False)
            rest = [rows.but(indptr=rows.indptr[row:]) for rows, row in places]
            given = self.plan, piece.starts, cells, _NO_VALUES
            return functools.partial(expand, *given, True, scratch, rest[0], rest[-1])

        if batch.n_threads > 1 and n_tokens > _LEAST_A_PIECE:
            cuts = batch.cuts(max(n_tokens // _MOST_PIECES, _LEAST_A_PIECE))
            pipeline(itertools.starmap(read, cuts))
        else:
            read(0, len(batch.sequences))()
        if strays:
            self.tags.check(batch, len(strays), learn=True)
        self.recent, self.unranked = {}, np.concatenate(all_cells)

    def _tag_columns(self) -> set[int]:
        """Return the columns that may hold tags: those read, but for a first that holds words."""
        read = [macro for macro in self.macros if macro.view != "nothing"]
        has_words = any(macro.column == 0 and macro.view not in _WHOLE_VIEWS for macro in read)
        return {macro.column for macro in read} - (
            {0} if has_words or self.n_columns == 1 else set()
        )

    def _recall(self, cells: list[str]) -> Int32s:
        """Return `_view`'s answer. A stored model knows few cells, and none if it hashes."""
        if len(recent := self.recent) > _MOST_RECENT:
            recent = self.recent = {}  # other threads may be reading the old one
        if new := list(set(cells).difference(recent)):
            rows = self._view(new, learn=False).view(f"V{4 * len(self.views)}").tolist()
            recent.update(zip(new, rows, strict=True))
        return np.frombuffer(bytearray().join(map(recent.__getitem__, cells)), np.int32)

    def _view(self, cells: list[str], learn: bool) -> Int32s:
        """Return the number of each cell's value under each view."""
        views = self.views
        if self.composes:
            plain = str.__str__ if "".join(cells).isascii() else composed  # the same, sooner
            cells, views = list(map(plain, cells)), list(map(composed, views))
        return self._number(*views_of(cells, views), learn)

    def _number(self, columns: list[list[Any]], lengths: list[int], learn: bool) -> Int32s:
        if not self.hashes_text:
            return self.values.number_affixes(columns, lengths, learn)
        seen = self.values if learn else Vocabulary(bucket_mask=GRAM_MASK)  # `names` needs them
        numbers = seen.number_affixes(columns, lengths, learn=True)
        is_value = numbers >= 0
        numbers[is_value] = seen.keys()[numbers[is_value]]
        return numbers

    def n_attributes(self) -> list[int]:
        return [expansion.origins.size for expansion in self.plan.expansions]

    def rank(self, encoded: list[Rows], min_count: int, n_fixed: list[int]) -> None:
        origins = [
            expansion.origins.used()[rows.rank(expansion.origins.size, min_count, fixed)]
            for rows, expansion, fixed in zip(encoded, self.plan.expansions, n_fixed, strict=True)
        ]
        self._plan(self.plan.values, origins)
        may_start = () if any(n_fixed) else self._tag_columns()
        self.tags = self.tags.including(self.unranked, self.cells, may_start, min_count)
        self.unranked = _NO_VALUES

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        values: Any = self.values.strings(range(len(self.values)))
        if self.hashes_text:
            values = dict(zip(self.values.keys().tolist(), values, strict=True))
        names = []
        for origin in self.plan.expansions[table].origins.used()[list(attributes)].tolist():
            template, gram = self.tables[table][origin >> GRAM_BITS], origin & GRAM_MASK
            if origin < 0:
                names.append(f"#{~origin}")
            elif self.bucket_mask and len(template.macros) > 1:
                names.append(f"{template.pieces[0]}#{gram}")
            else:
                spelled: list[str] = []
                for grams in reversed(self.grams[: len(template.macros) - 1]):
                    gram, last = divmod(int(grams.keys.data[gram]), 1 << GRAM_BITS)
                    spelled.insert(0, values[last])
                names.append(template.spell([values[gram], *spelled]))
        return names

    def bucket_names(self, table: int, batch: Batch) -> list[tuple[int, str]]:
        if not self.hashes_text:
            return []
        # New encoders leave nothing out, so their rows match entry for entry.
        exact = ColumnEncoder(self.templates, self.n_columns, 0)
        hashed = ColumnEncoder(self.templates, self.n_columns, self.bucket_mask)
        names = exact.names(table, exact.encode(batch, learn=True)[table].indices.tolist())
        numbers = hashed.encode(batch, learn=True)[table].indices
        buckets = self.plan.expansions[table].patterns[0].attributes.used() if names else []
        found = zip(hashed.keys()[table][numbers].tolist(), names, strict=True)
        return [(int(buckets[k]) - 1, name) for k, name in dict.fromkeys(found) if k < len(buckets)]

    def keys(self) -> list[Int64s]:
        keys = [np.empty(size, np.int64) for size in self.n_attributes()]
        hashes = self.values.keys().view(np.uint64)
        for own, expansion, table in zip(keys, self.plan.expansions, self.tables, strict=True):
            if not self.bucket_mask:
                for group in take_apart(expansion.origins.used(), table, self.grams):
                    hashed = mixed(np.uint64(group.template), *hashes[group.values])
                    own[group.attributes] = hashed.view(np.int64)
            elif table:  # all its patterns share the buckets
                buckets = np.flatnonzero(attributes := expansion.patterns[0].attributes.used())
                own[attributes[buckets] - 1] = buckets
        return keys

    def subset(self, kept: Sequence[Int64s]) -> Self:
        new = type(self)(self.templates, self.n_columns, self.bucket_mask, self.composes)
        new.tags = self.tags
        origins = [e.origins.used()[k] for e, k in zip(self.plan.expansions, kept, strict=True)]
        if self.hashes_text:
            new._plan(_NO_VALUES, [~keys[own] for keys, own in zip(self.keys(), kept, strict=True)])
        elif self.bucket_mask:  # its buckets depend on how all values are numbered
            new.values = copy.deepcopy(self.values)
            new._plan(_NO_VALUES, origins)
        else:
            tables = zip(origins, self.tables, strict=True)
            new._take([take_apart(*own, self.grams) for own in tables], self.values)
        return new

    def _take(self, tables: list[list[TemplateValues]], known: Vocabulary) -> None:
        """Learn these attributes, with only the values that they read, in alphabetical order."""
        used = distinct_in(group.values for table in tables for group in table)
        strings, numbers = known.strings(used.tolist()), np.empty(len(known), np.int64)
        self.values.number(sorted(strings), learn=True)
        numbers[used] = self.values.number(strings, learn=False)
        tables = [[own._replace(values=numbers[own.values]) for own in table] for table in tables]
        origins, self.grams = put_together(tables, len(self.grams))
        whole = distinct_in(
            values
            for table, templates in zip(tables, self.tables, strict=True)
            for group, template in zip(table, templates, strict=True)
            for values, macro in zip(group.values, template.macros, strict=True)
            if macro.view in _WHOLE_VIEWS
        )
        self.cells, self.has_all_views = self.values.subset(whole), False
        self._plan(self._view(self.values.strings(whole.tolist()), learn=False), origins)

    def state(self) -> dict[str, Any]:
        state = {
            "templates": [(t.table, t.pieces, list(map(tuple, t.macros))) for t in self.templates],
            "n_columns": self.n_columns,
            "bucket_mask": self.bucket_mask,
            "composes": self.composes,
            "tags": self.tags.state(),
        }
        if self.hashes_text:
            return state | {"buckets": self.keys()}
        return state | {
            "cells": self.cells.state(),
            "values": self.values.state(),
            "cell_values": self.plan.values,
            "grams": [grams.keys.used() for grams in self.grams],
            "attributes": [expansion.origins.used() for expansion in self.plan.expansions],
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        templates = [
            Template(table, tuple(pieces), tuple(Macro(*macro) for macro in macros))
            for table, pieces, macros in state["templates"]
        ]
        bucket_mask = checks.integer("bucket_mask", state["bucket_mask"], 0, GRAM_MASK)
        self = cls(templates, state["n_columns"], bucket_mask, bool(state.get("composes")))
        if "tags" in state:
            self.tags = Tags.from_state(state["tags"], self.n_columns)
        if self.hashes_text:
            tables = zip(state["buckets"], self.tables, strict=True)
            self._plan(_NO_VALUES, [~checked_buckets(own, bucket_mask) for own, _ in tables])
            return self
        self.cells, self.has_all_views = Vocabulary.from_state(state["cells"]), False
        self.values = Vocabulary.from_state(state["values"])
        n_grams = [len(self.values)]  # of each length
        for length, keys in zip(range(len(self.grams)), state["grams"], strict=True):
            checks.indices("grams", keys >> GRAM_BITS, n_grams[-1])
            checks.indices("grams", keys & GRAM_MASK, n_grams[0])
            self.grams[length] = KeyTable.of(keys)
            n_grams.append(GRAM_MASK + 1 if self.bucket_mask else len(keys))
        for origins, table in zip(state["attributes"], self.tables, strict=True):
            limits = np.array([n_grams[len(template.macros) - 1] for template in table])
            checks.indices("attributes", origins >> GRAM_BITS, len(table))
            checks.indices("attributes", origins & GRAM_MASK, limits[origins >> GRAM_BITS])
        if state["cell_values"].shape != (len(self.cells) * len(self.views),):
            raise ValueError("its views do not fit its vocabulary")
        origins = [kept.astype(np.int64) for kept in state["attributes"]]
        self._plan(checks.indices("views", state["cell_values"], n_grams[0], least=-1), origins)
        return self


def _check(template: Template, n_columns: int) -> None:
    if [type(piece) for piece in template.pieces] != [str] * (len(template.macros) + 1):
        raise ValueError("a template's text does not fit its macros")
    for row, column, view, position in template.macros:
        if not 0 <= column < n_columns:
            line = template.spell([f"%x[{macro.row},{macro.column}]" for macro in template.macros])
            raise ValueError(
                f"template {line!r} reads column {column}, but tokens have {n_columns} input "
                "column(s), counted from 0"
            )
        checks.integer("a template's row", row, -FARTHEST_ROW, FARTHEST_ROW)
        checks.integer("a template's position", position or 0, -GRAM_MASK, GRAM_MASK)
        view_named(view)


def _with_macro(template: Template) -> Template:
    """Make a constant template read something, like all the others."""
    if template.macros:
        return template
    return Template(template.table, (*template.pieces, ""), (Macro(0, 0, "nothing"),))
