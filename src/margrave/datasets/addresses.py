"""US addresses. Credits and terms are in docs/datasets.md."""

from xml.etree import ElementTree

from margrave._core import checks
from margrave.datasets.fetch import fetch
from margrave.formats.text import read_text

_FILES = {"train": "train_labeled", "test": "test_labeled", "us50": "us50_test_tagged"}


def load_addresses(split: str) -> tuple[list[list[str]], list[list[str]]]:
    """Load the US addresses of DataMade's usaddress project.

    Parameters
    ----------
    split : {"train", "test", "us50"}
        ``"us50"`` is a second test set, collected by Sunita Sarawagi, with coarser fields.

    Returns
    -------
    X : list of list of str
        The tokens of each address, with their punctuation.
    y : list of list of str
        Their fields, such as "StreetName" and "ZipCode".
    """
    path = fetch(f"addresses/{_FILES[checks.one_of('split', split, _FILES)]}.xml")
    try:
        addresses = ElementTree.fromstring(read_text(path))
    except ElementTree.ParseError as error:
        raise ValueError(f"{path} is not valid XML: {error}") from None
    return (
        [[token.text or "" for token in address] for address in addresses],
        [[token.tag for token in address] for address in addresses],
    )
