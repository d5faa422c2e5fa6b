"""The relevance vector machine, a sparse Bayesian classifier over any bases."""

from surrogate import hookimpl
from surrogate_plugins.rvm.classifier import RVM
from surrogate_plugins.rvm.gate import Columns, SparseGate

__all__ = ["RVM", "SparseGate"]


@hookimpl
def surrogate_classifiers() -> dict[str, type]:
    return {"rvm": RVM, "rvm.gate": SparseGate, "rvm.columns": Columns}
