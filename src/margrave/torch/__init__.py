"""Layers for PyTorch: structured losses and decoders over a network's scores."""

import importlib.util

if importlib.util.find_spec("torch") is None:
    raise ModuleNotFoundError(
        "these layers need the extra margrave[torch]: pip install torch", name="torch"
    )

from margrave.torch.chains import CRF
from margrave.torch.trees import TreeCRF

__all__ = ["CRF", "TreeCRF"]
