"""Features for taggers, which add up with ``+``.

The rest of this package leads from users' input to packed rows, and from those to part scores.
"""

from typing import TYPE_CHECKING

from margrave._core.lazy import on_first_use

if TYPE_CHECKING:
    from margrave.features.extractors.base import Sum as Sum
    from margrave.features.extractors.base import Words as Words
    from margrave.features.extractors.gazetteer import Gazetteer as Gazetteer
    from margrave.features.extractors.numeric import Numeric as Numeric
    from margrave.features.extractors.transformer import Transformer as Transformer
    from margrave.features.extractors.vectors import Vectors as Vectors
    from margrave.features.text.templates import Templates as Templates

_HOMES = {
    "Gazetteer": "extractors.gazetteer",
    "Numeric": "extractors.numeric",
    "Sum": "extractors.base",
    "Templates": "text.templates",
    "Transformer": "extractors.transformer",
    "Vectors": "extractors.vectors",
    "Words": "extractors.base",
}
__all__ = list(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
