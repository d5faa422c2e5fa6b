"""The `gaussian_process` component."""

from typing import Self, final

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
    run_refinement,
)
from surrogate_plugins.gaussian_process import (
    bands,
    conditioning,
    gradient_conditioning,
    stages,
    warp_search,
)
from surrogate_plugins.gaussian_process.cross_fitting import cross_fitted
from surrogate_plugins.gaussian_process.kernel import Kernel
from surrogate_plugins.gaussian_process.matern import SMOOTHNESSES
from surrogate_plugins.gaussian_process.posterior import Expansion, PosteriorMean
from surrogate_plugins.gaussian_process.spread import LocalSpread
from surrogate_plugins.gaussian_process.tuning import KernelFit, evaluate
from surrogate_plugins.gaussian_process.tuning_set import TuningSet
from surrogate_plugins.warped import InputWarp, OutputWarp

FEW_ROWS, ROWS_PER_PARAMETER = 160, 12
MOST_ROWS = 20_000
MOST_INPUTS = 2000
_SWITCH = one_of(True, False)


@final
@attrs.frozen(eq=False)
class KernelSearch:
    """The kernel after some of the stages."""

    kernel: Kernel
    data: TuningSet
    effective_parameters: float
    stages_done: int

    @classmethod
    def of(cls, tuned: KernelFit, stages_done: int) -> Self:
        return cls(tuned.kernel, tuned.data, tuned.effective_parameters, stages_done)

    def tuned(self, context: Context) -> KernelFit:
        return evaluate(self.kernel, self.data, context, self.effective_parameters)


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
        outliers: Give less weight to rows that their neighbours contradict.
        bands: Give some of the outputs kernels of their own.
        gradients: Learn from the rows' gradients, unless `smoothness` is 0.5.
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

    def start(self, samples: Samples, context: Context) -> KernelSearch:
        if (width := samples.x.shape[1]) > MOST_INPUTS:
            raise ValueError(
                f"Got {width} inputs, and a Gaussian process takes {MOST_INPUTS} at most. "
                "Use the refiner 'combination'."
            )
        data = TuningSet.of(self._usable(samples)).sketched()
        return KernelSearch.of(stages.lengths(data, self.smoothness or 2.5, self.warp, context), 0)

    def step(self, state: KernelSearch, samples: Samples, context: Context) -> KernelSearch | None:
        left = self._stages()[state.stages_done :]
        if not left or state.data.observations < stages.LEAST_ROWS or not state.data.y.any():
            return None
        return KernelSearch.of(left[0](state.tuned(context), context), state.stages_done + 1)

    def finish(self, state: KernelSearch, samples: Samples, context: Context) -> Fit:
        """A kernel with many hyperparameters for its rows is also tuned without each fold."""
        samples = self._usable(samples)  # a kernel on every row of an overflow is too dear
        folds = np.unique(samples.folds).tolist()
        limit = min(FEW_ROWS, ROWS_PER_PARAMETER * state.effective_parameters)
        unsettled = samples.observations <= limit
        if not (unsettled and len(folds) == FOLDS and len(samples) >= stages.LEAST_ROWS):
            return self._posterior(state, samples, np.arange(len(samples)), context)

        def without(fold: int) -> Fit:
            seen = np.flatnonzero(samples.folds != fold)

            def condition_on_all(state: KernelSearch, _: Samples, context: Context) -> Fit:
                return self._posterior(state, samples, seen, context)

            return run_refinement(self, samples.take(seen), context.child(fold), condition_on_all)

        # Such small arrays would keep threads waiting for each other.
        whole = self._posterior(state, samples, np.arange(len(samples)), context)
        return cross_fitted(whole, {fold: without(fold) for fold in folds}, samples.folds)

    def learn_warps(
        self, samples: Samples, rows: int, context: Context, *, inputs: bool, outputs: bool
    ) -> tuple[InputWarp, OutputWarp | None]:
        """Serve as the pilot of `warped`."""
        return warp_search.learn_warps(samples, rows, context, inputs=inputs, outputs=outputs)

    def _posterior(
        self,
        state: KernelSearch,
        samples: Samples,
        seen: Indices,
        context: Context,
    ) -> Fit:
        """Condition on all rows, with a kernel that was tuned on those `seen`."""
        shared, offset = state.tuned(context), np.average(samples.y, 0, samples.weights)
        chosen: list[bands.Band] = [(np.arange(len(offset)), shared)]
        if self.bands and len(offset) > 1:
            separate = not samples.layout.is_field
            whole = TuningSet.of(samples.take(seen))
            chosen = bands.split(shared, whole, separate, self._stages(), context)

        expansions, residuals = [], np.empty_like(samples.y)
        for columns, tuned in chosen:
            own = _outputs(samples, offset, columns)
            outlier_noise = np.zeros(len(samples))
            outlier_noise[seen[tuned.data.rows]] = tuned.data.outlier_noise
            expansion, residuals[:, columns] = self._condition(tuned, own, outlier_noise, context)
            expansions.append(expansion)
        order = np.argsort(np.concatenate([columns for columns, _ in chosen]))
        neighbours, spread = LocalSpread.fit(shared.kernel, samples, residuals, context)
        model = PosteriorMean(tuple(expansions), order, offset, neighbours)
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

    def _stages(self) -> list[stages.Stage]:
        allowed = [
            (stages.warps, self.warp),
            (stages.outliers, self.outliers),
            (stages.directions, self.rotate),
            (stages.smoothness, self.smoothness is None),
            (stages.detail, self.detail),
        ]
        return [stage for stage, is_allowed in allowed if is_allowed]

    def _condition(
        self, tuned: KernelFit, rows: Samples, outlier_noise: Array, context: Context
    ) -> tuple[Expansion, Array]:
        kernel = tuned.kernel
        if len(rows) >= stages.LEAST_ROWS and not tuned.beats_noise:
            flat = Expansion(kernel, rows.x[:0], rows.y[:0])
            return flat, leave_one_out(rows.y, rows.weights / rows.weights.sum())
        too_many = len(rows) > self.max_rows
        if kernel.log_gradient_noise.size and gradient_conditioning.is_iterative(rows):
            return gradient_conditioning.iterative(kernel, rows, outlier_noise, context)
        if kernel.log_gradient_noise.size and not too_many:
            return gradient_conditioning.exact(kernel, rows, outlier_noise, self.max_rows, context)
        return conditioning.condition(tuned, rows, outlier_noise, self.max_rows, context)


def _outputs(samples: Samples, offset: Array, columns: Indices) -> Samples:
    y = (samples.y - offset)[:, columns]
    return samples.replace(y=y, gradients=lambda old: old[:, columns])
