"""Readers for the file formats that Margrave takes."""

from margrave.formats.columns import read_columns
from margrave.formats.conllu import read_conllu
from margrave.formats.libsvm import read_libsvm
from margrave.formats.multilabel import read_multilabel
from margrave.formats.relations import read_relations
from margrave.formats.rows import read_csv

__all__ = [
    "read_columns",
    "read_conllu",
    "read_csv",
    "read_libsvm",
    "read_multilabel",
    "read_relations",
]
