"""Readers for the file formats that Margrave takes."""

from typing import TYPE_CHECKING

from margrave._core.lazy import on_first_use

if TYPE_CHECKING:
    from margrave.formats.spans.relations import read_relations as read_relations
    from margrave.formats.spans.text_file import read_spans as read_spans
    from margrave.formats.tabular.libsvm import read_libsvm as read_libsvm
    from margrave.formats.tabular.multilabel import read_multilabel as read_multilabel
    from margrave.formats.tabular.rows import read_csv as read_csv
    from margrave.formats.tokens.crfsuite import read_crfsuite as read_crfsuite
    from margrave.formats.tokens.reading import read_columns as read_columns
    from margrave.formats.tokens.reading import read_conllu as read_conllu
    from margrave.formats.tokens.svmhmm import read_svmhmm as read_svmhmm
    from margrave.formats.tokens.trees import read_trees as read_trees

# Readers are imported on first use, so that loading a model imports none.
_HOMES = {
    "read_columns": "tokens.reading",
    "read_conllu": "tokens.reading",
    "read_crfsuite": "tokens.crfsuite",
    "read_csv": "tabular.rows",
    "read_libsvm": "tabular.libsvm",
    "read_multilabel": "tabular.multilabel",
    "read_relations": "spans.relations",
    "read_spans": "spans.text_file",
    "read_svmhmm": "tokens.svmhmm",
    "read_trees": "tokens.trees",
}
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
