"""The relevance vector machine, a sparse Bayesian classifier over any bases.

Its likelihood is that of Köstler's slide "Classification".
"""

from surrogate import Migration, hookimpl
from surrogate_plugins.rvm.classifier import RVM
from surrogate_plugins.rvm.gate import SparseGate

__all__ = ["RVM", "SparseGate"]


@hookimpl
def surrogate_classifiers() -> dict[str, type]:
    return {"rvm": RVM, "rvm.gate": SparseGate}


@hookimpl
def surrogate_migrations() -> dict[str, list[Migration]]:
    return {"rvm.columns": [lambda fields: fields["features"].select(fields["columns"])]}
