"""The state of the search for a kernel, and the rows that each part of it sees."""

from typing import Self, final

import attrs
import numpy as np

from surrogate import Context, Indices, Samples
from surrogate_plugins.gaussian_process import output_scale, stages
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.tuning import KernelFit, evaluate, tune
from surrogate_plugins.gaussian_process.tuning_set import MOST_ROWS, TuningSet
from surrogate_plugins.warped import OutputWarp

PILOT_ROWS, SEARCH_ROWS = 300, 1600  # for the first stages, and for those before `on_more_rows`


@final
@attrs.frozen(eq=False)
class KernelSearch:
    """The kernel after some of the stages."""

    kernel: Kernel
    data: TuningSet
    effective_parameters: float
    stages_done: int
    output_warp: OutputWarp | None  # which the outputs of `data` have been through
    outliers: Indices  # the samples that are left out. The rows of `data` count the others
    restarts: int  # on their account
    _factorized: list[KernelFit] = attrs.field(factory=list, init=False)  # a cache, never saved

    def at(self, tuned: KernelFit) -> Self:
        search = attrs.evolve(
            self,
            kernel=tuned.kernel,
            data=tuned.data,
            effective_parameters=tuned.effective_parameters,
        )
        search._factorized.append(tuned)
        return search

    def tuned(self, context: Context) -> KernelFit:
        if self._factorized:
            return self._factorized[0]
        return evaluate(self.kernel, self.data, context, self.effective_parameters)


def first_kernel(
    samples: Samples, rows: int, smoothness: float, context: Context, *, inputs: bool, outputs: bool
) -> tuple[KernelFit, OutputWarp | None]:
    """With logarithms of the `inputs` and `outputs` where they pay, and tuned on so many `rows`."""
    data = TuningSet.of(samples.head(rows)).sketched()
    tuned, warp = _pilot(data.head(PILOT_ROWS), samples, smoothness, context, inputs, outputs)
    if len(data) == len(tuned.data):
        return tuned, warp
    data = data.warped(warp, samples.y[data.rows]) if warp else data
    return tune(tuned.kernel, data.cut(tuned.kernel), context), warp


def _pilot(
    few: TuningSet,
    samples: Samples,
    smoothness: float,
    context: Context,
    inputs: bool,
    outputs: bool,
) -> tuple[KernelFit, OutputWarp | None]:
    def with_logarithms(tuned: KernelFit) -> KernelFit:
        return stages.logarithms(tuned, context) if inputs else tuned

    first, warp = stages.lengths(few, smoothness, context), None
    if outputs and not samples.layout.is_field and len(few) >= stages.LEAST_ROWS:
        warp = output_scale.learn(first, samples.y, context)
    plain, y = with_logarithms(first), samples.y[few.rows]
    if warp is None:
        return plain, None
    # The outputs' logarithm may have stood in for those of the inputs.
    warped = with_logarithms(stages.lengths(few.warped(warp, y), smoothness, context))
    jacobian = few.counts @ np.log(warp.slopes(y)).mean(axis=1)
    return (warped, warp) if warped.aic + jacobian < plain.aic else (plain, None)


def on_more_rows(
    samples: Samples, warp: OutputWarp | None, tuned: KernelFit, context: Context
) -> KernelFit:
    """A stage. Fine detail, and how sharp a singularity is, show only among dense rows."""
    if len(samples) <= SEARCH_ROWS or tuned.data.gradients is not None:
        return tuned
    rows = samples.head(MOST_ROWS).replace(gradients=None)
    data = TuningSet.of(warp.on_rows(rows) if warp else rows).sketched()
    return tune(tuned.kernel, data.cut(tuned.kernel), context)
