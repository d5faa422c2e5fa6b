"""What a model owes to the models that it holds."""

from collections.abc import Sequence
from typing import Any, final

import attrs
import numpy as np

from surrogate.checks.common import PROBES
from surrogate.checks.subject import Subject, expect
from surrogate.core.arrays import Array, Indices
from surrogate.core.fitted import MappedModel, Model, Subspace


@final
@attrs.frozen(eq=False)
class _Marked(MappedModel):
    """The predictions of `inner`, with a density and subspaces that no default resembles."""

    inner: Model
    outputs: int

    def map_inputs(self, x: Array) -> Array:
        return x

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        density: Array = np.sum(-np.abs(y - self.predict(x)) - np.log(2), axis=1)
        return density

    def subspaces(self) -> Sequence[Subspace]:
        return 2 * [Subspace(np.zeros(self.outputs), np.eye(self.outputs))]

    def locate(self, x: Array) -> Indices:
        return np.ones(len(x), dtype=np.intp)


def wrappers_hand_on_everything(subject: Subject) -> None:
    lost = lost_methods(subject.fitted.model, PROBES)
    expect(
        not lost,
        f"The model holds another, and loses its {', '.join(lost)}. Hand each on, as MappedModel "
        "does, or write one of your own.",
    )


def lost_methods(model: Any, x: Array) -> list[str]:
    """Those that fall back on the defaults of `Model`, though the models inside have their own."""
    y, marked = model.predict(x) + 1, dict[str, Any]()
    for field in attrs.fields(type(model)) if attrs.has(type(model)) else ():
        held = getattr(model, field.name)
        if field.init and isinstance(held, Model):
            marked[field.alias] = _Marked(held, y.shape[1])
        elif field.init and isinstance(held, tuple) and held and isinstance(held[0], Model):
            marked[field.alias] = tuple(_Marked(each, y.shape[1]) for each in held)
    if not marked:
        return []
    wrapper = attrs.evolve(model, **marked)
    lost = {
        "spread": type(wrapper).spread is Model.spread,
        "log_density": np.allclose(
            wrapper.log_density(x, y, 1), Model.log_density(wrapper, x, y, 1)
        ),
        "subspaces": type(wrapper).subspaces is Model.subspaces,
        "locate": len(wrapper.subspaces()) > 1 and not wrapper.locate(x).any(),
    }
    return [name for name, is_lost in lost.items() if is_lost]
