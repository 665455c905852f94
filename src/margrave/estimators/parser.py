"""The dependency parser."""

from typing import Any

from margrave._models.parser.model import ParserModel
from margrave.estimators.base import Estimator
from margrave.estimators.decorators import completed, delegated


@completed
class DependencyParser(Estimator):
    """Give each word a head, by scoring arcs, and then a relation, by looking at the whole tree.

    A token is a word, or a tuple of the first two or more of: word, tag, fine tag and morphology,
    as in CoNLL-U's FORM, UPOS, XPOS and FEATS. Its output is a pair (head, relation), or just a
    head. A head is 0 for the root, or a word counted from 1.

    Parameters
    ----------
    projective : "auto" or bool, default="auto"
        True lets no arcs cross (Eisner's algorithm); False allows any tree (Chu-Liu-Edmonds).
        "auto" is True unless arcs cross in over a tenth of the training trees.
    single_root : "auto" or bool, default="auto"
        Attach exactly one word to the root. "auto" is True if 99% of the training trees do.
    hash_bits : int, default=21
        Arcs' features share ``2 ** hash_bits`` weights, and each relation's a 16th of that.
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray
        The relations, sorted; empty if only heads were given.
    projective_, single_root_ : bool
    n_columns_ : int
    {training attributes}

    Examples
    --------
    >>> X = [[("Birds", "NOUN"), ("sing", "VERB")]]
    >>> DependencyParser().fit(X, [[(2, "nsubj"), (0, "root")]]).predict(X)
    [[(2, 'nsubj'), (0, 'root')]]
    """

    _models = (ParserModel,)

    projective: bool | str = "auto"
    single_root: bool | str = "auto"
    hash_bits: int = 21
    solver: Any = "margin-perceptron"

    predict = delegated(ParserModel.predict)
