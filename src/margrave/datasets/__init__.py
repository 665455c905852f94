"""Public data sets, from the folder ``MARGRAVE_DATA`` or else downloaded and checked."""

from margrave.datasets.addresses import load_addresses
from margrave.datasets.conll04 import load_conll04, load_conll04_corpus
from margrave.datasets.digits import make_digit_dates
from margrave.datasets.dna import load_dna
from margrave.datasets.networks import fetch_network, load_yeast
from margrave.datasets.ocr import load_ocr
from margrave.datasets.protein import load_protein
from margrave.datasets.ring import make_ring_hmm
from margrave.datasets.scene import load_scene
from margrave.datasets.snakes import load_snakes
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
