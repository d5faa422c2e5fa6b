"""Surrogate models of expensive simulations.

Names are imported at first use, because scikit-learn alone takes a second to import.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surrogate.arrays import Array, Indices, Mask
    from surrogate.checks import check_basis, check_classifier, check_local_model, check_refiner
    from surrogate.classification import SurrogateClassifier
    from surrogate.components import (
        Recipe,
        as_basis,
        as_classifier,
        as_local_model,
        at_least,
        create,
        one_of,
    )
    from surrogate.context import Context, Step
    from surrogate.errors import FileFormatError, PluginError, SurrogateWarning
    from surrogate.galerkin import Galerkin
    from surrogate.hooks import hookimpl
    from surrogate.interfaces import Basis, Classifier, LocalModel, Refiner
    from surrogate.learning import learn
    from surrogate.loading import load
    from surrogate.models import Description, Features, Fit, Gate, MappedModel, Model, Subspace
    from surrogate.registry import register, unregister
    from surrogate.regression import Surrogate
    from surrogate.samples import FOLDS, Samples
    from surrogate.wording import listed

_MODULES = {
    "arrays": "Array Indices Mask",
    "checks": "check_basis check_classifier check_local_model check_refiner",
    "classification": "SurrogateClassifier",
    "components": "Recipe as_basis as_classifier as_local_model at_least create one_of",
    "context": "Context Step",
    "errors": "FileFormatError PluginError SurrogateWarning",
    "galerkin": "Galerkin",
    "hooks": "hookimpl",
    "interfaces": "Basis Classifier LocalModel Refiner",
    "learning": "learn",
    "loading": "load",
    "models": "Description Features Fit Gate MappedModel Model Subspace",
    "registry": "register unregister",
    "regression": "Surrogate",
    "samples": "FOLDS Samples",
    "wording": "listed",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = [
    "FOLDS", "Array", "Basis", "Classifier", "Context", "Description", "Features",
    "FileFormatError", "Fit", "Galerkin", "Gate", "Indices", "LocalModel", "MappedModel", "Mask",
    "Model",
    "PluginError", "Recipe", "Refiner", "Samples", "Step", "Subspace", "Surrogate",
    "SurrogateClassifier", "SurrogateWarning", "as_basis", "as_classifier", "as_local_model",
    "at_least", "check_basis", "check_classifier", "check_local_model", "check_refiner",
    "create", "hookimpl", "learn", "listed", "load", "one_of", "register", "unregister",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'surrogate' has no attribute {name!r}")
    return getattr(importlib.import_module(f"surrogate.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
