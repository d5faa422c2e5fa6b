"""The `screened` component: a local model on only those inputs that a pilot finds a use for."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import (
    Array,
    Context,
    Description,
    Fit,
    Indices,
    LocalModel,
    MappedModel,
    Model,
    Samples,
    as_local_model,
    create,
    hookimpl,
)

PILOT_ROWS = 2000
GRADIENT_VALUES = 1 << 22
NEGLIGIBLE = 0.02  # of the pilot's held-out error, for all the dropped inputs together


@final
@attrs.frozen(eq=False)
class ScreenedModel(MappedModel):
    columns: Indices
    inner: Model

    def map_inputs(self, x: Array) -> Array:
        return x[:, self.columns]

    def gradient(self, x: Array) -> Array:
        own = self.inner.gradient(x[:, self.columns])
        gradient = np.zeros((*own.shape[:2], x.shape[1]))
        gradient[..., self.columns] = own
        return gradient

    def describe(self, names: Sequence[str]) -> Description:
        inner = self.inner.describe([names[column] for column in self.columns])
        lines = [f"On {len(self.columns)} of the {len(names)} inputs"]
        return {"kind": "screened", "lines": lines, "parts": [inner]}


@final
@attrs.frozen
class Screened(LocalModel):
    """Drop the inputs that do not matter, if they are most of them, and fit on the others.

    Attributes:
        local_model: Any local model or refiner.
        pilot: A model that copes with many inputs. Its mean squared slopes rank them.
    """

    local_model: LocalModel = attrs.field(
        factory=lambda: create("gaussian_process"), converter=as_local_model
    )
    pilot: LocalModel = attrs.field(
        factory=lambda: create("combination", tolerance=0.05), converter=as_local_model
    )

    def fit(self, samples: Samples, context: Context) -> Fit:
        columns = self._relevant(samples.head(PILOT_ROWS), context.child("pilot"))
        if not 0 < len(columns) <= samples.x.shape[1] / 2:
            return self.local_model.fit(samples, context.child("local_model"))
        whole = samples.layout
        layout = attrs.evolve(whole, origin=whole.origin[columns], span=whole.span[columns])
        narrow = samples.transform(
            lambda rows: rows.replace(
                x=rows.x[:, columns], gradients=lambda old: old[..., columns], layout=layout
            )
        )
        fit = self.local_model.fit(narrow, context.child("local_model"))
        return attrs.evolve(fit, model=ScreenedModel(columns, fit.model))

    def _relevant(self, samples: Samples, context: Context) -> Indices:
        """None are known to be relevant where the pilot has learned little."""
        fit, x = self.pilot.fit(samples, context), samples.x
        if fit.error(samples) > samples.y.var(axis=0).sum() / 2:
            return np.zeros(0, dtype=np.intp)
        count = min(max(GRADIENT_VALUES // (x.shape[1] * samples.y.shape[1]), 16), 256)
        effects = np.sum(fit.model.gradient(x[:count]) ** 2, axis=1).mean(axis=0) * x.var(axis=0)
        order = np.argsort(effects, kind="stable")
        return np.sort(order[np.cumsum(effects[order]) > NEGLIGIBLE * fit.error(samples)])


@hookimpl
def surrogate_local_models() -> dict[str, type]:
    return {"screened": Screened, "screened.model": ScreenedModel}
