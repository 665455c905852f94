"""What the parser's features can see of each word, as hashes."""

import re
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from margrave._jit.arrays import Int64s
from margrave.features.encoder import Batch
from margrave.features.hashing import hash_text, mixed
from margrave.features.text.cells import number_cells
from margrave.features.text.composition import composed
from margrave.features.text.views import VIEWS
from margrave.features.vocabulary import Vocabulary

_AGREEING = ("Case", "Number", "Gender", "Person")
_REFINING = ("Case", "VerbForm", "PronType", "Poss")
_ROOT, _OUTSIDE, _BLANK = 1, 2, zlib.crc32(b"_")
_ATOM = re.compile(r"([a-z]+)([-+]\d)?")


class ParserWords:
    """Each sentence's root and then its words, one sentence after another.

    Its *atoms* are: word, stem, suffix, case (of the letters), tag, kind (the tag with a little
    morphology), fine (the fine tag) and morph (all morphology).
    """

    def __init__(
        self, batch: Batch, n_columns: int, bare_every: int | None = None, composes: bool = False
    ) -> None:
        """Hide the fine tags and morphology of about one sentence in ``bare_every``."""
        cells, texts, _ = number_cells(batch, n_columns, Vocabulary(), learn=True)
        texts = list(map(composed, texts)) if composes else texts
        lengths = np.diff(batch.starts)
        self.starts: Int64s = batch.starts + np.arange(len(batch.starts))
        self.owners = np.arange(len(lengths)).repeat(lengths + 1)
        self.is_word = np.ones(self.starts[-1], bool)
        self.is_word[self.starts[:-1]] = False

        columns = cells.reshape(-1, n_columns).T
        forms, hashes = _Column(columns[0], texts), hash_text(texts)
        atoms = {
            "word": forms.hashed(VIEWS["lower"]),
            "stem": forms.hashed(_affixes, "prefix4"),
            "suffix": forms.hashed(_affixes, "suffix2"),
            "case": forms.hashed(VIEWS["case"]),
        }
        tag = [hashes[columns[1]]] if n_columns > 1 else [atoms["suffix"], atoms["case"]]
        atoms["tag"] = mixed(*tag)
        is_shown = np.ones(len(atoms["tag"]), bool)
        if bare_every:  # chosen by their words, so that order, batches and shards do not matter
            sums = np.append(np.uint64(0), np.cumsum(atoms["word"]))[batch.starts]
            is_shown = (mixed(np.diff(sums)) % np.uint64(bare_every) > 0).repeat(lengths)
        fine = morph = np.full(len(is_shown), _BLANK, np.uint64)
        refinement, agreeing = 0 * fine, 0 * fine
        if n_columns > 2:
            fine = np.where(is_shown, hashes[columns[2]], fine)
        if n_columns > 3:
            morph = np.where(is_shown, hashes[columns[3]], morph)
            features = _Column(columns[3], texts)
            refinement = features.hashed(_values, *_REFINING) * is_shown
            for k, name in enumerate(_AGREEING):  # a byte each, which is 0 if it has no value
                values = features.hashed(_values, name) * is_shown
                agreeing |= (values % 255 + (values > 0)) << np.uint64(8 * k)
        for name, values in ("fine", fine), ("morph", morph), ("kind", refinement):
            atoms[name] = mixed(atoms["tag"], values)
        self.agreeing = self._with_roots(agreeing, 0)
        self._described = {name: self._with_roots(values, _ROOT) for name, values in atoms.items()}

    def _with_roots(self, values: Any, root: int) -> Any:
        every = np.full(len(self.is_word), root, np.uint64)
        every[self.is_word] = values
        return every

    def describe(self, atoms: str) -> Any:
        """Hash atoms such as "word tag-1" at every position; a number picks a neighbour."""
        if atoms not in self._described:
            hashes = [self._shifted(name, int(shift or 0)) for name, shift in _ATOM.findall(atoms)]
            self._described[atoms] = np.broadcast_to(mixed(*hashes), len(self.is_word))
        return self._described[atoms]

    def _shifted(self, name: str, shift: int) -> Any:
        if not shift:
            return self._described[name]
        places = np.arange(len(self.owners)) + shift
        is_inside = self.owners.take(places, mode="clip") == self.owners
        is_inside &= self.is_word & (places >= 0) & (places < len(places))
        return np.where(is_inside, self._described[name].take(places, mode="clip"), _OUTSIDE)


class _Column:
    """Computes a view once for each distinct cell."""

    def __init__(self, cells: Any, texts: list[str]) -> None:
        distinct, self.places = np.unique(cells, return_inverse=True)
        self.texts = [texts[k] for k in distinct.tolist()]

    def hashed(self, view: Callable[..., Any], *options: str) -> Any:
        return hash_text(view(self.texts, *options))[self.places]


def _affixes(words: list[str], view: str) -> list[str]:
    """Let a word that is too short to have an affix stand for it."""
    return [affix or word.lower() for affix, word in zip(VIEWS[view](words), words, strict=True)]


def _values(cells: list[str], *names: str) -> list[str]:
    """Keep the items with these names of morphology such as "Case=Nom|Number=Sing"."""
    items = (sorted(cell.split("|")) for cell in cells)
    return ["|".join(item for item in own if item.partition("=")[0] in names) for own in items]
