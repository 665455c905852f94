"""The ``margrave`` command.

Help must appear at once, so modules here reach NumPy, scikit-learn and Numba only from inside
functions, through the lazy names of `margrave` or a local import.
"""

from margrave.cli.app import main

__all__ = ["main"]
