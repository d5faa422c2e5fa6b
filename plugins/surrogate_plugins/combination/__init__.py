"""The dimension-adaptive sparse grid combination technique of Garcke, as refiner and classifier."""

from typing import Any

from surrogate import Migration, hookimpl
from surrogate_plugins.combination.classifier import CalibratedGate, CombinationClassifier
from surrogate_plugins.combination.design import Design
from surrogate_plugins.combination.hierarchies import Hierarchies, UnivariateBasis
from surrogate_plugins.combination.model import Leverage, SparseGrid
from surrogate_plugins.combination.refiner import CombinationRefiner
from surrogate_plugins.combination.search import Search
from surrogate_plugins.combination.state import GridState

__all__ = ["CombinationClassifier", "CombinationRefiner"]


@hookimpl
def surrogate_refiners() -> dict[str, type]:
    return {
        "combination": CombinationRefiner,
        "combination.design": Design,
        "combination.functions": UnivariateBasis,
        "combination.grid": SparseGrid,
        "combination.hierarchies": Hierarchies,
        "combination.leverage": Leverage,
        "combination.progress": GridState,
        "combination.search": Search,
    }


@hookimpl
def surrogate_classifiers() -> dict[str, type]:
    return {
        "combination_classifier": CombinationClassifier,
        "combination_classifier.gate": CalibratedGate,
    }


@hookimpl
def surrogate_migrations() -> dict[str, list[Migration]]:
    return {
        "combination.grid": [_add_sizes],
        "combination.hierarchies": [_add_sizes],
        "combination.progress": [_keep_best],
    }


def _keep_best(fields: dict[str, Any]) -> dict[str, Any]:
    """Older checkpoints held the last searches beside the best, and counted the stalls."""
    same = {name: fields[name] for name in ("hierarchies", "rows", "error")}
    return same | {"searches": fields["best"], "stalled": fields["stalls"] > 0}


def _add_sizes(fields: dict[str, Any]) -> dict[str, Any]:
    """Files of format 1 name the family only. These were its sizes."""
    sizes = {
        "hat": (1, 2, 3, 5, 9, 17, 33, 65, 129),
        "spline": (1, 2, 3, 4, 5, 7, 11, 19, 35, 67),
        "legendre": tuple(range(1, 50)),
        "auto": (1, 2, 3, 4, 5, 6, 7, 9, 13, 21, 37, 69),
    }
    return fields | {"sizes": sizes[fields["family"]]}
