"""The list in which a model returns each example's output."""

import itertools
from typing import Any

import numpy as np

from margrave._core.public import public


@public("margrave.results")
class Outputs(list[Any]):
    """A list with an output for each example, which ``cross_val_predict`` can join to others.

    If outputs differ in length, `numpy.concatenate` joins such lists into an array of objects.
    """

    __slots__ = ()

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function is np.concatenate and len(arguments) == 1 and not keywords:
            outputs = list(itertools.chain.from_iterable(arguments[0]))
            if len(set(map(len, outputs))) > 1:
                return np.fromiter(outputs, object, len(outputs))
        return np.empty(0).__array_function__(function, (), arguments, keywords)  # as for any list
