"""Readers for the file formats that Margrave takes."""

from margrave.formats.columns import read_columns
from margrave.formats.conllu import read_conllu
from margrave.formats.crfsuite import read_crfsuite
from margrave.formats.libsvm import read_libsvm
from margrave.formats.multilabel import read_multilabel
from margrave.formats.relations import read_relations
from margrave.formats.rows import read_csv
from margrave.formats.svmhmm import read_svmhmm
from margrave.formats.trees import read_trees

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
