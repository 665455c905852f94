"""Layers for PyTorch: structured losses and decoders over a network's scores."""

from importlib.util import find_spec as _find_spec

if _find_spec("torch") is None:
    raise ModuleNotFoundError(
        "these layers need the extra margrave[torch]: pip install torch", name="torch"
    )

from margrave.torch.chains import CRF
from margrave.torch.trees import TreeCRF

__all__ = ["CRF", "TreeCRF"]
