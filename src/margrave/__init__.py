"""Max-margin structured prediction."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from margrave._pickles.finder import OldModules

if TYPE_CHECKING:
    from margrave import compat, constraints, datasets, features, formats, metrics, plots, solvers
    from margrave._models.judging import suggest
    from margrave._models.loading import load_predictor
    from margrave.estimators.bayesian_network import BayesianNetwork
    from margrave.estimators.check_structure import check_structure
    from margrave.estimators.classifier import Classifier
    from margrave.estimators.entities import EntityRecognizer
    from margrave.estimators.graph_labeler import GraphLabeler
    from margrave.estimators.hmm import HMM
    from margrave.estimators.loading import load
    from margrave.estimators.multilabel import MultilabelClassifier
    from margrave.estimators.parser import DependencyParser
    from margrave.estimators.relations import EntityRelationExtractor
    from margrave.estimators.review import review
    from margrave.estimators.sequence_tagger import SequenceTagger
    from margrave.estimators.structured import StructuredPredictor
    from margrave.features.graphs import grid_edges
    from margrave.features.text.templates import Templates
    from margrave.structures.trees.outside import decode_tree

__version__ = "0.2.0"
__all__ = [
    "HMM",
    "BayesianNetwork",
    "Classifier",
    "DependencyParser",
    "EntityRecognizer",
    "EntityRelationExtractor",
    "GraphLabeler",
    "MultilabelClassifier",
    "SequenceTagger",
    "StructuredPredictor",
    "Templates",
    "check_structure",
    "compat",
    "constraints",
    "datasets",
    "decode_tree",
    "features",
    "formats",
    "grid_edges",
    "load",
    "load_predictor",
    "metrics",
    "plots",
    "review",
    "solvers",
    "suggest",
]

# Names are imported on first use, so that the command starts without Numba or scikit-learn.
_HOMES = {
    "BayesianNetwork": "estimators.bayesian_network",
    "Classifier": "estimators.classifier",
    "DependencyParser": "estimators.parser",
    "decode_tree": "structures.trees.outside",
    "EntityRecognizer": "estimators.entities",
    "EntityRelationExtractor": "estimators.relations",
    "GraphLabeler": "estimators.graph_labeler",
    "MultilabelClassifier": "estimators.multilabel",
    "HMM": "estimators.hmm",
    "grid_edges": "features.graphs",
    "StructuredPredictor": "estimators.structured",
    "check_structure": "estimators.check_structure",
    "SequenceTagger": "estimators.sequence_tagger",
    "Templates": "features.text.templates",
    "review": "estimators.review",
    "suggest": "_models.judging",
    "load": "estimators.loading",
    "load_predictor": "_models.loading",
}

sys.meta_path.insert(0, OldModules())  # so that the first release's pickles open


def __getattr__(name: str) -> Any:
    if name not in (*__all__, "results", "torch"):
        raise AttributeError(f"module 'margrave' has no attribute {name!r}")
    module = importlib.import_module(f"margrave.{_HOMES.get(name, name)}")
    value = globals()[name] = getattr(module, name) if name in _HOMES else module
    return value


def __dir__() -> list[str]:
    return __all__
