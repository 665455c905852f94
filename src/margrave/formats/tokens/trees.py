"""Dependency trees in CoNLL-U."""

import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from margrave._core.doubts import doubt
from margrave.formats.faults import refuse
from margrave.formats.files import Source
from margrave.formats.pieces import held
from margrave.formats.positions import Column, choose_inputs
from margrave.formats.text import display_name, read_text
from margrave.formats.tokens import conllu
from margrave.formats.tokens.conllu import FIELDS, FIELDS_OF_TREES, ConlluFile
from margrave.formats.tokens.parsed_file import ParsedFile, Token, cut
from margrave.formats.wording import count_of

INPUTS = ("FORM", "UPOS", "XPOS", "FEATS")
HEAD, DEPREL, _DEPS = map(FIELDS.index, ("HEAD", "DEPREL", "DEPS"))
BLANKS = frozenset(("_", ""))

Place = Callable[[int], str]  # names a token, given its index among all
LabelledTrees = tuple[list[list[Token]], list[list[Any]]]

_INTEGER = re.compile(r"-?[0-9]{1,18}")


def read_trees(
    path: Source, columns: Sequence[Column] | None = None, *, encoding: str | None = None
) -> LabelledTrees:
    """Read a CoNLL-U file as training or test data for a `DependencyParser`.

    Parameters
    ----------
    path : str, path-like or file
        The file, plain or compressed; ``"-"`` is standard input.
    columns : sequence of str or int, optional
        One to four fields, which serve as word, tag, fine tag and morphology. By default FORM,
        UPOS, XPOS and FEATS; in a file with no UPOS, FORM and any XPOS.
    encoding : str, optional
        The file's encoding, detected by default.

    Returns
    -------
    X : list of list of str or tuple
        The words of each sentence: strings for one input field, tuples for several.
    y : list of list of (int, str), or of int
        Each word's head and relation; just its head if the file has no relations. A head of ``_``
        gives None, and a root that heads itself gives 0.

    Raises
    ------
    ValueError
        With the file and lines, if heads are out of range, or if heads form a cycle.
    """
    table = parse_treebank(read_text(path, encoding), display_name(path))
    return table.tokens(input_fields(table, columns)), trees_in(table)


def parse_treebank(text: str, name: str) -> ConlluFile:
    table = conllu.parse(text, name)
    if tuple(table.column_names[: len(FIELDS_OF_TREES)]) != FIELDS_OF_TREES:
        raise ValueError(f"{name}: a parser needs {' '.join(FIELDS_OF_TREES)} as the first fields")
    return table


def input_fields(table: ParsedFile, columns: Sequence[Column] | None) -> list[int]:
    """Return the positions of a parser's inputs in CoNLL-U, given the user's choice or None."""
    inputs = choose_inputs(table.name, table.index, HEAD, columns, _filled_inputs(table))
    if len(inputs) > len(INPUTS) or not {DEPREL, _DEPS}.isdisjoint(inputs):
        raise ValueError(
            f"a parser's inputs are at most {len(INPUTS)} fields, such as {','.join(INPUTS)}, "
            "and none may hold the tree"
        )
    return inputs


def is_blank(table: ParsedFile, field: int) -> bool:
    return bool(table.token_lines) and BLANKS.issuperset(table.columns[field])


def _filled_inputs(table: ParsedFile) -> list[int]:
    """Without UPOS, take XPOS as the tag; without either, take the words alone."""
    form, upos, xpos, _ = usual = list(map(table.index, INPUTS))
    if not is_blank(table, upos):
        return usual
    return [form] if is_blank(table, xpos) else [form, xpos]


def trees_in(table: ParsedFile) -> list[list[Any]]:
    """Return each sentence's pairs (head, relation), or its heads if there are no relations."""
    table.require_tokens()
    cells, relations = table.columns[HEAD], table.columns[DEPREL]
    if BLANKS.issuperset(cells):
        doubt(ValueError(f"{table.where(0)}: the head is missing, as are all the others"))
    if wrong := {cell for cell in set(cells) - BLANKS if not _INTEGER.fullmatch(cell)}:
        found = ((table.where(k), cell) for k, cell in enumerate(cells) if cell in wrong)
        refuse(table.name, (f"{at}: the head is {x!r:.40}, not a word's number" for at, x in found))
    heads = [None if cell in BLANKS else int(cell) for cell in cells]
    for start, stop in pairwise(table.bounds):
        if 0 not in (own := heads[start:stop]):  # then the root heads itself, as in spaCy
            heads[start:stop] = [0 if head == word else head for word, head in enumerate(own, 1)]
    check_heads(heads, table.bounds, table.where, table.name)
    blanks = [k for k, x in enumerate(relations) if x in BLANKS and heads[k] is not None]
    lacking = held(
        table.name, "lacks a relation", lambda: table.where(min(blanks)) if blanks else None
    )
    if not held(table.name, "has relations", lambda: not BLANKS.issuperset(relations) or None):
        return cut(heads, table.bounds)
    if lacking:
        raise ValueError(
            f"{lacking}: the relation is missing; give one for every word, or for none"
        )
    arcs = zip(heads, relations, strict=True)
    return cut([None if arc[0] is None else arc for arc in arcs], table.bounds)


def check_heads(
    heads: Sequence[int | None], bounds: Sequence[int], place: Place, name: str = ""
) -> None:
    """Raise ValueError unless each sentence's known heads can lead from every word to the root."""
    refuse(name, _faults(heads, bounds, place))


def _faults(heads: Sequence[int | None], bounds: Sequence[int], place: Place) -> Iterator[str]:
    for start, stop in pairwise(bounds):
        above = [0, *(head or 0 for head in heads[start:stop])]
        far = [word for word, head in enumerate(above) if not 0 <= head < len(above)]
        for word in far:
            yield (
                f"{place(start + word - 1)}: the head is {above[word]}, but the sentence has "
                f"{count_of(stop - start, 'word')}; they count from 1, and 0 is the root"
            )
        if not far and (cycle := _find_cycle(above)):
            yield (
                f"{place(start + cycle[0] - 1)}: the heads form a cycle, "
                f"{' -> '.join(map(str, [*cycle, cycle[0]])):.80}"
            )


def _find_cycle(above: list[int]) -> list[int]:
    reached_from = [-1] + [0] * (len(above) - 1)
    for first in range(1, len(above)):
        word = first
        while not reached_from[word]:
            reached_from[word], word = first, above[word]
        if reached_from[word] == first:
            cycle = [word]
            while above[cycle[-1]] != word:
                cycle.append(above[cycle[-1]])
            return cycle
    return []


def with_trees(table: ParsedFile, heads: list[str], relations: list[str]) -> str:
    """Return the text of a CoNLL-U file with these cells for its words, and no stale DEPS."""
    new = {"DEPREL": relations, "DEPS": ["_"] * len(heads)}
    columns = list(map(new.get, table.column_names, table.columns))
    return dataclasses.replace(table, columns=columns).with_predictions(heads, HEAD)


def as_conllu(file: ParsedFile, sources: dict[int, int]) -> ConlluFile:
    """Rewrite a column file, given the column that each field comes from.

    Its comments and document markers become comments of the sentence that they precede or are in.
    """
    fields = [["_"] * len(file.token_lines) for _ in FIELDS]
    fields[0] = [str(k + 1) for a, b in pairwise(file.bounds) for k in range(b - a)]
    for field, column in sources.items():
        fields[field] = [cell or "_" for cell in file.columns[column]]
    taken = {*file.token_lines, getattr(file, "header_line", None)}

    def comments(first: int, last: int) -> list[str]:
        lines = file.lines[first:last] if file.format == "columns" else []
        others = (line.strip() for k, line in enumerate(lines, first) if k not in taken)
        return [line if line[0] == "#" else f"# {line}" for line in others if line]

    lines: list[str] = []
    token_lines: list[int] = []
    done = 0  # lines of the file
    for start, stop in pairwise(file.bounds):
        lines += comments(done, done := file.token_lines[stop - 1] + 1)
        token_lines += range(len(lines), len(lines) + stop - start)
        lines += [""] * (stop - start + 1)  # the words' lines are written from the fields
    lines += [*comments(done, len(file.lines)), ""]
    found = token_lines, file.bounds, fields, FIELDS, "\t"
    return ConlluFile(file.name, lines, *found, format="conllu", has_keys=True)
