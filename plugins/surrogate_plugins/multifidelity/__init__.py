"""Multi-fidelity modelling: a few fine runs correct a model of many coarse ones."""

from surrogate import hookimpl
from surrogate_plugins.multifidelity.component import Multifidelity
from surrogate_plugins.multifidelity.models import Link, Linked, Plane, Rescaled

__all__ = ["Multifidelity"]


@hookimpl
def surrogate_local_models() -> dict[str, type]:
    return {
        "multifidelity": Multifidelity,
        "multifidelity.link": Link,
        "multifidelity.linked": Linked,
        "multifidelity.plane": Plane,
        "multifidelity.rescaled": Rescaled,
    }
