"""The `warped` component: any local model, in variables that a pilot process has straightened."""

from collections.abc import Sequence
from typing import final

import attrs
import numpy as np

from surrogate import (
    Array,
    Context,
    Description,
    Fit,
    LocalModel,
    MappedModel,
    Model,
    Samples,
    as_local_model,
    at_least,
    create,
    one_of,
)
from surrogate_plugins.gaussian_process import proposals, stages
from surrogate_plugins.gaussian_process.output_warp import STRAIGHT, OutputWarp, best_gap
from surrogate_plugins.gaussian_process.problem import Problem
from surrogate_plugins.gaussian_process.tuning import Tuned, tune
from surrogate_plugins.gaussian_process.warp import Warp

SIGNIFICANT = 4.0  # a needless warp spoils a polynomial, so it has to be clear


@final
@attrs.frozen(eq=False)
class WarpedInputs(MappedModel):
    warp: Warp
    inner: Model

    def map_inputs(self, x: Array) -> Array:
        return self.warp(x)

    def gradient(self, x: Array) -> Array:
        return self.inner.gradient(self.warp(x)) * self.warp.slopes(x)[:, None, :]

    def describe(self, names: Sequence[str]) -> Description:
        warped = ", ".join(names[column] for column in sorted(self.warp.columns))
        parts = [self.inner.describe(names)]
        return {"kind": "warped", "lines": [f"On warped {warped}"], "parts": parts}


@final
@attrs.frozen(eq=False)
class WarpedOutputs(Model):
    warp: OutputWarp
    inner: Model

    def predict(self, x: Array) -> Array:
        return self.warp.invert(self.inner.predict(x))

    def gradient(self, x: Array) -> Array:
        return self.inner.gradient(x) * self.warp.slopes(self.predict(x))[:, :, None]

    def spread(self, x: Array) -> Array:
        spread: Array = self.inner.spread(x) * self.warp.slopes(self.predict(x)).mean(axis=1)
        return spread

    def describe(self, names: Sequence[str]) -> Description:
        lines = ["On a logarithmic scale of the outputs"]
        return {"kind": "warped", "lines": lines, "parts": [self.inner.describe(names)]}


@final
@attrs.frozen
class Warped(LocalModel):
    """Learn warps by a Gaussian process's likelihood, then fit a model in the warped variables.

    Attributes:
        local_model: Any local model or refiner.
        inputs: Warp each input where that pays.
        outputs: Take a shifted logarithm of each output where that pays, if there are at most 12.
            The result has no reduced basis.
        rows: The size of the subsample that the warps are learned on.
    """

    local_model: LocalModel = attrs.field(
        factory=lambda: create("combination"), converter=as_local_model
    )
    inputs: bool = attrs.field(default=True, validator=one_of(True, False))
    outputs: bool = attrs.field(default=False, validator=one_of(True, False))
    rows: int = attrs.field(default=500, validator=at_least(1, whole=True))

    def fit(self, samples: Samples, context: Context) -> Fit:
        warp, output_warp = self._learn(samples, context)
        bent = samples.transform(
            lambda rows: rows.replace(
                x=warp(rows.x), y=output_warp(rows.y) if output_warp else rows.y
            )
        )
        fit = self.local_model.fit(bent, context.child("local_model"))
        if output_warp:
            predicted = output_warp.invert(bent.y - fit.residuals)
            spread = fit.held_out_spread(bent) * output_warp.slopes(predicted).mean(axis=1)
            fit = Fit(WarpedOutputs(output_warp, fit.model), samples.y - predicted, spread)
        if not len(warp.columns):
            return fit
        return warp.charge(attrs.evolve(fit, model=WarpedInputs(warp, fit.model)), samples)

    def _learn(self, samples: Samples, context: Context) -> tuple[Warp, OutputWarp | None]:
        few = samples.head(self.rows)
        outputs = self.outputs and not samples.layout.is_field
        if len(few) < stages.LEAST_ROWS or not (self.inputs or outputs) or not few.y.any():
            return Warp.identity(), None
        problem = Problem.of(few).sketched()
        tuned = stages.warps(stages.lengths(problem, 2.5, True, context), context)
        output_warp = _learn_output_warp(tuned, samples, few, context) if outputs else None
        if not self.inputs:
            return Warp.identity(), output_warp
        if output_warp:
            bent = output_warp(few.y[problem.rows])
            problem = attrs.evolve(tuned.problem, y=bent - bent.mean(axis=0))
            tuned = stages.warps(tune(tuned.kernel, problem, context, 6), context)
        return proposals.without_idle_warps(tuned, SIGNIFICANT).warp, output_warp


def _learn_output_warp(
    tuned: Tuned, samples: Samples, few: Samples, context: Context
) -> OutputWarp | None:
    problem = tuned.problem.head(stages.PILOT_ROWS)
    extremes = np.array([samples.y.min(axis=0), samples.y.max(axis=0)])
    extremes -= (few.y[problem.rows] - problem.y)[0]  # the problem's outputs are centred

    def gap(column: int) -> float:
        alone = attrs.evolve(problem, y=problem.y[:, [column]])
        return best_gap(tune(tuned.kernel, alone, context, 6), extremes[:, [column]], context)

    gaps = np.array(context.map(gap, range(samples.y.shape[1])))
    return OutputWarp.of(samples.y, gaps) if (gaps != 1 / STRAIGHT).any() else None
