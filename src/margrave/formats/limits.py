"""The limits on input, each far above real use. docs/limits.md lists them.

A limit that belongs to one algorithm stays beside it, so that no edit here recompiles its kernels.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class Limit(NamedTuple):
    what: str
    most: int
    advice: str = ""

    def check(self, value: int, place: str = "") -> None:
        if value > self.most:
            raise self.error(place, value)

    def error(self, place: str = "", value: int | None = None) -> ValueError:
        """Return the refusal; `value` is None where counting stopped at the limit."""
        amount = "" if value is None else f"{value:,}, "
        return ValueError(
            f"{place}{': ' * bool(place)}{self.what} is {amount}over the limit of {self.most:,}"
            f"{'; ' * bool(self.advice)}{self.advice}"
        )


_WRONG_LABELS = "are these really the labels? On the command line, --label-column chooses them"

UNPACKED_BYTES = Limit("the unpacked size in bytes", 2**31, "unpack the file first, or split it")
PACKING_RATIO = Limit("the ratio of unpacked to packed size", 250, "unpack the file first")
LINE_LENGTH = Limit("the line's length in characters", 2**24, "has the file lost its line ends?")
COLUMNS = Limit("the number of columns", 10**6, "the LIBSVM format holds wider rows")
FEATURE_INDEX = Limit("a feature's index", 10**9 - 1, "renumber or hash the features")
NESTING = Limit("the depth of nesting", 32)

SEQUENCE_LENGTH = Limit(
    "the number of tokens", 10**7, "split the sequence; in a file, a blank line ends one"
)
SEQUENCE_SCORES = Limit("the number of scores", 2**30, "split the sequence, or use fewer labels")
LABELS = Limit("the number of distinct labels", 100_000, _WRONG_LABELS)
PAIRED_LABELS = Limit("the number of distinct labels", 5000, _WRONG_LABELS)  # a weight a pair
WEIGHTS = Limit("the number of weights", 2**31 - 1, "use fewer features or labels")  # int32 places

RULE_LENGTH = Limit("a rule's length in characters", 100_000)
TEMPLATES = Limit("the number of templates", 10_000)
TEMPLATE_LENGTH = Limit("a template's length in characters", 10_000)
TEMPLATE_MACROS = Limit("a template's number of macros", 100)
BIF_CELLS = Limit("the number of cells in all tables", 2**25)
BIF_PARENTS = Limit("a variable's number of parents", 30)  # each is an axis of an array

AXES = Limit("an array's number of axes", 32)
OUTLINE_BYTES = Limit("the outline's size in bytes", 2**29)
ARRAY_BYTES = Limit("the arrays' size in bytes", 2**35)  # all of a model file's, unpacked


def check_nesting(root: Any, inside: Callable[[Any], Iterable[Any]], place: str = "") -> None:
    """Refuse a tree that recursive code could not walk; `inside` gives a node's branches."""
    level = [root]
    for _ in range(NESTING.most):
        if not (level := [branch for node in level for branch in inside(node)]):
            return
    raise NESTING.error(place)
