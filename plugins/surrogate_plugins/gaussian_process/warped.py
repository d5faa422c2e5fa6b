"""The `warped` component: any local model on inputs that a pilot process has warped."""

from collections.abc import Sequence
from typing import final

import attrs

from surrogate import (
    Array,
    Context,
    Description,
    Fit,
    Indices,
    LocalModel,
    Model,
    Samples,
    Subspace,
    as_local_model,
    at_least,
)
from surrogate_plugins.gaussian_process import stages
from surrogate_plugins.gaussian_process.problem import Problem
from surrogate_plugins.gaussian_process.warp import Warp


@final
@attrs.frozen(eq=False)
class WarpedModel(Model):
    warp: Warp
    inner: Model

    def predict(self, x: Array) -> Array:
        return self.inner.predict(self.warp(x))

    def gradient(self, x: Array) -> Array:
        return self.inner.gradient(self.warp(x)) * self.warp.slopes(x)[:, None, :]

    def spread(self, x: Array) -> Array:
        return self.inner.spread(self.warp(x))

    def log_density(self, x: Array, y: Array, variance: float) -> Array:
        return self.inner.log_density(self.warp(x), y, variance)

    def subspaces(self) -> Sequence[Subspace]:
        return self.inner.subspaces()

    def locate(self, x: Array) -> Indices:
        return self.inner.locate(self.warp(x))

    def describe(self, names: Sequence[str]) -> Description:
        warped = [names[column] for column in sorted(self.warp.columns)]
        lines = [f"Warped inputs: {', '.join(warped)}"] if warped else []
        return {"kind": "warped", "lines": lines, "parts": [self.inner.describe(names)]}


@final
@attrs.frozen
class Warped(LocalModel):
    """Learn a warp of each input by a Gaussian process's likelihood, then fit on the warped inputs.

    Attributes:
        local_model: Any local model or refiner.
        rows: The size of the subsample that the warps are learned on.
    """

    local_model: LocalModel = attrs.field(default="combination", converter=as_local_model)
    rows: int = attrs.field(default=600, validator=at_least(1, whole=True))

    def fit(self, samples: Samples, context: Context) -> Fit:
        problem = Problem.of(samples.head(self.rows)).sketched()
        warp = stages.warps(stages.lengths(problem, 2.5, True, context), context).kernel.warp
        warped = samples.transform(lambda rows: rows.replace(x=warp(rows.x)))
        fit = self.local_model.fit(warped, context.child("local_model"))
        return attrs.evolve(fit, model=WarpedModel(warp, fit.model))
