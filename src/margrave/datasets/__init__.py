"""Public data sets, from the folder ``MARGRAVE_DATA`` or else downloaded and checked."""

from margrave.datasets.conll04 import load_conll04, load_conll04_corpus
from margrave.datasets.sequences import load_addresses, load_ocr, load_protein
from margrave.datasets.snakes import load_snakes
from margrave.datasets.synthetic import make_digit_dates, make_ring_hmm
from margrave.datasets.tables import fetch_network, load_dna, load_scene, load_yeast
from margrave.datasets.text import load_chunking_template, load_conll2000, load_conll2002, load_ud

__all__ = [
    "fetch_network",
    "load_addresses",
    "load_chunking_template",
    "load_conll04",
    "load_conll04_corpus",
    "load_conll2000",
    "load_conll2002",
    "load_dna",
    "load_ocr",
    "load_protein",
    "load_scene",
    "load_snakes",
    "load_ud",
    "load_yeast",
    "make_digit_dates",
    "make_ring_hmm",
]


def __dir__() -> list[str]:
    return __all__
