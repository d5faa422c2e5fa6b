"""The `gaussian_process` component."""

from typing import final

import attrs
import numpy as np

from surrogate import Array, Context, Fit, Indices, LocalModel, Samples, at_least, one_of
from surrogate_plugins.gaussian_process import conditioning
from surrogate_plugins.gaussian_process.matern import SMOOTHNESSES
from surrogate_plugins.gaussian_process.posterior import Expansion, Posterior
from surrogate_plugins.gaussian_process.search import (
    LEAST_ROWS,
    Search,
    problem_of,
    sketch,
    typical_error,
)
from surrogate_plugins.gaussian_process.spread import Neighbours
from surrogate_plugins.gaussian_process.tuning import Tuned, evaluate, tune

FEW_OUTPUTS = 12
BANDS = 3
BAND_GAIN = 0.9
MOST_ROWS = 20_000  # 3.2 GB


@final
@attrs.frozen
class GaussianProcess(LocalModel):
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
        max_rows: The most rows to condition on exactly, which takes 8 max_rows² bytes. With more,
            noisy data are fitted by a sparse process and others by a subsample.
    """

    smoothness: float | None = attrs.field(default=None, validator=one_of(None, *SMOOTHNESSES))
    warp: bool = attrs.field(default=True, validator=one_of(True, False))
    rotate: bool = attrs.field(default=True, validator=one_of(True, False))
    detail: bool = attrs.field(default=True, validator=one_of(True, False))
    outliers: bool = attrs.field(default=True, validator=one_of(True, False))
    bands: bool = attrs.field(default=True, validator=one_of(True, False))
    max_rows: int = attrs.field(default=8000, validator=at_least(2, whole=True))

    def fit(self, samples: Samples, context: Context) -> Fit:
        offset = np.average(samples.y, axis=0, weights=samples.weights)
        centred = samples.transform(lambda rows: rows.replace(y=rows.y - offset))
        search = Search(context, self.smoothness, self.warp, self.rotate, self.detail, self.outliers)
        shared = search.run(problem_of(centred))
        bands = self._split(shared, centred, search)

        def condition(band: tuple[Indices, Tuned]) -> tuple[Expansion, Array]:
            columns, tuned = band
            own = centred.transform(lambda rows: rows.replace(y=rows.y[:, columns]))
            return self._condition(tuned, own, context)

        if len(samples) > 2000:  # one large matrix at a time
            expansions, parts = zip(*map(condition, bands), strict=True)
        else:
            expansions, parts = zip(*context.map(condition, bands), strict=True)
        order = np.argsort(np.concatenate([columns for columns, _ in bands]))
        residuals = np.hstack(parts)[:, order]
        neighbours, spread = Neighbours.fit(shared.kernel, centred, residuals, context)
        return Fit(Posterior(expansions, order, offset, neighbours), residuals, spread)

    def _split(self, shared: Tuned, samples: Samples, search: Search) -> list[tuple[Indices, Tuned]]:
        """The columns of each band and its kernel. Those that gain little keep the shared one."""
        width, context = samples.y.shape[1], search.context
        if not self.bands or width == 1 or len(shared.problem.x) < LEAST_ROWS:
            return [(np.arange(width), shared)]
        y = problem_of(samples, sketched=False).y

        def restricted(columns: Indices) -> Tuned:
            problem = attrs.evolve(shared.problem, y=sketch(y[:, columns]))
            return attrs.evolve(evaluate(shared.kernel, problem, context), freedom=shared.freedom)

        def specialise(columns: Indices) -> Tuned | None:
            before = restricted(columns)
            after = search._tune(before.kernel, before.problem, 5)
            if typical_error(after) > BAND_GAIN * typical_error(before):
                return None
            return search.resume(after) if width <= FEW_OUTPUTS else after

        if width <= FEW_OUTPUTS:
            labels = np.arange(width)
        else:
            everything = evaluate(shared.kernel, attrs.evolve(shared.problem, y=y), context)
            errors = np.sum(everything.held_out[0] ** 2, axis=0) + 1e-300
            labels = (BANDS * (np.cumsum(errors) - errors / 2) / errors.sum()).astype(int)
        groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        pairs = list(zip(groups, context.map(specialise, groups), strict=True))
        bands = [(columns, tuned) for columns, tuned in pairs if tuned]
        if rest := [columns for columns, tuned in pairs if not tuned]:
            bands.append((np.concatenate(rest), shared))
        return bands

    def _condition(self, tuned: Tuned, samples: Samples, context: Context) -> tuple[Expansion, Array]:
        kernel = tuned.kernel
        noisy = np.exp(kernel.log_noise[0]) > 0.5 * np.median(tuned.held_out[1])
        if len(samples) > self.max_rows and noisy:
            expansion, residuals = conditioning.sparse(kernel, samples, context)
        else:
            loosen = bool(tuned.problem.slack.any())
            expansion, residuals = conditioning.exact(kernel, samples, self.max_rows, loosen, context)
        # The hyperparameters have seen the held-out rows. Akaike's argument says by how much.
        optimism = min(tuned.freedom / len(samples), 0.5)
        return expansion, residuals * np.exp(optimism)
