"""The `warped` component: any local model, in variables that a pilot process has straightened."""

from collections.abc import Iterable
from functools import partial
from typing import Protocol, final

import attrs

from surrogate import Context, Fit, LocalModel, Samples, as_local_model, at_least, create, one_of
from surrogate_plugins.warped.inputs import InputWarp, WarpedInputs
from surrogate_plugins.warped.outputs import OutputWarp, WarpedOutputs


class WarpLearner(Protocol):
    """What `warped` asks of its pilot, the component `gaussian_process`."""

    def learn_warps(
        self, samples: Samples, rows: int, context: Context, *, inputs: bool, outputs: bool
    ) -> tuple[InputWarp, OutputWarp | None]:
        """The warps, of the kinds allowed, that the first `rows` rows clearly call for."""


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
        borrow: In a `blend` that has fitted a Gaussian process, take its warps. If it found none,
            this model is passed over.
    """

    local_model: LocalModel = attrs.field(
        factory=lambda: create("combination"), converter=as_local_model
    )
    inputs: bool = attrs.field(default=True, validator=one_of(True, False))
    outputs: bool = attrs.field(default=False, validator=one_of(True, False))
    rows: int = attrs.field(default=500, validator=at_least(1, whole=True))
    borrow: bool = attrs.field(default=False, validator=one_of(True, False))

    def fit(self, samples: Samples, context: Context) -> Fit:
        pilot: WarpLearner = create("gaussian_process")
        outputs = self.outputs and not samples.layout.is_field
        warp, output_warp = pilot.learn_warps(
            samples, self.rows, context, inputs=self.inputs, outputs=outputs
        )
        return InWarps(self.local_model, warp, output_warp).fit(samples, context)

    def after(self, fits: Iterable[Fit]) -> LocalModel | None:
        """What a blend is to fit in its place."""
        for fit in fits if self.borrow else ():
            model, output_warp = fit.model, None
            if isinstance(model, WarpedOutputs):
                output_warp, model = model.warp if self.outputs else None, model.inner
            if isinstance(warp := getattr(model, "input_warp", None), InputWarp):
                warp = warp if self.inputs else InputWarp.identity()
                lent = InWarps(self.local_model, warp, output_warp, fit.effective_parameters)
                return lent if len(warp.columns) or output_warp else None
        return self


@final
@attrs.frozen(eq=False)
class InWarps(LocalModel):
    """A local model in given variables, which have that many `effective_parameters`."""

    local_model: LocalModel
    warp: InputWarp
    output_warp: OutputWarp | None
    effective_parameters: float = 0.0

    def fit(self, samples: Samples, context: Context) -> Fit:
        warped = samples.transform(partial(_warp_inputs, self.warp))
        if self.output_warp:
            warped = warped.transform(self.output_warp.on_rows)
        fit = self.local_model.fit(warped, context.child("local_model"))
        if self.output_warp:
            fit = WarpedOutputs.wrap(self.output_warp, fit, warped, samples)
        model = WarpedInputs(self.warp, fit.model) if len(self.warp.columns) else fit.model
        tuned = fit.effective_parameters + self.effective_parameters
        return attrs.evolve(fit, model=model, effective_parameters=tuned)


def _warp_inputs(warp: InputWarp, rows: Samples) -> Samples:
    return rows.replace(x=warp(rows.x), gradients=lambda old: old / warp.slopes(rows.x)[:, None])
