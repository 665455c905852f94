"""Readers for the file formats that Margrave takes."""

from margrave.formats.columns import read_columns
from margrave.formats.conllu import read_conllu

__all__ = ["read_columns", "read_conllu"]
