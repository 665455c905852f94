"""Readers for the file formats that Margrave takes."""

from margrave.formats.spans.relations import read_relations
from margrave.formats.tabular.libsvm import read_libsvm
from margrave.formats.tabular.multilabel import read_multilabel
from margrave.formats.tabular.rows import read_csv
from margrave.formats.tokens.columns import read_columns
from margrave.formats.tokens.conllu import read_conllu
from margrave.formats.tokens.crfsuite import read_crfsuite
from margrave.formats.tokens.svmhmm import read_svmhmm
from margrave.formats.tokens.trees import read_trees

__all__ = [
    "read_columns",
    "read_conllu",
    "read_crfsuite",
    "read_csv",
    "read_libsvm",
    "read_multilabel",
    "read_relations",
    "read_svmhmm",
    "read_trees",
]


def __dir__() -> list[str]:
    return __all__
