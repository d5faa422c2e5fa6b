"""The dimension-adaptive sparse grid combination technique of Garcke, as refiner and classifier."""

from surrogate import hookimpl
from surrogate_plugins.combination.classifier import CalibratedGate, CombinationClassifier
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.hierarchies import Functions, Hierarchies
from surrogate_plugins.combination.model import Leverage, SparseGrid
from surrogate_plugins.combination.refiner import CombinationRefiner, Progress
from surrogate_plugins.combination.search import Search

__all__ = ["CombinationClassifier", "CombinationRefiner"]


@hookimpl
def surrogate_refiners() -> dict[str, type]:
    return {
        "combination": CombinationRefiner,
        "combination.design": Design,
        "combination.functions": Functions,
        "combination.grid": SparseGrid,
        "combination.hierarchies": Hierarchies,
        "combination.leverage": Leverage,
        "combination.progress": Progress,
        "combination.search": Search,
    }


@hookimpl
def surrogate_classifiers() -> dict[str, type]:
    return {
        "combination_classifier": CombinationClassifier,
        "combination_classifier.gate": CalibratedGate,
    }
