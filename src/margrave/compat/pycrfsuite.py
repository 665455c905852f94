"""The interface of python-crfsuite on Margrave's engine. Models are in CRFsuite's own format."""

from margrave.compat.tagger import Tagger
from margrave.compat.tokens import ItemSequence
from margrave.compat.trainer import BaseTrainer, CRFSuiteError, Trainer

__all__ = ["CRFSUITE_VERSION", "BaseTrainer", "CRFSuiteError", "ItemSequence", "Tagger", "Trainer"]

CRFSUITE_VERSION = "0.12.2"  # whose file format and parameters these classes have


def __dir__() -> list[str]:
    return __all__
