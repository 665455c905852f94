"""One easy task, in every form of input that a tagger takes."""

import numpy as np
import pandas as pd
import scipy.sparse

import margrave as mg

WORDS = ["Ada", "Alan", "left", "saw", "London", "Paris"]
TAGS = ["name", "name", "verb", "verb", "place", "place"]
TEMPLATES = mg.Templates("U0:%x[0,0]\nU1:%x[-1,1]/%x[0,0]\nB\nB1:%x[0,1]")


def sentences(n, seed):
    rng = np.random.default_rng(seed)
    return [rng.integers(len(WORDS), size=rng.integers(1, 7)) for _ in range(n)]


def each(token):
    return lambda ids: [token(k) for k in ids]


def one_hot(ids):
    return np.eye(len(WORDS))[ids]


def read_only(ids):
    rows = one_hot(ids)
    rows.flags.writeable = False
    return rows


words = each(WORDS.__getitem__)
columns = each(lambda k: (WORDS[k], str(k % 2)))
column_lists = each(lambda k: [WORDS[k], str(k % 2)])

# The ``features`` parameter, and how to write a sentence.
FORMS = {
    "words": ("auto", words),
    "columns": ("auto", columns),
    "column-lists": ("words", column_lists),
    "integer-words": ("words", each(int)),
    "templates": (TEMPLATES, column_lists),
    "dicts": ("auto", each(lambda k: {"word": WORDS[k], "size": len(WORDS[k]) / 9})),
    "embeddings": ("auto", each(lambda k: {"bias": True, "vector": one_hot(k)})),
    "attribute-lists": ("auto", each(lambda k: [f"word={WORDS[k]}", "bias"])),
    "attribute-sets": ("auto", each(lambda k: {f"word={WORDS[k]}", "bias"})),
    "string-array": ("auto", lambda ids: np.array(words(ids))),
    "column-array": ("auto", lambda ids: np.array(columns(ids))),
    "series": ("auto", lambda ids: pd.Series(words(ids), index=ids + 7)),
    "text-frame": ("auto", lambda ids: pd.DataFrame(columns(ids), columns=["word", "tag"])),
    "number-frame": ("auto", lambda ids: pd.DataFrame(one_hot(ids))),
    "dense": ("auto", one_hot),
    "float32": ("auto", lambda ids: one_hot(ids).astype(np.float32)),
    "booleans": ("auto", lambda ids: one_hot(ids) > 0),
    "number-lists": ("auto", lambda ids: one_hot(ids).tolist()),
    "row-arrays": ("auto", lambda ids: list(one_hot(ids))),
    "read-only": ("auto", read_only),
    "strided": ("auto", lambda ids: np.asfortranarray(one_hot(ids).repeat(2, axis=1))[:, ::2]),
    "csr_matrix": ("auto", lambda ids: scipy.sparse.csr_matrix(one_hot(ids))),
    **{
        kind: ("auto", lambda ids, kind=kind: scipy.sparse.coo_array(one_hot(ids)).asformat(kind))
        for kind in ("csr", "csc", "coo", "lil", "dok", "bsr", "dia")
    },
}
MAIN_FORMS = ["words", "columns", "templates", "dicts", "embeddings", "dense", "csr"]


def data(form, n=40, seed=0):
    ids = sentences(n, seed)
    return list(map(FORMS[form][1], ids)), list(map(each(TAGS.__getitem__), ids))


def fitted(form, **parameters):
    return mg.SequenceTagger(FORMS[form][0], **parameters).fit(*data(form))
