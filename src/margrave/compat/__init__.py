"""The interface of sklearn-crfsuite on Margrave's engine, and the import of CRFsuite's models."""

from margrave.compat import metrics, scorers, utils
from margrave.compat.crf import CRF
from margrave.compat.models import import_model

__all__ = ["CRF", "import_model", "metrics", "scorers", "utils"]


def __dir__() -> list[str]:
    return __all__
