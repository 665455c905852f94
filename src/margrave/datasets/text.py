"""Tagged text corpora. Credits and terms are in docs/datasets.md."""

from collections.abc import Sequence

from margrave.datasets.fetch import fetch_split
from margrave.datasets.sources import SOURCES
from margrave.formats import read_columns, read_conllu, read_trees
from margrave.formats.positions import Column
from margrave.formats.tokens.parsed_file import LabelledSequences
from margrave.formats.tokens.trees import LabelledTrees


def load_conll2000(split: str) -> LabelledSequences:
    """Load the CoNLL-2000 chunking data (Tjong Kim Sang and Buchholz).

    Parameters
    ----------
    split : {"train", "test"}

    Returns
    -------
    X : list of list of tuple
        The (word, part of speech) pairs of each sentence.
    y : list of list of str
        Their chunk tags, in IOB2.
    """
    return read_columns(fetch_split("conll2000/*.txt", split))


def load_conll2002(split: str) -> LabelledSequences:
    """Load the CoNLL-2002 Spanish named entities (Tjong Kim Sang). For research use only.

    Parameters
    ----------
    split : {"train", "testa", "testb"}
        ``"testa"`` is the development part.

    Returns
    -------
    X : list of list of tuple
        The (word, part of speech) pairs of each sentence.
    y : list of list of str
        Their entity tags, in IOB2.
    """
    return read_columns(fetch_split("conll2002/esp.*", split), encoding="latin-1")


def load_ud(
    treebank: str,
    split: str,
    *,
    label_column: Column = "UPOS",
    columns: Sequence[Column] | None = None,
    trees: bool = False,
) -> LabelledTrees:
    """Load a Universal Dependencies treebank for tagging or parsing.

    Parameters
    ----------
    treebank : {"en_ewt", "la_perseus"}
        The English Web Treebank, or Latin Perseus (for non-commercial use only).
    split : {"train", "dev", "test"}
        The Latin treebank has no ``"dev"``.
    label_column : str or int, default="UPOS"
        The CoNLL-U field that holds the labels.
    columns : sequence of str or int, optional
        The input fields, by default FORM alone; with ``trees``, FORM, UPOS, XPOS and FEATS.
    trees : bool, default=False
        Give each word's (head, relation) in place of a label, for a `DependencyParser`.

    Returns
    -------
    X : list of list of str or tuple
        The words of each sentence: strings for one input field, tuples for several.
    y : list of list of str, or of (int, str)
        Their labels, or their heads and relations.
    """
    known = {name[3:].split("-")[0] for name in SOURCES if name.startswith("ud/")}
    if treebank not in known:
        raise ValueError(f"treebank must be one of {', '.join(sorted(known))}, not {treebank!r}")
    if trees and label_column != "UPOS":
        raise ValueError("trees are HEAD and DEPREL, so they take no label_column")
    path = fetch_split(f"ud/{treebank}-ud-*.conllu", split)
    return read_trees(path, columns) if trees else read_conllu(path, label_column, columns)


def load_chunking_template() -> str:
    """Return the 19 usual feature templates for CoNLL-2000, those of CRF++'s chunking example.

    Returns
    -------
    str
        CRF++ syntax for words and parts of speech up to two tokens away, some of their n-grams,
        and label pairs. Nothing is downloaded.
    """
    word, tag = 0, 1
    # Each group: a column, an n-gram's length, and the offsets at which the n-grams begin.
    groups = [
        (word, 1, range(-2, 3)),
        (word, 2, range(-1, 1)),
        (tag, 1, range(-2, 3)),
        (tag, 2, range(-2, 2)),
        (tag, 3, range(-2, 1)),
    ]
    bodies = [
        "/".join(f"%x[{offset + i},{column}]" for i in range(length))
        for column, length, offsets in groups
        for offset in offsets
    ]
    return "".join(f"U{i:02}:{body}\n" for i, body in enumerate(bodies)) + "B\n"
