"""Roth and Yih's entities and relations. Credits and terms are in docs/datasets.md."""

from typing import Any

from margrave.datasets.fetch import fetch, fetch_split
from margrave.formats.files import StrPath
from margrave.formats.spans.annotations import Annotation
from margrave.formats.spans.relations import read_relations
from margrave.formats.text import display_name, read_text

_SPELLINGS = {"COMMA": ",", "-LRB-": "(", "-RRB-": ")", "-LCB-": "{", "-RCB-": "}"}


def load_conll04(split: str) -> tuple[list[dict[str, Any]], list[Annotation]]:
    """Load the CoNLL04 sentences that have relations (Roth and Yih), in the split of Gupta et al.

    Parameters
    ----------
    split : {"train", "dev", "test"}

    Returns
    -------
    X : list of dict
        Each sentence's "tokens" and "mentions".
    y : list of (entities, relations)
        Lists of (start, end, type) and of (head, tail, type).
    """
    return read_relations(fetch_split("conll04/conll04_*.json", split))


def load_conll04_corpus(
    path: StrPath | None = None,
) -> tuple[list[dict[str, Any]], list[Annotation]]:
    """Load all 5,516 sentences of ``conll04.corp`` (Roth and Yih), most with no relation.

    Parameters
    ----------
    path : str or path-like, optional
        Another file in that format.

    Returns
    -------
    X, y : lists
        As from `load_conll04`, but a token is (word, part of speech).
    """
    path = fetch("conll04/conll04.corp") if path is None else path
    X: list[dict[str, Any]] = []
    y: list[Annotation] = []
    entities: dict[str, int] = {}  # by the number of their row
    for number, line in enumerate(read_text(path).split("\n"), 1):
        match line.rstrip().split("\t"):
            case [""]:
                pass
            case [_, kind, row, _, tags, words, _, _, _] if X or row == "0":
                if row == "0":
                    X.append({"tokens": [], "mentions": []})
                    y.append(Annotation([], []))
                    entities = {}
                start = len(X[-1]["tokens"])
                X[-1]["tokens"] += _tokens(words, tags)
                if kind != "O":
                    entities[row], end = len(entities), len(X[-1]["tokens"])
                    X[-1]["mentions"].append((start, end))
                    y[-1].entities.append((start, end, kind))
            case [head, tail, kind] if head in entities and tail in entities:
                y[-1].relations.append((entities[head], entities[tail], kind))
            case _:
                raise ValueError(
                    f"{display_name(path)}, line {number}: expected a row of nine columns, "
                    "numbered from 0 in its sentence, or a relation between two rows of entities"
                )
    return X, y


def _tokens(words: str, tags: str) -> list[tuple[str, str]]:
    """Split a row at its slashes, unless the tags show that they belong to one word."""
    every_tag = tags.replace(",/", "/,/").replace("//", "/").strip("/").split("/")
    every_word = words.split("/") if len(every_tag) > 1 else [words]
    every_tag += every_tag[-1:] * len(every_word)
    return [(_SPELLINGS.get(w, w), tag) for w, tag in zip(every_word, every_tag, strict=False)]
