"""The `gaussian_process` component."""

from functools import partial
from typing import final

import attrs
import numpy as np

from surrogate import (
    FOLDS,
    Array,
    Context,
    Fit,
    Indices,
    Refiner,
    Samples,
    at_least,
    leave_one_out,
    one_of,
)
from surrogate_plugins.gaussian_process import (
    bands,
    conditioning,
    gaps,
    gradient_conditioning,
    outliers,
    proposals,
    stages,
)
from surrogate_plugins.gaussian_process.matern import SMOOTHNESSES
from surrogate_plugins.gaussian_process.posterior import Expansion, PosteriorMean
from surrogate_plugins.gaussian_process.search import (
    SEARCH_ROWS,
    KernelSearch,
    first_kernel,
    on_more_rows,
)
from surrogate_plugins.gaussian_process.spread import LocalSpread
from surrogate_plugins.gaussian_process.tuning import KernelFit
from surrogate_plugins.gaussian_process.tuning_set import TuningSet
from surrogate_plugins.warped import InputWarp, OutputWarp, WarpedOutputs

SIGNIFICANT = 4.0  # squared standard errors, to lend a warp: a needless one spoils a polynomial
MOST_RESTARTS = 4
MOST_ROWS = 20_000
MOST_INPUTS = 2000
_SWITCH = one_of(True, False)


@final
@attrs.frozen
class GaussianProcess(Refiner[KernelSearch]):
    """Kriging with a length for each input and learned noise.

    Each switch allows a feature, which is then used only where it pays.

    Attributes:
        smoothness: The Matérn order: 0.5, 1.5, 2.5, 4.5, or `math.inf` for the Gaussian kernel.
            By default it is chosen.
        warp: Warp single inputs.
        rotate: Add oblique directions to the metric.
        detail: Add a second, shorter and rougher kernel.
        outliers: Leave out rows that their neighbours contradict.
        bands: Give some of the outputs kernels of their own.
        gradients: Learn from the rows' gradients, unless `smoothness` is 0.5.
        logarithms: Take a shifted logarithm of each output, if there are at most 12. The result
            then has no reduced basis.
        max_rows: The most rows to condition on exactly, which takes 8 max_rows² bytes. With more,
            noisy data are fitted by a sparse process and others by a subsample.
    """

    smoothness: float | None = attrs.field(default=None, validator=one_of(None, *SMOOTHNESSES))
    warp: bool = attrs.field(default=True, validator=_SWITCH)
    rotate: bool = attrs.field(default=True, validator=_SWITCH)
    detail: bool = attrs.field(default=True, validator=_SWITCH)
    outliers: bool = attrs.field(default=True, validator=_SWITCH)
    bands: bool = attrs.field(default=True, validator=_SWITCH)
    max_rows: int = attrs.field(
        default=8000, validator=[at_least(2, whole=True), attrs.validators.le(MOST_ROWS)]
    )
    gradients: bool = attrs.field(default=True, validator=_SWITCH)
    logarithms: bool = attrs.field(default=False, validator=_SWITCH)

    def start(self, samples: Samples, context: Context) -> KernelSearch:
        if (width := samples.x.shape[1]) > MOST_INPUTS:
            raise ValueError(
                f"Got {width} inputs, and a Gaussian process takes {MOST_INPUTS} at most. "
                "Use the refiner 'combination'."
            )
        return self._begin(self._usable(samples), np.zeros(0, np.intp), 0, context)

    def step(self, state: KernelSearch, samples: Samples, context: Context) -> KernelSearch | None:
        samples = self._usable(samples)
        rows = outliers.without(samples, state.outliers)
        left = self._stages(state, rows)[state.stages_done :]
        if not left or state.data.observations < stages.LEAST_ROWS or not state.data.y.any():
            return None
        if (tuned := state.tuned(context)).is_within(context.tolerance):
            return None
        tuned = left[0](tuned, context)
        if not tuned.data.outlier_noise.any():
            return attrs.evolve(state, stages_done=state.stages_done + 1).at(tuned)
        # They have had a say in every choice so far, so the search begins again without them.
        rows = state.output_warp.on_rows(rows) if state.output_warp else rows
        found = outliers.among_all(tuned, rows, self.max_rows, context)
        numbers = np.delete(np.arange(len(samples)), state.outliers)[found]
        return self._begin(samples, np.append(state.outliers, numbers), state.restarts + 1, context)

    def finish(self, state: KernelSearch, samples: Samples, context: Context) -> Fit:
        """The `samples` may go on past those that the kernel was tuned on."""
        samples = self._usable(samples)  # a kernel on every row of an overflow is too dear
        return outliers.fit_without(partial(self._fit, state, context), samples, state.outliers)

    def learn_warps(
        self, samples: Samples, rows: int, context: Context, *, inputs: bool, outputs: bool
    ) -> tuple[InputWarp, OutputWarp | None]:
        """Serve as the pilot of `warped`."""
        if min(len(samples), rows) < stages.LEAST_ROWS or not (inputs or outputs):
            return InputWarp.identity(), None
        tuned, output_warp = first_kernel(samples, rows, 2.5, context, inputs=True, outputs=outputs)
        if not inputs:
            return InputWarp.identity(), output_warp
        tuned = stages.local_warps(tuned, context)
        return proposals.without_idle_warps(tuned, SIGNIFICANT).warp, output_warp

    def _begin(
        self, samples: Samples, left_out: Indices, restarts: int, context: Context
    ) -> KernelSearch:
        rows, order = outliers.without(samples, left_out), self.smoothness or 2.5
        tuned, warp = first_kernel(
            rows, SEARCH_ROWS, order, context, inputs=self.warp, outputs=self.logarithms
        )
        return KernelSearch(tuned.kernel, tuned.data, 0, 0, warp, left_out, restarts).at(tuned)

    def _fit(self, state: KernelSearch, context: Context, samples: Samples) -> Fit:
        if state.output_warp is None:
            return self._posterior(state, samples, context)
        warped = state.output_warp.on_rows(samples)
        fit = self._posterior(state, warped, context)
        return WarpedOutputs.wrap(state.output_warp, fit, warped, samples)

    def _posterior(self, state: KernelSearch, samples: Samples, context: Context) -> Fit:
        shared, offset = state.tuned(context), np.average(samples.y, 0, samples.weights)
        chosen: list[bands.Band] = [(np.arange(len(offset)), shared)]
        is_done = context.is_late or shared.is_within(context.tolerance)
        if self.bands and len(offset) > 1 and not is_done:
            separate = not samples.layout.is_field
            seen = samples.head(state.data.rows[-1] + 1)
            seen = seen.replace(gradients=None) if state.data.gradients is None else seen
            chosen = bands.split(shared, TuningSet.of(seen), separate, context)

        expansions, residuals = [], np.empty_like(samples.y)
        for columns, tuned in chosen:
            own = _outputs(samples, offset, columns)
            expansion, residuals[:, columns] = self._condition(tuned, own, context)
            expansions.append(expansion)
        order = np.argsort(np.concatenate([columns for columns, _ in chosen]))
        neighbours, spread = LocalSpread.fit(shared.kernel, samples, residuals, context)
        steps = np.vstack([gaps.find(tuned.kernel.warp, samples.x) for _, tuned in chosen])
        model = PosteriorMean(tuple(expansions), order, offset, neighbours, steps)
        parameters = np.average(
            [tuned.effective_parameters for _, tuned in chosen],
            weights=[np.sum(residuals[:, columns] ** 2) + 1e-300 for columns, _ in chosen],
        )
        parameters *= len(samples) / samples.observations
        by_folds = any(
            gradient_conditioning.is_iterative(_outputs(samples, offset, columns))
            for columns, _ in chosen
            if samples.gradients is not None
        )
        share = 1 - by_folds / FOLDS
        return Fit(
            model, residuals, spread, effective_parameters=float(parameters), training_share=share
        )

    def _usable(self, samples: Samples) -> Samples:
        """The rows in memory, with their gradients if this process can learn from them."""
        rows = samples.in_memory()
        return rows if self.gradients and self.smoothness != 0.5 else rows.replace(gradients=None)

    def _stages(self, state: KernelSearch, rows: Samples) -> list[stages.Stage]:
        shaping = _allowed(
            (stages.local_warps, self.warp),
            (stages.directions, self.rotate),
            (stages.smoothness, self.smoothness is None),
        )
        if self.outliers and state.restarts < MOST_RESTARTS:
            shaping = [partial(outliers.around, shaping, state.restarts > 0)]
        later = _allowed((stages.detail, self.detail), (stages.warps_after_detail, self.warp))
        return [*shaping, partial(on_more_rows, rows, state.output_warp), *later]

    def _condition(
        self, tuned: KernelFit, rows: Samples, context: Context
    ) -> tuple[Expansion, Array]:
        kernel = tuned.kernel
        if len(rows) >= stages.LEAST_ROWS and not tuned.beats_noise:
            flat = Expansion(kernel, rows.x[:0], rows.y[:0])
            return flat, leave_one_out(rows.y, rows.weights / rows.weights.sum())
        too_many = len(rows) > self.max_rows
        if kernel.log_gradient_noise.size and gradient_conditioning.is_iterative(rows):
            return gradient_conditioning.iterative(kernel, rows, context)
        if kernel.log_gradient_noise.size and not too_many:
            return gradient_conditioning.exact(kernel, rows, self.max_rows, context)
        return conditioning.condition(tuned, rows, self.max_rows, context)


def _allowed(*pairs: tuple[stages.Stage, bool]) -> list[stages.Stage]:
    return [stage for stage, is_allowed in pairs if is_allowed]


def _outputs(samples: Samples, offset: Array, columns: Indices) -> Samples:
    y = (samples.y - offset)[:, columns]
    return samples.replace(y=y, gradients=lambda old: old[:, columns])
